#include "tensor/floats.h"

#include "base/vectorised.h"
#include "tensor/float_bits.h"

typedef float loose_single __attribute__((aligned(1), may_alias));
typedef uint16_t loose_half __attribute__((aligned(1), may_alias));

VECTORISED static void round_all(double *wide, dtype type, size_t count)
{
    if (type == DT_FLOAT32)
        for (size_t i = 0; i < count; i++)
            wide[i] = (float)wide[i];
    else if (type == DT_FLOAT16)
        for (size_t i = 0; i < count; i++)
            wide[i] = round_half(wide[i]);
    else
        for (size_t i = 0; i < count; i++)
            wide[i] = round_brain(wide[i]);
}

VECTORISED static void widen_all(double *restrict wide, dtype type, const void *restrict stored,
                                 size_t count)
{
    const loose_single *singles = stored;
    const loose_half *halves = stored;
    if (type == DT_FLOAT32)
        for (size_t i = 0; i < count; i++)
            wide[i] = singles[i];
    else if (type == DT_FLOAT16)
        for (size_t i = 0; i < count; i++)
            wide[i] = decode_half(halves[i]);
    else
        for (size_t i = 0; i < count; i++)
            wide[i] = decode_brain(halves[i]);
}

VECTORISED static void narrow_all(void *restrict stored, dtype type, const double *restrict wide,
                                  size_t count)
{
    loose_single *singles = stored;
    loose_half *halves = stored;
    if (type == DT_FLOAT32)
        for (size_t i = 0; i < count; i++)
            singles[i] = (float)wide[i];
    else if (type == DT_FLOAT16)
        for (size_t i = 0; i < count; i++)
            halves[i] = encode_half((float)round_half(wide[i]));
    else
        for (size_t i = 0; i < count; i++)
            halves[i] = encode_brain((float)round_brain(wide[i]));
}

/* A function with clones would be exported from the library, so those above are static. */
void floats_round(double *wide, dtype type, size_t count)
{
    round_all(wide, type, count);
}

void floats_widen(double *restrict wide, dtype type, const void *restrict stored, size_t count)
{
    widen_all(wide, type, stored, count);
}

void floats_narrow(void *restrict stored, dtype type, const double *restrict wide, size_t count)
{
    narrow_all(stored, type, wide, count);
}
