#include "sim/support/views.h"

oxp_status axis_set_of(axis_set *out, int_list axes, int rank)
{
    *out = 0;
    for (size_t i = 0; i < axes.count; i++) {
        int axis;
        OXP_TRY(op_resolve_axis(&axis, axes.items[i], rank));
        *out |= (axis_set)1 << axis;
    }
    return OXP_OK;
}

oxp_status listed_axes(int *out, int_list axes, size_t count, int rank)
{
    if (count > (size_t)rank)
        return op_invalid("there are values for %zu axes, but the rank is %d", count, rank);
    if (axes.given && axes.count != count)
        return op_invalid("%zu axes are listed, but there are values for %zu", axes.count, count);
    axis_set seen = 0;
    for (size_t i = 0; i < count; i++) {
        OXP_TRY(op_resolve_axis(&out[i], axes.given ? axes.items[i] : (int64_t)i, rank));
        if (axis_in(seen, out[i]))
            return op_invalid("axis %d is listed twice", out[i]);
        seen |= (axis_set)1 << out[i];
    }
    return OXP_OK;
}

oxp_status walk_permuted(walk *out, int rank, const int64_t *dims, const int *perm)
{
    int64_t strides[MAX_RANK], permuted[MAX_RANK] = {0};
    dense_strides(strides, rank, dims);
    for (int axis = 0; axis < rank; axis++)
        permuted[axis] = dims[perm[axis]];
    OXP_TRY(walk_over(out, rank, permuted));
    for (int axis = 0; axis < rank; axis++)
        out->strides[0][axis] = strides[perm[axis]];
    return OXP_OK;
}

/* Whether the walk visits `t` whole and in its own order. */
static bool is_in_order(const walk *w, const oxp_tensor *t)
{
    int64_t dense[MAX_RANK];
    dense_strides(dense, w->rank, w->dims);
    for (int axis = 0; axis < w->rank; axis++)
        if (w->dims[axis] != 1 && w->strides[0][axis] != dense[axis])
            return false;
    return w->count == t->count;
}

oxp_status rows_over_axes(row_view *out, op_call *call, const oxp_tensor *t, axis_set axes)
{
    int perm[MAX_RANK] = {0}, placed = 0;
    for (int axis = 0; axis < t->rank; axis++)
        if (!axis_in(axes, axis))
            perm[placed++] = axis;
    int kept = placed;
    for (int axis = 0; axis < t->rank; axis++)
        if (axis_in(axes, axis))
            perm[placed++] = axis;
    walk w;
    OXP_TRY(walk_permuted(&w, t->rank, t->dims, perm));
    OXP_TRY(shape_count(&out->count, kept, w.dims));
    OXP_TRY(shape_count(&out->length, t->rank - kept, w.dims + kept));
    out->data = t->data;
    if (is_in_order(&w, t))
        return OXP_OK;
    oxp_tensor *copy;
    OXP_TRY(op_temporary(&copy, call, t->type, w.rank, w.dims));
    out->data = copy->data;
    return op_walk_copy(call, &w, copy, t);
}

oxp_status output_reshaped(op_call *call, size_t slot, const oxp_tensor *t, int rank,
                           const int64_t *dims)
{
    oxp_tensor *view;
    OXP_TRY(tensor_reshaped(&view, t, rank, dims));
    OXP_TRY(op_keep(call, view));
    return op_forward(call, slot, view);
}

oxp_status output_in_form(oxp_tensor **out, op_call *call, size_t slot, dtype type,
                          tensor_form form, int rank, const int64_t *dims)
{
    if (form != FORM_STORED)
        return op_output(out, call, slot, type, rank, dims);
    OXP_TRY(tensor_new(out, call->cache, type, form, rank, dims));
    OXP_TRY(op_keep(call, *out));
    return op_forward(call, slot, *out);
}

oxp_status output_walked(op_call *call, size_t slot, const oxp_tensor *t, const walk *w, int rank,
                         const int64_t *dims)
{
    if (is_in_order(w, t))
        return output_reshaped(call, slot, t, rank, dims);
    if (dtype_bits(t->type) % 8)
        OXP_TRY(op_widen(&t, call, t));
    oxp_tensor *y;
    OXP_TRY(output_in_form(&y, call, slot, t->type, t->form, rank, dims));
    return op_walk_copy(call, w, y, t);
}
