/* The cheap arithmetic that chips and frameworks are known for, and whether an error looks like it.
 */
#ifndef OXP_CHECK_SOURCES_HABITS_H
#define OXP_CHECK_SOURCES_HABITS_H

#include "check/limits/emulation.h"

typedef enum habit_kind {
    HABIT_PRODUCTS,  /* which can be emulated */
    HABIT_FUNCTIONS, /* exp and its kin, from a short polynomial or a table */
    HABIT_STORAGE,
    HABIT_SUMS,
    HABIT_SATURATION, /* an 8-bit range that is too narrow */
} habit_kind;

typedef struct habit {
    arithmetic adds; /* to float32, or to the type that the tensors are stored in */
    habit_kind kind;
    emulation how;
    bool needs_sign; /* so coarse that it would cover faults: size alone is no reason to suspect it
                      */
} habit;

/* Finest first. */
extern const habit habits[];
extern const size_t habit_count;

/* Whether the habit could have changed what the nodes of `e` give, beyond its arithmetic and by
 * as much as this tensor_gap. */
bool habit_applies(const habit *h, const envelope *e, double gap);

typedef enum habit_evidence {
    HABIT_UNLIKELY,
    HABIT_SUGGESTED, /* emulation gives a good part of the error */
    HABIT_CONFIRMED, /* it gives nearly all */
    HABIT_EXACT,     /* it gives `theirs` within the limits of `e`, and `j` is that judgement */
} habit_evidence;

/* For HABIT_PRODUCTS. The caller frees `j`. */
OXP_CHECKED oxp_status habit_emulate(habit_evidence *out, judgement *j, const habit *h,
                                     const envelope *e, oxp_value *value, const oxp_tensor *theirs);
/* After `theirs` has passed under the habit's limits: whether its error is of that size and kind.
 */
OXP_CHECKED oxp_status habit_resembles(bool *out, const habit *h, envelope *e,
                                       const oxp_value *value, const oxp_tensor *theirs,
                                       const judgement *j);

/* Whether the node, or one in its bodies, is a convolution or a matrix product. */
bool node_multiplies(const oxp_node *node);

#endif
