/* Tensors, sets of named tensors, and their files (docs/reference/files.md). A tensor never
 * changes, and may be shared between threads. */
#ifndef ONNXPROBE_TENSOR_H
#define ONNXPROBE_TENSOR_H

#include <onnxprobe/error.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct oxp_tensor oxp_tensor;
typedef struct oxp_tensors oxp_tensors;

/* ONNX passes containers where it passes tensors. An optional that holds something is that thing.
 */
typedef enum oxp_kind {
    OXP_KIND_TENSOR = 0,
    OXP_KIND_SEQUENCE = 1,
    OXP_KIND_MAP = 2, /* two items: a vector of keys and a vector of values */
    OXP_KIND_NONE = 3 /* an empty optional */
} oxp_kind;

/* Element types go by their names in NumPy and ml_dtypes: "float32", "bfloat16", "int4", and
 * "string". Elements lie as they do there: row-major, little-endian, and one to a byte for the
 * types that are narrower than a byte. */

/* Uses the `size` bytes at `data` without a copy, so they must not change until `release`, which
 * may be NULL, is called. That happens once, on any thread, and not when this function fails. */
typedef void (*oxp_release_fn)(void *context);
OXP_API OXP_CHECKED oxp_status oxp_tensor_wrap(oxp_tensor **out, const char *type, int rank,
                                               const int64_t *dims, const void *data, size_t size,
                                               oxp_release_fn release, void *context);
/* Copies the strings: one for each element, of `sizes[i]` bytes. */
OXP_API OXP_CHECKED oxp_status oxp_tensor_from_strings(oxp_tensor **out, int rank,
                                                       const int64_t *dims,
                                                       const char *const *strings,
                                                       const size_t *sizes);
/* A sequence, a map or an empty optional. The items are shared, and remain the caller's to free. */
OXP_API OXP_CHECKED oxp_status oxp_tensor_from_items(oxp_tensor **out, oxp_kind kind,
                                                     const oxp_tensor *const *items, size_t count);
OXP_API void oxp_tensor_free(oxp_tensor *tensor);

OXP_API oxp_kind oxp_tensor_kind(const oxp_tensor *tensor);
OXP_API const char *oxp_tensor_type(const oxp_tensor *tensor);
OXP_API int oxp_tensor_rank(const oxp_tensor *tensor);
OXP_API const int64_t *oxp_tensor_dims(const oxp_tensor *tensor);
/* Of elements, or of a container's items. */
OXP_API size_t oxp_tensor_count(const oxp_tensor *tensor);
/* The elements of a tensor of numbers, aligned and read-only. They are copied only where they are
 * held in another form, and stay valid until the caller frees `*keeper`, even if `tensor` is gone.
 */
OXP_API OXP_CHECKED oxp_status oxp_tensor_data(const void **data, size_t *size, oxp_tensor **keeper,
                                               const oxp_tensor *tensor);
/* Both borrow, and give NULL when there is no such element. A string need not end in NUL. */
OXP_API const char *oxp_tensor_string(const oxp_tensor *tensor, size_t index, size_t *size);
OXP_API const oxp_tensor *oxp_tensor_item(const oxp_tensor *tensor, size_t index);

/* Tensors in the order in which they were added. Names are bytes; a tensor whose name is empty has
 * only its position. */
OXP_API OXP_CHECKED oxp_status oxp_tensors_new(oxp_tensors **out);
OXP_API void oxp_tensors_free(oxp_tensors *tensors);
/* Copies the name and shares the tensor, which remains the caller's to free. */
OXP_API OXP_CHECKED oxp_status oxp_tensors_add(oxp_tensors *tensors, const char *name,
                                               size_t name_size, const oxp_tensor *tensor);
OXP_API size_t oxp_tensors_count(const oxp_tensors *tensors);
/* These borrow, and give NULL when there is no such tensor. A name is followed by a NUL, and `size`
 * may be NULL. */
OXP_API const char *oxp_tensors_name(const oxp_tensors *tensors, size_t index, size_t *size);
OXP_API const oxp_tensor *oxp_tensors_at(const oxp_tensors *tensors, size_t index);
OXP_API const oxp_tensor *oxp_tensors_find(const oxp_tensors *tensors, const char *name,
                                           size_t name_size);

/* Test-data folders and Polygraphy's JSON keep inputs and outputs differently. */
typedef enum oxp_role {
    OXP_ROLE_INPUT = 0,
    OXP_ROLE_OUTPUT = 1
} oxp_role;

/* Files are mapped: once one is changed in place, calls on its tensors fail. A raw file comes as
 * uint8. */
OXP_API OXP_CHECKED oxp_status oxp_tensors_read(oxp_tensors **out, const char *path, oxp_role role);
OXP_API OXP_CHECKED oxp_status oxp_tensors_write(const oxp_tensors *tensors, const char *path,
                                                 oxp_role role);

#ifdef __cplusplus
}
#endif
#endif
