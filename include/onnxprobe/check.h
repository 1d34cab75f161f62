/* Is the model still right, and if not, which node is wrong and whose fault is that? */
#ifndef ONNXPROBE_CHECK_H
#define ONNXPROBE_CHECK_H

#include <onnxprobe/options.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The options are the flags of `onnxprobe check`. "input" and "recording" also take tensors in
 * memory, and "against" takes tensors or a model. A mismatch is a report, not an error. When the
 * runtime refuses the model and no fault was found, the error is OXP_E_RUNTIME. */
OXP_API OXP_CHECKED oxp_status oxp_check(oxp_report **out, const struct oxp_model *model,
                                         const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
