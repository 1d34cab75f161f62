/* Local functions. Each call gets its own copy, read afresh from the file with its attributes. */
#include "model/loader.h"

/* l->expansions holds the number of nodes that one call of a function makes, plus one, or: */
#define EXPANSION_UNKNOWN 0
#define EXPANSION_OPEN SIZE_MAX
#define EXPANSION_ENDLESS (SIZE_MAX - 1)

/* A node takes about a kilobyte, so the limit follows the size of the file
 * (docs/reference/limits.md). */
#define NODES_FOR_ANY_FILE ((size_t)100000)
#define BYTES_FOR_ONE_MORE 4
#define MOST_NODES ((size_t)2000000)
#define ITEMS_FOR_A_NODE 25 /* inputs, outputs, attributes and their items */

static size_t node_limit(const loader *l)
{
    size_t size = l->model->file->size;
    if (l->original) /* which an edit may have made smaller */
        size = MAX(size, l->original->file->size);
    return MIN(NODES_FOR_ANY_FILE + size / BYTES_FOR_ONE_MORE, MOST_NODES);
}

static oxp_status too_large(const loader *l)
{
    return error_new(OXP_E_LIMIT,
                     "its local functions expand past the limit for a file of its size, %zu nodes",
                     node_limit(l));
}

oxp_status loader_spend(loader *l, size_t items)
{
    if (!l->call)
        return OXP_OK;
    l->expanded_items += items;
    bool within =
        l->expanded_items <= ITEMS_FOR_A_NODE * node_limit(l) && l->expanded_nodes <= node_limit(l);
    return within ? OXP_OK : too_large(l);
}

oxp_status loader_descend(loader *l)
{
    if (l->depth++ <= MAX_NESTING)
        return OXP_OK;
    return error_new(OXP_E_LIMIT, "nesting too deep: subgraphs and functions go past %d levels",
                     MAX_NESTING);
}

static oxp_status function_key(str *out, loader *l, str domain, str name, str overload)
{
    buffer key = {0};
    wire_put_bytes(&key, 1, domain);
    wire_put_bytes(&key, 1, name);
    wire_put_bytes(&key, 1, overload);
    *out = (str){key.failed ? NULL : arena_copy(&l->scratch, key.data, key.size), key.size};
    buffer_free(&key);
    return out->data ? OXP_OK : error_memory();
}

/* An operator of the standard outranks a function of its name, as it does in ONNX Runtime. */
static oxp_status find_callee(const oxp_function **out, loader *l, const oxp_node *node)
{
    *out = NULL;
    if (node->schema || !l->functions.count)
        return OXP_OK;
    str key;
    OXP_TRY(function_key(&key, l, node->domain, node->op_type, node->overload));
    *out = map_get(&l->functions, key);
    return OXP_OK;
}

static oxp_status parse_formal_inputs(loader *l, oxp_graph *graph)
{
    const oxp_node *caller = graph->parent;
    size_t slot = 0;
    wire_reader r = wire_read(graph->source);
    for (wire_field f; message_next(&f, &r, FUNCTION_INPUT); slot++) {
        oxp_value *value;
        OXP_TRY(graph_add_value(&value, graph, f.bytes));
        value->is_input = true;
        if (caller && !node_input(caller, slot))
            OXP_TRY(map_put(&l->scratch, &l->call->omitted, f.bytes, value));
        if (!caller || slot < caller->inputs.count)
            OXP_TRY(graph_add_entry(graph, ENTRY_INPUT, value, (str){0}));
    }
    return OXP_OK;
}

/* The body of `caller`, or the definition when that is NULL. */
static oxp_status parse_body(oxp_graph **out, loader *l, const oxp_function *function,
                             oxp_node *caller)
{
    OXP_TRY(loader_descend(l));
    OXP_TRY(graph_new(out, l->model, caller));
    oxp_graph *graph = *out;
    graph->function = function;
    graph->name = function->name;
    graph->source = function->source;
    OXP_TRY(parse_formal_inputs(l, graph));
    OXP_TRY(parse_nodes(l, graph, FUNCTION_NODE));
    wire_reader r = wire_read(graph->source);
    for (wire_field f; message_next(&f, &r, FUNCTION_OUTPUT);) {
        if (caller && graph->outputs.count == caller->outputs.count)
            break;
        oxp_value *value;
        OXP_TRY(resolve_value(&value, graph, f.bytes));
        OXP_TRY(graph_add_entry(graph, ENTRY_OUTPUT, value, (str){0}));
    }
    OXP_TRY(parse_value_infos(graph, FUNCTION_VALUE_INFO));
    l->depth--;
    return loader_spend(l, graph->outputs.count + graph->entries[ENTRY_VALUE_INFO].count);
}

static oxp_status measure_expansion(size_t *out, loader *l, const oxp_function *function);

typedef struct expansion {
    loader *l;
    size_t nodes;
} expansion;

static oxp_status add_expansion(void *context, oxp_node *node)
{
    expansion *sum = context;
    const oxp_function *callee;
    size_t nodes = 1;
    OXP_TRY(find_callee(&callee, sum->l, node));
    if (callee)
        OXP_TRY(measure_expansion(&nodes, sum->l, callee));
    if (nodes == EXPANSION_ENDLESS || sum->nodes == EXPANSION_ENDLESS)
        sum->nodes = EXPANSION_ENDLESS;
    else
        sum->nodes = MIN(sum->nodes + nodes, MOST_NODES + 1);
    return OXP_OK;
}

/* From the definitions alone, so that a small file which expands hugely is refused at once. */
static oxp_status measure_expansion(size_t *out, loader *l, const oxp_function *function)
{
    size_t *known = &l->expansions[function - l->model->functions.items];
    if (*known == EXPANSION_UNKNOWN) {
        expansion sum = {l, 1};
        *known = EXPANSION_OPEN;
        OXP_TRY(loader_descend(l));
        OXP_TRY(graph_walk(function->graph, add_expansion, &sum));
        l->depth--;
        *known = sum.nodes;
    }
    *out = *known == EXPANSION_OPEN ? EXPANSION_ENDLESS : *known;
    return OXP_OK;
}

oxp_status expand_call(loader *l, oxp_node *node)
{
    const oxp_function *function;
    OXP_TRY(find_callee(&function, l, node));
    if (!function || l->in_definition)
        return OXP_OK;
    size_t nodes;
    OXP_TRY(measure_expansion(&nodes, l, function));
    if (nodes == EXPANSION_ENDLESS)
        node->damage = "it calls a recursive function, which ONNX does not allow";
    else if (node->inputs.count > function->graph->inputs.count)
        node->damage = "it has more inputs than the function that it calls";
    else if (node->outputs.count > function->graph->outputs.count)
        node->damage = "it has more outputs than the function that it calls";
    if (node->damage)
        return OXP_OK;
    if (nodes > node_limit(l))
        return too_large(l);
    call_scope *outer = l->call;
    call_scope call = {.caller = node, .function = function};
    l->call = &call;
    oxp_status status = parse_body(&node->body, l, function, node);
    l->call = outer;
    return status;
}

oxp_status parse_functions(loader *l, str model_message)
{
    oxp_model *model = l->model;
    wire_reader r = wire_read(model_message);
    for (wire_field f; message_next(&f, &r, MODEL_FUNCTIONS);) {
        OXP_TRY(message_check(f.bytes));
        oxp_function function = {.domain = domain_normal(message_bytes(f.bytes, FUNCTION_DOMAIN)),
                                 .name = message_bytes(f.bytes, FUNCTION_NAME),
                                 .overload = message_bytes(f.bytes, FUNCTION_OVERLOAD),
                                 .source = f.bytes};
        OXP_TRY(parse_opsets(&function.opsets, &model->memory, f.bytes, FUNCTION_OPSET_IMPORT));
        OXP_TRY(VEC_PUSH(&model->memory, &model->functions, function));
    }
    OXP_TRY(ARENA_NEW(&l->expansions, &l->scratch, model->functions.count));
    l->in_definition = true;
    for (size_t i = 0; i < model->functions.count; i++) {
        oxp_function *function = &model->functions.items[i];
        str key;
        OXP_TRY(function_key(&key, l, function->domain, function->name, function->overload));
        OXP_TRY(map_put(&l->scratch, &l->functions, key, function));
        OXP_TRY(parse_body(&function->graph, l, function, NULL));
    }
    l->in_definition = false;
    return OXP_OK;
}
