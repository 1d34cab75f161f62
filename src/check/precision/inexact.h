/* What stays inexact between two unrounded models: weights without an original, and operators that
 * still round. A region that holds any cannot be compared as tightly as the rest. */
#ifndef OXP_CHECK_PRECISION_INEXACT_H
#define OXP_CHECK_PRECISION_INEXACT_H

#include "base/random.h"
#include "check/checker.h"
#include "check/precision/unrounded.h"

typedef struct inexact_models {
    checker *c;
    unrounded_model *sides[2]; /* ours and theirs; either may be NULL */
    bool tuned;                /* most weights were trained on */
} inexact_models;

/* The gap that they may leave between counterparts; 0 if there are none. */
double inexact_gap(const inexact_models *m);
/* See pairing_policy.allow_inexact. What only a step of 8 bits or fewer explains is unchecked. */
OXP_CHECKED oxp_status inexact_allows(bool *out, const inexact_models *m, const envelope *e,
                                      oxp_value *value, const oxp_tensor *other,
                                      const oxp_node *ours, bool probing);
/* See pairing_policy.rounds_to. */
OXP_CHECKED oxp_status inexact_rounds_to(bool *out, const inexact_models *m, const oxp_value *ours,
                                         const oxp_tensor *own, const oxp_value *theirs,
                                         const oxp_tensor *other);
/* Puts a weight in `to` with each element moved by up to half a step, as its rounding did. */
OXP_CHECKED oxp_status weight_dither(frame *to, const rounded_weight *w, rng *random);
/* Adds to a culprit how the weights of its nodes differ from their originals. */
OXP_CHECKED oxp_status inexact_remark(const inexact_models *m, finding *f);

#endif
