#include "check/precision/ranges.h"

#include "check/pairing/twins.h"
#include <math.h>

/* ONNX Runtime's quantiser drops a Clip behind a Split, and keeps the Split's range. While that is
 * wider by at most this share, the Clip was meant, and what is left of it is a cost. A dropped Relu
 * leaves about half. */
#define INHERITED_EXCESS 0.2

static double end_of(quant_grid grid, bool high)
{
    return ((double)(high ? dtype_max(grid.type) : dtype_min(grid.type)) - grid.zero) * grid.step;
}

oxp_status ranges_keep(const unrounded_model *u)
{
    for (size_t i = 0; i < u->clips.count; i++) {
        const range_clip *clip = u->clips.items[i];
        if (!clip->inherited)
            OXP_TRY(range_clip_set(clip, dtype_round(DT_FLOAT32, end_of(clip->grid, false)),
                                   dtype_round(DT_FLOAT32, end_of(clip->grid, true))));
    }
    return OXP_OK;
}

oxp_status ranges_guess(const unrounded_model *u)
{
    for (size_t i = 0; i < u->clips.count; i++) {
        const range_clip *clip = u->clips.items[i];
        if (end_of(clip->grid, false) == 0 &&
            fabs(end_of(clip->grid, true) - 6) < clip->grid.step / 2)
            OXP_TRY(range_clip_set(clip, 0, 6));
    }
    return OXP_OK;
}

/* The Relu or the Clip that reads a value, past nodes that only hand it on; or NULL. */
static const oxp_node *activation_after(const oxp_value *value, const frame *values,
                                        const unrounded_model *skipped)
{
    for (size_t i = 0; value && i < value->uses.count; i++) {
        const oxp_node *reader = value->uses.items[i].node, *found = NULL;
        double low, high;
        if (node_among(reader, "Identity Cast") ||
            (skipped && pointer_get(&skipped->clip_of, reader)))
            found = activation_after(node_output(reader, 0), values, skipped);
        else if (value->uses.items[i].slot == 0 && node_clips(&low, &high, reader, values))
            found = reader;
        if (found)
            return found;
    }
    return NULL;
}

oxp_status ranges_resolve(const unrounded_model *u, const oxp_node *node, const oxp_value *theirs,
                          const frame *their_values, const unrounded_model *other)
{
    const range_clip *clip = u ? pointer_get(&u->clip_of, node) : NULL;
    if (!clip)
        return OXP_OK;
    const oxp_node *activation = activation_after(theirs, their_values, NULL);
    double low, high, span = end_of(clip->grid, true) - end_of(clip->grid, false);
    double room = clip->inherited ? INHERITED_EXCESS * span : clip->grid.step;
    bool stands_for = node_clips(&low, &high, activation, their_values);
    if (stands_for && !(other && pointer_get(&other->clip_of, activation)))
        stands_for = end_of(clip->grid, false) >= low - room &&
                     end_of(clip->grid, true) <= high + room &&
                     !activation_after(node_output(node, 0), NULL, u);
    return range_clip_set(clip, stands_for ? low : -INFINITY, stands_for ? high : INFINITY);
}
