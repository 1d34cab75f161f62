/* The limit of one element, and of a region. Expected values are those of docs/internals/method.md.
 */
#include "check/limits/envelope.h"

#include "model/fields.h"
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define U 0x1p-24
#define COUNT 64

static void ok(oxp_status status)
{
    if (status)
        fail_msg("%s", oxp_error_message(status));
}

static oxp_tensor *filled(dtype type, double value)
{
    oxp_tensor *t;
    ok(tensor_new(&t, NULL, type, FORM_WIDE, 1, (const int64_t[]){COUNT}));
    for (size_t i = 0; i < COUNT; i++)
        t->f[i] = value;
    return t;
}

/* Whether a tensor that is `right` throughout may hold `got` at one place. */
static bool element_passes(dtype type, double right, double got, const node_result *origin)
{
    oxp_tensor *wanted = filled(type, right), *candidate = filled(type, right);
    candidate->f[7] = got;
    judgement j;
    ok(judge(&j, NULL, candidate, &(expectation){wanted, arithmetic_of_runtime(), origin}));
    bool passes = judgement_passes(&j);
    assert_int_equal(j.wrong, !passes);
    assert_true(passes || j.worst == 7);
    judgement_free(&j);
    tensor_unref(wanted);
    tensor_unref(candidate);
    return passes;
}

static void assert_limit(dtype type, double right, double limit, const node_result *origin)
{
    assert_true(element_passes(type, right, right + 0.99 * limit, origin));
    assert_true(element_passes(type, right, right - 0.99 * limit, origin));
    assert_false(element_passes(type, right, right + 1.01 * limit, origin));
    assert_false(element_passes(type, right, right - 1.01 * limit, origin));
}

static void a_limit_is_64_units_of_the_scale_and_4_of_the_value(void **state)
{
    (void)state;
    assert_limit(DT_FLOAT32, 3, 68 * U * 3, NULL);
    assert_limit(DT_FLOAT16, 3, (64 * U + 4 * 0x1p-11) * 3, NULL);
    oxp_tensor *scale = filled(DT_FLOAT64, 1000);
    node_result sum = {1, .rounding = ROUNDING_SCALED, .scales = &scale};
    assert_limit(DT_FLOAT32, 3, 64 * U * 1000 + 4 * U * 3, &sum);
    sum.terms = 10000;
    assert_limit(DT_FLOAT32, 3, (64 + 200) * U * 1000 + 4 * U * 3, &sum);
    tensor_unref(scale);
}

static void what_only_moves_must_be_exact(void **state)
{
    (void)state;
    oxp_tensor *none = NULL;
    node_result move = {1, .rounding = ROUNDING_EXACT, .scales = &none};
    assert_true(element_passes(DT_FLOAT32, 3, 3, &move));
    assert_false(element_passes(DT_FLOAT32, 3, nextafterf(3, 4), &move));
}

static void what_is_not_finite_must_match_in_kind(void **state)
{
    (void)state;
    assert_true(element_passes(DT_FLOAT32, NAN, NAN, NULL));
    assert_true(element_passes(DT_FLOAT32, INFINITY, INFINITY, NULL));
    assert_false(element_passes(DT_FLOAT32, INFINITY, -INFINITY, NULL));
    assert_false(element_passes(DT_FLOAT32, INFINITY, NAN, NULL));
    assert_false(element_passes(DT_FLOAT32, 1, NAN, NULL));
    assert_false(element_passes(DT_FLOAT32, 1, INFINITY, NULL));

    oxp_tensor *scale = filled(DT_FLOAT64, INFINITY);
    node_result unbounded = {1, .rounding = ROUNDING_SCALED, .scales = &scale};
    assert_false(element_passes(DT_FLOAT32, 1, 2, &unbounded));
    tensor_unref(scale);
}

static void a_leeway_excuses_its_own_elements_and_range(void **state)
{
    (void)state;
    oxp_tensor *none = NULL;
    leeway tie = {0, 7, 1, 3, 4, "a tie"};
    node_result round = {1, .rounding = ROUNDING_EXACT, .scales = &none, .leeways = {&tie, 1}};
    assert_true(element_passes(DT_FLOAT32, 3, 4, &round));
    assert_false(element_passes(DT_FLOAT32, 3, 5, &round));
    tie.first = 8;
    assert_false(element_passes(DT_FLOAT32, 3, 4, &round));
}

static void put_node(buffer *graph, const char *op_type, const char *a, const char *b,
                     const char *result)
{
    buffer node = {0};
    wire_put_bytes(&node, NODE_INPUT, str_of(a));
    wire_put_bytes(&node, NODE_INPUT, str_of(b));
    wire_put_bytes(&node, NODE_OUTPUT, str_of(result));
    wire_put_bytes(&node, NODE_OP_TYPE, str_of(op_type));
    wire_put_bytes(graph, GRAPH_NODE, buffer_str(&node));
    buffer_free(&node);
}

static void put_port(buffer *graph, uint32_t list, const char *name)
{
    buffer port = {0};
    wire_put_bytes(&port, INFO_NAME, str_of(name));
    wire_put_bytes(graph, list, buffer_str(&port));
    buffer_free(&port);
}

/* y = x * x - z */
static oxp_model *square_less_z(void)
{
    buffer graph = {0}, opset = {0}, file = {0};
    put_node(&graph, "Mul", "x", "x", "square");
    put_node(&graph, "Sub", "square", "z", "y");
    put_port(&graph, GRAPH_INPUT, "x");
    put_port(&graph, GRAPH_INPUT, "z");
    put_port(&graph, GRAPH_OUTPUT, "y");
    wire_put_int(&opset, OPSET_VERSION, 17);
    wire_put_bytes(&file, MODEL_GRAPH, buffer_str(&graph));
    wire_put_bytes(&file, MODEL_OPSET_IMPORT, buffer_str(&opset));
    block *bytes;
    oxp_model *model;
    ok(block_new(&bytes, NULL, file.size));
    memcpy(bytes->data, file.data, file.size);
    ok(model_parse(&model, bytes, "square", NULL, NULL));
    block_unref(bytes);
    buffer_free(&graph);
    buffer_free(&opset);
    buffer_free(&file);
    return model;
}

typedef struct region_outcome {
    bool passes, is_void;
    size_t samples;
} region_outcome;

static region_outcome judge_region(double x, double z, double got)
{
    oxp_model *model = square_less_z();
    oxp_value *y = model->graph->outputs.items[0];
    oxp_tensor *tensors[] = {filled(DT_FLOAT32, x), filled(DT_FLOAT32, z), filled(DT_FLOAT32, got)};
    frame inputs = {0};
    simulator *sim;
    referee by;
    envelope e;
    region_outcome outcome;
    ok(frame_put(&inputs, model->graph->inputs.items[0], tensors[0]));
    ok(frame_put(&inputs, model->graph->inputs.items[1], tensors[1]));
    ok(sim_new(&sim, &(sim_options){.threads = 1}));
    ok(referee_init(&by, model, sim, NULL));
    e = (envelope){&by, arithmetic_of_runtime(), window_of_graph(y->graph), &inputs};
    ok(envelope_add_targets(&e, &y, 1));
    ok(envelope_simulate(&e));
    ok(envelope_accepts(&outcome.passes, &e, y, tensors[2], NULL));
    outcome.is_void = envelope_is_void(&e, y);
    outcome.samples = e.samples;
    envelope_free(&e);
    referee_free(&by);
    frame_clear(&inputs);
    for (size_t i = 0; i < COUNT_OF(tensors); i++)
        tensor_unref(tensors[i]);
    sim_free(sim);
    model_free(model);
    return outcome;
}

/* (1000 + 1/8)^2 is 1000250.015625, which float32 holds only to 1/16. */
static void a_region_allows_what_a_cancellation_magnifies(void **state)
{
    (void)state;
    region_outcome rounded = judge_region(1000.125, 1000000.5, 249.5);
    assert_true(rounded.passes);
    assert_int_equal(rounded.samples, 0);
    assert_true(judge_region(1000.125, 1000000.5, 249.515625).passes);
    assert_false(judge_region(1000.125, 1000000.5, 249.5 + 256 * U * 1e6).passes);
}

static void a_region_without_cancellation_stays_tight(void **state)
{
    (void)state;
    region_outcome near = judge_region(1.25, 0.3125, 1.25 * (1 + 64 * U));
    assert_true(near.passes);
    assert_false(near.is_void);
    region_outcome off = judge_region(1.25, 0.3125, 1.25 * 1.0001);
    assert_false(off.passes);
    assert_in_range(off.samples, 1, 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_is_64_units_of_the_scale_and_4_of_the_value),
        cmocka_unit_test(what_only_moves_must_be_exact),
        cmocka_unit_test(what_is_not_finite_must_match_in_kind),
        cmocka_unit_test(a_leeway_excuses_its_own_elements_and_range),
        cmocka_unit_test(a_region_allows_what_a_cancellation_magnifies),
        cmocka_unit_test(a_region_without_cancellation_stays_tight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
