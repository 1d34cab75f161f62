/* Models. A model never changes, and may be shared between threads; see edit.h for making a changed
 * one. Names are bytes, which need not be UTF-8 nor end in NUL. */
#ifndef ONNXPROBE_MODEL_H
#define ONNXPROBE_MODEL_H

#include <onnxprobe/options.h>
#include <onnxprobe/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct oxp_model oxp_model;
/* An input, an output, a weight or a node's result. It belongs to its model. */
typedef struct oxp_value oxp_value;

/* The file and its external data are mapped. Once one of them is changed in place, calls on the
 * model fail; the switch "in-memory" prevents that by copying up to 1 GiB of them. A model that
 * breaks the rules still loads. Of the other options only the callbacks are used, so those of the
 * job that follows will do. */
OXP_API OXP_CHECKED oxp_status oxp_model_load(oxp_model **out, const char *path,
                                              const oxp_options *options);
/* Copies the bytes. External data is looked for in `folder`, which may be NULL. */
OXP_API OXP_CHECKED oxp_status oxp_model_from_bytes(oxp_model **out, const void *bytes, size_t size,
                                                    const char *folder, const oxp_options *options);
/* Atomic, and safe when `path` is the model's own file. External data follows the model, and
 * weights over 2 GB move out by themselves. Options: "external-data", a file for the weights. */
OXP_API OXP_CHECKED oxp_status oxp_model_save(const oxp_model *model, const char *path,
                                              const oxp_options *options);
OXP_API void oxp_model_free(oxp_model *model);

/* In the file's order; NULL past the end. An input that has a constant need not be fed. */
OXP_API const oxp_value *oxp_model_input(const oxp_model *model, size_t index);
OXP_API const oxp_value *oxp_model_output(const oxp_model *model, size_t index);

OXP_API const char *oxp_value_name(const oxp_value *value, size_t *size);
/* The tensor of an initializer or a Constant node, borrowed; else NULL. */
OXP_API const oxp_tensor *oxp_value_constant(const oxp_value *value);
/* What the file declares: the element type, named as in tensor.h, or NULL; the rank, or -1; the
 * size of an axis, or -1; and its symbol, or NULL. */
OXP_API oxp_kind oxp_value_kind(const oxp_value *value);
OXP_API const char *oxp_value_type(const oxp_value *value);
OXP_API int oxp_value_rank(const oxp_value *value);
OXP_API int64_t oxp_value_dim(const oxp_value *value, int axis);
OXP_API const char *oxp_value_symbol(const oxp_value *value, int axis, size_t *size);

#ifdef __cplusplus
}
#endif
#endif
