#include "../fuzz/allocations.h"
#include "../fuzz/model_exercise.h"
#include "base/file.h"
#include "model/encode.h"
#include "model/fields.h"
#include "tensor/proto.h"
#include <setjmp.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    WEIGHTS = 300
};

static void put_text(buffer *b, uint32_t number, const char *text)
{
    wire_put_bytes(b, number, str_of(text));
}

/* Each letter of `inputs` is a name. The caller closes the node. */
static size_t open_node(buffer *b, const char *op_type, const char *inputs, const char *output)
{
    size_t opened = wire_open(b, GRAPH_NODE);
    for (; *inputs; inputs++)
        wire_put_bytes(b, NODE_INPUT, (str){inputs, 1});
    put_text(b, NODE_OUTPUT, output);
    put_text(b, NODE_OP_TYPE, op_type);
    return opened;
}

static void put_info(buffer *b, uint32_t number, const char *name, dtype type, int rank)
{
    size_t opened = wire_open(b, number);
    type_dim dim = {WEIGHTS};
    encode_value_info(b, str_of(name), &(value_type){.dtype = type, .rank = rank, .dims = &dim});
    wire_close(b, opened);
}

static void put_branch(buffer *b, const char *name, const char *op_type, const char *inputs)
{
    size_t attr = wire_open(b, NODE_ATTRIBUTE);
    put_text(b, ATTRIBUTE_NAME, name);
    size_t graph = wire_open(b, attr_value_field(ATTR_GRAPH));
    wire_close(b, open_node(b, op_type, inputs, "r"));
    put_info(b, GRAPH_OUTPUT, "r", DT_FLOAT32, 1);
    wire_close(b, graph);
    wire_put_int(b, ATTRIBUTE_TYPE, ATTR_GRAPH);
    wire_close(b, attr);
}

/* y = c ? Softmax(x) + w : -x, with the If listed before what it captures. */
static int make_model_bytes(void **state)
{
    static float weights[WEIGHTS] = {1, 2, 3};
    buffer *b = *state = calloc(1, sizeof *b);
    oxp_tensor *w;
    assert_null(tensor_view(&w, NULL, weights, DT_FLOAT32, FORM_STORED, 1, (int64_t[]){WEIGHTS}));
    wire_put_int(b, MODEL_IR_VERSION, 8);
    size_t graph = wire_open(b, MODEL_GRAPH), part = open_node(b, "If", "c", "y");
    put_branch(b, "then_branch", "Add", "sw");
    put_branch(b, "else_branch", "Neg", "x");
    wire_close(b, part);
    wire_close(b, open_node(b, "Softmax", "x", "s"));
    put_info(b, GRAPH_INPUT, "x", DT_FLOAT32, 1);
    put_info(b, GRAPH_INPUT, "c", DT_BOOL, 0);
    put_info(b, GRAPH_OUTPUT, "y", DT_FLOAT32, 1);
    part = wire_open(b, GRAPH_INITIALIZER);
    assert_null(tensor_to_proto(b, str_of("w"), w));
    wire_close(b, part);
    wire_close(b, graph);
    part = wire_open(b, MODEL_OPSET_IMPORT);
    wire_put_int(b, OPSET_VERSION, 17);
    wire_close(b, part);
    tensor_unref(w);
    return 0;
}

static int free_model_bytes(void **state)
{
    buffer_free(*state);
    free(*state);
    return 0;
}

static oxp_model *parsed(const buffer *b)
{
    block *bytes;
    oxp_model *model;
    assert_null(block_wrap(&bytes, b->data, b->size, NULL, NULL));
    assert_null(model_parse(&model, bytes, "m.onnx", NULL, NULL));
    block_unref(bytes);
    return model;
}

static void captures_decide_the_order_and_defaults_come_from_the_table(void **state)
{
    oxp_model *model = parsed(*state);
    const oxp_node *softmax = model->graph->nodes.items[0], *branch = model->graph->nodes.items[1];
    assert_true(node_is(softmax, "Softmax") && str_is(node_label(softmax), "#1"));
    assert_int_equal(node_int(softmax, "axis", 99), -1);
    assert_int_equal(branch->captures.count, 3);
    assert_ptr_equal(branch->captures.items[0], node_output(softmax, 0));
    assert_null(model_require_runnable(model));
    model_free(model);
}

static void a_call_is_held_to_the_types_of_the_table(void **state)
{
    oxp_model *model = parsed(*state);
    const oxp_tensor *floats = graph_find_value(model->graph, str_of("w"))->initializer;
    assert_null(node_check_call(model->graph->nodes.items[0], &floats));
    oxp_status refusal = node_check_call(model->graph->nodes.items[1], &floats);
    assert_string_equal(oxp_error_message(refusal),
                        "input 0 (cond) is float32, which is not allowed at opset 17");
    oxp_error_free(refusal);
    model_free(model);
}

static void weights_move_out_above_the_size_limit(void **state)
{
    char folder[] = "/tmp/onnxprobe-test-XXXXXX", path[64], data[80];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/m.onnx", folder);
    snprintf(data, sizeof data, "%s.data", path);
    oxp_model *model = parsed(*state), *loaded;
    assert_null(model_save(model, path, &(save_options){.size_limit = 1000}));
    assert_null(model_load(&loaded, path, NULL));
    assert_true(loaded->file->size < 1000 && loaded->data_files.count == 1);
    assert_true(tensor_equal(loaded->graph->initializers.items[0]->initializer,
                             model->graph->initializers.items[0]->initializer));
    model_free(loaded);
    model_free(model);
    assert_int_equal(unlink(path) | unlink(data) | rmdir(folder), 0);
}

static void damaged_files_and_random_edits_do_no_harm(void **state)
{
    const buffer *whole = *state;
    rng dice = {1};
    for (int round = 0; round < 4000; round++) {
        size_t size = round % 10 ? whole->size : rng_next(&dice) % whole->size;
        char *bytes = malloc(size + 1);
        assert_non_null(bytes);
        memcpy(bytes, whole->data, size);
        /* The graph comes before the weights, and a changed weight only reseeds the edits. */
        size_t reach = round % 2 ? size : MIN(size, 250);
        for (int k = 0; size && k <= round % 3; k++)
            bytes[rng_next(&dice) % reach] = (char)rng_next(&dice);
        const char *fault = exercise_model(bytes, size);
        free(bytes);
        if (fault)
            fail_msg("round %d: %s", round, fault);
    }
}

/* Under ASan the arena allocates each piece alone, so this reaches every check, and finds leaks. */
static void any_allocation_may_fail(void **state)
{
    oxp_model *model = parsed(*state), *other;
    for (uint64_t seed = 0; seed < 8; seed++) {
        bool failed = true;
        for (size_t nth = 1; failed; nth++) {
            allocations.count = 0;
            allocations.first = allocations.last = nth;
            oxp_status status = seed ? OXP_OK : model_reload(&other, model);
            bool sound = !seed || exercise_editor(model, seed);
            if (!seed)
                model_free(other);
            failed = allocations.count >= nth;
            allocations.last = 0;
            assert_true(!status || error_is(status, OXP_E_MEMORY));
            assert_true(sound && (nth > 1 || failed));
            oxp_error_free(status);
        }
    }
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(captures_decide_the_order_and_defaults_come_from_the_table),
        cmocka_unit_test(a_call_is_held_to_the_types_of_the_table),
        cmocka_unit_test(weights_move_out_above_the_size_limit),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(damaged_files_and_random_edits_do_no_harm),
    };
    return cmocka_run_group_tests(tests, make_model_bytes, free_model_bytes);
}
