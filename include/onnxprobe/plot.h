/* A picture of a model's graph (docs/reference/inspect.md). */
#ifndef ONNXPROBE_PLOT_H
#define ONNXPROBE_PLOT_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Options: the flags of `onnxprobe plot`. Without "output", the report's text is the picture, as
 * DOT or SVG by "format". SVG and PNG need Graphviz's dot on PATH. */
OXP_API OXP_CHECKED oxp_status oxp_plot(oxp_report **out, const oxp_model *model,
                                        const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
