/* Every layer's value, true shape and statistics (docs/reference/inspect.md). */
#ifndef ONNXPROBE_TRACE_H
#define ONNXPROBE_TRACE_H

#include <onnxprobe/options.h>
#include <onnxprobe/report.h>
#include <onnxprobe/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Options: those for the engine and the inputs, "select", "output" (a file or folder that the
 * tensors stream to) and "write-shapes" (a copy of the model that declares the measured shapes). */
OXP_API OXP_CHECKED oxp_status oxp_trace(oxp_report **out, const struct oxp_model *model,
                                         const oxp_options *options);
/* The tensors themselves, in the order in which they were computed, with the same options. */
OXP_API OXP_CHECKED oxp_status oxp_trace_tensors(oxp_tensors **out, const struct oxp_model *model,
                                                 const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
