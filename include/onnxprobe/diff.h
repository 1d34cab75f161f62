/* What changed between two models, without running them (docs/internals/diff.md). */
#ifndef ONNXPROBE_DIFF_H
#define ONNXPROBE_DIFF_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The outcome is OXP_OUTCOME_OK only if all was compared and nothing differs, not even a name.
 * Options: "threshold", "weights-only", "ignore-weights", "all", "classic", "threads", and "label"
 * once or twice, for what the report calls `a` and `b`. */
OXP_API OXP_CHECKED oxp_status oxp_diff(oxp_report **out, const oxp_model *a, const oxp_model *b,
                                        const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
