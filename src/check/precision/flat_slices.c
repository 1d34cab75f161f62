#include "check/precision/flat_slices.h"

#include "check/limits/similarity.h"
#include <math.h>

enum {
    SMALLEST_SLICE = 8 /* fewer elements may share a step by chance */
};

typedef struct extent {
    double low, high;
} extent;

/* NULL when memory runs out. */
static extent *extents_along(arena *memory, const oxp_tensor *t, int axis)
{
    size_t size = (size_t)t->dims[axis], inner = shape_span(t, axis + 1, t->rank);
    extent *all = arena_alloc(memory, size, sizeof *all);
    if (!all || !size)
        return all;
    for (size_t i = 0; i < size; i++)
        all[i] = (extent){INFINITY, -INFINITY};
    for (size_t at = 0; at < t->count; at++) {
        extent *e = &all[at / inner % size];
        double value = tensor_double_at(t, at);
        *e = (extent){MIN(e->low, value), MAX(e->high, value)};
    }
    return all;
}

oxp_status find_flat_slices(flat_slice *out, const oxp_tensor *ours, const oxp_tensor *theirs,
                            double least)
{
    *out = (flat_slice){0};
    if (!tensor_holds_numbers(ours) || !dtype_is_float(theirs->type) ||
        ours->count != theirs->count)
        return OXP_OK;
    oxp_tensor *shaped;
    OXP_TRY(tensor_reshaped(&shaped, ours, theirs->rank, theirs->dims));
    arena memory = {0};
    oxp_status status = OXP_OK;
    for (int axis = 0; !out->count && axis < theirs->rank; axis++) {
        if (theirs->count < SMALLEST_SLICE * (size_t)theirs->dims[axis] || !theirs->count)
            continue;
        const extent *a = extents_along(&memory, shaped, axis),
                     *b = extents_along(&memory, theirs, axis);
        if (!a || !b) {
            status = error_memory();
            break;
        }
        for (size_t i = 0; i < (size_t)theirs->dims[axis]; i++) {
            if (a[i].low != a[i].high || !(b[i].high - b[i].low > least))
                continue;
            if (!out->count++)
                *out = (flat_slice){axis, i, 1, 0, a[i].low, b[i].low, b[i].high};
        }
    }
    out->elements = out->count ? out->count * (theirs->count / (size_t)theirs->dims[out->axis]) : 0;
    arena_free(&memory);
    tensor_unref(shaped);
    return status;
}
