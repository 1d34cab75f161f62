/* Reading the options of eval, for the jobs that take a data set. */
#ifndef OXP_API_EVAL_H
#define OXP_API_EVAL_H

#include "api/options.h"
#include "eval/eval.h"

#define DATA_KEYS                                                                               \
    "data labels classes label-offset task batch max-drop max-error head min-score categories " \
    "blank max-kl context " PORT_KEYS
/* Those that `check` needs to repeat one sample's run. */
#define REPEATED_KEYS ENGINE_KEYS IMAGE_KEYS "input shape dim "

/* Start from {0}, and free it after a failure too. */
typedef struct evaluation {
    run_setup setup;
    oxp_model *loaded_reference;
    eval_job job;
} evaluation;

OXP_CHECKED oxp_status evaluation_read(evaluation *e, const oxp_model *model,
                                       const oxp_options *options, bool warns);
void evaluation_free(evaluation *e);

#endif
