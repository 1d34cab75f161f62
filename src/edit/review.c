/* Validating what the steps have touched. */
#include "edit/editor.h"

#include "model/fields.h"
#include "model/save.h"
#include "model/schema.h"
#include <string.h>

#define UNKNOWN_ADVICE "--allow-unknown-ops writes it all the same"

static bool was_there(const problem_list *before, const model_problem *problem)
{
    for (size_t i = 0; i < before->count; i++)
        if (!strcmp(before->items[i].detail, problem->detail))
            return true;
    return false;
}

static const oxp_function *called_function(const oxp_node *node)
{
    const oxp_model *model = node->graph->model;
    for (size_t i = 0; !node->schema && i < model->functions.count; i++) {
        const oxp_function *function = &model->functions.items[i];
        if (str_equal(function->name, node->op_type) && str_equal(function->domain, node->domain) &&
            str_equal(function->overload, node->overload))
            return function;
    }
    return NULL;
}

static bool function_takes(const oxp_function *function, str name)
{
    wire_reader r = wire_read(function->source);
    for (wire_field f; wire_next(&f, &r);) {
        bool defaulted = field_is_bytes(&f, FUNCTION_ATTRIBUTE_PROTO);
        if ((defaulted || field_is_bytes(&f, FUNCTION_ATTRIBUTE)) &&
            str_equal(defaulted ? message_bytes(f.bytes, ATTRIBUTE_NAME) : f.bytes, name))
            return true;
    }
    return false;
}

static oxp_status refuse_unknown(oxp_status finding, const char *advice)
{
    if (!error_is(finding, OXP_E_INVALID))
        return finding;
    oxp_status refusal = error_new(OXP_E_INVALID, "%s (%s)", oxp_error_message(finding), advice);
    oxp_error_free(finding);
    return refusal;
}

/* The standard lets some attributes through that nothing reads, so a typo needs this check too. */
static oxp_status check_new_names(const oxp_node *node, const node_edits *state,
                                  const edit_policy *policy)
{
    for (size_t i = 0; node->schema && i < node->attrs.count; i++) {
        const oxp_attr *attr = &node->attrs.items[i];
        if (schema_attr(node->schema, attr->name) || str_starts_with(attr->name, "__"))
            continue;
        if (!attr->source.size)
            return refuse_unknown(attr_unknown(node, attr->name), UNKNOWN_ADVICE);
        if (state->retargeted)
            return refuse_unknown(attr_unknown(node, attr->name), "--unset removes it");
    }
    const oxp_function *function = called_function(node);
    for (size_t i = 0; function && i < node->attrs.count; i++) {
        const oxp_attr *attr = &node->attrs.items[i];
        if (!attr->source.size && !function_takes(function, attr->name))
            return error_new(
                OXP_E_INVALID,
                "unknown attribute \"%.*s\": its function has none of that name (" UNKNOWN_ADVICE
                ")",
                STR_ARG(attr->name));
    }
    bool known =
        schema_latest_opset(node->domain) || function || (policy->knows && policy->knows(node));
    if (known || !state->retargeted)
        return OXP_OK;
    return error_new(OXP_E_INVALID, "unknown operator %.*s::%.*s (" UNKNOWN_ADVICE ")",
                     STR_ARG(node->domain), STR_ARG(node->op_type));
}

static oxp_status judge_problem(const model_problem *problem, const node_edits *state,
                                const edit_policy *policy)
{
    const oxp_node *node = problem->node;
    bool unknown = problem->kind == PROBLEM_UNKNOWN_OP || problem->unknown_attribute;
    bool old = was_there(&state->before, problem);
    /* Annotations around an edit are put right after this. */
    if (problem->kind == PROBLEM_REMARK || (unknown && (old || policy->allow_unknown)))
        return OXP_OK;
    if (unknown)
        return error_new(OXP_E_INVALID, "%s (" UNKNOWN_ADVICE ")", problem->detail);
    if (!old)
        return error_new(OXP_E_INVALID, "%s", problem->detail);
    monitor_warn(policy->watcher, "%.*s \"%.*s\" is still invalid: %s", STR_ARG(node->op_type),
                 STR_ARG(node->label), problem->detail);
    return OXP_OK;
}

static oxp_status review_node(oxp_editor *e, const oxp_node *node, const edit_policy *policy)
{
    const node_edits *state = NODE_STATE(e, node);
    if (!node->opset && !node->domain.size)
        return error_new(OXP_E_INVALID, "the model imports no opset of the standard domain");
    if (!policy->allow_unknown)
        OXP_TRY(check_new_names(node, state, policy));
    arena scratch = {0};
    problem_list problems = {0};
    oxp_status status = node_validate_operator(&problems, &scratch, node);
    for (size_t i = 0; !status && i < problems.count; i++)
        status = judge_problem(&problems.items[i], state, policy);
    arena_free(&scratch);
    return status;
}

static oxp_status review_wiring(oxp_editor *e, const oxp_node *node)
{
    const oxp_value *cyclic = node_cyclic_input(node);
    if (cyclic)
        return error_new(OXP_E_INVALID,
                         "the graph would have a cycle: input \"%.*s\" depends on this node's own "
                         "output",
                         STR_ARG(cyclic->name));
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        bool dangling = value && (VALUE_STATE(e, value)->gone ||
                                  (NODE_STATE(e, node)->touched && !value_is_defined(value)));
        if (dangling)
            return error_new(OXP_E_INVALID, "dangling input \"%.*s\": nothing defines it",
                             STR_ARG(value->name));
    }
    return OXP_OK;
}

static oxp_status review_graph(oxp_editor *e, oxp_graph *graph, void *context)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        oxp_status status = review_wiring(e, node);
        if (!status && NODE_STATE(e, node)->touched)
            status = review_node(e, node, context);
        OXP_TRY(node_error_context(status, node));
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (VALUE_STATE(e, graph->outputs.items[i])->gone)
            return error_new(OXP_E_INVALID, "%s: dangling output \"%.*s\": nothing defines it",
                             e->model->path, STR_ARG(graph->outputs.items[i]->name));
    for (size_t i = 0; i < graph->initializers.count; i++) {
        oxp_value *value = graph->initializers.items[i];
        if (VALUE_STATE(e, value)->added && !value->is_output)
            return edit_refused("%s: no weight is called \"%.*s\", and no node was made to read a "
                                "new one of that name",
                                e->model->path, STR_ARG(value->name));
    }
    return OXP_OK;
}

/* Whether a call still fits its function shows when the result is loaded. */
static oxp_status review_calls(const oxp_model *model)
{
    oxp_model *loaded;
    OXP_TRY(model_reload(&loaded, model));
    oxp_status status = model_require_runnable(loaded);
    model_free(loaded);
    if (error_is(status, OXP_E_INVALID)) {
        oxp_error_free(status);
        return OXP_OK;
    }
    OXP_TRY(status);
    OXP_TRY(model_copy(&loaded, model, model->path));
    status = model_require_runnable(loaded);
    model_free(loaded);
    return status;
}

oxp_status editor_validate(oxp_editor *e, const edit_policy *policy)
{
    if (e->spoiled)
        return error_new(OXP_E_MEMORY, "memory ran out in an earlier step; load the model again");
    OXP_TRY(editor_settle(e));
    if (!e->model->edited)
        return OXP_OK;
    if (!e->model->graph->outputs.count)
        return edit_refused("%s: the edit would leave the model without an output", e->model->path);
    OXP_TRY(editor_each_graph(e, review_graph, (void *)policy));
    return e->functions_changed ? review_calls(e->model) : OXP_OK;
}
