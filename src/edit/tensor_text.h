/* A small tensor from the text that a person types. */
#ifndef OXP_EDIT_TENSOR_TEXT_H
#define OXP_EDIT_TENSOR_TEXT_H

#include "tensor/tensor.h"

/* `float32[]:6` or `int64[2]:1,-1`. *out is NULL for text that does not start so, such as a path.
 */
OXP_CHECKED oxp_status tensor_from_text(oxp_tensor **out, const char *text);

#endif
