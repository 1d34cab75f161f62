#include "model/schema.h"

#include <string.h>

typedef struct domain_row {
    char name[32];
    int latest;
} domain_row;

#include "base/words.h"
#include "model/operator_table.inc"

static size_t domain_number(str domain)
{
    size_t i = 0;
    while (i < COUNT_OF(domain_rows) && !str_is(domain, domain_rows[i].name))
        i++;
    return i;
}

int schema_latest_opset(str domain)
{
    size_t number = domain_number(domain);
    return number < COUNT_OF(domain_rows) ? domain_rows[number].latest : 0;
}

static int compare_row(const op_row *row, size_t domain, str op_type)
{
    if (row->domain != domain)
        return row->domain < domain ? -1 : 1;
    return str_compare(str_of(row->op_type), op_type);
}

const op_row *schema_first_row(str domain, str op_type)
{
    size_t number = domain_number(domain);
    size_t low = 0, high = COUNT_OF(op_rows);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_row(&op_rows[middle], number, op_type) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < COUNT_OF(op_rows) && !compare_row(&op_rows[low], number, op_type);
    return found ? &op_rows[low] : NULL;
}

const op_row *schema_row(str domain, str op_type, int opset)
{
    const op_row *row = schema_first_row(domain, op_type);
    if (!row || row->since > opset)
        return NULL;
    const op_row *last = &op_rows[COUNT_OF(op_rows) - 1];
    while (row < last && !compare_row(row + 1, row->domain, op_type) && row[1].since <= opset)
        row++;
    return row;
}

static oxp_status make_default(oxp_attr *out, arena *memory, const attr_rule *rule)
{
    const char *text = rule->fallback;
    size_t room = strlen(text) / 2 + 1;
    void *items = arena_alloc(memory, room, sizeof(str));
    if (!items)
        return error_memory();
    *out = (oxp_attr){.name = str_of(rule->name), .type = rule->type, .strings = items};
    bool is_list = attr_is_list(out->type);
    for (str word = str_of(text); is_list ? words_next(&word, &text) : !out->count;) {
        if (out->type == ATTR_FLOAT || out->type == ATTR_FLOATS)
            str_to_double((double *)items + out->count, word);
        else if (out->type == ATTR_INT || out->type == ATTR_INTS)
            str_to_int((int64_t *)items + out->count, word);
        else
            ((str *)items)[out->count] = word;
        out->count++;
    }
    return OXP_OK;
}

op_schema schema_of_row(const op_row *row)
{
    const op_parameter *inputs = parameter_rows + row->first_parameter;
    return (op_schema){row, inputs, inputs + row->input_count, attr_rows + row->first_attr};
}

static oxp_status make_schema(op_schema **out, arena *memory, const op_row *row)
{
    op_schema *schema;
    OXP_TRY(ARENA_NEW(&schema, memory, 1));
    *schema = schema_of_row(row);
    OXP_TRY(ARENA_NEW(&schema->defaults, memory, row->attr_count));
    for (size_t i = 0; i < row->attr_count; i++)
        if (schema->attrs[i].presence == RULE_DEFAULTED)
            OXP_TRY(make_default(&schema->defaults[i], memory, &schema->attrs[i]));
    *out = schema;
    return OXP_OK;
}

/* Vendors keep Upsample alive with a mode and inputs of their own; the standard does not apply. */
static bool is_vendor_upsample(const oxp_node *node, const op_row *row)
{
    return node_is(node, "Upsample") &&
           (row->deprecated ||
            (row->since > 1 && str_is(node_string(node, "mode", ""), "bilinear")));
}

oxp_status schema_bind(oxp_node *node)
{
    oxp_model *model = node->graph->model;
    node->schema = NULL;
    node->opset = graph_opset(node->graph, node->domain);
    const op_row *row = schema_row(node->domain, node->op_type, node->opset);
    if (!row || is_vendor_upsample(node, row))
        return OXP_OK;
    if (!model->schemas)
        OXP_TRY(ARENA_NEW(&model->schemas, &model->memory, COUNT_OF(op_rows)));
    op_schema **made = &model->schemas[row - op_rows];
    if (!*made)
        OXP_TRY(make_schema(made, &model->memory, row));
    node->schema = *made;
    return OXP_OK;
}

static const op_parameter *parameter_at(const op_parameter *formals, size_t count, size_t slot)
{
    if (slot < count)
        return &formals[slot];
    return count && formals[count - 1].option == PARAMETER_VARIADIC ? &formals[count - 1] : NULL;
}

const op_parameter *schema_input(const op_schema *schema, size_t slot)
{
    return parameter_at(schema->inputs, schema->row->input_count, slot);
}

const op_parameter *schema_output(const op_schema *schema, size_t slot)
{
    return parameter_at(schema->outputs, schema->row->output_count, slot);
}

const type_set *parameter_types(const op_parameter *parameter)
{
    return &type_sets[parameter->types];
}

const attr_rule *schema_attr(const op_schema *schema, str name)
{
    for (size_t i = 0; i < schema->row->attr_count; i++)
        if (str_is(name, schema->attrs[i].name))
            return &schema->attrs[i];
    return NULL;
}

typedef struct nearest {
    const char *name;
    size_t distance;
} nearest;

static void consider(nearest *best, str wanted, const char *name)
{
    bool same_letters = wanted.size == strlen(name) && str_has_suffix(wanted, name);
    size_t distance = same_letters ? 0 : str_distance(wanted, str_of(name));
    if (!best->name || distance < best->distance)
        *best = (nearest){name, distance};
}

const char *schema_nearest_attr(const op_schema *schema, str name)
{
    nearest best = {0};
    for (size_t i = 0; i < schema->row->attr_count; i++)
        consider(&best, name, schema->attrs[i].name);
    return best.name;
}

const char *schema_nearest_operator(str domain, str op_type, int opset)
{
    size_t number = domain_number(domain);
    nearest best = {0};
    for (const op_row *row = op_rows; row < op_rows + COUNT_OF(op_rows); row++) {
        bool superseded = row + 1 < op_rows + COUNT_OF(op_rows) &&
                          !strcmp(row->op_type, row[1].op_type) && row[1].since <= opset;
        if (row->domain == number && row->since <= opset && !superseded && !row->deprecated)
            consider(&best, op_type, row->op_type);
    }
    return best.name;
}
