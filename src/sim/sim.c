/* The simulator, and running a window node by node. */
#include "sim/internal.h"

#include "base/pointer_map.h"
#include "sim/device/device.h"
#include "sim/kernels/gemm.h"
#include <stdlib.h>

#define SIM_NAME "the float64 simulator"

static oxp_status open_device(simulator *sim, const char *name)
{
    OXP_TRY(device_open(&sim->device, &(cpu){kernels_active(), sim->pool, sim->cache}, name));
    sim->name = sim->device
                    ? arena_printf(&sim->memory, SIM_NAME " on %s", device_name(sim->device))
                    : SIM_NAME;
    return sim->name ? OXP_OK : error_memory();
}

oxp_status sim_new(simulator **out, const sim_options *options)
{
    simulator *sim = calloc(1, sizeof *sim);
    if (!sim)
        return error_memory();
    sim->seed = options->seed;
    sim->watcher = options->watcher;
    sim->evict_weights = options->evict_weights;
    oxp_status status = registry_build(sim);
    if (!status)
        status = block_cache_new(&sim->cache);
    if (!status)
        status = pool_new(&sim->pool, options->threads);
    if (!status)
        status = open_device(sim, options->device);
    if (status)
        sim_free(sim);
    else
        *out = sim;
    return status;
}

void sim_free(simulator *sim)
{
    if (!sim)
        return;
    device_close(sim->device);
    pool_free(sim->pool);
    block_cache_free(sim->cache);
    arena_free(&sim->memory);
    free(sim);
}

const char *sim_name(const simulator *sim)
{
    return sim->name;
}

thread_pool *sim_pool(const simulator *sim)
{
    return sim->pool;
}

block_cache *sim_cache(const simulator *sim)
{
    return sim->cache;
}

device *sim_device(const simulator *sim)
{
    return sim->device;
}

double sim_work(const simulator *sim)
{
    return sim->work;
}

typedef struct window_run {
    simulator *sim;
    const sim_hooks *hooks;
    tensor_sink sink;
    pointer_map wanted;
    pointer_map last_reader; /* of each value, among the window's nodes */
    bool *last_read;         /* room for the inputs of the widest node */
    frame live;
    frame copies;  /* as in window_place */
    bool in_place; /* the sink takes tensors on the device */
    arena memory;
} window_run;

static oxp_status find_last_readers(window_run *run, const window *w)
{
    size_t widest = 0;
    for (size_t n = 0; n < w->count; n++) {
        const oxp_node *node = w->nodes[n];
        widest = MAX(widest, node->inputs.count);
        for (size_t i = 0; i < node_read_count(node); i++)
            if (node_read(node, i))
                OXP_TRY(pointer_put(&run->memory, &run->last_reader, node_read(node, i), node));
    }
    return ARENA_NEW(&run->last_read, &run->memory, widest);
}

static oxp_status deliver(window_run *run, const oxp_value *value, const oxp_tensor *tensor)
{
    if (!tensor || tensor->form != FORM_DEVICE || run->in_place)
        return run->sink.take(run->sink.context, value, tensor);
    OXP_TRY(copy_across(&tensor, run->sim, &run->copies, value, tensor));
    oxp_status status = run->sink.take(run->sink.context, value, tensor);
    if (!pointer_get(&run->last_reader, value))
        frame_drop(&run->copies, value);
    return status;
}

static oxp_status store_outputs(window_run *run, const oxp_node *node, node_result *result)
{
    if (run->hooks && run->hooks->after_node)
        OXP_TRY(run->hooks->after_node(run->hooks->context, node, result));
    for (size_t i = 0; i < result->count; i++) {
        const oxp_value *value = node_output(node, i);
        if (value && pointer_get(&run->wanted, value))
            OXP_TRY(deliver(run, value, result->outputs[i]));
        if (value && pointer_get(&run->last_reader, value))
            OXP_TRY(frame_put(&run->live, value, result->outputs[i]));
    }
    return OXP_OK;
}

static void evict_weights(const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        const oxp_tensor *weight = value ? value_constant(value) : NULL;
        if (weight)
            block_evict(weight->owner, weight->data, tensor_bytes(weight));
    }
}

static oxp_status run_one(window_run *run, const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        run->last_read[i] = frame_own(&run->live, value) && !value_constant(value) &&
                            pointer_get(&run->last_reader, value) == node;
    }
    node_result result;
    window_place place = {run->last_read, run->sim->device && !run->hooks ? &run->copies : NULL};
    OXP_TRY(call_node(&result, run->sim, node, &run->live, run->hooks, place));
    oxp_status status = store_outputs(run, node, &result);
    node_result_free(&result);
    if (run->sim->evict_weights)
        evict_weights(node);
    for (size_t i = 0; i < node_read_count(node); i++) {
        if (pointer_get(&run->last_reader, node_read(node, i)) != node)
            continue;
        frame_drop(&run->live, node_read(node, i));
        frame_drop(&run->copies, node_read(node, i));
    }
    return status;
}

static oxp_status run_all(window_run *run, const window *w, oxp_value *const *wanted,
                          size_t wanted_count)
{
    OXP_TRY(find_last_readers(run, w));
    for (size_t i = 0; i < wanted_count; i++) {
        const oxp_value *value = wanted[i];
        if (!value || pointer_get(&run->wanted, value))
            continue;
        OXP_TRY(pointer_put(&run->memory, &run->wanted, value, value));
        if (window_produces(w, value))
            continue;
        const oxp_tensor *given = frame_get(&run->live, value);
        if (!given)
            return error_new(OXP_E_ARGUMENT, "%s: the tensor \"%.*s\" has no value",
                             w->graph->model->path, STR_ARG(value->name));
        OXP_TRY(deliver(run, value, given));
    }
    for (size_t n = 0; n < w->count; n++) {
        OXP_TRY(monitor_tick(run->sim->watcher, NULL, 0, 0));
        OXP_TRY(run_one(run, w->nodes[n]));
    }
    return OXP_OK;
}

static oxp_status run_window(window_run run, const window *w, oxp_value *const *wanted,
                             size_t wanted_count)
{
    oxp_status status = run_all(&run, w, wanted, wanted_count);
    frame_clear(&run.live);
    frame_clear(&run.copies);
    arena_free(&run.memory);
    return status;
}

oxp_status sim_run_window(simulator *sim, const window *w, const frame *scope,
                          oxp_value *const *wanted, size_t wanted_count, tensor_sink sink,
                          const sim_hooks *hooks)
{
    return run_window((window_run){sim, hooks, sink, .live = {scope}}, w, wanted, wanted_count);
}

oxp_status sim_run_in_place(simulator *sim, const window *w, const frame *scope,
                            oxp_value *const *wanted, size_t wanted_count, tensor_sink sink)
{
    return run_window((window_run){sim, NULL, sink, .live = {scope}, .in_place = true}, w, wanted,
                      wanted_count);
}
