#include "sim/support/scores.h"

/* A tie is a gap within this many roundoffs of float32, times the scale. */
#define TIE_UNITS 16

oxp_status choose_name(int *out, str name, const char *what, const char *const *names)
{
    buffer known = {0};
    for (*out = 0; names[*out]; ++*out)
        if (str_is(name, names[*out]))
            return OXP_OK;
    for (size_t n = 0; names[n]; n++)
        buffer_printf(&known, "%s%s", n ? ", " : "", names[n]);
    oxp_status error = op_invalid("%s is \"%.*s\", but must be one of %s", what, STR_ARG(name),
                                  buffer_text(&known));
    buffer_free(&known);
    return error;
}

static oxp_status read_transform(predictor *p)
{
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    int named;
    OXP_TRY(choose_name(&named, node_string(p->call->node, "post_transform", "NONE"),
                        "post_transform", names));
    int64_t number = node_int(p->call->node, "post_transform", named);
    if (number < POST_NONE || number > POST_PROBIT)
        return op_invalid("post_transform must be from 0 to 4");
    p->transform = (post_transform)number;
    return OXP_OK;
}

oxp_status predictor_open(predictor *out, op_call *call, bool classifier)
{
    const oxp_tensor *x = op_input(call, 0);
    if (x->rank < 1 || x->rank > 2)
        return op_invalid("the input has shape %s, but must be [N,F] or [F]", SHAPE_OF(x));
    double *features;
    OXP_TRY(op_doubles(&features, call, x->count));
    tensor_read_doubles(features, x, 0, x->count);
    *out = (predictor){.call = call,
                       .rows = x->rank == 2 ? (size_t)x->dims[0] : 1,
                       .features = (size_t)x->dims[x->rank - 1],
                       .x = features};
    if (classifier) {
        OXP_TRY(TABLE_ATTRIBUTE(&out->classes, call, "classlabels_strings", "classlabels_ints",
                                "classlabels_int64s"));
        if (out->classes->count == 0 || dtype_is_float(out->classes->type))
            return op_invalid("it needs class labels, as strings or integers");
    }
    return read_transform(out);
}

oxp_status predictor_outputs(predictor *p, dtype type, int64_t width)
{
    if (width < 1 || width > INT32_MAX)
        return op_invalid("it cannot have %lld targets", (long long)width);
    int64_t dims[2] = {(int64_t)p->rows, width};
    size_t slot = p->classes ? 1 : 0;
    if (p->classes)
        OXP_TRY(op_output(&p->labels, p->call, 0, p->classes->type, 1, dims));
    OXP_TRY(op_output(&p->y, p->call, slot, type, 2, dims));
    OXP_TRY(op_scale(&p->scale, p->call, slot));
    p->width = (size_t)width;
    return ARENA_NEW(&p->scores, p->call->scratch, p->rows ? p->width : 0);
}

bool sign_is_doubtful(inexact number)
{
    return number.scale > 0 && fabs(number.value) <= TIE_UNITS * 0x1p-24 * number.scale;
}

/* The inverse of the normal distribution function, by Newton's method on its logarithm, which is
 * concave: from the left of the root, the steps approach it without overshooting. */
static inexact probit(inexact p)
{
    if (!(p.value > 0 && p.value < 1))
        return (inexact){p.value == 0 ? -INFINITY : p.value == 1 ? INFINITY : NAN, 0};
    double tail = fmax(fmin(p.value, 1 - p.value), 1e-300), z = -sqrt(-2 * log(tail)), density = 1;
    for (int step = 0; step < 12; step++) {
        double below = erfc(-z * M_SQRT1_2) / 2;
        density = exp(-z * z / 2) / sqrt(2 * M_PI);
        z -= log(below / tail) * below / density;
    }
    return inexact_through((inexact){p.value, p.scale + 1}, p.value < 0.5 ? z : -z, 1 / density);
}

static void softmax(inexact *scores, size_t count, bool skip_zeros)
{
    double peak = -INFINITY;
    for (size_t k = 0; k < count; k++)
        if (!skip_zeros || scores[k].value != 0)
            peak = fmax(peak, scores[k].value);
    inexact total = {0};
    for (size_t k = 0; k < count; k++) {
        bool skipped = skip_zeros && scores[k].value == 0;
        double power = skipped ? 0 : exp(scores[k].value - peak);
        scores[k] = inexact_through(inexact_add(scores[k], inexact_of(peak)), power, power);
        total = inexact_add(total, scores[k]);
    }
    for (size_t k = 0; total.value != 0 && k < count; k++)
        scores[k] = inexact_divide(scores[k], total);
}

void predictor_emit(predictor *p, size_t row)
{
    if (p->transform == POST_SOFTMAX || p->transform == POST_SOFTMAX_ZERO)
        softmax(p->scores, p->width, p->transform == POST_SOFTMAX_ZERO);
    for (size_t k = 0; k < p->width; k++) {
        inexact score = p->scores[k];
        if (p->transform == POST_PROBIT) {
            score = probit(score);
        } else if (p->transform == POST_LOGISTIC) {
            double share = 1 / (1 + exp(-score.value));
            score = (inexact){share, 1 + share * (1 - share) * score.scale};
        }
        p->y->f[row * p->width + k] = score.value;
        if (p->scale)
            p->scale[row * p->width + k] = score.scale;
    }
}

void predictor_choose(predictor *p, size_t row, size_t class_index)
{
    copy_element(p->labels, row, p->classes, class_index);
}

void predictor_allow(predictor *p, size_t row, size_t class_index)
{
    leeway allowed = {0, row, 1, -INFINITY, INFINITY, "the top classes tie within rounding"};
    if (p->classes->type != DT_STRING)
        allowed.low = allowed.high = (double)p->classes->i[class_index];
    op_allow(p->call, allowed);
}

void predictor_choose_best(predictor *p, size_t row)
{
    size_t best = 0;
    for (size_t k = 1; k < p->classes->count; k++)
        if (p->scores[k].value > p->scores[best].value)
            best = k;
    predictor_choose(p, row, best);
    for (size_t k = 0; k < p->classes->count; k++)
        if (k != best &&
            sign_is_doubtful(inexact_add(p->scores[best], inexact_times(p->scores[k], -1))))
            predictor_allow(p, row, k);
}
