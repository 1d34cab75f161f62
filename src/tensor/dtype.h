/* Element types, and conversion between how they are stored and how they are computed with. */
#ifndef OXP_TENSOR_DTYPE_H
#define OXP_TENSOR_DTYPE_H

#include "base/str.h"

/* The numbers are those of TensorProto.DataType. */
typedef enum dtype {
    DT_UNKNOWN = 0,
    DT_FLOAT32 = 1,
    DT_UINT8 = 2,
    DT_INT8 = 3,
    DT_UINT16 = 4,
    DT_INT16 = 5,
    DT_INT32 = 6,
    DT_INT64 = 7,
    DT_STRING = 8,
    DT_BOOL = 9,
    DT_FLOAT16 = 10,
    DT_FLOAT64 = 11,
    DT_UINT32 = 12,
    DT_UINT64 = 13,
    DT_COMPLEX64 = 14,
    DT_COMPLEX128 = 15,
    DT_BFLOAT16 = 16,
    DT_FLOAT8E4M3FN = 17,
    DT_FLOAT8E4M3FNUZ = 18,
    DT_FLOAT8E5M2 = 19,
    DT_FLOAT8E5M2FNUZ = 20,
    DT_UINT4 = 21,
    DT_INT4 = 22,
    DT_FLOAT4E2M1 = 23,
    DT_FLOAT8E8M0 = 24,
    DT_UINT2 = 25,
    DT_INT2 = 26,
    DT_FLOAT6E2M3 = 27,
    DT_FLOAT6E3M2 = 28,
    DT_COUNT
} dtype;

/* What the wide form of an element is. */
typedef enum dtype_class {
    CLASS_NONE,
    CLASS_FLOAT,   /* double */
    CLASS_INTEGER, /* int64_t: bool is 0 or 1, and uint64 keeps its bits */
    CLASS_STRING,  /* str */
    CLASS_COMPLEX, /* two doubles */
} dtype_class;

dtype dtype_from_number(int64_t number); /* DT_UNKNOWN when it is none */
dtype dtype_from_name(str name);
const char *dtype_name(dtype type); /* as NumPy and ml_dtypes spell it */
dtype_class dtype_class_of(dtype type);
bool dtype_is_float(dtype type);
bool dtype_is_integer(dtype type); /* bool too */
bool dtype_is_signed(dtype type);
unsigned dtype_bits(dtype type);
size_t dtype_stored_size(dtype type, size_t count); /* bytes, with sub-byte types packed */
size_t dtype_wide_size(dtype type);                 /* of one element: 8 or 16 */

/* Floating types. */
double dtype_roundoff(dtype type);        /* 2^-24 for float32; 0 for types that are not floating */
double dtype_largest(dtype type);         /* finite */
double dtype_smallest_normal(dtype type); /* positive */
/* To nearest, ties to even. Overflow gives infinity, else NaN, else the largest value, whichever
 * the type has first. */
double dtype_round(dtype type, double value);

/* Integer types. The maximum of uint64 is given as its bits, -1. */
int64_t dtype_min(dtype type);
int64_t dtype_max(dtype type);
int64_t dtype_wrap(dtype type, int64_t value); /* bool: not zero */

/* Rounds or wraps wide elements to what `type` can hold. */
void dtype_round_all(dtype type, void *wide, size_t count);
/* Convert elements [first, first + count) of `stored`, which is little-endian and may be unaligned.
 * `wide` holds just those elements. Strings are the same in both forms. */
void dtype_widen(void *wide, dtype type, const void *stored, size_t first, size_t count);
void dtype_narrow(void *stored, dtype type, const void *wide, size_t first, size_t count);

#endif
