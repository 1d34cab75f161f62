/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. */
#include "sim/support/lanes.h"
#include "sim/support/rows.h"

#include <math.h>

static oxp_status check_shapes(const op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *labels = op_input(call, 1);
    const oxp_tensor *weights = op_input(call, 2);
    bool fits = x->rank >= 2 && labels->rank == x->rank - 1;
    for (int k = 0; fits && k < labels->rank; k++)
        fits = labels->dims[k] == x->dims[k + (k > 0)];
    if (!fits)
        return op_invalid("the labels have shape %s, but need that of the scores, %s, without "
                          "axis 1",
                          SHAPE_OF(labels), SHAPE_OF(x));
    if (weights && weights->count != (size_t)x->dims[1])
        return op_invalid("there are %zu weights for %lld classes", weights->count,
                          (long long)x->dims[1]);
    return OXP_OK;
}

/* `log_scale` is the scale of the log-probabilities, or NULL when they are exact. */
static oxp_status weigh_labels(op_call *call, const oxp_tensor *log_p, const double *log_scale)
{
    const oxp_tensor *labels = op_input(call, 1), *weights = op_input(call, 2);
    const oxp_attr *ignored = node_typed_attr(call->node, "ignore_index", ATTR_INT);
    str reduction = node_string(call->node, "reduction", "mean");
    bool each = str_is(reduction, "none"), mean = str_is(reduction, "mean");
    if (!each && !mean && !str_is(reduction, "sum"))
        return op_invalid("reduction must be none, sum or mean");
    oxp_tensor *y;
    double *scale;
    OXP_TRY(op_output(&y, call, 0, log_p->type, each ? labels->rank : 0, labels->dims));
    OXP_TRY(op_scale(&scale, call, 0));

    lanes classes = lanes_along(log_p, 1);
    double total = 0, total_scale = 0, total_weight = 0, absolute_weight = 0;
    for (size_t n = 0; n < labels->count; n++) {
        int64_t label = labels->i[n];
        double loss = 0, loss_scale = 0;
        if (!ignored || label != ignored->ints[0]) {
            if (label < 0 || label >= log_p->dims[1])
                return op_invalid("label %lld is not one of %lld classes", (long long)label,
                                  (long long)log_p->dims[1]);
            size_t at = lane_start(classes, n) + (size_t)label * classes.stride;
            double weight = weights ? weights->f[label] : 1;
            loss = -log_p->f[at] * weight;
            loss_scale = log_scale ? log_scale[at] * fabs(weight) : fabs(loss);
            total_weight += weight;
            absolute_weight += fabs(weight);
        }
        total += loss;
        total_scale += loss_scale;
        if (each)
            y->f[n] = loss;
        if (each && scale)
            scale[n] = loss_scale;
    }
    if (each)
        return OXP_OK;
    call->terms = MAX(call->terms, labels->count);
    y->f[0] = mean ? total / total_weight : total;
    if (scale)
        scale[0] = mean ? total_scale * absolute_weight / total_weight / total_weight : total_scale;
    return OXP_OK;
}

static oxp_status negative_log_likelihood(op_call *call)
{
    OXP_TRY(check_shapes(call));
    return weigh_labels(call, op_input(call, 0), NULL);
}

static oxp_status softmax_cross_entropy(op_call *call)
{
    OXP_TRY(check_shapes(call));
    const oxp_tensor *x = op_input(call, 0);
    lanes classes = lanes_along(x, 1);
    oxp_tensor *log_p;
    double *scale, *row;
    OXP_TRY(op_output_like(&log_p, call, 1, x));
    OXP_TRY(op_scale(&scale, call, 1));
    size_t length = x->count ? classes.length : 0;
    OXP_TRY(op_doubles(&row, call, 2 * length));
    for (size_t lane = 0; lane * length < x->count; lane++) {
        size_t first = lane_start(classes, lane);
        for (size_t k = 0; k < length; k++)
            row[k] = x->f[first + k * classes.stride];
        log_softmax_row(row, scale ? row + length : NULL, row, length);
        for (size_t k = 0; k < length; k++) {
            log_p->f[first + k * classes.stride] = row[k];
            if (scale)
                scale[first + k * classes.stride] = row[length + k];
        }
    }
    call->terms = length;
    return weigh_labels(call, log_p, scale);
}

const op_def loss_ops[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood, ROUNDING_SCALED},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, ROUNDING_SCALED},
    {0},
};
