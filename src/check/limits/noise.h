/* Made-up rounding errors, for measuring how far right results can lie apart. */
#ifndef OXP_CHECK_LIMITS_NOISE_H
#define OXP_CHECK_LIMITS_NOISE_H

#include "check/limits/element.h"
#include "check/limits/roles.h"

typedef struct noise_source {
    simulator *sim;
    const value_roles *roles;
    arithmetic model;
    uint64_t seed;
    /* At 1, a node errs by an eighth of the units that it may lose, or by one roundoff of a coarse
     * type. A negative strength turns each error round. */
    double strength;
    bool large_only; /* spare the tensors that are small enough to hold sizes */
} noise_source;

/* Replaces the outputs of a call that was made with bounds. */
OXP_CHECKED oxp_status noise_on_result(const noise_source *source, const oxp_node *node,
                                       node_result *result);
/* Whether the candidate saw this input of a region rounded otherwise than `tensor` is. */
bool noise_touches_input(const noise_source *source, const oxp_value *value,
                         const oxp_tensor *tensor);
OXP_CHECKED oxp_status noise_on_input(oxp_tensor **out, const noise_source *source,
                                      const oxp_value *value, const oxp_tensor *tensor);

/* Adds no error, but breaks each tie of a quantiser the other way. */
OXP_CHECKED oxp_status noise_on_ties(const noise_source *source, const oxp_node *node,
                                     node_result *result);

#endif
