#include "align/content.h"

#include "model/fields.h"
#include "model/schema.h"
#include <math.h>
#include <string.h>

enum {
    CHUNK = 512,
    SAMPLES = 64,
    FEW_VALUES = 8,
    LONGEST_SETTING = 64,
    MOST_CARRIERS = 3,
};

bool node_is_stored(const oxp_node *node)
{
    const oxp_value *result = node_output(node, 0);
    return result && result->constant && node->outputs.count == 1 && !node->inputs.count &&
           node->attrs.count == 1 && !node->attrs.items[0].reference.size && !node->damage &&
           !node->overload.size;
}

bool value_is_stored(const oxp_value *value)
{
    if (value->producer)
        return node_is_stored(value->producer);
    /* A subgraph's input is fed by position, whatever default it has. */
    return (value->initializer || value->damage) && !(value->is_input && value->graph->parent);
}

size_t stored_candidates(const oxp_graph *graph)
{
    return graph->entries[ENTRY_INITIALIZER].count +
           graph->entries[ENTRY_SPARSE_INITIALIZER].count + graph->nodes.count;
}

const oxp_value *tensor_holder(const oxp_graph *graph, size_t i)
{
    const entry_list *dense = &graph->entries[ENTRY_INITIALIZER];
    const entry_list *sparse = &graph->entries[ENTRY_SPARSE_INITIALIZER];
    if (i < dense->count)
        return dense->items[i].value;
    if (i - dense->count < sparse->count)
        return sparse->items[i - dense->count].value;
    const oxp_node *node = graph->nodes.items[i - dense->count - sparse->count];
    return node_is_stored(node) ? node->outputs.items[0] : NULL;
}

const oxp_value *stored_candidate(const oxp_graph *graph, size_t i)
{
    const oxp_value *value = tensor_holder(graph, i);
    return value && value_is_stored(value) ? value : NULL;
}

bool node_only_carries(const oxp_node *node)
{
    return node_is(node, "DequantizeLinear") || node_is(node, "QuantizeLinear") ||
           node_is(node, "Cast") || node_is(node, "Identity");
}

const oxp_value *stored_behind(const oxp_value *value)
{
    for (int step = 0; value && step <= MOST_CARRIERS; step++) {
        if (value_is_stored(value))
            return value;
        value = node_only_carries(value->producer) ? node_input(value->producer, 0) : NULL;
    }
    return NULL;
}

bool node_commutes(const oxp_node *node)
{
    /* Before opset 7 only the second input was broadcast. */
    return node->inputs.count == 2 && node->opset >= 7 &&
           (node_is(node, "Add") || node_is(node, "Mul") || node_is(node, "And") ||
            node_is(node, "Or") || node_is(node, "Xor") || node_is(node, "Equal"));
}

bool value_is_setting(const oxp_value *value)
{
    const oxp_tensor *t = value_constant(value);
    if (!t || t->count > LONGEST_SETTING)
        return false;
    if (t->type == DT_INT64 || t->type == DT_BOOL || t->type == DT_STRING)
        return true;
    const value_use *use = value->uses.count ? value->uses.items : NULL;
    if (!use)
        return false;
    if (t->type == DT_INT32) /* unless it is a quantised bias */
        return !node_is(use->node, "DequantizeLinear") && !node_is(use->node, "QLinearConv");
    return use->slot && (node_is(use->node, "Resize") || node_is(use->node, "Upsample"));
}

static bool elements_identical(const oxp_tensor *a, const oxp_tensor *b)
{
    size_t width = dtype_wide_size(a->type);
    for (size_t first = 0; first < a->count; first += CHUNK) {
        double x[2 * CHUNK], y[2 * CHUNK];
        size_t count = MIN((size_t)CHUNK, a->count - first);
        tensor_read(x, a, first, count);
        tensor_read(y, b, first, count);
        if (memcmp(x, y, count * width) == 0)
            continue;
        if (!dtype_is_float(a->type))
            return false;
        for (size_t i = 0; i < count; i++)
            if (!reals_identical(x[i], y[i]))
                return false;
    }
    return true;
}

bool tensors_identical(const oxp_tensor *a, const oxp_tensor *b)
{
    if (a->type != b->type || !shape_equal(a, b))
        return false;
    if (a->type == DT_STRING)
        return tensor_equal(a, b);
    if (!a->count || a == b ||
        (a->form == b->form && memcmp(a->data, b->data, tensor_bytes(a)) == 0))
        return true;
    return elements_identical(a, b);
}

static uint64_t real_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 1 : bits;
}

uint64_t tensor_fingerprint(const oxp_tensor *t)
{
    uint64_t hash = hash_mix(0, t->count);
    /* An odd step does not keep to one column of a matrix whose width is a power of two. */
    size_t step = t->count / SAMPLES | 1;
    for (size_t i = 0; i < t->count; i += step) {
        if (t->type == DT_STRING) {
            hash = hash_mix(hash, str_hash(t->s[i]));
            continue;
        }
        double value = tensor_double_at(t, i);
        if (t->count > FEW_VALUES && dtype_is_float(t->type))
            value = dtype_round(DT_FLOAT16, value);
        hash = hash_mix(hash, real_bits(value));
    }
    return hash;
}

const oxp_attr *spelled_attr(const oxp_node *node, str name, size_t hint)
{
    if (hint < node->attrs.count && str_equal(node->attrs.items[hint].name, name))
        return &node->attrs.items[hint];
    for (size_t i = 0; i < node->attrs.count; i++)
        if (str_equal(node->attrs.items[i].name, name))
            return &node->attrs.items[i];
    return NULL;
}

const oxp_attr *default_attr(const oxp_node *node, str name)
{
    const attr_rule *rule = node->schema ? schema_attr(node->schema, name) : NULL;
    const oxp_attr *attr = rule ? &node->schema->defaults[rule - node->schema->attrs] : NULL;
    return attr && attr->type != ATTR_UNDEFINED ? attr : NULL;
}

static bool all_are(const oxp_attr *attr, int64_t value)
{
    for (size_t i = 0; i < attr->count; i++)
        if (attr->ints[i] != value)
            return false;
    return attr->count > 0;
}

static bool is_convolution(const oxp_node *node)
{
    return node_is(node, "Conv") || node_is(node, "ConvTranspose") ||
           node_is(node, "ConvInteger") || node_is(node, "QLinearConv");
}

static bool repeats_kernel_shape(const oxp_node *node, const oxp_attr *attr)
{
    const oxp_value *weight = node_input(node, node_is(node, "QLinearConv") ? 3 : 1);
    const oxp_tensor *t = value_constant(weight);
    int rank = t ? t->rank : weight ? weight->type.rank : -1;
    if (rank < 2 || (size_t)rank - 2 != attr->count)
        return false;
    for (size_t i = 0; i < attr->count; i++)
        if ((t ? t->dims[i + 2] : weight->type.dims[i + 2].size) != attr->ints[i])
            return false;
    return true;
}

/* Or 0, where the file does not say. */
static size_t spatial_axes(const oxp_node *node)
{
    const oxp_attr *kernel = node_typed_attr(node, "kernel_shape", ATTR_INTS);
    const oxp_value *weight = node_input(node, node_is(node, "QLinearConv") ? 3 : 1);
    if (kernel)
        return kernel->count;
    return weight && weight->type.rank > 2 ? (size_t)weight->type.rank - 2 : 0;
}

static bool reverses_axes(const oxp_attr *perm)
{
    for (size_t i = 0; i < perm->count; i++)
        if (perm->ints[i] != (int64_t)(perm->count - 1 - i))
            return false;
    return perm->count > 0;
}

/* The defaults that the specification gives in words, because they depend on a rank. */
static bool is_implied(const oxp_node *node, const oxp_attr *attr)
{
    if (attr->type != ATTR_INTS || !node->schema || !schema_attr(node->schema, attr->name))
        return false;
    if (node_is(node, "Transpose"))
        return reverses_axes(attr);
    if (!is_convolution(node) && !node_is(node, "MaxPool") && !node_is(node, "AveragePool") &&
        !node_is(node, "LpPool"))
        return false;
    size_t axes = spatial_axes(node);
    if (axes && attr->count != (str_is(attr->name, "pads") ? 2 * axes : axes))
        return false;
    if (str_is(attr->name, "strides") || str_is(attr->name, "dilations"))
        return all_are(attr, 1);
    if (str_is(attr->name, "pads"))
        return all_are(attr, 0) && str_is(node_string(node, "auto_pad", "NOTSET"), "NOTSET");
    if (str_is(attr->name, "output_padding"))
        return all_are(attr, 0);
    return str_is(attr->name, "kernel_shape") && is_convolution(node) &&
           repeats_kernel_shape(node, attr);
}

bool attr_is_default(const oxp_node *node, const oxp_function *callee, const oxp_attr *attr)
{
    if (attr->reference.size || attr->type == ATTR_GRAPH || attr->type == ATTR_GRAPHS)
        return false;
    if (callee) {
        wire_reader r = wire_read(callee->source);
        for (wire_field f; message_next(&f, &r, FUNCTION_ATTRIBUTE_PROTO);)
            if (str_equal(f.bytes, attr->source))
                return true;
        return false;
    }
    const oxp_attr *fallback = default_attr(node, attr->name);
    return fallback ? attrs_identical(attr, fallback) : is_implied(node, attr);
}

bool attr_holds_tensors(const oxp_attr *attr)
{
    return attr->type == ATTR_TENSOR || attr->type == ATTR_TENSORS ||
           attr->type == ATTR_SPARSE_TENSOR || attr->type == ATTR_SPARSE_TENSORS;
}

bool attrs_identical(const oxp_attr *a, const oxp_attr *b)
{
    if (a->type != b->type || a->count != b->count || !str_equal(a->reference, b->reference))
        return false;
    if (a->type == ATTR_GRAPH || a->type == ATTR_GRAPHS)
        return true;
    if (a->type == ATTR_UNDEFINED)
        return str_equal(a->source, b->source);
    bool reals = attr_element_type(a->type) == DT_FLOAT32;
    if (!reals && !attr_holds_tensors(a))
        return attr_equal(a, b);
    for (size_t i = 0; i < a->count; i++)
        if (reals ? !reals_identical(a->floats[i], b->floats[i])
                  : !tensors_identical(a->tensors[i], b->tensors[i]))
            return false;
    return true;
}

uint64_t attr_fingerprint(const oxp_attr *attr)
{
    uint64_t hash = hash_mix(str_hash(attr->name), str_hash(attr->reference));
    dtype type = attr_element_type(attr->type);
    for (size_t i = 0; i < attr->count; i++) {
        if (type == DT_FLOAT32)
            hash = hash_mix(hash, real_bits(attr->floats[i]));
        else if (type == DT_INT64)
            hash = hash_mix(hash, (uint64_t)attr->ints[i]);
        else if (type == DT_STRING)
            hash = hash_mix(hash, str_hash(attr->strings[i]));
        else if (attr_holds_tensors(attr))
            hash = hash_mix(hash, tensor_fingerprint(attr->tensors[i]));
    }
    return hash;
}
