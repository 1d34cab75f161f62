/* The engine interface, on windows that no command asks for directly. */
#include "engine/engine.h"
#include "inputs/inputs.h"
#include "inputs/size_formula.h"
#include "model/encode.h"
#include "model/fields.h"
#include "model/window_proto.h"
#include "tensor/proto.h"
#include "tensor/stats.h"
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static void ok(oxp_status status)
{
    if (status)
        fail_msg("%s", oxp_error_message(status));
}

static void put_names(buffer *b, uint32_t number, const char *names)
{
    for (size_t size; *names; names += size + (names[size] == ' ')) {
        size = strcspn(names, " ");
        wire_put_bytes(b, number, (str){names, size});
    }
}

/* `ints` is the name of an attribute that is [2, 2], or NULL. */
static void add_node(buffer *graph, const char *op, const char *inputs, const char *output,
                     const char *ints)
{
    size_t node = wire_open(graph, GRAPH_NODE);
    put_names(graph, NODE_INPUT, inputs);
    put_names(graph, NODE_OUTPUT, output);
    put_names(graph, NODE_OP_TYPE, op);
    if (ints) {
        size_t attribute = wire_open(graph, NODE_ATTRIBUTE);
        put_names(graph, ATTRIBUTE_NAME, ints);
        wire_put_int(graph, attr_value_field(ATTR_INTS), 2);
        wire_put_int(graph, attr_value_field(ATTR_INTS), 2);
        wire_put_int(graph, ATTRIBUTE_TYPE, ATTR_INTS);
        wire_close(graph, attribute);
    }
    wire_close(graph, node);
}

static void add_port(buffer *graph, uint32_t number, const char *name, const value_type *type)
{
    size_t port = wire_open(graph, number);
    encode_value_info(graph, str_of(name), type);
    wire_close(graph, port);
}

static oxp_tensor *filled(dtype type, int rank, const int64_t *dims, int value)
{
    oxp_tensor *t;
    ok(tensor_new(&t, NULL, type, FORM_WIDE, rank, dims));
    for (size_t i = 0; i < t->count; i++) {
        if (dtype_is_float(type))
            t->f[i] = value;
        else
            t->i[i] = value;
    }
    return t;
}

static void add_weight(buffer *graph, const char *name, oxp_tensor *t)
{
    size_t weight = wire_open(graph, GRAPH_INITIALIZER);
    ok(tensor_to_proto(graph, str_of(name), t));
    wire_close(graph, weight);
    tensor_unref(t);
}

static oxp_model *parsed(str bytes)
{
    block *file;
    oxp_model *model;
    ok(block_new(&file, NULL, bytes.size));
    memcpy(file->data, bytes.data, bytes.size);
    ok(model_parse(&model, file, "test.onnx", NULL, NULL));
    block_unref(file);
    return model;
}

static oxp_model *finish_model(buffer *graph)
{
    buffer bytes = {0};
    wire_put_int(&bytes, MODEL_IR_VERSION, 8);
    wire_put_bytes(&bytes, MODEL_GRAPH, buffer_str(graph));
    size_t opset = wire_open(&bytes, MODEL_OPSET_IMPORT);
    wire_put_int(&bytes, OPSET_VERSION, 17);
    wire_close(&bytes, opset);
    oxp_model *model = parsed(buffer_str(&bytes));
    buffer_free(&bytes);
    buffer_free(graph);
    return model;
}

/* The optimiser folds `twos` and fuses `conv` with `relu`. */
static oxp_model *convolution(void)
{
    buffer graph = {0};
    type_dim dims[] = {{-1, str_of("batch")}, {2}, {32}, {32}};
    add_port(&graph, GRAPH_INPUT, "x", &(value_type){.dtype = DT_FLOAT32, .rank = 4, .dims = dims});
    add_weight(&graph, "ones", filled(DT_FLOAT32, 4, (int64_t[]){2, 2, 2, 2}, 1));
    add_node(&graph, "Add", "ones ones", "twos", NULL);
    add_node(&graph, "Conv", "x twos", "conv", "kernel_shape");
    add_node(&graph, "Relu", "conv", "relu", NULL);
    add_node(&graph, "Neg", "relu", "y", NULL);
    add_port(&graph, GRAPH_OUTPUT, "y", NULL);
    return finish_model(&graph);
}

typedef struct fixture {
    engine *ort, *sim;
    oxp_model *model;
    frame inputs, truth;
    value_list products;
    arena memory;
} fixture;

static oxp_value *value_of(const oxp_model *model, const char *name)
{
    oxp_value *value = graph_find_value(model->graph, str_of(name));
    assert_non_null(value);
    return value;
}

static int set_up(void **state)
{
    static fixture f;
    f = (fixture){.model = convolution()};
    oxp_status status = engine_open(&f.ort, &(engine_options){.threads = 2});
    if (error_is(status, OXP_E_NO_RUNTIME))
        oxp_error_free(status);
    else
        ok(status);
    ok(engine_open(&f.sim, &(engine_options){.kind = ENGINE_SIM, .threads = 1}));
    ok(inputs_make(&f.inputs, NULL, f.model, &(input_options){0}, 0));
    window all = window_of_graph(f.model->graph);
    ok(window_products(&f.products, &f.memory, &all));
    f.truth.outer = &f.inputs;
    ok(engine_run(f.sim, &(engine_request){all, f.products.items, f.products.count}, &f.inputs,
                  frame_sink(&f.truth)));
    *state = &f;
    return 0;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    engine_close(f->ort);
    engine_close(f->sim);
    frame_clear(&f->truth);
    frame_clear(&f->inputs);
    model_free(f->model);
    arena_free(&f->memory);
    return 0;
}

static fixture *with_runtime(void **state)
{
    fixture *f = *state;
    if (!f->ort)
        skip();
    return f;
}

static void assert_true_value(const fixture *f, const frame *results, const char *name)
{
    const oxp_value *value = value_of(f->model, name);
    const oxp_tensor *result = frame_own(results, value), *truth = frame_get(&f->truth, value);
    assert_non_null(result);
    assert_true(shape_equal(result, truth));
    assert_true(tensor_distance_between(result, truth).max_abs < 1e-4);
}

static void each_node_runs_alone_on_the_results_of_the_last(void **state)
{
    fixture *f = with_runtime(state);
    frame results = {.outer = &f->inputs};
    for (size_t i = 0; i < f->products.count; i++) {
        window one = {f->model->graph, &f->model->graph->nodes.items[i], 1};
        ok(engine_run(f->ort, &(engine_request){one, &f->products.items[i], 1}, &results,
                      frame_sink(&results)));
    }
    engine_close(f->ort);
    f->ort = NULL;
    assert_true_value(f, &results, "conv");
    assert_true_value(f, &results, "y");
    frame_clear(&results);
}

static void looking_inside_shows_what_survives_the_passes(void **state)
{
    fixture *f = with_runtime(state);
    frame results = {0};
    engine_request request = engine_request_deployed(f->model);
    request.setting = &(engine_setting){"graph_optimization_level", "ORT_ENABLE_EXTENDED"};
    request.look_inside = true;
    ok(engine_run(f->ort, &request, &f->inputs, frame_sink(&results)));
    assert_null(frame_own(&results, value_of(f->model, "conv")));
    assert_true_value(f, &results, "twos");
    assert_true_value(f, &results, "relu");
    assert_true_value(f, &results, "y");

    const char *off[] = {"NoSuchPass", "ConvActivationFusion", NULL, "Pad_Fusion",
                         "NchwcTransformer"};
    engine_setting without;
    ok(engine_without_passes(&without, &f->memory, f->ort, &(pass_list){off, COUNT_OF(off)}));
    request.setting = &without;
    ok(engine_run(f->ort, &request, &f->inputs, frame_sink(&results)));
    assert_true_value(f, &results, "conv");
    frame_clear(&results);
}

static bool lists_pass(fixture *f, const char *level, const char *name)
{
    pass_list passes = {0};
    engine *e;
    ok(engine_open(&e, &(engine_options){.threads = 1, .ort.level = level}));
    ok(engine_passes(&passes, &f->memory, e));
    engine_close(e);
    size_t found = 0;
    for (size_t i = 0; i < passes.count; i++)
        found += strcmp(passes.items[i], name) == 0;
    assert_true(found <= 1);
    return found;
}

static void passes_are_listed_by_level(void **state)
{
    fixture *f = with_runtime(state);
    assert_false(lists_pass(f, "none", "ConstantFolding"));
    assert_true(lists_pass(f, "basic", "ConstantFolding"));
    assert_true(lists_pass(f, "basic", "Pad_Fusion"));
    assert_false(lists_pass(f, "basic", "ConvActivationFusion"));
    assert_true(lists_pass(f, "all", "ConvActivationFusion"));
}

static void results_that_are_held_stay_and_those_dropped_are_reused(void **state)
{
    fixture *f = with_runtime(state);
    engine_request request = engine_request_deployed(f->model);
    request.optimised = false;
    engine_plan *plan;
    frame held = {0}, other_inputs = {0}, results = {0};
    ok(engine_prepare(&plan, f->ort, &request, &f->inputs));
    ok(engine_plan_run(plan, &f->inputs, frame_sink(&held)));
    ok(inputs_make(&other_inputs, NULL, f->model, &(input_options){0}, 1));
    const void *places[6];
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        ok(engine_plan_run(plan, &other_inputs, frame_sink(&results)));
        assert_int_equal(frame_own(&results, request.wanted[0])->dims[0], 2);
        places[i] = frame_own(&results, request.wanted[0])->data;
        frame_clear(&results);
    }
    assert_ptr_equal(places[4], places[5]);
    assert_true_value(f, &held, "y");
    engine_plan_free(plan);
    frame_clear(&other_inputs);
    frame_clear(&held);
}

static void a_plan_follows_a_weight_that_is_overridden_later(void **state)
{
    fixture *f = with_runtime(state);
    engine_request request = engine_request_deployed(f->model);
    engine_plan *plan;
    frame inputs = {.outer = &f->inputs}, results = {0};
    oxp_tensor *zeros = filled(DT_FLOAT32, 4, (int64_t[]){2, 2, 2, 2}, 0);
    ok(engine_prepare(&plan, f->ort, &request, &inputs));
    ok(frame_put(&inputs, value_of(f->model, "ones"), zeros));
    ok(engine_plan_run(plan, &inputs, frame_sink(&results)));
    assert_true(tensor_statistics(frame_own(&results, request.wanted[0])).min == 0);
    ok(engine_plan_run(plan, &f->inputs, frame_sink(&results)));
    assert_true_value(f, &results, "y");
    engine_plan_free(plan);
    tensor_unref(zeros);
    frame_clear(&results);
    frame_clear(&inputs);
}

/* Reads the worker's id from /proc, as this thread's only child. */
static void kill_worker(void)
{
    char text[32] = "";
    FILE *children = fopen("/proc/thread-self/children", "r");
    if (!children)
        skip();
    size_t size = fread(text, 1, sizeof text - 1, children);
    fclose(children);
    int64_t id = 0;
    assert_true(size > 1 && str_to_int(&id, (str){text, size - 1}) && id > 1);
    assert_int_equal(kill((pid_t)id, SIGKILL), 0);
}

static void a_plan_outlives_its_worker(void **state)
{
    fixture *f = with_runtime(state);
    engine_request request = engine_request_deployed(f->model);
    engine_plan *plan;
    frame before = {0}, after = {0};
    ok(engine_prepare(&plan, f->ort, &request, &f->inputs));
    ok(engine_plan_run(plan, &f->inputs, frame_sink(&before)));
    kill_worker();
    ok(engine_plan_run(plan, &f->inputs, frame_sink(&after)));
    assert_true_value(f, &before, "y");
    assert_true_value(f, &after, "y");
    engine_plan_free(plan);
    frame_clear(&before);
    frame_clear(&after);
}

static void a_standalone_window_declares_true_shapes_and_holds_its_weights(void **state)
{
    fixture *f = *state;
    window first = {f->model->graph, f->model->graph->nodes.items, 2};
    oxp_value *wanted[] = {value_of(f->model, "conv"), value_of(f->model, "x"),
                           value_of(f->model, "conv")};
    window_proto proto = {0};
    ok(window_to_proto(&proto, &first,
                       &(window_proto_options){WINDOW_STANDALONE, wanted, 3, &f->truth}));
    oxp_model *copy = parsed(buffer_str(&proto.bytes));
    assert_int_equal(copy->graph->nodes.count, 2);
    assert_int_equal(copy->graph->outputs.count, 1);
    assert_int_equal(value_of(copy, "x")->type.dims[0].size, 1);
    assert_int_equal(value_of(copy, "conv")->type.dims[3].size, 31);
    assert_true(
        tensor_equal(value_of(copy, "ones")->initializer, value_of(f->model, "ones")->initializer));
    model_free(copy);
    window_proto_free(&proto);
}

static int64_t length_of_symbol(void *context, str symbol)
{
    (void)context;
    return (int64_t)symbol.size;
}

static void formulas_are_evaluated_or_refused(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t value; /* -1: refused */
    } cases[] = {
        {"abc + 1", 4},
        {"2*(abcde//2) - a", 3},
        {"ceiling(abc/2)*4", 8},
        {"Max(1, ab - 5)", 1},
        {"-a + 2 * ab", 3},
        {"abc", -1},
        {"a +", -1},
        {"a / 0", -1},
        {"(a", -1},
        {"a b", -1},
        {"unheard(a)", -1},
        {"", -1},
        {"99999999999 * 99999999999", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t value = -1;
        bool parsed_whole =
            size_formula_evaluate(&value, str_of(cases[i].text), length_of_symbol, NULL);
        assert_int_equal(parsed_whole, cases[i].value >= 0);
        assert_int_equal(value, cases[i].value);
    }
}

#define WITH_ENGINES(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ENGINES(each_node_runs_alone_on_the_results_of_the_last),
        WITH_ENGINES(looking_inside_shows_what_survives_the_passes),
        WITH_ENGINES(passes_are_listed_by_level),
        WITH_ENGINES(results_that_are_held_stay_and_those_dropped_are_reused),
        WITH_ENGINES(a_plan_follows_a_weight_that_is_overridden_later),
        WITH_ENGINES(a_plan_outlives_its_worker),
        WITH_ENGINES(a_standalone_window_declares_true_shapes_and_holds_its_weights),
        cmocka_unit_test(formulas_are_evaluated_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
