/* Testing a language model across the calls of a generation (docs/reference/language-models.md). */
#ifndef ONNXPROBE_DECODE_H
#define ONNXPROBE_DECODE_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Options: the flags of `onnxprobe decode`. "against" may be a model, and "input" tensors. An
 * encoder, or a file for the later steps, is looked for beside the model's own file. */
OXP_API OXP_CHECKED oxp_status oxp_decode(oxp_report **out, const oxp_model *model,
                                          const oxp_options *options);

/* The same for a file, or for each decoder in a folder that an exporter wrote. */
OXP_API OXP_CHECKED oxp_status oxp_decode_path(oxp_report **out, const char *path,
                                               const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
