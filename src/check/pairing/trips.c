#include "check/pairing/trips.h"

#include "check/limits/element.h"
#include "check/limits/similarity.h"
#include "tensor/stats.h"

bool trip_starts_from_zeros(const oxp_graph *body, const frame *scope)
{
    for (size_t i = 0; i < body->inputs.count; i++) {
        const oxp_tensor *t = frame_get(scope, body->inputs.items[i]);
        if (!tensor_holds_numbers(t) || !dtype_is_float(t->type) || !t->count)
            continue;
        tensor_stats stats = tensor_statistics(t);
        if (stats.min == 0 && stats.max == 0)
            return true;
    }
    return false;
}

oxp_status trip_adopt_inputs(bool *fits, frame *scope, const oxp_graph *ours,
                             const oxp_graph *theirs, const frame *their_values)
{
    *fits = theirs && theirs->inputs.count == ours->inputs.count;
    for (size_t i = 0; *fits && i < ours->inputs.count; i++) {
        const oxp_tensor *own = frame_get(scope, ours->inputs.items[i]),
                         *other = frame_own(their_values, theirs->inputs.items[i]);
        *fits = own && other && own->type == other->type && same_structure(own, other);
    }
    for (size_t i = 0; *fits && i < ours->inputs.count; i++)
        OXP_TRY(frame_put(scope, ours->inputs.items[i],
                          frame_own(their_values, theirs->inputs.items[i])));
    return OXP_OK;
}
