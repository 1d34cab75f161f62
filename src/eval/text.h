/* A language model over a text. A sample is a window of tokens, and each of them but the first is
 * predicted from those before it. */
#ifndef OXP_EVAL_TEXT_H
#define OXP_EVAL_TEXT_H

#include "eval/eval.h"

/* A window's details are one of these for each prediction. */
typedef struct prediction {
    double divergence;      /* KL(reference || candidate) */
    double surprise[SIDES]; /* -log of the probability that each gave the true token */
    int64_t top[SIDES];
} prediction;

enum {
    PREDICTION_WORDS = sizeof(prediction) / sizeof(int64_t)
};

/* text_data.c */

OXP_CHECKED oxp_status text_prepare(eval_job *job);
/* The start of a window, as the candidate's input. */
OXP_CHECKED oxp_status text_sample_inputs(oxp_tensors *given, const eval_job *job, size_t index);

/* text_run.c */

/* Fills in the records and the details of `part`, which starts at the sample `first`. */
OXP_CHECKED oxp_status text_run(eval_part *part, eval_job *job, engine *const engines[SIDES],
                                size_t first);

#endif
