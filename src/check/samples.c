#include "check/samples.h"

#include "check/runtime/footprint.h"
#include <math.h>

/* A handful of made-up numbers may all be negative, say, and miss half of what a node does. So a
 * small model with few inputs gets some more draws of the same sizes. */
enum {
    ENOUGH_NUMBERS = 32, /* all have one sign once in 2^31 times */
    MOST_DRAWS = 8,
    SMALL_MODEL_BYTES = 16 << 20,
    /* For each pair of positions. A layer's dozen heads keep several tensors of scores each, so
     * this stands for their memory more than for their time. */
    WORK_OF_A_SCORE = 4000,
    WORK_OF_A_MASK = 200,
};

static size_t draws_needed(const checker *c, const check_sample *first)
{
    size_t numbers = 0;
    const value_list *inputs = &c->model->graph->inputs;
    const check_options *options = c->options;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *input = frame_own(&first->inputs, inputs->items[i]);
        numbers += input && dtype_is_float(input->type) ? input->count : 0;
    }
    if (!first->generated || !numbers || options->saved || options->recording ||
        (options->runtime && engine_can(options->runtime).runs_are_costly) ||
        graph_weight_bytes(c->model->graph) > SMALL_MODEL_BYTES)
        return 1;
    return MIN((ENOUGH_NUMBERS + numbers - 1) / numbers, MOST_DRAWS);
}

static oxp_status draw_next(bool *done, check_sample *out, void *context, checker *c)
{
    drawn_samples *state = context;
    bool same_sizes = c->options->samples == 0, first = out->number == 0;
    *done = !first && (out->number >= state->count ||
                       (same_sizes && (c->found->faults || c->deployment.refusal)));
    if (*done)
        return OXP_OK;

    input_options how = *c->options->inputs;
    how.seed += same_sizes ? out->number : 0;
    how.partner = c->options->reference;
    how.watcher = first ? how.watcher : NULL;
    OXP_TRY(ARENA_NEW(&out->made_up, &out->memory, c->model->value_count));
    how.made_up = out->made_up;
    how.domains = first ? c->domains : NULL;
    OXP_TRY(
        inputs_make(&out->inputs, &out->generated, c->model, &how, same_sizes ? 0 : out->number));
    if (first)
        state->count = same_sizes ? draws_needed(c, out) : c->options->samples;
    if (first && state->count > 1 && !out->generated)
        monitor_warn(how.watcher, "no input is generated, so all %zu samples have the same inputs",
                     state->count);
    return OXP_OK;
}

sample_source samples_drawn(drawn_samples *state)
{
    return (sample_source){draw_next, state};
}

oxp_status sample_vary(check_sample *out, checker *c, const input_variation *variation,
                       size_t number)
{
    input_options how = *c->options->inputs;
    how.seed += number;
    how.partner = c->options->reference;
    how.watcher = NULL;
    how.variation = variation;
    out->purpose = variation->kind == VARY_ZEROS ? SAMPLE_ZEROS
                   : variation->amplitude        ? SAMPLE_STRESS
                                                 : SAMPLE_OTHER;
    OXP_TRY(ARENA_NEW(&out->witness, &c->found->memory, 1));
    out->witness->why = arena_printf(&c->found->memory, "%s", variation->why);
    OXP_TRY(out->witness->why ? inputs_make(&out->inputs, NULL, c->model, &how, 0)
                              : error_memory());
    out->generated = out->inputs.count;
    return OXP_OK;
}

static oxp_status count_attention(void *context, oxp_node *node)
{
    *(double *)context += node_among(
        node, "Softmax Attention ms:Attention ms:MultiHeadAttention ms:GroupQueryAttention");
    return OXP_OK;
}

double sample_estimate_work(const checker *c, const frame *inputs, const frame *usual,
                            double usual_work, int64_t length)
{
    double growth = 0, layers = 0;
    const value_list *ports = &c->model->graph->inputs;
    for (size_t i = 0; i < ports->count; i++) {
        const oxp_tensor *now = frame_own(inputs, ports->items[i]),
                         *before = frame_own(usual, ports->items[i]);
        growth = now && before ? fmax(growth, (double)now->count / (double)MAX(before->count, 1))
                               : growth;
    }
    oxp_error_free(length ? graph_walk(c->model->graph, count_attention, &layers) : OXP_OK);
    return usual_work * growth +
           (layers * WORK_OF_A_SCORE + WORK_OF_A_MASK) * (double)length * (double)length;
}

oxp_status frame_copy(frame *to, const frame *from, const value_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (frame_own(from, values->items[i]))
            OXP_TRY(frame_put(to, values->items[i], frame_own(from, values->items[i])));
    return OXP_OK;
}

void sample_free(check_sample *sample)
{
    envelope_free(&sample->whole);
    frame_clear(&sample->inputs);
    frame_clear(&sample->candidate);
    frame_clear(&sample->expected);
    frame_clear(&sample->unrounded[0]);
    frame_clear(&sample->unrounded[1]);
    arena_free(&sample->memory);
    *sample = (check_sample){0};
}
