#include "check/samples.h"

#include "check/runtime/footprint.h"

/* A handful of made-up numbers may all be negative, say, and miss half of what a node does. So a
 * small model with few inputs gets some more draws of the same sizes. */
enum {
    ENOUGH_NUMBERS = 32, /* all have one sign once in 2^31 times */
    MOST_DRAWS = 8,
    SMALL_MODEL_BYTES = 16 << 20,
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

static oxp_status draw_next(bool *done, check_sample *out, void *context, const checker *c)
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

void sample_free(check_sample *sample)
{
    envelope_free(&sample->whole);
    frame_clear(&sample->inputs);
    frame_clear(&sample->candidate);
    frame_clear(&sample->expected);
    arena_free(&sample->memory);
    *sample = (check_sample){0};
}
