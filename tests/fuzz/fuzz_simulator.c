/* The simulator on any model that loads, with generated inputs: once with bounds, once without. */
#include "inputs/inputs.h"
#include "model/validate.h"
#include "mutate_wire.h"
#include "sim/sim.h"
#include "target.h"

#define MOST_STEPS 300 /* nodes and loop trips */

static int out_of_steps(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return ++*(size_t *)context > MOST_STEPS;
}

/* The judge relies on all of this. */
static oxp_status inspect_result(void *context, const oxp_node *node, node_result *result)
{
    (void)context, (void)node;
    for (size_t i = 0; i < result->count; i++) {
        const oxp_tensor *output = result->outputs[i], *scale = result->scales[i];
        expect(!scale || scale->count == output->count, "each element has a scale");
    }
    return OXP_OK;
}

static oxp_status read_output(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    (void)context, (void)value;
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, NULL, tensor, FORM_STORED));
    tensor_unref(stored);
    return OXP_OK;
}

static oxp_status simulate(const oxp_model *model, frame *inputs)
{
    static size_t steps;
    static const monitor watcher = {out_of_steps, &steps};
    static simulator *sim;
    if (!sim)
        OXP_TRY(sim_new(&sim, &(sim_options){.threads = 1, .watcher = &watcher}));
    OXP_TRY(model_require_runnable(model));
    OXP_TRY(inputs_make(inputs, NULL, model, &(input_options){0}, 0));
    window whole = window_of_graph(model->graph);
    const value_list *outputs = &model->graph->outputs;
    for (int pass = 0; pass < 2; pass++) {
        steps = 0;
        sim_hooks hooks = {.bounds = pass == 0, .after_node = inspect_result};
        OXP_TRY(sim_run_window(sim, &whole, inputs, outputs->items, outputs->count,
                               (tensor_sink){read_output, NULL}, &hooks));
    }
    return OXP_OK;
}

static oxp_status exercise(block *file)
{
    oxp_model *model;
    OXP_TRY(model_parse(&model, file, "model", NULL, NULL));
    frame inputs = {0};
    oxp_status status = simulate(model, &inputs);
    frame_clear(&inputs);
    model_free(model);
    return status;
}
