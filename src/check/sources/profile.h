/* The arithmetic of a recording or a framework, region by region (docs/internals/method.md).
 *
 * What was declared is trusted. The rest is inferred from the tensors: the type that they were
 * stored in from their values, and cheap products by emulating them. */
#ifndef OXP_CHECK_SOURCES_PROFILE_H
#define OXP_CHECK_SOURCES_PROFILE_H

#include "check/pairing/sweep.h"
#include "check/sources/habits.h"

typedef struct profile {
    checker *c;
    const tensor_catalog *catalog;
    arithmetic base;       /* of every region */
    bool infers;           /* nothing was declared */
    dtype stored;          /* the 16-bit type that most of the tensors fit, or DT_UNKNOWN */
    bool stored_matters;   /* it is coarser than the file's for some region */
    bool on_lattices;      /* most of the tensors lie on 8-bit grids */
    const habit *likely;   /* the one that was last confirmed */
    pointer_map step_of;   /* by value: a double, where the other side's scale is known */
    pointer_map region_of; /* by value: how it was last judged */
    arena memory;
} profile;

/* What --arithmetic declares, or else float32. */
arithmetic profile_declared(const checker *c);
/* Looks at the policy's catalog, and has the policy judge by the profile. `out` starts from {0}. */
void profile_open(profile *out, pairing_policy *policy);
/* After the sweep: names the arithmetic that the regions share, and accuses those that do not. */
OXP_CHECKED oxp_status profile_conclude(profile *p, sweep_pair *const *pairs, size_t count);
void profile_free(profile *p);

/* Says that `nodes`, or with none the outputs, err as `guess` would, which nothing confirms. */
OXP_CHECKED oxp_status profile_accuse(checker *c, const node_list *nodes, const oxp_value *tensor,
                                      const arithmetic *guess, bool confirmed);

#endif
