/* Operators that draw. No two runtimes draw alike, so each records the range of any valid draw. */
#include "base/random.h"
#include "sim/kernels/vmath.h"
#include "sim/op.h"

#include <string.h>

#define DRAWN "it is drawn at random"
/* One normal draw in 10^18 lies further out. */
#define NORMAL_REACH 9

static rng generator(const op_call *call)
{
    const oxp_attr *seed = node_attr(call->node, "seed");
    if (!seed || seed->count == 0 || (seed->type != ATTR_INT && seed->type != ATTR_FLOAT))
        return (rng){rng_mix(call->seed)};
    uint64_t bits;
    memcpy(&bits, seed->ints, sizeof bits);
    /* In a loop, a seeded node must still draw anew on each trip. */
    const oxp_node *parent = call->node->graph->parent;
    return (rng){rng_mix(bits) + (parent && !parent->body ? rng_mix(call->seed) : 0)};
}

static oxp_status drawn_type(dtype *out, const op_call *call, dtype fallback, bool floating)
{
    *out = dtype_from_number(node_int(call->node, "dtype", fallback));
    if (!dtype_is_float(*out) && (floating || !dtype_is_integer(*out)))
        return op_invalid("it cannot draw values of type %s; set dtype", dtype_name(*out));
    return OXP_OK;
}

/* Shaped like the input if there is one, else by the attribute. */
static oxp_status drawn_output(oxp_tensor **out, op_call *call)
{
    const oxp_tensor *like = op_input(call, 0);
    dtype type;
    OXP_TRY(drawn_type(&type, call, like ? like->type : DT_FLOAT32, true));
    if (like)
        return op_output(out, call, 0, type, like->rank, like->dims);
    int_list shape;
    OXP_TRY(op_int_list(&shape, call, SIZE_MAX, "shape"));
    if (shape.count > MAX_RANK)
        return op_unsupported("shape has more than %d axes", MAX_RANK);
    return op_output(out, call, 0, type, (int)shape.count, shape.items);
}

static void allow_between(op_call *call, const oxp_tensor *y, double a, double b)
{
    a = dtype_round(y->type, a);
    b = dtype_round(y->type, b);
    op_allow(call, (leeway){0, 0, y->count, fmin(a, b), fmax(a, b), DRAWN});
}

static oxp_status random_uniform(op_call *call)
{
    oxp_tensor *y;
    OXP_TRY(drawn_output(&y, call));
    double low = node_float(call->node, "low", 0), high = node_float(call->node, "high", 1);
    rng draws = generator(call);
    for (size_t n = 0; n < y->count; n++)
        y->f[n] = low + (high - low) * rng_uniform(&draws);
    allow_between(call, y, low, high);
    return OXP_OK;
}

static oxp_status random_normal(op_call *call)
{
    oxp_tensor *y;
    OXP_TRY(drawn_output(&y, call));
    double mean = node_float(call->node, "mean", 0), spread = node_float(call->node, "scale", 1);
    rng draws = generator(call);
    for (size_t n = 0; n < y->count; n++)
        y->f[n] = mean + spread * rng_normal(&draws);
    allow_between(call, y, mean - NORMAL_REACH * spread, mean + NORMAL_REACH * spread);
    return OXP_OK;
}

static oxp_status bernoulli(op_call *call)
{
    const oxp_tensor *p = op_input(call, 0);
    dtype type;
    OXP_TRY(drawn_type(&type, call, p->type, false));
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, type, p->rank, p->dims));
    rng draws = generator(call);
    size_t uncertain_from = 0;
    for (size_t n = 0; n <= y->count; n++) {
        if (n == y->count || p->f[n] == 0 || p->f[n] == 1) {
            if (n > uncertain_from)
                op_allow(call, (leeway){0, uncertain_from, n - uncertain_from, 0, 1, DRAWN});
            uncertain_from = n + 1;
        }
        if (n < y->count && dtype_is_float(type))
            y->f[n] = rng_uniform(&draws) < p->f[n];
        else if (n < y->count)
            y->i[n] = rng_uniform(&draws) < p->f[n];
    }
    return OXP_OK;
}

static size_t first_above(const double *rising, size_t count, double value)
{
    size_t low = 0, high = count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rising[middle] > value)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static oxp_status multinomial(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (x->rank != 2 || x->dims[1] == 0)
        return op_invalid("the input has shape %s, but must be [batch, classes]", SHAPE_OF(x));
    dtype type = dtype_from_number(node_int(call->node, "dtype", DT_INT32));
    if (type != DT_INT32 && type != DT_INT64)
        return op_invalid("dtype must be int32 or int64");
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, type, 2,
                      (int64_t[]){x->dims[0], node_int(call->node, "sample_size", 1)}));
    size_t classes = (size_t)x->dims[1], samples = (size_t)y->dims[1];
    double *cumulative;
    OXP_TRY(op_doubles(&cumulative, call, y->count ? classes : 0));

    rng draws = generator(call);
    for (size_t row = 0; row * samples < y->count; row++) {
        const double *logits = x->f + row * classes;
        double peak = vmath_max(logits, classes), total = 0;
        for (size_t k = 0; k < classes; k++)
            cumulative[k] = total += exp(logits[k] - peak);
        for (size_t n = 0; n < samples; n++)
            y->i[row * samples + n] =
                (int64_t)first_above(cumulative, classes, total * rng_uniform(&draws));

        size_t lowest = 0, highest = classes - 1;
        while (lowest < highest && logits[lowest] == -INFINITY)
            lowest++;
        while (highest > lowest && logits[highest] == -INFINITY)
            highest--;
        op_allow(call, (leeway){0, row * samples, samples, (double)lowest, (double)highest, DRAWN});
    }
    return OXP_OK;
}

static oxp_status keep_everything(op_call *call, const oxp_tensor *x)
{
    OXP_TRY(op_forward(call, 0, x));
    if (!op_wants(call, 1))
        return OXP_OK;
    oxp_tensor *mask;
    OXP_TRY(op_output(&mask, call, 1, call->opset < 10 ? x->type : DT_BOOL, x->rank, x->dims));
    for (size_t n = 0; n < mask->count; n++) {
        if (mask->type == DT_BOOL)
            mask->i[n] = 1;
        else
            mask->f[n] = 1;
    }
    if (call->opset < 12)
        op_allow(call, (leeway){1, 0, mask->count, 0, 1,
                                "before opset 12 the mask has no meaning outside training"});
    return OXP_OK;
}

static oxp_status dropout(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int64_t training;
    double ratio;
    OXP_TRY(op_scalar_int(&training, call, 2, false));
    if (!training)
        return keep_everything(call, x);
    OXP_TRY(op_scalar_double(&ratio, call, 1, 0.5));
    if (!(ratio >= 0 && ratio < 1))
        return op_invalid("ratio is %g, but must be at least 0 and below 1", ratio);
    if (ratio == 0)
        return keep_everything(call, x);

    oxp_tensor *y, *mask;
    OXP_TRY(op_output_like(&y, call, 0, x));
    OXP_TRY(op_output(&mask, call, 1, DT_BOOL, x->rank, x->dims));
    rng draws = generator(call);
    double slack = 4 * fmax(dtype_roundoff(x->type), 0x1p-24 / (1 - ratio));
    for (size_t n = 0; n < x->count; n++) {
        mask->i[n] = rng_uniform(&draws) >= ratio;
        double kept = x->f[n] / (1 - ratio);
        y->f[n] = kept * (double)mask->i[n];
        if (!call->bounds)
            continue;
        /* An element is dropped or scaled, and nothing in between. */
        double reach = fabs(kept) * slack + dtype_smallest_normal(x->type) * slack;
        if (!isfinite(dtype_round(x->type, kept)))
            op_allow(call, (leeway){0, n, 1, -INFINITY, INFINITY, DRAWN});
        else if (mask->i[n])
            op_allow(call, (leeway){0, n, 1, 0, 0, DRAWN});
        else
            op_allow(call, (leeway){0, n, 1, kept - reach, kept + reach, DRAWN});
    }
    op_allow(call, (leeway){1, 0, mask->count, 0, 1, DRAWN});
    return OXP_OK;
}

const op_def random_ops[] = {
    {"RandomUniform", random_uniform, ROUNDING_RANDOM},
    {"RandomUniformLike", random_uniform, ROUNDING_RANDOM, OP_STRINGS, OP_ALL_INPUTS},
    {"RandomNormal", random_normal, ROUNDING_RANDOM},
    {"RandomNormalLike", random_normal, ROUNDING_RANDOM, OP_STRINGS, OP_ALL_INPUTS},
    {"Bernoulli", bernoulli, ROUNDING_RANDOM},
    {"Multinomial", multinomial, ROUNDING_RANDOM},
    {"Dropout", dropout, ROUNDING_RANDOM},
    {0},
};
