#include "sim/support/piece_audit.h"

#include "base/vectorised.h"
#include "sim/allowance.h"
#include "sim/internal.h"
#include "sim/kernels/kernels.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef struct place {
    size_t at, number;
} place;

struct piece_audit {
    audit *audit;
    allowance allowed;
    place *places;        /* in the order of the elements */
    _Atomic double worst; /* share of its allowance */
    os_mutex lock;
};

static int by_element(const void *a, const void *b)
{
    size_t x = ((const place *)a)->at, y = ((const place *)b)->at;
    return (x > y) - (x < y);
}

oxp_status piece_audit_start(piece_audit **out, op_call *call, const oxp_tensor *y)
{
    audit *wanted = call->audit;
    *out = NULL;
    if (!wanted)
        return OXP_OK;
    OXP_TRY(ARENA_NEW(out, call->scratch, 1));
    piece_audit *a = *out;
    a->audit = wanted;
    double roundoff = dtype_roundoff(DT_FLOAT32);
    if (call->state->def->rounding != ROUNDING_EXACT)
        a->allowed =
            (allowance){wanted->units * roundoff, wanted->stored_units * roundoff, FLT_MIN};
    OXP_TRY(ARENA_NEW(&a->places, call->scratch, wanted->place_count));
    for (size_t i = 0; i < wanted->place_count; i++)
        a->places[i] = (place){wanted->places[i], i};
    qsort(a->places, wanted->place_count, sizeof *a->places, by_element);
    wanted->exact = calloc(wanted->place_count + 1, sizeof *wanted->exact);
    wanted->exact_count = wanted->place_count;
    if (!shape_equal(y, wanted->claimed))
        piece_audit_give_up(a);
    return wanted->exact ? OXP_OK : error_memory();
}

bool piece_audit_has_given_up(const piece_audit *a)
{
    return atomic_load_explicit(&a->audit->gave_up, memory_order_relaxed);
}

void piece_audit_give_up(piece_audit *a)
{
    a->audit->gave_up = true;
}

/* An equal infinity, as under a mask, is no error; a NaN is never within an allowance. */
static inline double error_of(double claimed, double y)
{
    return claimed == y ? 0 : fabs(claimed - y);
}

VECTORISED static bool all_within(allowance rule, double share, const loose_float *claimed,
                                  const double *y, const double *scale, size_t count)
{
    int64_t outside = 0;
    for (size_t i = 0; i < count; i++)
        outside |= error_of(claimed[i], y[i]) <= share * allowed_at(rule, y[i], scale[i]) ? 0 : 1;
    return !outside;
}

static void keep_places(const piece_audit *a, size_t at, const double *y, const double *scale,
                        size_t count)
{
    size_t first = 0;
    for (size_t end = a->audit->place_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (a->places[middle].at < at)
            first = middle + 1;
        else
            end = middle;
    }
    for (; first < a->audit->place_count && a->places[first].at < at + count; first++) {
        size_t i = a->places[first].at - at;
        a->audit->exact[a->places[first].number] = (exact_element){at + i, y[i], scale[i]};
    }
}

void piece_audit_take(piece_audit *a, size_t at, const double *y, const double *scale, size_t count)
{
    if (piece_audit_has_given_up(a))
        return;
    scale = scale ? scale : y;
    keep_places(a, at, y, scale, count);
    const loose_float *claimed = (const loose_float *)a->audit->claimed->data + at;
    if (all_within(a->allowed, a->worst, claimed, y, scale, count))
        return;
    os_lock(&a->lock);
    for (size_t i = 0; i < count; i++) {
        double error = error_of(claimed[i], y[i]), limit = allowed_at(a->allowed, y[i], scale[i]);
        if (!(error <= limit)) {
            piece_audit_give_up(a);
        } else if (error > 0 && error / limit > a->worst) {
            a->worst = error / limit;
            a->audit->exact[a->audit->place_count] = (exact_element){at + i, y[i], scale[i]};
            a->audit->exact_count = a->audit->place_count + 1;
        }
    }
    os_unlock(&a->lock);
}
