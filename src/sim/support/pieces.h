/* Cutting a tensor along an axis, and joining the pieces again. Any element type, either form. */
#ifndef OXP_SIM_SUPPORT_PIECES_H
#define OXP_SIM_SUPPORT_PIECES_H

#include "sim/op.h"

/* Positions [first, first + length) of `axis`, as a new wide tensor that owns its strings. Without
 * `keep_axis` the length is 1, and the axis goes. The caller has checked the range. */
OXP_CHECKED oxp_status piece_of(oxp_tensor **out, block_cache *cache, const oxp_tensor *whole,
                                int axis, int64_t first, int64_t length, bool keep_axis);

/* Makes output `slot` from one or more pieces, side by side along `axis`, which may be negative.
 * With `new_axis` they are stacked. Checks their kinds, types and shapes. */
OXP_CHECKED oxp_status pieces_join(op_call *call, size_t slot, const oxp_tensor *const *pieces,
                                   size_t count, int64_t axis, bool new_axis);

/* Makes output `slot` a sequence. `type` counts only when there are no items. */
OXP_CHECKED oxp_status pieces_to_sequence(op_call *call, size_t slot, dtype type,
                                          const oxp_tensor *const *items, size_t count);

/* Fails unless `value` is there and has this kind. `what` names it in the message. */
OXP_CHECKED oxp_status require_kind(const oxp_tensor *value, tensor_kind kind, const char *what);

#endif
