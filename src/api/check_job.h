/* Reading the options of check, for the jobs that run one. */
#ifndef OXP_API_CHECK_JOB_H
#define OXP_API_CHECK_JOB_H

#include "api/options.h"
#include "api/text_digits.h"
#include "check/check.h"
#include "check/sources/scales.h"

/* Start from {0}, and free it after a failure too. */
typedef struct check_job {
    run_setup setup;
    check_options options;
    oxp_model *reference;
    oxp_tensors *saved, *recording;
    text_survey texts[2]; /* of those two */
    arithmetic arithmetic;
    scale_table scales;
    check_findings found;
    arena memory;
} check_job;

/* The runtime is only started; check_model awaits it. */
OXP_CHECKED oxp_status check_job_read(check_job *job, const oxp_options *options,
                                      const oxp_model *model);
/* A dump's text files come as vectors, and are shaped as they are paired. */
OXP_CHECKED oxp_status check_job_read_tensors(oxp_tensors **out, const char *path,
                                              const oxp_model *model, check_job *job, bool is_dump);
void check_job_free(check_job *job);

#endif
