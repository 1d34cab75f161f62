/* Tensors by name, in the order in which they were added. */
#ifndef OXP_TENSOR_SET_H
#define OXP_TENSOR_SET_H

#include "base/map.h"
#include "tensor/tensor.h"

typedef struct named_tensor {
    str name; /* followed by a NUL; empty for a tensor that has only a position */
    oxp_tensor *tensor;
} named_tensor;

typedef struct oxp_tensors oxp_tensors;
struct oxp_tensors {
    VEC(named_tensor) entries;
    str_map by_name;
    arena memory;
};

OXP_CHECKED oxp_status tensor_set_new(oxp_tensors **out);
void tensor_set_free(oxp_tensors *set);
/* Copies the name and takes a reference. A name that is there already is an error. */
OXP_CHECKED oxp_status tensor_set_add(oxp_tensors *set, str name, const oxp_tensor *tensor);
oxp_tensor *tensor_set_find(const oxp_tensors *set, str name); /* borrowed, or NULL */

#endif
