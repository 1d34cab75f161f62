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
} arithmetic;

/* Any runtime that computes in the file's own types. */
arithmetic arithmetic_of_runtime(void);
/* A second file on the simulator. */
arithmetic arithmetic_of_simulation(void);

/* Whether it loses no more than float32 kernels do. */
bool arithmetic_is_float32(const arithmetic *a);

#endif
