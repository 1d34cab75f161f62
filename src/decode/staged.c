#include "decode/staged.h"

#include "check/runtime/footprint.h"

static oxp_status run_graph(const staged_run *s, const oxp_graph *graph, frame *values);

static oxp_status run_stage(const staged_run *s, const window *w, frame *values)
{
    arena scratch = {0};
    value_list wanted = {0};
    oxp_status status = window_outputs(&wanted, &scratch, w);
    frame made = {0};
    if (!status && wanted.count)
        status = engine_run(s->engine,
                            &(engine_request){*w, wanted.items, wanted.count, .optimised = true},
                            values, frame_sink(&made));
    for (size_t i = 0; !status && i < wanted.count; i++)
        status = value_constant(wanted.items[i])
                     ? OXP_OK
                     : frame_put(values, wanted.items[i], frame_own(&made, wanted.items[i]));
    frame_clear(&made);
    arena_free(&scratch);
    return status;
}

/* A merged file has all its weights behind one If. */
static oxp_status run_branch(const staged_run *s, const oxp_node *node, frame *values)
{
    const oxp_tensor *condition = frame_get(values, node_input(node, 0));
    const oxp_attr *branch = node_typed_attr(
        node,
        condition && condition->count && tensor_int_at(condition, 0) ? "then_branch"
                                                                     : "else_branch",
        ATTR_GRAPH);
    if (!branch || !branch->count || branch->graphs[0]->outputs.count != node->outputs.count)
        return node_error_context(error_new(OXP_E_INVALID, "its branches do not fit it"), node);
    frame inner = {.outer = values};
    oxp_status status = run_graph(s, branch->graphs[0], &inner);
    for (size_t i = 0; !status && i < node->outputs.count; i++)
        if (node_output(node, i))
            status = frame_put(values, node_output(node, i),
                               frame_get(&inner, branch->graphs[0]->outputs.items[i]));
    frame_clear(&inner);
    return status;
}

static bool is_large_branch(const staged_run *s, const oxp_node *node)
{
    return node_is(node, "If") && node_weight_bytes(node) > s->room;
}

static oxp_status run_graph(const staged_run *s, const oxp_graph *graph, frame *values)
{
    for (size_t next = 0; next < graph->nodes.count;) {
        window stage = {graph, graph->nodes.items + next, 1};
        size_t bytes = node_weight_bytes(stage.nodes[0]);
        bool branches = is_large_branch(s, stage.nodes[0]);
        for (next++; !branches && next < graph->nodes.count; next++, stage.count++)
            if ((bytes += node_weight_bytes(graph->nodes.items[next])) > s->room)
                break;
        OXP_TRY(branches ? run_branch(s, stage.nodes[0], values) : run_stage(s, &stage, values));
    }
    return OXP_OK;
}

static oxp_status run(void *context, decoder_call *call)
{
    const oxp_graph *graph = call->file->model->graph;
    frame values = {.outer = &call->inputs};
    oxp_status status = run_graph(context, graph, &values);
    for (size_t i = 0; !status && i < graph->outputs.count; i++)
        status = frame_put(&call->outputs, graph->outputs.items[i],
                           frame_get(&values, graph->outputs.items[i]));
    frame_clear(&values);
    return status;
}

decoder_runner staged_runner(staged_run *run_state)
{
    return (decoder_runner){run, run_state};
}
