/* Other spellings of one node. A check proves each equal before it is kept, so one may assume what
 * is usual, and the sizes that were seen. */
#ifndef OXP_FIX_RESPELL_H
#define OXP_FIX_RESPELL_H

#include "fix/surgery.h"
#include "sim/sim.h"

typedef struct respelling {
    composer c;
    const oxp_node *original; /* of the model that was checked */
    const frame *inputs;      /* on which the runtime was wrong */
    const oxp_tensor *x, *y;  /* its first input there, and its first right result */
    simulator *sim;
    oxp_node *node;        /* the copy */
    oxp_value *results[2]; /* what takes the place of its outputs; NULL where nothing applies */
} respelling;

typedef struct rewrite {
    const char *operators, *detail;
    void (*spell)(respelling *r);
} rewrite;

extern const rewrite rewrites[];
extern const size_t rewrite_count;

/* separable.c: a node that is linear along each axis apart, as a MatMul for each that it changes.
 */
void spell_as_matmuls(respelling *r);

#endif
