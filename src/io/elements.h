/* Elements as NumPy and ml_dtypes lay them out: the stored form, except that types narrower than a
 * byte take a byte each. */
#ifndef OXP_IO_ELEMENTS_H
#define OXP_IO_ELEMENTS_H

#include "tensor/tensor.h"

size_t element_size(dtype type); /* in bytes; not for strings */
/* Shares `data`, as tensor_view does, unless the type must be packed. */
OXP_CHECKED oxp_status tensor_from_elements(oxp_tensor **out, block *owner, const void *data,
                                            dtype type, int rank, const int64_t *dims);
/* The result's `data` holds the elements. Its type is uint8 where they had to be unpacked. */
OXP_CHECKED oxp_status tensor_to_elements(oxp_tensor **out, block_cache *cache,
                                          const oxp_tensor *t);

/* Whether the items are a vector of integer or string keys and a vector with as many values. */
bool tensors_form_map(const oxp_tensor *const *items, size_t count);

#endif
