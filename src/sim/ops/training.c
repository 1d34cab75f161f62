/* The optimizers of ai.onnx.preview.training. The inputs are the rate, the step, and then all
 * weights, all gradients and all of each kind of history; the outputs leave the gradients out. */
#include "sim/support/broadcast.h"
#include "sim/support/inexact.h"

#define DOMAIN_TRAINING "ai.onnx.preview.training"

typedef struct optimizer {
    size_t histories;
    double rate, step;
    double norm, norm_after, alpha, beta, epsilon;
    bool nesterov;
    /* Updates the history, and returns what the rate multiplies. */
    inexact (*direction)(const struct optimizer *, inexact gradient, inexact *history);
} optimizer;

static inexact blend(inexact a, double a_share, inexact b, double b_share)
{
    return inexact_add(inexact_times(a, a_share), inexact_times(b, b_share));
}

static inexact adaptive(const optimizer *o, inexact direction, inexact squares)
{
    return inexact_divide(direction, inexact_add(inexact_sqrt(squares), inexact_of(o->epsilon)));
}

static inexact adagrad_direction(const optimizer *o, inexact gradient, inexact *history)
{
    history[0] = inexact_add(history[0], inexact_square(gradient));
    return adaptive(o, gradient, history[0]);
}

static inexact adam_direction(const optimizer *o, inexact gradient, inexact *history)
{
    history[0] = blend(history[0], o->alpha, gradient, 1 - o->alpha);
    history[1] = blend(history[1], o->beta, inexact_square(gradient), 1 - o->beta);
    inexact direction = adaptive(o, history[0], history[1]);
    if (o->step <= 0)
        return direction;
    inexact first = {1 - pow(o->alpha, o->step), 1}, second = {1 - pow(o->beta, o->step), 1};
    return inexact_divide(direction, inexact_divide(first, inexact_sqrt(second)));
}

static inexact momentum_direction(const optimizer *o, inexact gradient, inexact *history)
{
    history[0] = blend(history[0], o->alpha, gradient, o->step > 0 ? o->beta : 1);
    return o->nesterov ? blend(gradient, 1, history[0], o->alpha) : history[0];
}

static oxp_status update_weight(op_call *call, const optimizer *o, size_t index, size_t weights)
{
    const oxp_tensor *in[4] = {0};
    size_t updated = o->histories == 2 ? 3 : 2; /* all but the gradient */
    int rank = 0;
    int64_t dims[MAX_RANK];
    for (size_t k = 0; k <= updated; k++) {
        in[k] = op_input(call, 2 + k * weights + index);
        if (!in[k] || !dtype_is_float(in[k]->type))
            return op_invalid("input %zu must be a floating tensor", 2 + k * weights + index);
        OXP_TRY(broadcast_shape(&rank, dims, in[k]->rank, in[k]->dims));
    }
    oxp_tensor *out[3];
    double *scales[3];
    for (size_t k = 0; k < updated; k++) {
        OXP_TRY(op_output(&out[k], call, k * weights + index, in[k + (k > 0)]->type, rank, dims));
        OXP_TRY(op_scale(&scales[k], call, k * weights + index));
    }
    for (size_t k = 0; k <= updated; k++)
        OXP_TRY(broadcast_to(&in[k], call, in[k], rank, dims));

    for (size_t n = 0; n < out[0]->count; n++) {
        inexact state[3] = {{0}};
        for (size_t k = 0; k < updated; k++)
            state[k] = inexact_of(in[k + (k > 0)]->f[n]);
        inexact gradient = blend(state[0], o->norm, inexact_of(in[1]->f[n]), 1);
        inexact moved = blend(state[0], 1, o->direction(o, gradient, state + 1), -o->rate);
        state[0] = blend(moved, 1, moved, -o->norm_after);
        for (size_t k = 0; k < updated; k++) {
            out[k]->f[n] = state[k].value;
            if (scales[k])
                scales[k][n] = state[k].scale;
        }
    }
    return OXP_OK;
}

static oxp_status optimize(op_call *call, optimizer o)
{
    size_t weights = call->output_count / (1 + o.histories);
    if (call->output_count % (1 + o.histories) ||
        call->input_count != 2 + weights * (2 + o.histories))
        return op_invalid("each weight needs %zu inputs and %zu outputs", 2 + o.histories,
                          1 + o.histories);
    const oxp_node *node = call->node;
    OXP_TRY(op_scalar_double(&o.rate, call, 0, 0));
    OXP_TRY(op_scalar_double(&o.step, call, 1, 0));
    o.rate /= 1 + o.step * node_float(node, "decay_factor", 0);
    o.norm = node_float(node, "norm_coefficient", 0);
    o.norm_after = node_float(node, "norm_coefficient_post", 0);
    o.alpha = node_float(node, "alpha", 0.9F);
    o.beta = node_float(node, "beta", 0.999F);
    o.epsilon = node_float(node, "epsilon", 1e-6F);
    for (size_t index = 0; index < weights; index++)
        OXP_TRY(update_weight(call, &o, index, weights));
    return OXP_OK;
}

static oxp_status adagrad(op_call *call)
{
    return optimize(call, (optimizer){.histories = 1, .direction = adagrad_direction});
}

static oxp_status adam(op_call *call)
{
    return optimize(call, (optimizer){.histories = 2, .direction = adam_direction});
}

static oxp_status momentum(op_call *call)
{
    str mode = node_string(call->node, "mode", "");
    if (!str_is(mode, "standard") && !str_is(mode, "nesterov"))
        return op_invalid("mode must be standard or nesterov");
    return optimize(call, (optimizer){.histories = 1,
                                      .nesterov = str_is(mode, "nesterov"),
                                      .direction = momentum_direction});
}

const op_def training_ops[] = {
    {"Adagrad", adagrad, ROUNDING_SCALED, .required = 2, .domain = DOMAIN_TRAINING},
    {"Adam", adam, ROUNDING_SCALED, .required = 2, .domain = DOMAIN_TRAINING},
    {"Momentum", momentum, ROUNDING_SCALED, .required = 2, .domain = DOMAIN_TRAINING},
    {0},
};
