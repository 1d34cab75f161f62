#include "check/runtime/drift.h"

#include "check/limits/similarity.h"
#include <math.h>

/* A share of a tensor's norm, some ten thousand times what float32 networks drift by. */
#define FAR_APART 0.01

/* The first tensor behind the output that had drifted that far, with each node run alone. */
static oxp_status first_adrift(const oxp_value **out, checker *c, oxp_value *output, double far)
{
    window behind;
    OXP_TRY(window_behind(&behind, &c->sample.memory, c->model->graph, &output, 1, NULL, NULL));
    *out = NULL;
    for (size_t i = 0; !*out && i < c->found->layers.count; i++) {
        const layer_finding *layer = c->found->layers.items[i];
        if (c->sample.shown && layer->accumulated >= far && window_produces(&behind, layer->value))
            *out = layer->value;
    }
    return OXP_OK;
}

static oxp_status accuse_magnifier(checker *c, oxp_value *output)
{
    const oxp_value *first;
    OXP_TRY(first_adrift(&first, c, output, INFINITY));
    first = first ? first : output;
    finding *f;
    window alone = window_of_node(first->producer);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_PRECISION, first));
    OXP_TRY(checker_append(c, f,
                           "each node is right to within rounding, but that rounding makes this "
                           "result inf or NaN on the runtime, where the true one is finite"));
    f->fix = "keep its input away from the pole, or use a stable form, as -Softplus(-x) is for "
             "Log(Sigmoid(x))";
    OXP_TRY(pointer_put(&c->sample.memory, &c->sample.disagrees, output,
                        "it holds inf or NaN, and should not"));
    return findings_add_culprit(c->found, f);
}

static oxp_status explain_output(checker *c, oxp_value *output)
{
    const oxp_tensor *got = frame_own(&c->sample.candidate, output);
    const oxp_tensor *right = envelope_find(&c->sample.whole, output)->right;
    if (!output->producer || !tensor_holds_numbers(got) || !tensor_holds_numbers(right))
        return OXP_OK;
    if (!tensor_is_finite(got) && tensor_is_finite(right))
        return accuse_magnifier(c, output);
    bool coarse = c->sample.whole.coarse || c->referee.roles.quantised ||
                  !arithmetic_is_float32(&c->rounding);
    if (coarse || (shape_equal(got, right) && !(estimate_relative_rms(got, right) >= FAR_APART)))
        return OXP_OK;
    /* The mean of centred data is all rounding, and its own node's limit says so. */
    judgement j;
    expectation last_node =
        envelope_expects(&c->sample.whole, envelope_find(&c->sample.whole, output));
    last_node.spread = NULL;
    OXP_TRY(judge(&j, sim_pool(c->referee.sim), got, &last_node));
    judgement_free(&j);
    if (judgement_passes(&j) && !j.excused)
        return OXP_OK;
    const oxp_value *first;
    OXP_TRY(first_adrift(&first, c, output, FAR_APART));
    return findings_note(c->found, first ? first->producer : NULL,
                         "each step is right, but \"%.*s\" is far from the simulator's: with this "
                         "input, a tie or a cancellation magnifies rounding",
                         STR_ARG(output->name));
}

oxp_status drift_explain(checker *c)
{
    /* A node that the specification lets differ has its own note. */
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; !c->runtime->deviates.count && i < outputs->count; i++)
        OXP_TRY(explain_output(c, outputs->items[i]));
    return OXP_OK;
}
