#include "sim/support/elementwise.h"

#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include "sim/support/piece_audit.h"
#include <math.h>
#include <string.h>

#define UNARY_GRAIN ((size_t)8 * STRETCH_LIMIT)

void apply_scalar(double *y, const double *x, size_t count, const unary *f)
{
    for (size_t i = 0; i < count; i++)
        y[i] = f->scalar(x[i]);
}

typedef struct unary_job {
    op_call *call;
    const unary *f;
    const oxp_tensor *x;
    oxp_tensor *y;
    double *scale;
    piece_audit *audit;
} unary_job;

static void apply_with_bounds(const unary_job *job, size_t at, size_t count)
{
    const unary *f = job->f;
    const double *x = job->x->f + at; /* with bounds, nothing is computed in place */
    double *y = job->y->f + at;
    f->apply(y, x, count, f);
    if (job->scale)
        f->scale(job->scale + at, x, y, count, f);
    if (f->flags & OPEN_AT_NAN)
        allow_at_nan(job->call, x, at, count);
    for (size_t i = 0; (f->flags & OPEN_AT_INFINITY) && i < count; i++)
        if (isnan(y[i]) && isinf(x[i]))
            allow_any(job->call, 0, at + i, 1, WHY_INFINITY);
}

static void map_unary_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const unary_job *job = context;
    for (size_t at = begin; at < end; at += STRETCH_LIMIT) {
        size_t count = MIN(STRETCH_LIMIT, end - at);
        if (job->call->bounds)
            apply_with_bounds(job, at, count);
        else
            job->f->apply(job->y->f + at, job->x->f + at, count, job->f);
        if (!(job->f->flags & NEEDS_NO_ROUNDING))
            dtype_round_all(job->y->type, job->y->f + at, count);
    }
}

static void audit_unary_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const unary_job *job = context;
    const unary *f = job->f;
    _Alignas(64) double room[STRETCH_LIMIT], y[STRETCH_LIMIT], scale[STRETCH_LIMIT];
    for (size_t at = begin; at < end && !piece_audit_has_given_up(job->audit);
         at += STRETCH_LIMIT) {
        size_t count = MIN(STRETCH_LIMIT, end - at);
        const double *x = tensor_doubles_at(room, job->x, at, count);
        f->apply(y, x, count, f);
        if (f->scale)
            f->scale(scale, x, y, count, f);
        if (!(f->flags & NEEDS_NO_ROUNDING))
            dtype_round_all(job->y->type, y, count);
        piece_audit_take(job->audit, at, y, f->scale ? scale : NULL, count);
    }
}

oxp_status map_unary(op_call *call, const unary *f)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_float(x, "the input"));
    unary_job job = {call, f, x};
    OXP_TRY(op_output_over(&job.y, call, 0, x));
    call->rounded = true;
    if (call->on_device) {
        formula named;
        OXP_TRY(formula_named(&named, f->formula ? str_of(f->formula) : call->node->op_type));
        return device_apply(call, job.y->f, x->type, named, x->f, x->count, f->alpha, f->beta);
    }
    if (f->scale)
        OXP_TRY(op_scale(&job.scale, call, 0));
    OXP_TRY(piece_audit_start(&job.audit, call, job.y));
    pool_for(call->pool, x->count, UNARY_GRAIN, job.audit ? audit_unary_range : map_unary_range,
             &job);
    return OXP_OK;
}

oxp_status map_integers(op_call *call, int64_t (*f)(int64_t x, dtype type))
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_integer(x, "the input"));
    oxp_tensor *y;
    OXP_TRY(op_output_over(&y, call, 0, x));
    for (size_t i = 0; i < x->count; i++)
        y->i[i] = f(x->i[i], x->type);
    dtype_round_all(y->type, y->data, y->count);
    call->rounded = true;
    return OXP_OK;
}

typedef struct binary_job {
    pairs whole;
    pair_function f;
    dtype round_to; /* DT_UNKNOWN for no rounding */
    piece_audit *audit;
    const oxp_tensor *operands[2]; /* for that */
} binary_job;

VECTORISED static void repeat(int64_t *to, const void *element, ptrdiff_t count)
{
    int64_t bits;
    memcpy(&bits, element, sizeof bits);
    for (ptrdiff_t i = 0; i < count; i++)
        memcpy(to + i, &bits, sizeof bits);
}

/* One loop then serves every way of broadcasting. */
static const void *contiguous(void *spare, const void *operand, const stretch *s, int k)
{
    const int64_t *first = (const int64_t *)operand + s->from[k];
    if (s->step[k] == 1 || s->count == 1)
        return first;
    repeat(spare, first, s->count);
    return spare;
}

static void combine_stretch(void *context, const stretch *s)
{
    const binary_job *job = context;
    _Alignas(64) char spare[2][STRETCH_LIMIT * sizeof(double)];
    pairs p = job->whole;
    p.y = (int64_t *)p.y + s->at;
    p.a = contiguous(spare[0], p.a, s, 0);
    p.b = contiguous(spare[1], p.b, s, 1);
    p.scale = p.scale ? p.scale + s->at : NULL;
    p.count = s->count;
    p.at = s->at;
    job->f(&p);
    if (job->round_to != DT_UNKNOWN)
        dtype_round_all(job->round_to, p.y, p.count);
}

static void audit_stretch(void *context, const stretch *s)
{
    const binary_job *job = context;
    _Alignas(64) double room[2][STRETCH_LIMIT], y[STRETCH_LIMIT], scale[STRETCH_LIMIT];
    const double *operands[2];
    for (int k = 0; k < 2; k++) {
        bool repeats = s->step[k] != 1 && s->count > 1;
        operands[k] =
            tensor_doubles_at(room[k], job->operands[k], s->from[k], repeats ? 1 : s->count);
        if (repeats) {
            repeat((int64_t *)room[k], operands[k], s->count);
            operands[k] = room[k];
        }
    }
    double *scales = job->whole.scale ? scale : NULL;
    job->f(&(pairs){y, operands[0], operands[1], s->count, scales, s->at, job->whole.type,
                    job->whole.call, job->whole.context});
    dtype_round_all(job->round_to, y, s->count);
    piece_audit_take(job->audit, s->at, y, scales, s->count);
}

oxp_status with_trailing_ones(const oxp_tensor **out, op_call *call, const oxp_tensor *t, int rank)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        dims[axis] = axis < t->rank ? t->dims[axis] : 1;
    oxp_tensor *view;
    OXP_TRY(tensor_reshaped(&view, t, MAX(rank, t->rank), dims));
    *out = view;
    return op_keep(call, view);
}

static bool has_shape_of(const oxp_tensor *t, const walk *w)
{
    return t->rank == w->rank && t->count == w->count && w->count > 0;
}

static oxp_status binary_output(oxp_tensor **out, op_call *call, dtype type, const walk *w)
{
    const oxp_tensor *a = op_input(call, 0), *b = op_input(call, 1);
    if (a->type == type && has_shape_of(a, w))
        return op_output_over(out, call, 0, a);
    if (b->type == type && has_shape_of(b, w))
        return op_output_over(out, call, 0, b);
    return op_output(out, call, 0, type, w->rank, w->dims);
}

oxp_status map_binary(op_call *call, const oxp_tensor *a, const oxp_tensor *b, const binary *f)
{
    if (!f->mixed_types)
        OXP_TRY(require_same_type(a, b));
    pair_function function = dtype_is_float(a->type)     ? f->floats
                             : dtype_is_integer(a->type) ? f->integers
                                                         : NULL;
    if (!function)
        return op_invalid("the inputs cannot be %s", dtype_name(a->type));
    if (call->opset < 7 && node_int(call->node, "broadcast", 0) && node_attr(call->node, "axis")) {
        int axis;
        OXP_TRY(op_axis(&axis, call, "axis", 0, a->rank));
        OXP_TRY(with_trailing_ones(&b, call, b, a->rank - axis));
    }
    walk w;
    OXP_TRY(walk_broadcast(&w, (const oxp_tensor *[]){a, b}, 2));
    oxp_tensor *y;
    OXP_TRY(binary_output(&y, call, f->gives_bool ? DT_BOOL : a->type, &w));
    call->rounded = true;
    if (call->on_device) {
        formula named;
        OXP_TRY(formula_named(&named, call->node->op_type));
        return device_map(call, y->f, y->type, named, &w, (gpu_operand){a->f}, (gpu_operand){b->f},
                          (gpu_operand){0});
    }

    binary_job job = {
        {y->data, a->data, b->data, .type = a->type, .call = call, .context = f->context},
        function,
        f->gives_bool ? DT_UNKNOWN : y->type,
        .operands = {a, b}};
    if (f->scaled)
        OXP_TRY(op_scale(&job.whole.scale, call, 0));
    OXP_TRY(piece_audit_start(&job.audit, call, y));
    walk_each(call->pool, &w, job.audit ? audit_stretch : combine_stretch, &job);
    return OXP_OK;
}

oxp_status fold_into(void *y, op_call *call, const oxp_tensor *like, const oxp_tensor *operand,
                     pair_function f, formula on_device)
{
    walk w;
    OXP_TRY(walk_broadcast(&w, &like, 1));
    OXP_TRY(walk_attach(&w, 1, operand->rank, operand->dims));
    if (call->on_device)
        return device_map(call, y, DT_FLOAT64, on_device, &w, (gpu_operand){y},
                          (gpu_operand){operand->f}, (gpu_operand){0});
    binary_job job = {{y, y, operand->data, .type = like->type, .call = call}, f};
    walk_each(call->pool, &w, combine_stretch, &job);
    return OXP_OK;
}
