#include "trace/walk.h"
#include "sim/sim.h"

/* A runtime holds all the results of a window at once, and a copy of its weights. Windows of about
 * this size use the same pages over and over, and are still few. */
#define WINDOW_BYTES ((size_t)32 << 20)
#define FIRST_WINDOW_NODES 4
#define MOST_WINDOW_NODES 1024

typedef struct walker {
    const walk_options *options;
    tensor_sink sink;
    bool *wanted;     /* by value */
    size_t *last_use; /* by value: the order of the last node of its graph that needs it, plus 1 */
    bool *entered;    /* by node: a wanted value lies inside it */
    size_t done, total;
    simulator *control; /* runs control flow, since a runtime does not show the inside of a body */
    arena memory;
} walker;

typedef struct graph_run {
    walker *walker;
    const oxp_graph *graph;
    frame live;
    size_t bytes; /* that the present window handed over */
    arena memory;
} graph_run;

static oxp_status walk_graph(oxp_tensor **outputs, walker *w, const oxp_graph *graph,
                             const frame *scope);

bool node_repeats_body(const oxp_node *node)
{
    subgraph_cursor at = {0};
    return !node_is(node, "If") && node_next_subgraph(&at, node);
}

static oxp_status take_result(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    graph_run *run = context;
    walker *w = run->walker;
    run->bytes += tensor_bytes(tensor);
    if (w->last_use[value->id] > 0)
        OXP_TRY(frame_put(&run->live, value, tensor));
    if (!w->wanted[value->id])
        return OXP_OK;
    OXP_TRY(monitor_tick(w->options->watcher, "tracing", w->done++, w->total));
    return w->sink.take(w->sink.context, value, tensor);
}

static oxp_status run_window(graph_run *run, window part)
{
    const walker *w = run->walker;
    size_t end = part.nodes[part.count - 1]->order + 1;
    value_list products = {0}, needed = {0};
    OXP_TRY(window_products(&products, &run->memory, &part));
    for (size_t i = 0; i < products.count; i++) {
        oxp_value *value = products.items[i];
        if (w->wanted[value->id] || w->last_use[value->id] > end)
            OXP_TRY(VEC_PUSH(&run->memory, &needed, value));
    }
    engine_request request = {part, needed.items, needed.count, w->options->optimised};
    return engine_run(w->options->engine, &request, &run->live, (tensor_sink){take_result, run});
}

typedef struct body_visit {
    walker *walker;
    bool first_trip_only, stopped;
} body_visit;

static oxp_status visit_body(void *context, oxp_tensor **outputs, const oxp_graph *graph,
                             const frame *scope)
{
    body_visit *visit = context;
    OXP_TRY(walk_graph(visit->first_trip_only ? NULL : outputs, visit->walker, graph, scope));
    visit->stopped = visit->first_trip_only;
    return visit->stopped ? error_new(OXP_E_CANCELLED, "the first trip is over") : OXP_OK;
}

/* A branch or a function is lifted out and run in the node's place. A loop is only looked into, and
 * then run whole by the engine. */
static oxp_status enter_node(graph_run *run, window alone)
{
    walker *w = run->walker;
    const oxp_node *node = alone.nodes[0];
    if (!w->control)
        OXP_TRY(sim_new(&w->control, &(sim_options){.threads = 1, .watcher = w->options->watcher}));
    body_visit visit = {w, node_repeats_body(node), false};
    node_result result = {0};
    oxp_status status = sim_run_node(&result, w->control, node, &run->live,
                                     &(sim_hooks){.run_body = visit_body, .context = &visit});
    for (size_t i = 0; !status && !visit.first_trip_only && i < result.count; i++)
        if (node_output(node, i) && result.outputs[i])
            status = take_result(run, node_output(node, i), result.outputs[i]);
    node_result_free(&result);
    if (visit.stopped) {
        oxp_error_free(status);
        status = OXP_OK;
    }
    return status || !visit.first_trip_only ? status : run_window(run, alone);
}

static bool is_entered(const walker *w, const oxp_node *node)
{
    return w->entered[node->id] && (node->body || sim_supports(node));
}

static size_t weight_bytes(const oxp_node *node)
{
    size_t bytes = 0;
    for (size_t i = 0; i < node_read_count(node); i++) {
        const oxp_tensor *weight = value_constant(node_read(node, i));
        bytes += weight ? tensor_bytes(weight) : 0;
    }
    return bytes;
}

static window next_window(const walker *w, window all, size_t first, size_t most)
{
    window part = {all.graph, all.nodes + first, 1};
    size_t weights = weight_bytes(part.nodes[0]);
    while (first + part.count < all.count && part.count < most && weights < WINDOW_BYTES &&
           !is_entered(w, part.nodes[0]) && !is_entered(w, part.nodes[part.count]))
        weights += weight_bytes(part.nodes[part.count++]);
    return part;
}

static void drop_spent(graph_run *run, window part)
{
    size_t end = part.nodes[part.count - 1]->order + 1;
    for (size_t n = 0; n < part.count; n++) {
        for (size_t i = 0; i < node_read_count(part.nodes[n]); i++) {
            const oxp_value *value = node_read(part.nodes[n], i);
            if (value && value->graph == run->graph && run->walker->last_use[value->id] <= end)
                frame_drop(&run->live, value);
        }
    }
}

static oxp_status find_needed(window *out, graph_run *run, bool with_outputs)
{
    walker *w = run->walker;
    const oxp_graph *graph = run->graph;
    value_list targets = {0};
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const oxp_node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->outputs.count; i++) {
            oxp_value *value = node->outputs.items[i];
            if (value && (w->wanted[value->id] || w->entered[node->id] ||
                          (with_outputs && value->is_output)))
                OXP_TRY(VEC_PUSH(&run->memory, &targets, value));
        }
    }
    OXP_TRY(window_behind(out, &run->memory, graph, targets.items, targets.count, NULL, NULL));
    for (size_t n = 0; n < out->count; n++) {
        for (size_t i = 0; i < node_read_count(out->nodes[n]); i++) {
            const oxp_value *value = node_read(out->nodes[n], i);
            if (value && value->graph == graph)
                w->last_use[value->id] = out->nodes[n]->order + 1;
        }
    }
    for (size_t i = 0; with_outputs && i < graph->outputs.count; i++)
        if (graph->outputs.items[i]->graph == graph)
            w->last_use[graph->outputs.items[i]->id] = SIZE_MAX;
    return OXP_OK;
}

static oxp_status run_graph(oxp_tensor **outputs, graph_run *run)
{
    window all;
    OXP_TRY(find_needed(&all, run, outputs != NULL));
    for (size_t first = 0, most = FIRST_WINDOW_NODES; first < all.count;) {
        window part = next_window(run->walker, all, first, most);
        run->bytes = 0;
        OXP_TRY(is_entered(run->walker, part.nodes[0]) ? enter_node(run, part)
                                                       : run_window(run, part));
        drop_spent(run, part);
        first += part.count;
        /* Sizes are not known ahead, so the next nodes are taken to be like the last. */
        size_t fitting = WINDOW_BYTES / (run->bytes / part.count + 1);
        most = MAX(1, MIN(fitting, MIN(4 * most, MOST_WINDOW_NODES)));
    }
    for (size_t i = 0; outputs && i < run->graph->outputs.count; i++)
        outputs[i] = tensor_ref(frame_get(&run->live, run->graph->outputs.items[i]));
    return OXP_OK;
}

/* `outputs` is NULL when the graph's own outputs are not needed. */
static oxp_status walk_graph(oxp_tensor **outputs, walker *w, const oxp_graph *graph,
                             const frame *scope)
{
    graph_run run = {.walker = w, .graph = graph, .live = {.outer = scope}};
    oxp_status status = run_graph(outputs, &run);
    frame_clear(&run.live);
    arena_free(&run.memory);
    return status;
}

static oxp_status mark_wanted(walker *w, const oxp_model *model, const value_list *wanted)
{
    OXP_TRY(ARENA_NEW(&w->wanted, &w->memory, model->value_count));
    OXP_TRY(ARENA_NEW(&w->last_use, &w->memory, model->value_count));
    OXP_TRY(ARENA_NEW(&w->entered, &w->memory, model->node_count));
    for (size_t i = 0; i < wanted->count; i++) {
        const oxp_value *value = wanted->items[i];
        w->wanted[value->id] = true;
        for (const oxp_node *holder = value->graph->parent; holder; holder = holder->graph->parent)
            w->entered[holder->id] = true;
    }
    return OXP_OK;
}

oxp_status walk_values(const walk_options *options, const oxp_model *model, const frame *inputs,
                       const value_list *wanted, tensor_sink sink)
{
    walker w = {.options = options, .sink = sink, .total = wanted->count};
    oxp_status status = mark_wanted(&w, model, wanted);
    if (!status)
        status = walk_graph(NULL, &w, model->graph, inputs);
    if (w.control)
        sim_free(w.control);
    arena_free(&w.memory);
    return status;
}

typedef struct result_lister {
    value_list *out;
    arena *memory;
} result_lister;

static oxp_status list_node_results(void *context, oxp_node *node)
{
    result_lister *lister = context;
    return window_products(lister->out, lister->memory, &(window){node->graph, &node, 1});
}

oxp_status walk_list_results(value_list *out, arena *memory, const oxp_model *model,
                             const node_list *nodes)
{
    result_lister lister = {out, memory};
    if (!nodes)
        return graph_walk(model->graph, list_node_results, &lister);
    for (size_t i = 0; i < nodes->count; i++)
        OXP_TRY(list_node_results(&lister, nodes->items[i]));
    return OXP_OK;
}
