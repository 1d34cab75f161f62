#include "check/limits/intervals.h"

#include "check/limits/similarity.h"
#include "tensor/stats.h"
#include <math.h>

enum {
    DEEPEST = 24,
    MOST_OPERANDS = 3,
};

static const interval unbounded = {INTERVAL_REAL, -INFINITY, INFINITY};

/* Operators whose results lie in one interval whatever they are given. */
static const struct {
    const char *operators;
    double low, high;
} fixed[] = {
    {"Softmax HardSigmoid", 0, 1},
    {"Sin Cos Softsign LpNormalization", -1, 1},
    {"Softplus ReduceL1 ReduceL2 ReduceSumSquare", 0, INFINITY},
    {"LogSoftmax", -INFINITY, 0},
    /* The lowest of these three is HardSwish's -3/8. */
    {"HardSwish Gelu ms:Gelu Mish", -0.375, INFINITY},
};

static double rectify(double x)
{
    return fmax(x, 0);
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double root(double x)
{
    return sqrt(fmax(x, 0));
}

static const struct {
    const char *op_type;
    double (*of)(double);
} rising[] = {{"Relu", rectify}, {"Sigmoid", logistic}, {"Tanh", tanh}, {"Erf", erf},
              {"Exp", exp},      {"Sqrt", root},        {"Atan", atan}};

static interval joined(interval a, interval b)
{
    bool points = a.low == a.high && b.low == b.high;
    bool same = a.kind == b.kind &&
                (a.kind != INTERVAL_ENDS || points || (a.low == b.low && a.high == b.high));
    interval_kind kind = same                                                 ? a.kind
                         : a.kind == INTERVAL_REAL || b.kind == INTERVAL_REAL ? INTERVAL_REAL
                                                                              : INTERVAL_UNKNOWN;
    return (interval){kind, fmin(a.low, b.low), fmax(a.high, b.high)};
}

/* An end of 0 times an infinite one is 0. */
static double times(double x, double y)
{
    return x == 0 || y == 0 ? 0 : x * y;
}

static interval combined(const oxp_node *node, interval a, interval b)
{
    interval_kind kind =
        a.kind == INTERVAL_REAL || b.kind == INTERVAL_REAL ? INTERVAL_REAL : INTERVAL_UNKNOWN;
    if (a.low == a.high || b.low == b.high)
        kind = a.low == a.high ? b.kind : a.kind;
    if (kind == INTERVAL_WHOLE && !node_among(node, "Add Sub"))
        kind = INTERVAL_UNKNOWN;
    if (node_among(node, "Add Sum"))
        return (interval){kind, a.low + b.low, a.high + b.high};
    if (node_is(node, "Sub"))
        return (interval){kind, a.low - b.high, a.high - b.low};
    if (node_is(node, "Max"))
        return (interval){kind, fmax(a.low, b.low), fmax(a.high, b.high)};
    if (node_is(node, "Min"))
        return (interval){kind, fmin(a.low, b.low), fmin(a.high, b.high)};
    if (node_is(node, "Div") && b.low < 0 && b.high > 0)
        return (interval){kind, -INFINITY, INFINITY};
    if (node_is(node, "Div"))
        b = b.high > 0 ? (interval){kind, 1 / b.high, 1 / fabs(b.low)}
                       : (interval){kind, -1 / fabs(b.high), 1 / b.low};
    double w = times(a.low, b.low), x = times(a.low, b.high), y = times(a.high, b.low),
           z = times(a.high, b.high);
    return (interval){kind, fmin(fmin(w, x), fmin(y, z)), fmax(fmax(w, x), fmax(y, z))};
}

static double magnitude(interval x)
{
    return fmax(fabs(x.low), fabs(x.high));
}

static interval absolute(interval x)
{
    return (interval){x.kind, x.low > 0 ? x.low : x.high < 0 ? -x.high : 0, magnitude(x)};
}

/* The largest sum of magnitudes that one result of a product takes from its weight. */
static double largest_gain(const oxp_node *node, const oxp_tensor *w)
{
    bool by_rows = node_is(node, "Conv") || node_int(node, "transB", 0);
    size_t results = (size_t)w->dims[by_rows ? 0 : w->rank - 1], terms = w->count / results;
    double largest = 0;
    for (size_t r = 0; r < results; r++) {
        double sum = 0;
        for (size_t k = 0; k < terms; k++)
            sum += fabs(tensor_double_at(w, by_rows ? r * terms + k : k * results + r));
        largest = fmax(largest, sum);
    }
    return largest * fabs(node_float(node, "alpha", 1));
}

static interval through_weights(const interval_analysis *a, const oxp_node *node, const interval *x)
{
    const oxp_tensor *w = frame_get(a->values, node_input(node, 1));
    if (!isfinite(magnitude(x[0])) || !tensor_holds_numbers(w) || w->rank < 2 || !w->count ||
        roles_have(a->roles, node_input(node, 1), ROLE_DATA))
        return unbounded;
    double bound = magnitude(x[0]) * largest_gain(node, w) +
                   (node_input(node, 2) ? magnitude(x[2]) * fabs(node_float(node, "beta", 1)) : 0);
    return (interval){INTERVAL_REAL, -bound, bound};
}

static interval through(const interval_analysis *a, const oxp_node *node, const interval *x)
{
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (node_among(node, fixed[i].operators))
            return (interval){INTERVAL_REAL, fixed[i].low, fixed[i].high};
    for (size_t i = 0; i < COUNT_OF(rising); i++)
        if (node_is(node, rising[i].op_type))
            return (interval){x[0].kind, rising[i].of(x[0].low), rising[i].of(x[0].high)};
    if (node_is(node, "Gather") && !roles_have(a->roles, node_input(node, 0), ROLE_DATA))
        return (interval){INTERVAL_REAL, x[0].low, x[0].high};
    if (node_has_trait(node, TRAIT_MOVES) ||
        node_among(node, "Cast CastLike Dropout MaxPool GlobalMaxPool ReduceMax ReduceMin "
                         "GatherElements GatherND TopK Compress"))
        return x[0];
    if (node_among(node, "ReduceMean GlobalAveragePool") ||
        (node_is(node, "Resize") && !str_is(node_string(node, "mode", ""), "cubic")))
        return (interval){x[0].kind == INTERVAL_REAL ? INTERVAL_REAL : INTERVAL_UNKNOWN, x[0].low,
                          x[0].high};
    if (node_among(node, "AveragePool Pad Trilu"))
        return joined(x[0],
                      node_is(node, "Pad") && node_input(node, 2) ? x[2] : (interval){x[0].kind});
    if (node_is(node, "Where"))
        return joined(x[1], x[2]);
    if (node_is(node, "Concat") && node->inputs.count <= MOST_OPERANDS)
        return joined(joined(x[0], x[node->inputs.count - 1]), x[node->inputs.count / 2]);
    if (node_is(node, "Clip")) {
        double low = node_input(node, 1) ? x[1].low : node_float(node, "min", -INFINITY);
        double high = node_input(node, 2) ? x[2].high : node_float(node, "max", INFINITY);
        return (interval){x[0].kind, fmin(fmax(x[0].low, low), high),
                          fmin(fmax(x[0].high, low), high)};
    }
    if (node_is(node, "Neg"))
        return (interval){x[0].kind, -x[0].high, -x[0].low};
    if (node_is(node, "Abs"))
        return absolute(x[0]);
    if ((node_is(node, "Mul") && node_input(node, 0) == node_input(node, 1)) ||
        (node_is(node, "Pow") && x[1].low == 2 && x[1].high == 2))
        return combined(node, absolute(x[0]), absolute(x[0]));
    if (node_among(node, "Add Sum Sub Mul Div Max Min") && node->inputs.count == 2)
        return combined(node, x[0], x[1]);
    if (node_among(node, "MatMul Gemm Conv"))
        return through_weights(a, node, x);
    const oxp_tensor *gain = frame_get(a->values, node_input(node, 1));
    if (node_among(node, "LayerNormalization RMSNormalization SimplifiedLayerNormalization") &&
        gain) {
        double bound = sqrt((double)gain->count) * magnitude(x[1]) +
                       (node_input(node, 2) ? magnitude(x[2]) : 0);
        return (interval){INTERVAL_REAL, -bound, bound};
    }
    if (node_is(node, "ReduceSum") && x[0].low >= 0)
        return (interval){x[0].kind == INTERVAL_REAL ? INTERVAL_REAL : INTERVAL_UNKNOWN, 0,
                          INFINITY};
    bool steps = node_among(node, "Floor Ceil Round Sign Hardmax OneHot") ||
                 (node_is(node, "CumSum") && x[0].kind != INTERVAL_REAL);
    return (interval){steps ? INTERVAL_UNKNOWN : INTERVAL_REAL, -INFINITY, INFINITY};
}

static interval of_input(const input_domain *domain, const oxp_tensor *t)
{
    bool whole = dtype_is_integer(t->type);
    switch (domain ? domain->kind : DOMAIN_FIXED) {
    case DOMAIN_MASK:
        return (interval){INTERVAL_ENDS, fmin(domain->low, domain->high),
                          fmax(domain->low, domain->high)};
    case DOMAIN_INDEX:
    case DOMAIN_INTERVAL:
        return (interval){whole || domain->kind == DOMAIN_INDEX ? INTERVAL_WHOLE : INTERVAL_REAL,
                          domain->low, domain->high};
    case DOMAIN_FREE:
        if (whole && dtype_bits(t->type) <= 16)
            return (interval){INTERVAL_WHOLE, (double)dtype_min(t->type),
                              (double)dtype_max(t->type)};
        return (interval){whole ? INTERVAL_WHOLE : INTERVAL_REAL,
                          dtype_is_signed(t->type) ? -INFINITY : 0, INFINITY};
    case DOMAIN_FIXED:
        break;
    }
    return (interval){INTERVAL_UNKNOWN, -INFINITY, INFINITY};
}

static interval of_constant(const oxp_tensor *t)
{
    tensor_stats stats = tensor_statistics(t);
    if (t->count == 1 && !stats.nan)
        return (interval){INTERVAL_ENDS, tensor_double_at(t, 0), tensor_double_at(t, 0)};
    interval_kind kind = tensor_tells_little(t) ? INTERVAL_UNKNOWN : INTERVAL_REAL;
    return stats.inf || stats.nan || !t->count ? (interval){kind, -INFINITY, INFINITY}
                                               : (interval){kind, stats.min, stats.max};
}

static oxp_status find(interval *out, interval_analysis *a, const oxp_value *value, int depth)
{
    const interval *known = value ? pointer_get(&a->known, value) : NULL;
    const oxp_tensor *t = frame_get(a->values, value);
    *out = known ? *known : unbounded;
    if (known || !t || !value)
        return OXP_OK;
    if (!tensor_holds_numbers(t)) {
        out->kind = INTERVAL_UNKNOWN;
    } else if (!roles_have(a->roles, value, ROLE_DATA)) {
        *out = of_constant(t);
    } else if (t->type == DT_BOOL) {
        *out = (interval){INTERVAL_ENDS, 0, 1};
    } else if (!value->producer) {
        *out = of_input(pointer_get(a->domains, value), t);
    } else if (depth < DEEPEST &&
               (value->producer_slot == 0 || node_is(value->producer, "Split"))) {
        interval x[MOST_OPERANDS] = {unbounded, unbounded, unbounded};
        bool weighs = node_among(value->producer, "MatMul Gemm Conv");
        for (size_t i = 0; i < MOST_OPERANDS; i++)
            if (!weighs || i != 1)
                OXP_TRY(find(&x[i], a, node_input(value->producer, i), depth + 1));
        *out = through(a, value->producer, x);
    }
    if (!(out->low <= out->high))
        *out = (interval){out->kind, -INFINITY, INFINITY};
    if (out->kind == INTERVAL_REAL && !dtype_is_float(t->type))
        out->kind = INTERVAL_UNKNOWN;
    const interval *kept = arena_copy(&a->memory, out, sizeof *out);
    return kept ? pointer_put(&a->memory, &a->known, value, kept) : error_memory();
}

oxp_status interval_of(interval *out, interval_analysis *a, const oxp_value *value)
{
    return find(out, a, value, 0);
}
