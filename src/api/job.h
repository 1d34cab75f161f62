/* What every public function does around its work, to keep the user's files safe, and to keep to
 * --max-memory. */
#ifndef OXP_API_JOB_H
#define OXP_API_JOB_H

#include "api/options.h"
#include "base/job_files.h"
#include <onnxprobe/report.h>

/*     job_files files;
 *     oxp_status status = job_begin(&files, model, options);
 *     if (!status)
 *         status = ...;
 *     return job_end(&files, out, status);
 *
 * Fails if the file of `model`, or of a model or tensor among the options, has changed since it was
 * loaded. Either may be NULL. */
OXP_CHECKED oxp_status job_begin(job_files *files, const oxp_model *model,
                                 const oxp_options *options);
OXP_CHECKED oxp_status job_reads_model(const oxp_model *model);
OXP_CHECKED oxp_status job_reads_tensors(const oxp_tensors *tensors);
void job_may_replace_model(const oxp_model *model);
/* Passes `status` on, unless a file has changed meanwhile. The report, if there is one, learns what
 * it must not be saved over, or is freed on a failure. `report` may be NULL. */
OXP_CHECKED oxp_status job_end(job_files *files, oxp_report **report, oxp_status status);
/* The same for a job that gives tensors. */
OXP_CHECKED oxp_status job_end_with_tensors(job_files *files, oxp_tensors **tensors,
                                            oxp_status status);

/* Only the first check of job_begin, for a call that is too short to be a job. */
OXP_CHECKED oxp_status model_require_unchanged(const oxp_model *model);

#endif
