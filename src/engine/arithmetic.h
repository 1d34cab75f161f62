/* How a runtime, a chip or a framework computes, as far as its rounding goes. */
#ifndef OXP_ENGINE_ARITHMETIC_H
#define OXP_ENGINE_ARITHMETIC_H

#include "tensor/dtype.h"

typedef struct arithmetic {
    double units;   /* roundoffs that a node may lose, in units of its scale */
    dtype coarsest; /* the type in which it held all floats, if coarser than the model says */
    bool converted; /* its weights and inputs were rounded or quantised from finer ones */
    bool tf32;      /* its products drop their operands' last 13 bits */
    bool in_order;  /* a scatter's last update wins, so a sum of the updates is no excuse */
    /* It may skip a narrowing Cast and hand float32 on, so that only the copy we see is rounded. */
    bool keeps_float32;
    /* Fused with its quantisers, a Softmax works from a table, and may miss by one step. */
    bool table_softmax;
    bool winograd;    /* a convolution may err in proportion to its neighbours' sums */
    dtype weights;    /* the 16-bit type or int8 that it keeps constants in, or DT_UNKNOWN */
    dtype sums;       /* the 16-bit type of its accumulators, or DT_UNKNOWN */
    double functions; /* the relative error of exp and its kin */
    bool int8;        /* it holds each tensor on an 8-bit grid of its own */

    /* The rest is of one region, and the tensor that it makes. */
    dtype copies;   /* inputs that fit this type may be rounded copies of those that it read */
    double step;    /* of the tensor's grid, where that is known */
    bool rectified; /* its grid may start at 0, in place of the Relu after it */
    bool saturates; /* its grid may cut off any number of values */
} arithmetic;

/* Any runtime that computes in the file's own types. */
arithmetic arithmetic_of_runtime(void);
/* A second file on the simulator. */
arithmetic arithmetic_of_simulation(void);

/* What --arithmetic takes: "float16,sums=float16". */
OXP_CHECKED oxp_status arithmetic_parse(arithmetic *out, const char *spec);
/* The same for a runtime that converts a file to that arithmetic itself. */
OXP_CHECKED oxp_status arithmetic_of_converter(arithmetic *out, const char *spec);
typedef struct arithmetic_text {
    char text[96];
} arithmetic_text;
/* The reverse; empty for float32. */
arithmetic_text arithmetic_spec(const arithmetic *a);

/* `a`, with each way to lose more that `more` has. */
arithmetic arithmetic_with(arithmetic a, const arithmetic *more);
/* Whether it loses no more than float32 kernels do. */
bool arithmetic_is_float32(const arithmetic *a);
/* About the share of a value that one node loses beyond float32's; or 0. */
double arithmetic_roundoff(const arithmetic *a);

#endif
