/* The right values of a region's tensors, and how far rounding can move each element.
 *
 * The last node's share is its own bound. The share of the nodes before it is measured, as the
 * spread of simulations with made-up rounding errors. A limit only grows with more of them, so they
 * are run only while a candidate still fails. */
#ifndef OXP_CHECK_LIMITS_ENVELOPE_H
#define OXP_CHECK_LIMITS_ENVELOPE_H

#include "check/limits/decisions.h"
#include "check/limits/noise.h"
#include "check/limits/referee.h"

typedef struct envelope_target {
    oxp_value *value;
    oxp_tensor *right;
    node_result origin; /* its producer's bounds; empty when the region does not compute it */
    double *spread;     /* with every decision held */
    /* The norms of the samples' distances from the right value. */
    size_t distances;
    double distance_sum, distance_squares, last_distance;
    leap_list leaps;
    bool guessed; /* the last candidate owed too much to flips that no run showed */
} envelope_target;

/* Fill in the first four fields, which are borrowed, and add targets. */
typedef struct envelope {
    const referee *referee;
    arithmetic model;
    window window;
    const frame *scope;
    /* Told of each node that the first simulation runs, at any depth; or NULL. */
    void (*executed)(void *context, const oxp_node *node);
    void *executed_context;
    bool watches_float32; /* for an overflow, and not only the coarse types */

    VEC(envelope_target *) targets;
    value_list values; /* theirs */
    pointer_map target_of;
    const oxp_node *overflowed; /* the first node that left the range of a coarse type */
    dtype overflowed_type;
    bool coarse; /* a node made a tensor of a coarse type */
    bool overflow_is_nan, finite_inputs;
    const oxp_node *running; /* the node at which the first simulation failed */
    size_t samples;
    bool large_only;
    bool surveyed, varies, steps, decides;
    decision_set decisions;
    value_list inputs;
    arena memory;
} envelope;

OXP_CHECKED oxp_status envelope_add_targets(envelope *e, oxp_value *const *values, size_t count);
/* Simulates the region once, which gives the targets their right values. */
OXP_CHECKED oxp_status envelope_simulate(envelope *e);
/* The same for some nodes of the region, whose inputs are in `scope`. `wanted` goes to `sink`, and
 * must hold the targets that these nodes make. */
OXP_CHECKED oxp_status envelope_simulate_part(envelope *e, const window *part, const frame *scope,
                                              const value_list *wanted, tensor_sink sink);
void envelope_free(envelope *e);

/* NULL for a value that is no target. */
envelope_target *envelope_find(const envelope *e, const oxp_value *value);
expectation envelope_expects(const envelope *e, const envelope_target *target);

/* `alternative` is a second right value, or NULL. The caller frees the judgement. */
OXP_CHECKED oxp_status envelope_judge(judgement *out, envelope *e, const oxp_value *value,
                                      const oxp_tensor *candidate, const oxp_tensor *alternative);
OXP_CHECKED oxp_status envelope_accepts(bool *out, envelope *e, const oxp_value *value,
                                        const oxp_tensor *candidate, const oxp_tensor *alternative);
/* Counts a run that was proved right node by node as a sample, which costs nothing. */
OXP_CHECKED oxp_status envelope_learn(envelope *e, const oxp_value *value,
                                      const oxp_tensor *proved);

/* Whether a node of the region chooses by data that rounding can move. */
bool envelope_decides_at(const envelope *e, const oxp_node *node, const frame *scope);
/* The norm of the candidate's error over the samples' mean one, or NaN without samples. It leaves
 * out what `j` excuses, if given. */
double envelope_excess(const envelope *e, const oxp_value *value, const oxp_tensor *candidate,
                       const judgement *j);
/* Whether that is at most `factor`, or more where the samples' norms vary. */
OXP_CHECKED oxp_status envelope_accepts_norm(bool *out, envelope *e, const oxp_value *value,
                                             const oxp_tensor *candidate, const judgement *j,
                                             double factor);
/* See expectation_sensitivity. */
double envelope_sensitivity(const envelope *e, const oxp_value *value);
/* The median of limit / |value| over the elements that are not zero. */
double envelope_looseness(const envelope *e, const oxp_value *value);
/* Whether the limits are so wide that passing them proves nothing. */
bool envelope_is_void(const envelope *e, const oxp_value *value);

#endif
