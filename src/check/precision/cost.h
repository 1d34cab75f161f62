/* What the rounding costs, once the unrounded model is known to compute what the reference does.
 * The file runs as it is, and each of its tensors is held against that of its unrounded copy. */
#ifndef OXP_CHECK_PRECISION_COST_H
#define OXP_CHECK_PRECISION_COST_H

#include "check/checker.h"
#include "check/precision/unrounded.h"

/* Shares of a tensor's norm. A range that fits its values costs 8 bits about 1%, and 3% with long
 * tails. One that costs a tenth, an SQNR of 20 dB, has kept three of its bits. Half of the norm is
 * no approximation at all. */
#define HARMLESS_LOSS 0.02
#define NOTABLE_LOSS 0.1
#define RUINOUS_LOSS 0.5
/* Another side that loses the same is no reason to blame ours: the outputs must lie this far apart.
 */
#define FILES_APART HARMLESS_LOSS

typedef struct cost_job {
    checker *c; /* of the file */
    const unrounded_model *u;
    const referee *plain;
    const frame *truth; /* every tensor of the copy's main graph */
    const char *link;
    /* The reference's tensor for one of the copy's, or NULL; NULL without a reference model. */
    const oxp_value *(*counterpart)(const void *context, const oxp_value *copy);
    const void *context;
    bool may_accuse; /* the copy is right, and the reference does not lose the same */
} cost_job;

/* Fills in the layers, and accuses those that overflow, underflow, cut off or flatten. */
OXP_CHECKED oxp_status cost_review(const cost_job *job);

#endif
