/* Nodes that choose: thresholds, orders and tree splits (docs/internals/method.md).
 *
 * Rounding can make such a node choose otherwise, which moves later results by a leap. A leap is
 * never part of a limit. The limits are measured with every choice held, and a result beyond them
 * must be one that another choice gives. */
#ifndef OXP_CHECK_LIMITS_DECISIONS_H
#define OXP_CHECK_LIMITS_DECISIONS_H

#include "base/pointer_map.h"
#include "check/limits/element.h"

/* Whether the node chooses by the floats that it reads in `scope`. */
bool node_decides(const oxp_node *node, const frame *scope);

/* The choices of a region's nodes without any noise. Start from {0}. */
typedef struct decision_set {
    VEC(struct decision *) nodes;
    pointer_map of_node;
    frame chosen;
    arena memory;
} decision_set;

/* Before and after a node that decides is run without noise. */
OXP_CHECKED oxp_status decisions_enter(decision_set *set, const oxp_node *node, const frame *scope);
OXP_CHECKED oxp_status decisions_keep(decision_set *set, const oxp_node *node,
                                      const node_result *result);
/* Puts the kept choices back in a noisy result, and sets *flipped if it had others. */
void decisions_hold(bool *flipped, decision_set *set, const oxp_node *node, node_result *result);
void decisions_free(decision_set *set);

/* What a tensor became in the runs where choices fell otherwise. */
typedef VEC(oxp_tensor *) leap_list;

/* `judge`, where an element may also be what it is in one of `leaps`. As a `last_resort`, one that
 * several leaps move may be near their span, since few runs cannot show each combination. */
OXP_CHECKED oxp_status decisions_judge(judgement *out, thread_pool *pool,
                                       const oxp_tensor *candidate, const expectation *expected,
                                       const decision_set *set, const leap_list *leaps,
                                       bool last_resort);

#endif
