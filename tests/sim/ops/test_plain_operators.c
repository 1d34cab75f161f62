/* Calls every version of the plain operators on odd shapes, types, values and attributes. Under the
 * sanitizers this finds what is undefined; anywhere, it holds each result to the contract. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/random.h"
#include "model/fields.h"
#include "model/schema.h"
#include "sim/op.h"
#include <string.h>

enum {
    TRIALS = 100,
    MOST_VALUES = 5,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_INTS = 8,
};

extern const op_def activation_ops[], arithmetic_ops[], cast_ops[], constant_ops[],
    cumulative_ops[], determinant_ops[], gather_ops[], logic_ops[], movement_ops[],
    normalization_ops[], ordering_ops[], padding_ops[], reduction_ops[], scatter_ops[], shape_ops[],
    softmax_ops[], unary_ops[];

static size_t below(rng *r, size_t count)
{
    return rng_next(r) % count;
}

#define ONE_OF(r, choices) ((choices)[below((r), COUNT_OF(choices))])

/* Small, or too large for any size: nothing between, which would only fill the memory. */
static int64_t odd_integer(rng *r)
{
    static const int64_t values[] = {0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 3, -1, -1, -2, 64};
    return below(r, 14) ? ONE_OF(r, values) : below(r, 2) ? INT64_MAX : INT64_MIN;
}

static double odd_float(rng *r)
{
    static const double values[] = {0,      -0.0,  1,        -1,        2,  1e30,
                                    -1e300, 1e-42, INFINITY, -INFINITY, NAN};
    return below(r, 6) ? 3 * rng_normal(r) : ONE_OF(r, values);
}

static void put_attribute(buffer *b, const attr_rule *rule, rng *r)
{
    static const char *const words[] = {"LEFT", "RIGHT", "CRD",     "reflect", "edge",
                                        "wrap", "add",   "mul",     "max",     "mean",
                                        "tanh", "down",  "circular"};
    bool names_type =
        str_is(str_of(rule->name), "to") || str_has_suffix(str_of(rule->name), "type");
    size_t opened = wire_open(b, NODE_ATTRIBUTE);
    wire_put_bytes(b, ATTRIBUTE_NAME, str_of(rule->name));
    wire_put_int(b, ATTRIBUTE_TYPE, rule->type);
    if (rule->type == ATTR_FLOAT)
        wire_put_float(b, ATTRIBUTE_FLOAT, (float)odd_float(r));
    if (rule->type == ATTR_INT)
        wire_put_int(b, ATTRIBUTE_INT, names_type ? (int64_t)below(r, DT_COUNT) : odd_integer(r));
    if (rule->type == ATTR_STRING)
        wire_put_bytes(b, ATTRIBUTE_STRING, str_of(ONE_OF(r, words)));
    for (size_t n = rule->type == ATTR_INTS ? below(r, 5) : 0; n > 0; n--)
        wire_put_int(b, ATTRIBUTE_INTS, odd_integer(r));
    wire_close(b, opened);
}

static size_t some_arity(rng *r, size_t least, size_t most)
{
    return least + below(r, MIN(most, MOST_VALUES) - least + 1);
}

/* Without a schema the node has no attributes, and serves to find one. */
static oxp_model *one_node(const op_row *row, const op_schema *schema, rng *r)
{
    static const char *const names[2][MOST_VALUES] = {{"a", "b", "c", "d", "e"},
                                                      {"v", "w", "x", "y", "z"}};
    buffer b = {0};
    wire_put_int(&b, MODEL_IR_VERSION, 10);
    size_t import = wire_open(&b, MODEL_OPSET_IMPORT);
    wire_put_int(&b, OPSET_VERSION, row->since);
    wire_close(&b, import);
    size_t graph = wire_open(&b, MODEL_GRAPH), node = wire_open(&b, GRAPH_NODE);
    wire_put_bytes(&b, NODE_OP_TYPE, str_of(row->op_type));
    for (size_t n = some_arity(r, row->min_inputs, row->max_inputs); n-- > 0;)
        wire_put_bytes(&b, NODE_INPUT, str_of(names[0][n]));
    for (size_t n = some_arity(r, row->min_outputs, row->max_outputs); n-- > 0;)
        wire_put_bytes(&b, NODE_OUTPUT, str_of(names[1][n]));
    for (size_t k = 0; schema && k < row->attr_count; k++) {
        const attr_rule *rule = &schema->attrs[k];
        bool simple = rule->type <= ATTR_STRING || rule->type == ATTR_INTS;
        if (simple && (rule->presence == RULE_REQUIRED || below(r, 2)))
            put_attribute(&b, rule, r);
    }
    wire_close(&b, node);
    wire_close(&b, graph);

    block *bytes = NULL;
    oxp_model *model = NULL;
    assert_null(block_new(&bytes, NULL, b.size));
    memcpy(bytes->data, b.data, b.size);
    assert_null(model_parse(&model, bytes, "case", NULL, NULL));
    block_unref(bytes);
    buffer_free(&b);
    return model;
}

static oxp_tensor *odd_tensor(rng *r, dtype type, const oxp_tensor *first)
{
    static const int64_t sizes[] = {0, 1, 1, 1, 2, 2, 2, 2, 3, 4};
    static const char *const texts[] = {"", "1", "-2.5", "NaN", "99999999999999999999"};
    int64_t dims[MAX_RANK] = {0};
    size_t style = first ? below(r, 5) : 0;
    int rank = style == 0 ? (int)below(r, 5) : style == 1 ? 0 : style == 2 ? first->rank : 1;
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = style == 2 ? first->dims[axis] : ONE_OF(r, sizes);
    if (style == 3)
        dims[0] = first->rank > 1 && below(r, 2) ? first->dims[1] : first->rank << below(r, 2);

    oxp_tensor *wide = NULL, *t = NULL;
    assert_null(tensor_new(&wide, NULL, type, FORM_WIDE, rank, dims));
    for (size_t i = 0; i < wide->count * dtype_wide_size(type) / 8; i++) {
        if (type == DT_STRING)
            wide->s[i / 2] = str_of(ONE_OF(r, texts));
        else if (dtype_is_integer(type))
            wide->i[i] = dtype_bits(type) == 32
                             ? odd_integer(r) % 4 & (dtype_is_signed(type) ? -1 : 3)
                             : odd_integer(r);
        else
            wide->f[i] = odd_float(r);
    }
    dtype_round_all(type, wide->data, wide->count);
    assert_null(tensor_to_form(&t, NULL, wide, below(r, 2) ? FORM_WIDE : FORM_STORED));
    tensor_unref(wide);
    return t;
}

static void feed(frame *scope, const oxp_node *node, rng *r)
{
    dtype chosen[UINT8_MAX + 1] = {0};
    for (size_t slot = 0; slot < node->inputs.count; slot++) {
        const op_parameter *parameter = schema_input(node->schema, slot);
        dtype type = parameter->variable ? chosen[parameter->variable] : DT_UNKNOWN;
        while (!(parameter_types(parameter)->tensors >> type & 1))
            type = (dtype)below(r, DT_COUNT);
        chosen[parameter->variable] = type;
        oxp_tensor *t = odd_tensor(r, type, slot ? frame_own(scope, node_input(node, 0)) : NULL);
        assert_null(frame_put(scope, node_input(node, slot), t));
        tensor_unref(t);
    }
}

static void assert_sound(const oxp_node *node, const node_result *plain, const node_result *bounded)
{
    for (size_t slot = 0; slot < plain->count; slot++) {
        const oxp_tensor *y = plain->outputs[slot], *scale = bounded->scales[slot];
        bool sound = tensor_equal(y, bounded->outputs[slot]);
        for (size_t i = 0; i < y->count; i++) {
            double value = tensor_double_at(y, i);
            if (dtype_is_float(y->type))
                sound &= isnan(value) || dtype_round(y->type, value) == value;
            if (dtype_is_integer(y->type))
                sound &= dtype_wrap(y->type, tensor_int_at(y, i)) == tensor_int_at(y, i);
            sound &= !scale || !(scale->f[i] < 0);
        }
        for (size_t k = 0; k < bounded->leeways.count; k++) {
            leeway allowed = bounded->leeways.items[k];
            sound &= allowed.output != slot || allowed.count == SIZE_MAX ||
                     allowed.first + allowed.count <= y->count;
        }
        if (!sound)
            fail_msg("%.*s of opset %d breaks the contract in its %s output %zu",
                     STR_ARG(node->op_type), node->opset, dtype_name(y->type), slot);
    }
}

/* Whether the operator took the call. */
static bool try_once(simulator *sim, const op_schema *schema, rng *r)
{
    oxp_model *model = one_node(schema->row, schema, r);
    const oxp_node *node = model->graph->nodes.items[0];
    frame scope = {0};
    feed(&scope, node, r);
    node_result plain = {0}, bounded = {0};
    oxp_status first = sim_run_node(&plain, sim, node, &scope, NULL);
    oxp_status second = sim_run_node(&bounded, sim, node, &scope, &(sim_hooks){.bounds = true});
    bool ran = !first;
    assert_int_equal(ran, !second);
    if (ran)
        assert_sound(node, &plain, &bounded);
    oxp_error_free(first);
    oxp_error_free(second);
    node_result_free(&plain);
    node_result_free(&bounded);
    frame_clear(&scope);
    model_free(model);
    return ran;
}

static void try_every_version(simulator *sim, const char *op_type)
{
    rng r = {str_hash(str_of(op_type))};
    size_t ran = 0;
    for (int opset = 1; opset <= schema_latest_opset(str_of("")); opset++) {
        const op_row *row = schema_row(str_of(""), str_of(op_type), opset);
        if (!row || row->since != opset)
            continue;
        oxp_model *bare = one_node(row, NULL, &r);
        const op_schema *schema = bare->graph->nodes.items[0]->schema;
        /* Operators with strict shapes need more draws to get past their checks. */
        for (size_t n = 0, taken = 0; schema && n < (size_t)20 * TRIALS; n++) {
            if (n >= TRIALS && taken >= 10)
                break;
            bool took = try_once(sim, schema, &r);
            taken += took;
            ran += took;
        }
        model_free(bare);
    }
    if (ran == 0)
        fail_msg("%s refused every call", op_type);
}

static void odd_calls_are_refused_or_sound(void **state)
{
    (void)state;
    static const op_def *const families[] = {
        activation_ops, arithmetic_ops, cast_ops,  constant_ops, cumulative_ops,    determinant_ops,
        gather_ops,     logic_ops,      shape_ops, movement_ops, normalization_ops, ordering_ops,
        padding_ops,    reduction_ops,  unary_ops, scatter_ops,  softmax_ops};
    simulator *sim = NULL;
    assert_null(sim_new(&sim, &(sim_options){.threads = 1}));
    for (size_t k = 0; k < COUNT_OF(families); k++)
        for (const op_def *def = families[k]; def->op_type; def++)
            try_every_version(sim, def->op_type);
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(odd_calls_are_refused_or_sound)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
