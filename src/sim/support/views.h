/* The elements of a tensor in another shape or order. */
#ifndef OXP_SIM_SUPPORT_VIEWS_H
#define OXP_SIM_SUPPORT_VIEWS_H

#include "sim/support/broadcast.h"

/* Bit k stands for axis k. */
typedef uint64_t axis_set;

static inline bool axis_in(axis_set axes, int axis)
{
    return (axes >> axis) & 1;
}

static inline axis_set all_axes(int rank)
{
    return ((axis_set)1 << rank) - 1;
}

/* An axis may be listed twice. */
OXP_CHECKED oxp_status axis_set_of(axis_set *out, int_list axes, int rank);
/* The axes that `count` values of another list go with: those given, which must differ, else the
 * leading ones. `out` has room for MAX_RANK. */
OXP_CHECKED oxp_status listed_axes(int *out, int_list axes, size_t count, int rank);

/* Axis k of the walk is axis perm[k] of a dense operand 0 with this shape. */
OXP_CHECKED oxp_status walk_permuted(walk *out, int rank, const int64_t *dims, const int *perm);

/* A wide tensor's elements with some axes moved to the end, and flattened into rows. */
typedef struct row_view {
    const void *data; /* the tensor's own, or a copy that ends with the call */
    size_t count, length;
} row_view;

OXP_CHECKED oxp_status rows_over_axes(row_view *out, op_call *call, const oxp_tensor *t,
                                      axis_set axes);

/* Both take `t` in either form, and keep that form, so that weights are not widened. */
OXP_CHECKED oxp_status output_reshaped(op_call *call, size_t slot, const oxp_tensor *t, int rank,
                                       const int64_t *dims);
/* What `w` visits of `t`, in a shape that has as many elements as the walk. */
OXP_CHECKED oxp_status output_walked(op_call *call, size_t slot, const oxp_tensor *t, const walk *w,
                                     int rank, const int64_t *dims);
/* Like op_output, in the given form. An output in stored form is not rounded afterwards. */
OXP_CHECKED oxp_status output_in_form(oxp_tensor **out, op_call *call, size_t slot, dtype type,
                                      tensor_form form, int rank, const int64_t *dims);

#endif
