/* Finding where two calls of a decoder part, although their tensors have other sizes.
 *
 * The calls are arranged so that what they share lies in one corner of each tensor: the last
 * tokens of the last row, or the first of the first. That holds whichever axis counts the tokens,
 * and where the rows and the tokens share one. Many tensors differ there rightly, such as a range
 * before the past's length is added to it. So only those count from which differences lead all the
 * way to the result. */
#ifndef OXP_DECODE_LINE_UP_H
#define OXP_DECODE_LINE_UP_H

#include "inputs/decoder/feed.h"
#include "sim/sim.h"

typedef enum corner {
    CORNER_LAST,
    CORNER_FIRST,
} corner;

/* The norm of the difference there, over that of `theirs`. NaN for what cannot be lined up. */
double corner_difference(const oxp_tensor *ours, const oxp_tensor *theirs, corner at);

typedef struct parting {
    /* The first activation that differs, or NULL; and by how much, or NaN. */
    const oxp_value *value;
    double difference;
    /* The nodes that make the positions or the mask that it differs by, and last its own. */
    node_list nodes;
    const cache_link *link; /* the past that its node reads, or NULL */
} parting;

/* Runs both on the simulator. A tensor differs when it does by more than `limit`. */
OXP_CHECKED oxp_status line_up(parting *out, arena *memory, simulator *sim,
                               const decoder_call *ours, const decoder_call *theirs, corner at,
                               double limit);

#endif
