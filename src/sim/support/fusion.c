#include "sim/support/fusion.h"

#include "sim/support/netop.h"

#include <math.h>

#define PIECE 256

typedef struct activating {
    op_call *call;
    const unary *f;
    const sums *y;
} activating;

/* The argument's error counts for as much as the function moves when the argument does. */
static void activate_piece_with_scale(const activating *job, size_t first, size_t count)
{
    double *y = job->y->values->f + first, *scale = job->y->scale + first;
    double x[PIECE], below[PIECE], above[PIECE], stored = narrow_rounding_weight(job->y->type);
    for (size_t i = 0; i < count; i++) {
        x[i] = y[i];
        double shift = isfinite(x[i]) ? BOUND_WIDTH * (scale[i] + stored * fabs(x[i])) : 0;
        below[i] = x[i] - shift;
        above[i] = x[i] + shift;
    }
    activation_apply(job->f, y, x, count);
    activation_apply(job->f, below, below, count);
    activation_apply(job->f, above, above, count);
    for (size_t i = 0; i < count; i++) {
        scale[i] = fmax(fabs(below[i] - y[i]), fabs(above[i] - y[i])) / BOUND_WIDTH +
                   activation_scale(job->f, x[i], y[i]);
        if (job->y->slot == SUMS_TEMPORARY)
            continue;
        if (isnan(x[i]) && job->f->flags & OPEN_AT_NAN)
            allow_any(job->call, 0, first + i, 1, WHY_NAN);
        if (isinf(x[i]) && isnan(y[i]) && job->f->flags & OPEN_AT_INFINITY)
            allow_any(job->call, 0, first + i, 1, WHY_INFINITY);
    }
}

static void activate_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const activating *job = context;
    double *y = job->y->values->f;
    if (!job->y->scale)
        activation_apply(job->f, y + begin, y + begin, end - begin);
    for (size_t first = begin; job->y->scale && first < end; first += PIECE)
        activate_piece_with_scale(job, first, MIN(PIECE, end - first));
}

void sums_activate_first(const sums *y, op_call *call, const unary *f, size_t count)
{
    if (f->apply)
        pool_for(call->pool, count, 16 * PIECE, activate_range, &(activating){call, f, y});
}

void sums_activate(const sums *y, op_call *call, const unary *f)
{
    sums_activate_first(y, call, f, y->values->count);
}

oxp_status named_activation(unary *out, str name)
{
    *out = (unary){0};
    if (name.size > 0 && !activation_find(out, name))
        return op_unsupported("the activation %.*s is not implemented", STR_ARG(name));
    return OXP_OK;
}

oxp_status sums_add(const sums *y, op_call *call, const oxp_tensor *term)
{
    OXP_TRY(broadcast_to(&term, call, term, y->values->rank, y->values->dims));
    for (size_t i = 0; term && i < term->count; i++) {
        y->values->f[i] += term->f[i];
        if (y->scale)
            y->scale[i] += fabs(term->f[i]);
    }
    return OXP_OK;
}

oxp_status conv_activation(unary *out, const op_call *call)
{
    OXP_TRY(named_activation(out, node_string(call->node, "activation", "")));
    const oxp_attr *parameters = node_typed_attr(call->node, "activation_params", ATTR_FLOATS);
    size_t count = parameters ? parameters->count : 0;
    if (count > 2)
        return op_invalid("activation_params has %zu values", count);
    out->alpha = count > 0 ? parameters->floats[0] : out->alpha;
    out->beta = count > 1 ? parameters->floats[1] : out->beta;
    return OXP_OK;
}
