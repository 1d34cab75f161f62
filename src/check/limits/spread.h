/* Simulations of a region with made-up rounding errors, which give an envelope its width. */
#ifndef OXP_CHECK_LIMITS_SPREAD_H
#define OXP_CHECK_LIMITS_SPREAD_H

#include "check/limits/envelope.h"

enum {
    MOST_SAMPLES = 12
};

/* Finds out whether samples can tell more than the last node's own bound does. */
OXP_CHECKED oxp_status spread_survey(envelope *e);
/* Widens each target's spread by one more simulation, and adds to its leaps. */
OXP_CHECKED oxp_status spread_draw_sample(envelope *e);
/* Raises the spread to `factor` times the distance of `sample` from the right value. */
OXP_CHECKED oxp_status spread_widen(envelope_target *target, const oxp_tensor *sample,
                                    double factor);

/* Behind several quantisers a tie moves an element by a whole step or not at all, so samples miss a
 * few of the elements that can move. If `j` has only such, gives them that room, and says so. */
bool spread_take_stragglers(const envelope *e, envelope_target *target, const oxp_tensor *candidate,
                            const judgement *j);

#endif
