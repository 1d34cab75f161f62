/* Writing a model that works: cured of its faults, or in a narrower type (docs/reference/fix.md).
 */
#ifndef ONNXPROBE_FIX_H
#define ONNXPROBE_FIX_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Options: the flags of `onnxprobe fix`. "against" may be a model, and "input" and "data" tensors.
 * A fault that remains is a report with OXP_OUTCOME_DIFFERENT, and nothing is then written. */
OXP_API OXP_CHECKED oxp_status oxp_fix(oxp_report **out, const oxp_model *model,
                                       const oxp_options *options);

/* Lets other processes or machines run the evaluations of oxp_fix's search. Each task holds
 * "model", the bytes of a file, and "rows". The callback sets results[i] to what oxp_eval_part
 * gives for that model, with those rows as the option "rows", from 0 to their count. The results
 * are borrowed until its next call. It returns other than 0 to cancel the job. */
typedef int (*oxp_parts_fn)(void *context, const struct oxp_tensors *const *tasks,
                            const struct oxp_tensors **results, size_t count);
OXP_API void oxp_options_on_parts(oxp_options *options, oxp_parts_fn callback, void *context);

/* Options: the flags of `onnxprobe convert`. "input" and "data" may be tensors. A result that fails
 * its own check is a report, not an error, and is not written. */
OXP_API OXP_CHECKED oxp_status oxp_convert(oxp_report **out, const oxp_model *model,
                                           const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
