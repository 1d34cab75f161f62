/* Whether accuracy holds on a data set (docs/reference/eval.md). */
#ifndef ONNXPROBE_EVAL_H
#define ONNXPROBE_EVAL_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Options: the flags of `onnxprobe eval`. "data" and "labels" may be tensors, and "against" a
 * model. */
OXP_API OXP_CHECKED oxp_status oxp_eval(oxp_report **out, const oxp_model *model,
                                        const oxp_options *options);

/* The same job in parts, which other processes or machines may run. All three take its options.
 *
 * oxp_eval_plan counts the samples. When every part begins at a multiple of `*batch`, the merged
 * report is that of oxp_eval, apart from its times. */
OXP_API OXP_CHECKED oxp_status oxp_eval_plan(size_t *samples, size_t *batch, const oxp_model *model,
                                             const oxp_options *options);
/* Runs `count` samples from `first`. The result is a few small tensors, which only oxp_eval_merge
 * of the same release understands. Arrays may be cut down to the part's rows, with `first` 0.
 * With tensors as the option "rows", the data set is only the samples of those numbers. */
OXP_API OXP_CHECKED oxp_status oxp_eval_part(oxp_tensors **out, const oxp_model *model,
                                             size_t first, size_t count,
                                             const oxp_options *options);
/* `parts` are in order, and cover the data set. */
OXP_API OXP_CHECKED oxp_status oxp_eval_merge(oxp_report **out, const oxp_model *model,
                                              const oxp_tensors *const *parts, size_t count,
                                              const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
