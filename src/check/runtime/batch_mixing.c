#include "check/runtime/batch_mixing.h"

#include "check/limits/similarity.h"
#include <math.h>

#define DYNAMIC "DynamicQuantizeLinear ms:DynamicQuantizeMatMul ms:DynamicQuantizeLSTM"
/* Of an output's norm: ten times what float32 explains. */
#define LEAST_MIXING 1e-4

static oxp_status take_row(oxp_tensor **out, const oxp_tensor *t, size_t row)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < t->rank; axis++)
        dims[axis] = axis ? t->dims[axis] : 1;
    OXP_TRY(tensor_new(out, NULL, t->type, FORM_WIDE, t->rank, dims));
    tensor_read((*out)->data, t, row * (*out)->count, (*out)->count);
    return OXP_OK;
}

static bool has_rows(const oxp_tensor *t, int64_t rows)
{
    return tensor_holds_numbers(t) && t->rank && t->rank <= MAX_RANK && t->dims[0] == rows;
}

typedef struct row_run {
    const envelope *whole;
    int64_t rows;
    size_t row;
    double mixing;
} row_run;

static oxp_status weigh_row(void *context, const oxp_value *value, const oxp_tensor *alone)
{
    row_run *run = context;
    const oxp_tensor *batch = envelope_find(run->whole, value)->right;
    oxp_tensor *row;
    if (!has_rows(batch, run->rows) || !dtype_is_float(batch->type))
        return OXP_OK;
    OXP_TRY(take_row(&row, batch, run->row));
    run->mixing =
        fmax(run->mixing, same_structure(row, alone) ? estimate_relative_rms(row, alone) : 0);
    tensor_unref(row);
    return OXP_OK;
}

static oxp_status run_row(row_run *run, checker *c)
{
    const value_list *inputs = &c->model->graph->inputs;
    frame alone = {.outer = &c->sample.inputs};
    envelope none = {&c->referee};
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < inputs->count; i++) {
        const oxp_tensor *given = frame_own(&c->sample.inputs, inputs->items[i]);
        oxp_tensor *row = NULL;
        if (has_rows(given, run->rows) && !(status = take_row(&row, given, run->row)))
            status = frame_put(&alone, inputs->items[i], row);
        tensor_unref(row);
    }
    if (!status)
        status = envelope_simulate_part(&none, &run->whole->window, &alone, &run->whole->values,
                                        (tensor_sink){weigh_row, run});
    envelope_free(&none);
    frame_clear(&alone);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status batch_mixing_note(checker *c)
{
    const oxp_graph *graph = c->model->graph;
    const oxp_node *first = NULL;
    for (size_t n = 0; !first && n < graph->nodes.count; n++)
        if (node_among(graph->nodes.items[n], DYNAMIC) &&
            roles_computes(&c->referee.roles, graph->nodes.items[n]))
            first = graph->nodes.items[n];
    const oxp_tensor *input =
        first && graph->inputs.count ? frame_own(&c->sample.inputs, graph->inputs.items[0]) : NULL;
    if (!input || !c->sample.simulated || c->options->max_memory || input->rank < 2 ||
        input->dims[0] < 2)
        return OXP_OK;
    row_run run = {&c->sample.whole, input->dims[0]};
    OXP_TRY(run_row(&run, c));
    run.row = (size_t)run.rows - 1;
    OXP_TRY(run_row(&run, c));
    return run.mixing > LEAST_MIXING
               ? findings_note(c->found, first,
                               "dynamic quantisation takes one scale for the whole batch, so a row "
                               "depends on the "
                               "others: alone, one gives a result that is %.2g%% away; run a row "
                               "at a time, or quantise statically",
                               100 * run.mixing)
               : OXP_OK;
}
