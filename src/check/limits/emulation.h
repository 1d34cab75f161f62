/* A region as a chip with cheap products computes it, rounding for rounding. */
#ifndef OXP_CHECK_LIMITS_EMULATION_H
#define OXP_CHECK_LIMITS_EMULATION_H

#include "check/limits/envelope.h"

typedef enum operand_rounding {
    TO_TF32,           /* to nearest, ties away from zero, as NVIDIA's conversion does */
    TO_TF32_TRUNCATED, /* as tensor cores do to operands that were not converted */
    TO_FLOAT16,
    TO_FLOAT16_FLUSHED, /* with subnormals flushed to 0, as ncnn's converter does */
    TO_BFLOAT16,
    TO_INT8,          /* symmetric, over the whole tensor */
    TO_INT8_CHANNELS, /* the same for each output channel */
} operand_rounding;

typedef enum rounded_operands {
    BOTH_FACTORS,  /* of each product */
    WEIGHTS,       /* its factor that is no data */
    ALL_CONSTANTS, /* of every node */
} rounded_operands;

typedef struct emulation {
    operand_rounding rounding;
    rounded_operands operands;
} emulation;

/* The ways in which converters store weights in that type. Returns how many there are. */
size_t emulations_of_weights(const emulation **out, dtype type);

/* What the region of `e` then gives for `value`. */
OXP_CHECKED oxp_status emulate(oxp_tensor **out, const envelope *e, oxp_value *value,
                               emulation how);

#endif
