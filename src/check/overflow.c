#include "check/overflow.h"

#include "check/limits/similarity.h"
#include <math.h>

/* A share of an output's norm. Rounding to bfloat16 through a deep network loses a few hundredths.
 */
#define RUINED 0.1

typedef struct wide_run {
    checker *c;
    double loss; /* of the worst output */
} wide_run;

static bool is_narrow_float(const oxp_tensor *t)
{
    return tensor_holds_numbers(t) && dtype_is_float(t->type) && dtype_bits(t->type) >= 16 &&
           t->type != DT_FLOAT64;
}

static oxp_status widen_inputs(frame *wide, const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_tensor *input = frame_get(wide, node->inputs.items[i]);
        oxp_tensor *converted;
        if (!is_narrow_float(input))
            continue;
        OXP_TRY(tensor_convert(&converted, input, DT_FLOAT64));
        oxp_status status = frame_put(wide, node->inputs.items[i], converted);
        tensor_unref(converted);
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* Runs a node on float64 inputs, if it takes them. */
static oxp_status run_wide(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                           const frame *scope)
{
    const referee *by = &((wide_run *)context)->c->referee;
    const oxp_tensor *first = frame_get(scope, node_input(node, 0));
    if (node_has_body(node))
        return referee_stand_in(done, outputs, by, node, scope);
    *done = true;
    if (node_among(node, "Cast") && node_only_views(node) && tensor_holds_numbers(first))
        return tensor_convert(&outputs[0], first, DT_FLOAT64);
    frame wide = {.outer = scope};
    node_result result = {0};
    oxp_status status = widen_inputs(&wide, node);
    if (!status)
        status = referee_run(&result, by, node, &wide);
    for (size_t i = 0; !status && i < result.count; i++)
        outputs[i] = tensor_ref(result.outputs[i]);
    node_result_free(&result);
    frame_clear(&wide);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    *done = false;
    return OXP_OK;
}

static oxp_status weigh_output(void *context, const oxp_value *value, const oxp_tensor *wide)
{
    wide_run *run = context;
    const oxp_tensor *own = envelope_find(&run->c->sample.whole, value)->right;
    /* A mask's -inf for -1e9 is no loss. */
    if (is_narrow_float(own) && tensor_is_finite(own))
        run->loss = fmax(run->loss, estimate_relative_rms(own, wide));
    return OXP_OK;
}

static bool has_zeroed_output(const envelope *whole)
{
    for (size_t i = 0; i < whole->targets.count; i++) {
        const oxp_tensor *own = whole->targets.items[i]->right;
        if (!is_narrow_float(own) || !own->count)
            continue;
        size_t width = own->rank ? (size_t)own->dims[own->rank - 1] : 1;
        for (size_t first = 0; first < own->count; first += width) {
            size_t zeros = 0;
            while (zeros < width && tensor_double_at(own, first + zeros) == 0)
                zeros++;
            if (zeros == width)
                return true;
        }
    }
    return false;
}

static oxp_status accuse_if_ruinous(checker *c, const envelope *e)
{
    if (!e->overflowed || e->overflow_is_nan)
        return OXP_OK;
    wide_run run = {c};
    sim_hooks hooks = {.stand_in = run_wide, .context = &run};
    OXP_TRY(sim_run_window(c->referee.sim, &e->window, e->scope, c->sample.whole.values.items,
                           c->sample.whole.values.count, (tensor_sink){weigh_output, &run},
                           &hooks));
    return run.loss > RUINED ? checker_overflow(c, e) : OXP_OK;
}

oxp_status overflow_review(checker *c)
{
    const envelope *whole = &c->sample.whole;
    if (!c->sample.simulated || c->options->reference || c->found->blamed[BLAME_PRECISION])
        return OXP_OK;
    /* Watching every float32 tensor costs a pass over each, so that waits for a sign. */
    envelope watched = {&c->referee, whole->model, whole->window, whole->scope,
                        .watches_float32 = true};
    bool again = !whole->overflowed && !c->options->max_memory && has_zeroed_output(whole);
    oxp_status status = again ? envelope_simulate(&watched) : OXP_OK;
    if (!status)
        status = accuse_if_ruinous(c, again ? &watched : whole);
    envelope_free(&watched);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}
