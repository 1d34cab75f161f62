/* Vector code for the types that models are made of: float32, float16 and bfloat16. dtype.c calls
 * it, and handles the other types one element at a time. */
#ifndef OXP_TENSOR_FLOATS_H
#define OXP_TENSOR_FLOATS_H

#include "tensor/dtype.h"

static inline bool floats_cover(dtype type)
{
    return type == DT_FLOAT32 || type == DT_FLOAT16 || type == DT_BFLOAT16;
}

void floats_round(double *wide, dtype type, size_t count);
void floats_widen(double *restrict wide, dtype type, const void *restrict stored, size_t count);
void floats_narrow(void *restrict stored, dtype type, const double *restrict wide, size_t count);

#endif
