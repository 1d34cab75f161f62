/* The quantised block formats of GGUF, but for the seven that need large codebooks. */
#ifndef OXP_SIM_SUPPORT_GGUF_H
#define OXP_SIM_SUPPORT_GGUF_H

#include "base/str.h"

typedef struct gguf_format {
    const char *name; /* as DequantizePacked spells it */
    unsigned elements, bytes;
    /* Element `i` of one block, in the float32 arithmetic that defines it. */
    float (*decode)(const uint8_t *bytes, unsigned i);
} gguf_format;

/* NULL when there is none. */
const gguf_format *gguf_format_named(str name);

#endif
