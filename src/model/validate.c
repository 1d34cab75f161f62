#include "model/validate.h"

#include "model/build.h"
#include "model/rules.h"
#include <string.h>

#define MAX_HINTS 100 /* a hint searches the whole operator table */

typedef struct validator {
    problem_list *problems;
    arena *memory;
    bool structure_only;
    size_t hints;
} validator;

/* Takes `finding` and lists it, unless it is a failure of our own. */
static oxp_status note(validator *v, problem_kind kind, const oxp_node *node, oxp_status finding)
{
    if (!error_is(finding, OXP_E_INVALID))
        return finding;
    const char *detail = arena_printf(v->memory, "%s", oxp_error_message(finding));
    oxp_error_free(finding);
    if (!detail)
        return error_memory();
    return VEC_PUSH(v->memory, v->problems, (model_problem){kind, node, detail});
}

bool value_type_is_binding(const oxp_value *value)
{
    return value->is_input && !value->graph->parent;
}

static oxp_status check_single_definition(const oxp_value *value)
{
    const oxp_value *first = map_get(&value->graph->values, value->name);
    if (first == value)
        return OXP_OK;
    if (first && first->producer)
        return invalid("tensor \"%.*s\" has two producers; the other is \"%.*s\"",
                       STR_ARG(value->name), STR_ARG(first->producer->label));
    if (value->producer)
        return invalid("tensor \"%.*s\" has two producers; it is also an input or an initializer",
                       STR_ARG(value->name));
    return invalid("tensor \"%.*s\" is defined twice", STR_ARG(value->name));
}

static oxp_status check_wiring(validator *v, const oxp_node *node)
{
    if (node->damage)
        OXP_TRY(note(v, PROBLEM_STRUCTURE, node, invalid("%s", node->damage)));
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        if (value && !value_is_defined(value))
            OXP_TRY(
                note(v, PROBLEM_STRUCTURE, node,
                     invalid("dangling input \"%.*s\": no node, input or initializer defines it",
                             STR_ARG(value->name))));
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i])
            OXP_TRY(
                note(v, PROBLEM_STRUCTURE, node, check_single_definition(node->outputs.items[i])));
    const oxp_value *cyclic = node_cyclic_input(node);
    if (!cyclic)
        return OXP_OK;
    return note(v, PROBLEM_STRUCTURE, node,
                invalid("the graph has a cycle: input \"%.*s\" depends on this node's own output",
                        STR_ARG(cyclic->name)));
}

static oxp_status unknown_operator(validator *v, const oxp_node *node)
{
    const op_row *first = schema_first_row(node->domain, node->op_type);
    const op_row *row = schema_row(node->domain, node->op_type, node->opset);
    if (row && row->deprecated)
        return invalid("operator %s left the standard at opset %d; the model has opset %d",
                       row->op_type, row->since, node->opset);
    if (row)
        return invalid("unknown operator: the standard %s has no such mode", row->op_type);
    if (first)
        return invalid("unknown operator %s at opset %d; the standard has it from opset %d",
                       first->op_type, node->opset, first->since);
    const char *nearest = v->hints++ < MAX_HINTS
                              ? schema_nearest_operator(node->domain, node->op_type, node->opset)
                              : NULL;
    if (!nearest)
        return invalid("unknown operator \"%.*s\"", STR_ARG(node->op_type));
    return invalid("unknown operator \"%.*s\" at opset %d; the nearest is \"%s\"",
                   STR_ARG(node->op_type), node->opset, nearest);
}

/* Where only annotations break a rule, they may be stale and the node right. */
static oxp_status check_operator_rules(validator *v, const oxp_node *node)
{
    oxp_status finding = check_attr_values(node);
    if (finding || (finding = check_shapes(node, false)))
        return note(v, PROBLEM_NODE, node, finding);
    finding = error_context(check_shapes(node, true), "the node or a declared shape is wrong");
    return note(v, PROBLEM_REMARK, node, finding);
}

static oxp_status check_against_schema(validator *v, const oxp_node *node)
{
    size_t before = v->problems->count;
    OXP_TRY(note(v, PROBLEM_NODE, node, check_arity(node)));
    size_t unknown = 0;
    for (size_t i = 0; i < node->attrs.count; i++) {
        size_t at = v->problems->count;
        OXP_TRY(note(v, PROBLEM_NODE, node, check_attr(node, i)));
        if (at < v->problems->count && !schema_attr(node->schema, node->attrs.items[i].name)) {
            v->problems->items[at].unknown_attribute = true;
            unknown++;
        }
    }
    before += unknown;
    OXP_TRY(note(v, PROBLEM_NODE, node, check_required_attrs(node)));
    if (v->problems->count == before)
        OXP_TRY(note(v, PROBLEM_NODE, node, check_known_types(node)));
    if (v->problems->count == before && !node->domain.size)
        OXP_TRY(check_operator_rules(v, node));
    const op_row *row = node->schema->row;
    if (!row->deprecated)
        return OXP_OK;
    /* This version was withdrawn only after models had been made with it. */
    if (node_is(node, "GroupNormalization"))
        return note(v, PROBLEM_REMARK, node,
                    invalid("version %d of this operator is deprecated", row->since));
    return note(v, PROBLEM_UNKNOWN_OP, node, unknown_operator(v, node));
}

static oxp_status check_operator(validator *v, const oxp_node *node)
{
    int latest = schema_latest_opset(node->domain);
    if (node->body || node->damage)
        return OXP_OK;
    if (!node->opset && node->domain.size)
        return note(
            v, PROBLEM_NODE, node,
            invalid("the model imports no opset for its domain \"%.*s\"", STR_ARG(node->domain)));
    if (!node->opset || node->opset > latest)
        return OXP_OK;
    if (!node->schema)
        return note(v, PROBLEM_UNKNOWN_OP, node, unknown_operator(v, node));
    return check_against_schema(v, node);
}

oxp_status node_validate_operator(problem_list *out, arena *memory, const oxp_node *node)
{
    validator v = {out, memory};
    return check_operator(&v, node);
}

static oxp_status check_entry(const oxp_value *value, entry_kind kind)
{
    if (kind == ENTRY_OUTPUT)
        return value_is_defined(value)
                   ? OXP_OK
                   : invalid("dangling output \"%.*s\": no node, input or initializer defines it",
                             STR_ARG(value->name));
    if (kind != ENTRY_INPUT && value->damage)
        return invalid("initializer \"%.*s\": %s", STR_ARG(value->name), value->damage);
    return check_single_definition(value);
}

/* One missing file is one problem, however many initializers it held. */
static oxp_status check_entries(validator *v, const oxp_graph *graph, entry_kind kind)
{
    const char *reported = "";
    for (size_t i = 0; i < graph->entries[kind].count; i++) {
        const oxp_value *value = graph->entries[kind].items[i].value;
        bool lost = kind >= ENTRY_INITIALIZER && value->damage && strstr(value->damage, "external");
        if (lost && !strcmp(value->damage, reported))
            continue;
        reported = lost ? value->damage : reported;
        OXP_TRY(note(v, PROBLEM_STRUCTURE, graph->parent, check_entry(value, kind)));
    }
    return OXP_OK;
}

static oxp_status check_graph(validator *v, const oxp_graph *graph)
{
    for (entry_kind kind = 0; kind < ENTRY_KINDS; kind++)
        if (kind != ENTRY_VALUE_INFO)
            OXP_TRY(check_entries(v, graph, kind));
    bool disordered = false, lacks_opset = false;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        disordered |= node->index != node->order;
        lacks_opset |= !node->opset && !node->domain.size;
        OXP_TRY(check_wiring(v, node));
        if (!v->structure_only)
            OXP_TRY(check_operator(v, node));
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            OXP_TRY(check_graph(v, at.graph));
        if (node->body)
            OXP_TRY(check_graph(v, node->body));
    }
    if (lacks_opset)
        OXP_TRY(note(v, PROBLEM_STRUCTURE, graph->parent,
                     invalid("no opset of the standard domain is imported; the file may be "
                             "truncated")));
    if (disordered && graph_is_acyclic(graph))
        OXP_TRY(note(v, PROBLEM_REMARK, graph->parent,
                     invalid("the nodes are out of order: some come before their producers")));
    return OXP_OK;
}

oxp_status model_validate(problem_list *out, arena *memory, const oxp_model *model)
{
    validator v = {out, memory};
    for (size_t i = 0; i < model->opsets.count; i++) {
        const opset_import *import = &model->opsets.items[i];
        int latest = schema_latest_opset(import->domain);
        if (latest && import->version > latest)
            OXP_TRY(note(&v, PROBLEM_REMARK, NULL,
                         invalid("opset %d is newer than %d, the newest known here, so its nodes "
                                 "were not validated",
                                 import->version, latest)));
    }
    return check_graph(&v, model->graph);
}

oxp_status model_require_runnable(const oxp_model *model)
{
    arena memory = {0};
    problem_list problems = {0};
    validator v = {&problems, &memory, .structure_only = true};
    oxp_status status = check_graph(&v, model->graph);
    for (size_t i = 0; !status && i < problems.count; i++) {
        const model_problem *problem = &problems.items[i];
        if (problem->kind != PROBLEM_STRUCTURE)
            continue;
        status = invalid("%s", problem->detail);
        status = problem->node ? node_error_context(status, problem->node)
                               : error_context(status, "%s", model->path);
    }
    arena_free(&memory);
    return status;
}
