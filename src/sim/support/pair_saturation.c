#include "sim/support/pair_saturation.h"

#include "sim/support/sliding.h"

#include <stdlib.h>

/* Two weights that are large enough to saturate, which few are. */
typedef struct heavy_pair {
    size_t term, column;
    int first, second;
} heavy_pair;

typedef VEC(heavy_pair) heavy_pairs;

static oxp_status keep_if_heavy(heavy_pairs *out, op_call *call, heavy_pair pair)
{
    bool heavy = abs(pair.first + pair.second) * UINT8_MAX > INT16_MAX;
    return heavy ? VEC_PUSH(call->scratch, out, pair) : OXP_OK;
}

static double loss_of(const heavy_pair *pair, const double *terms)
{
    double sum = terms[pair->term] * pair->first + terms[pair->term + 1] * pair->second;
    return sum > INT16_MAX ? INT16_MAX - sum : sum < INT16_MIN ? INT16_MIN - sum : 0;
}

static double unsigned_shift(const oxp_tensor *activations)
{
    return activations->type == DT_INT8 ? -INT8_MIN : 0;
}

oxp_status saturate_matmul(oxp_tensor *y, op_call *call, const oxp_tensor *a, const oxp_tensor *b,
                           unsigned transpose)
{
    if (!call->saturates_pairs || b->type != DT_INT8 || b->rank != 2 || !y->count)
        return OXP_OK;
    bool by_column = transpose & TRANSPOSE_B;
    size_t depth = (size_t)b->dims[by_column], columns = (size_t)b->dims[!by_column];
    size_t down = by_column ? 1 : columns, across = by_column ? depth : 1;
    heavy_pairs pairs = {0};
    for (size_t k = 0; k + 1 < depth; k += 2)
        for (size_t n = 0, at = k * down; n < columns; n++, at += across)
            OXP_TRY(keep_if_heavy(
                &pairs, call,
                (heavy_pair){k, n, (int)tensor_int_at(b, at), (int)tensor_int_at(b, at + down)}));
    const double *left;
    double *terms;
    OXP_TRY(op_as_doubles(&left, call, a));
    OXP_TRY(op_doubles(&terms, call, depth));
    size_t rows = depth ? a->count / depth : 0;
    for (size_t m = 0; pairs.count && m < rows; m++) {
        for (size_t k = 0; k < depth; k++)
            terms[k] =
                left[transpose & TRANSPOSE_A ? k * rows + m : m * depth + k] + unsigned_shift(a);
        for (size_t i = 0; i < pairs.count; i++)
            y->f[m * columns + pairs.items[i].column] += loss_of(&pairs.items[i], terms);
    }
    return OXP_OK;
}

/* One group of a convolution. Its terms go tap by tap, and within a tap channel by channel. */
typedef struct conv_group {
    sliding window;
    size_t channels;
    double shift, padding;
    heavy_pairs pairs;
    double *terms;
} conv_group;

static int weight_of_term(const conv_group *g, const oxp_tensor *w, size_t filter, size_t term)
{
    size_t channel = filter * g->channels + term % g->channels;
    return (int)tensor_int_at(w, channel * g->window.kernel_count + term / g->channels);
}

static void gather_terms(const conv_group *g, const double *planes, size_t position)
{
    const sliding *s = &g->window;
    int64_t output[MAX_RANK], tap[MAX_RANK];
    sliding_output_at(output, s, position);
    for (size_t t = 0; t < s->kernel_count; t++) {
        sliding_tap_at(tap, s, t);
        int64_t at = 0;
        for (int d = 0; d < s->rank && at >= 0; d++) {
            int64_t place = sliding_position(&s->axes[d], output[d], tap[d]);
            at = place < 0 || place >= s->axes[d].input ? -1 : at * s->axes[d].input + place;
        }
        for (size_t c = 0; c < g->channels; c++)
            g->terms[t * g->channels + c] =
                g->shift + (at < 0 ? g->padding : planes[c * s->input_count + (size_t)at]);
    }
}

static void saturate_image(double *y, const conv_group *g, const double *planes)
{
    for (size_t position = 0; g->pairs.count && position < g->window.output_count; position++) {
        gather_terms(g, planes, position);
        for (size_t i = 0; i < g->pairs.count; i++)
            y[g->pairs.items[i].column * g->window.output_count + position] +=
                loss_of(&g->pairs.items[i], g->terms);
    }
}

oxp_status saturate_conv(oxp_tensor *y, op_call *call, quantized x, const oxp_tensor *w)
{
    if (!call->saturates_pairs || w->type != DT_INT8 || !y->count || !w->count)
        return OXP_OK;
    conv_group g = {.channels = (size_t)w->dims[1],
                    .shift = unsigned_shift(x.values),
                    .padding = x.zero ? tensor_double_at(x.zero, 0) : 0};
    size_t groups = (size_t)x.values->dims[1] / g.channels, filters = (size_t)w->dims[0];
    /* A depthwise kernel widens its operands first. */
    if (g.channels == 1 && filters == groups)
        return OXP_OK;
    const double *input;
    OXP_TRY(op_sliding(&g.window, call, x.values, w->dims + 2));
    OXP_TRY(op_as_doubles(&input, call, x.values));
    size_t depth = g.channels * g.window.kernel_count, each = filters / groups;
    OXP_TRY(op_doubles(&g.terms, call, depth));
    for (size_t group = 0; group < groups; group++) {
        g.pairs.count = 0;
        for (size_t n = group * each; n < (group + 1) * each; n++)
            for (size_t k = 0; k + 1 < depth; k += 2)
                OXP_TRY(keep_if_heavy(&g.pairs, call,
                                      (heavy_pair){k, n, weight_of_term(&g, w, n, k),
                                                   weight_of_term(&g, w, n, k + 1)}));
        for (size_t image = 0; image < (size_t)y->dims[0]; image++)
            saturate_image(y->f + image * filters * g.window.output_count, &g,
                           input + (image * groups + group) * g.channels * g.window.input_count);
    }
    return OXP_OK;
}
