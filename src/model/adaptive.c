#include "model/adaptive.h"

#include <inttypes.h>

#define MAX_PARTS ((int64_t)1 << 22) /* times MAX_ELEMENTS, this still fits in 63 bits */

oxp_status adaptive_sizes_of(adaptive_sizes *out, const oxp_node *node, int rank,
                             const oxp_tensor *listed)
{
    const oxp_attr *attr = node_typed_attr(node, "output_size", ATTR_INTS);
    attr = attr ? attr : node_typed_attr(node, "output_size", ATTR_INT);
    size_t count = attr                                       ? attr->count
                   : listed && dtype_is_integer(listed->type) ? listed->count
                                                              : 0;
    if (!count)
        return error_new(OXP_E_INVALID, "it needs output_size, a list of integers");
    if (count > MAX_RANK - 2 || (rank >= 0 && count > (size_t)rank))
        return error_new(OXP_E_INVALID, "output_size has %zu values, too many for its input",
                         count);
    bool for_all = count == 1 && (rank >= 0 || (attr && attr->type == ATTR_INT));
    out->axes = !for_all ? (int)count : rank < 0 ? 2 : MAX(rank - 2, 1);
    for (int i = 0; i < out->axes; i++) {
        size_t at = for_all ? 0 : (size_t)i;
        out->parts[i] = attr ? attr->ints[at] : tensor_int_at(listed, at);
        if (out->parts[i] < 1 || out->parts[i] > MAX_PARTS)
            return error_new(OXP_E_INVALID, "output_size holds %" PRId64 ", not 1 to %" PRId64,
                             out->parts[i], MAX_PARTS);
    }
    return OXP_OK;
}

adaptive_window adaptive_window_at(int64_t index, int64_t parts, int64_t size)
{
    return (adaptive_window){index * size / parts, ((index + 1) * size + parts - 1) / parts};
}
