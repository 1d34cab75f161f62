/* Holding somebody else's float32 result against a node, without storing the node's own.
 *
 * Writing a result and its scales as doubles and reading them back costs more than most operators
 * do, and a product needs no float64 to be proved right. So an operator with OP_AUDITS looks at
 * each element as it comes, and keeps only a few. */
#ifndef OXP_SIM_AUDIT_H
#define OXP_SIM_AUDIT_H

#include "tensor/tensor.h"
#include <stdatomic.h>

/* A smaller result is not worth an audit. */
#define FEWEST_AUDITED 8192

typedef struct exact_element {
    size_t at;
    double value; /* rounded to float32 */
    double scale;
} exact_element;

typedef struct audit {
    const oxp_tensor *claimed; /* the node's first output, in stored float32 */
    /* What an element of an inexact operator may err by: so many roundoffs of its scale, and of its
     * value, and float32's smallest normal number. */
    double units, stored_units;
    const size_t *places; /* elements that are wanted exactly */
    size_t place_count;

    /* NULL if the node was simulated as usual; else its result and scales are not set, and the
     * caller frees this. First come the places, and then in any order those that seem worst or
     * were not proved. Unless it `gave_up`, every other element is within the above. */
    exact_element *exact;
    size_t exact_count;
    atomic_bool gave_up;
} audit;

#endif
