/* A node against its row of the operator table. */
#include "model/rules.h"
#include "model/validate.h"

#define MAX_TYPE_VARIABLES 32

static oxp_status check_count(const oxp_node *node, const char *what, const value_list *values,
                              size_t least, size_t most)
{
    size_t count = values->count;
    if (count >= least && (count <= most || most == ARITY_MANY))
        return OXP_OK;
    const char *bound = least == most ? "" : count < least ? "at least " : "at most ";
    return invalid("it has %zu %s%s, but at opset %d it takes %s%zu", count, what,
                   count == 1 ? "" : "s", node->opset, bound, count < least ? least : most);
}

oxp_status check_arity(const oxp_node *node)
{
    const op_row *row = node->schema->row;
    OXP_TRY(check_count(node, "input", &node->inputs, row->min_inputs, row->max_inputs));
    OXP_TRY(check_count(node, "output", &node->outputs, row->min_outputs, row->max_outputs));
    /* Only these say what an omitted input in a variadic list means. */
    bool gaps_allowed = node->domain.size || node_is(node, "Loop") || node_is(node, "Scan");
    for (size_t i = 0; i < node->inputs.count; i++) {
        const op_parameter *formal = schema_input(node->schema, i);
        if (!node->inputs.items[i] && formal->option != PARAMETER_OPTIONAL &&
            !(formal->option == PARAMETER_VARIADIC && gaps_allowed))
            return invalid("input %zu (%s) is required but empty", i, formal->name);
    }
    for (size_t i = 0; i < node->outputs.count; i++) {
        const op_parameter *formal = schema_output(node->schema, i);
        if (!node->outputs.items[i] && formal->option == PARAMETER_SINGLE)
            return invalid("output %zu (%s) is required but empty", i, formal->name);
    }
    return OXP_OK;
}

oxp_status check_attr(const oxp_node *node, size_t index)
{
    const oxp_attr *attr = &node->attrs.items[index];
    const attr_rule *rule = schema_attr(node->schema, attr->name);
    if (!rule) {
        /* The standard leaves these kinds to the tools that write them. */
        if (str_starts_with(attr->name, "__") || node_is(node, "LayerNormalization") ||
            node_is(node, "SimplifiedLayerNormalization"))
            return OXP_OK;
        return attr_unknown(node, attr->name);
    }
    if (attr->type != rule->type)
        return invalid("attribute %s is of type %s, but must be %s", rule->name,
                       attr_type_name(attr->type), attr_type_name(rule->type));
    if (node_attr(node, rule->name) != attr)
        return invalid("attribute %s is given twice", rule->name);
    return OXP_OK;
}

oxp_status attr_unknown(const oxp_node *node, str name)
{
    for (size_t i = 0; i < node->schema->row->input_count; i++)
        if (str_is(name, node->schema->inputs[i].name))
            return invalid("unknown attribute \"%.*s\": at opset %d that is input %zu",
                           STR_ARG(name), node->opset, i);
    const char *nearest = schema_nearest_attr(node->schema, name);
    if (!nearest)
        return invalid("unknown attribute \"%.*s\": at opset %d it takes none", STR_ARG(name),
                       node->opset);
    return invalid("unknown attribute \"%.*s\" at opset %d; the nearest is \"%s\"", STR_ARG(name),
                   node->opset, nearest);
}

oxp_status check_required_attrs(const oxp_node *node)
{
    for (size_t i = 0; i < node->schema->row->attr_count; i++) {
        const attr_rule *rule = &node->schema->attrs[i];
        if (rule->presence == RULE_REQUIRED && !node_attr(node, rule->name))
            return invalid("the required attribute %s is missing", rule->name);
    }
    return OXP_OK;
}

/* The first slot, plus one, and the type that each type variable was seen with. */
typedef struct type_bindings {
    size_t slots[MAX_TYPE_VARIABLES];
    dtype types[MAX_TYPE_VARIABLES];
} type_bindings;

/* A full optional is passed as what it holds, so both forms count. */
static oxp_status check_input_type(type_bindings *seen, const oxp_node *node, size_t slot,
                                   tensor_kind kind, dtype type)
{
    const op_parameter *formal = schema_input(node->schema, slot);
    const type_set *allowed = parameter_types(formal);
    uint32_t tensors = allowed->tensors | allowed->optional_tensors;
    uint32_t sequences = allowed->sequences | allowed->optional_sequences;
    if (kind != KIND_TENSOR) {
        bool fits = kind == KIND_NONE  ? allowed->optional_tensors || allowed->optional_sequences
                    : kind == KIND_MAP ? allowed->maps
                                       : sequences || allowed->maps;
        const char *what = kind == KIND_NONE  ? "an empty optional"
                           : kind == KIND_MAP ? "a map"
                                              : "a sequence";
        return fits ? OXP_OK : invalid("input %zu (%s) cannot be %s", slot, formal->name, what);
    }
    if (!type)
        return OXP_OK;
    if (!tensors)
        return invalid("input %zu (%s) cannot be a tensor", slot, formal->name);
    if (!(tensors >> type & 1))
        return invalid("input %zu (%s) is %s, which is not allowed at opset %d", slot, formal->name,
                       dtype_name(type), node->opset);
    size_t variable = formal->variable;
    if (!variable || variable >= MAX_TYPE_VARIABLES)
        return OXP_OK;
    if (!seen->slots[variable]) {
        seen->slots[variable] = slot + 1;
        seen->types[variable] = type;
    }
    if (seen->types[variable] == type)
        return OXP_OK;
    return invalid("input %zu is %s but input %zu is %s; they must have the same type",
                   seen->slots[variable] - 1, dtype_name(seen->types[variable]), slot,
                   dtype_name(type));
}

oxp_status check_known_types(const oxp_node *node)
{
    type_bindings seen = {0};
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        const oxp_tensor *constant = value_constant(value);
        if (constant)
            OXP_TRY(check_input_type(&seen, node, i, KIND_TENSOR, constant->type));
        else if (value && value_type_is_binding(value))
            OXP_TRY(check_input_type(&seen, node, i, value->type.kind, value->type.dtype));
    }
    return OXP_OK;
}

static oxp_status check_call(const oxp_node *node, const oxp_tensor *const *inputs)
{
    OXP_TRY(check_arity(node));
    for (size_t i = 0; i < node->attrs.count; i++)
        OXP_TRY(check_attr(node, i));
    OXP_TRY(check_required_attrs(node));
    type_bindings seen = {0};
    for (size_t i = 0; inputs && i < node->inputs.count; i++)
        if (inputs[i])
            OXP_TRY(check_input_type(&seen, node, i, inputs[i]->kind, inputs[i]->type));
    return OXP_OK;
}

oxp_status node_check_call(const oxp_node *node, const oxp_tensor *const *inputs)
{
    if (node->schema)
        return check_call(node, inputs);
    /* An operator that is newer than its node's opset is held to its first version. ONNX Runtime
     * had a LayerNormalization of its own before, which may mix types. */
    const op_row *first = schema_first_row(node->domain, node->op_type);
    if (!first || first->since <= node->opset)
        return OXP_OK;
    op_schema schema = schema_of_row(first);
    oxp_node early = *node;
    early.schema = &schema;
    early.opset = first->since;
    return node_is(node, "LayerNormalization") ? check_arity(&early) : check_call(&early, inputs);
}
