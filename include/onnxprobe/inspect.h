/* What a model holds, and what is wrong with it, without running it (docs/reference/inspect.md). */
#ifndef ONNXPROBE_INSPECT_H
#define ONNXPROBE_INSPECT_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Options: "select", which may be repeated, adds the nodes that any of the selectors match. */
OXP_API OXP_CHECKED oxp_status oxp_inspect(oxp_report **out, const oxp_model *model,
                                           const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
