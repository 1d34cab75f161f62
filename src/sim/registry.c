/* Finding a node's operator. */
#include "sim/internal.h"

#define FAMILY(name) extern const op_def name[];
#include "op_families.inc"
#undef FAMILY

#define FAMILY(name) name,
static const op_def *const families[] = {
#include "op_families.inc"
    NULL,
};
#undef FAMILY

typedef struct registered {
    const op_def *def;
    const struct registered *same_type;
} registered;

/* A call of a local function runs that call's copy of the body. */
static oxp_status call_function(op_call *call)
{
    const oxp_graph *body = call->node->body;
    const oxp_tensor **inputs;
    oxp_tensor **outputs;
    OXP_TRY(ARENA_NEW(&inputs, call->scratch, body->inputs.count));
    OXP_TRY(ARENA_NEW(&outputs, call->scratch, body->outputs.count));
    for (size_t i = 0; i < body->inputs.count; i++)
        inputs[i] = op_input(call, i);
    OXP_TRY(op_run_graph(outputs, call, body, inputs));
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < body->outputs.count; i++) {
        if (!status && outputs[i])
            status = op_forward(call, i, outputs[i]);
        tensor_unref(outputs[i]);
    }
    return status;
}

static const op_def function_call = {"",
                                     call_function,
                                     ROUNDING_EXACT,
                                     OP_STRINGS | OP_CONTAINERS,
                                     OP_ALL_INPUTS,
                                     .unread = OP_ALL_INPUTS};

oxp_status registry_build(simulator *sim)
{
    for (const op_def *const *family = families; *family; family++) {
        for (const op_def *def = *family; def->op_type; def++) {
            registered *entry;
            OXP_TRY(ARENA_NEW(&entry, &sim->memory, 1));
            *entry = (registered){def, map_get(&sim->operators, str_of(def->op_type))};
            OXP_TRY(map_put(&sim->memory, &sim->operators, str_of(def->op_type), entry));
        }
    }
    return OXP_OK;
}

const op_def *registry_find(const simulator *sim, const oxp_node *node)
{
    if (node->body)
        return &function_call;
    const registered *entry = map_get(&sim->operators, node->op_type);
    while (entry && !str_is(node->domain, entry->def->domain))
        entry = entry->same_type;
    return entry ? entry->def : NULL;
}

bool sim_supports(const oxp_node *node)
{
    for (const op_def *const *family = families; *family; family++)
        for (const op_def *def = *family; def->op_type; def++)
            if (str_is(node->op_type, def->op_type) && str_is(node->domain, def->domain))
                return true;
    return node->body != NULL;
}

void sim_each_operator(void (*visit)(void *context, const char *domain, const char *op_type),
                       void *context)
{
    for (const op_def *const *family = families; *family; family++)
        for (const op_def *def = *family; def->op_type; def++)
            visit(context, def->domain ? def->domain : "", def->op_type);
}
