/* A draft as a file, and as a line of text. */
#include "conform/draft.h"

#include "model/encode.h"
#include "model/fields.h"
#include "tensor/proto.h"
#include <stdio.h>
#include <string.h>

enum {
    LONGEST_SHOWN = 8
};

typedef struct port_name {
    char text[48];
} port_name;

/* The operator table's name, numbered where several share it. */
static port_name name_of(const op_parameter *parameter, size_t slot)
{
    port_name name;
    if (parameter->option == PARAMETER_VARIADIC)
        (void)snprintf(name.text, sizeof name.text, "%.*s_%d", (int)strcspn(parameter->name, "_"),
                       parameter->name, (int)slot);
    else
        (void)snprintf(name.text, sizeof name.text, "%s", parameter->name);
    return name;
}

#define INPUT_NAME(d, slot) (name_of(schema_input(&(d)->schema, slot), slot).text)
#define OUTPUT_NAME(d, slot) (name_of(schema_output(&(d)->schema, slot), slot).text)

/* That of the release of ONNX which brought the opset. */
static int64_t ir_version_for(int opset)
{
    return opset < 15 ? 7 : opset < 19 ? 8 : opset < 21 ? 9 : opset < 23 ? 10 : opset - 12;
}

static void put_attr(buffer *out, const oxp_attr *attr)
{
    size_t opened = wire_open(out, NODE_ATTRIBUTE);
    uint32_t field = attr_value_field((int)attr->type);
    dtype type = attr_element_type(attr->type);
    wire_put_bytes(out, ATTRIBUTE_NAME, attr->name);
    for (size_t i = 0; i < attr->count; i++) {
        if (type == DT_STRING)
            wire_put_bytes(out, field, attr->strings[i]);
        else if (type == DT_INT64)
            wire_put_int(out, field, attr->ints[i]);
        else
            wire_put_float(out, field, (float)attr->floats[i]);
    }
    wire_put_int(out, ATTRIBUTE_TYPE, attr->type);
    wire_close(out, opened);
}

static void put_node(buffer *out, const draft *d)
{
    size_t opened = wire_open(out, GRAPH_NODE);
    for (size_t i = 0; i < d->input_count; i++)
        wire_put_bytes(out, NODE_INPUT, str_of(d->inputs[i].tensor ? INPUT_NAME(d, i) : ""));
    for (size_t i = 0; i < d->output_count; i++)
        wire_put_bytes(out, NODE_OUTPUT, str_of(OUTPUT_NAME(d, i)));
    wire_put_bytes(out, NODE_NAME, str_of("n"));
    wire_put_bytes(out, NODE_OP_TYPE, str_of(d->source->op_type));
    for (size_t i = 0; i < d->attrs.count; i++)
        put_attr(out, &d->attrs.items[i]);
    wire_close(out, opened);
}

static void put_port(buffer *out, uint32_t number, const char *name, const oxp_tensor *t)
{
    size_t opened = wire_open(out, number);
    type_dim dims[MAX_RANK] = {0};
    for (int axis = 0; t && axis < t->rank; axis++)
        dims[axis].size = t->dims[axis];
    if (t)
        encode_value_info(out, str_of(name),
                          &(value_type){.dtype = t->type, .rank = t->rank, .dims = dims});
    else
        wire_put_bytes(out, INFO_NAME, str_of(name));
    wire_close(out, opened);
}

oxp_status draft_encode(buffer *out, const draft *d, oxp_tensor *const *outputs)
{
    wire_put_int(out, MODEL_IR_VERSION, ir_version_for(d->opset));
    wire_put_bytes(out, MODEL_PRODUCER_NAME, str_of("onnxprobe"));
    size_t graph = wire_open(out, MODEL_GRAPH);
    put_node(out, d);
    wire_put_bytes(out, GRAPH_NAME, str_of(d->source->op_type));
    for (size_t i = 0; i < d->input_count; i++) {
        const oxp_tensor *t = d->inputs[i].tensor;
        if (t && d->inputs[i].is_constant) {
            size_t opened = wire_open(out, GRAPH_INITIALIZER);
            OXP_TRY(tensor_to_proto(out, str_of(INPUT_NAME(d, i)), t));
            wire_close(out, opened);
        } else if (t) {
            put_port(out, GRAPH_INPUT, INPUT_NAME(d, i), t);
        }
    }
    for (size_t i = 0; i < d->output_count; i++)
        put_port(out, GRAPH_OUTPUT, OUTPUT_NAME(d, i), outputs ? outputs[i] : NULL);
    wire_close(out, graph);
    size_t opset = wire_open(out, MODEL_OPSET_IMPORT);
    wire_put_bytes(out, OPSET_DOMAIN, str_of(""));
    wire_put_int(out, OPSET_VERSION, d->opset);
    wire_close(out, opset);
    return buffer_status(out);
}

static void describe_input(buffer *out, const draft *d, size_t slot)
{
    const oxp_tensor *t = d->inputs[slot].tensor;
    buffer_printf(out, "%s%s %s", dtype_name(t->type), SHAPE_OF(t), INPUT_NAME(d, slot));
    if (!d->inputs[slot].is_constant)
        return;
    buffer_puts(out, t->count > LONGEST_SHOWN ? " = {..." : " = {");
    for (size_t i = 0; t->count <= LONGEST_SHOWN && i < t->count; i++) {
        if (dtype_is_float(t->type))
            buffer_printf(out, "%s%.3g", i ? "," : "", t->f[i]);
        else
            buffer_printf(out, "%s%lld", i ? "," : "", (long long)t->i[i]);
    }
    buffer_putc(out, '}');
}

void draft_describe(buffer *out, const draft *d)
{
    buffer_printf(out, "%s-%d", d->source->op_type, d->opset);
    for (size_t i = 0; i < d->attrs.count; i++) {
        buffer_printf(out, "%s%.*s=", i ? ", " : "<", STR_ARG(d->attrs.items[i].name));
        attr_format(out, &d->attrs.items[i]);
    }
    buffer_puts(out, d->attrs.count ? ">(" : "(");
    for (size_t i = 0; i < d->input_count; i++) {
        if (!d->inputs[i].tensor)
            continue;
        buffer_puts(out, i ? ", " : "");
        describe_input(out, d, i);
    }
    buffer_putc(out, ')');
}
