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

/* Options: the flags of `onnxprobe convert`. "input" and "data" may be tensors. A result that fails
 * its own check is a report, not an error, and is not written. */
OXP_API OXP_CHECKED oxp_status oxp_convert(oxp_report **out, const oxp_model *model,
                                           const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
