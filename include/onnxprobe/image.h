/* Images as tensors (docs/reference/inputs.md). */
#ifndef ONNXPROBE_IMAGE_H
#define ONNXPROBE_IMAGE_H

#include <onnxprobe/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Prepares an image file as `-i` does, for the input of `model` called `input`, or with NULL
 * for the first that can take an image. Without a model the result is float32 RGB in NCHW order.
 * Options: the command's image flags, "shape" and "dim". */
OXP_API OXP_CHECKED oxp_status oxp_image_load(oxp_tensor **out, const char *path,
                                              const oxp_model *model, const char *input,
                                              const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
