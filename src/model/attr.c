/* Comparing and showing attributes and types. */
#include "model/model.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SHOWN_ITEMS 12
#define SHOWN_BYTES 200

const char *attr_type_name(attr_type type)
{
    static const char names[][16] = {"undefined",      "float",   "int",    "string",
                                     "tensor",         "graph",   "floats", "ints",
                                     "strings",        "tensors", "graphs", "sparse tensor",
                                     "sparse tensors", "type",    "types"};
    return names[(size_t)type < COUNT_OF(names) ? type : 0];
}

bool attr_is_list(attr_type type)
{
    return (type >= ATTR_FLOATS && type <= ATTR_GRAPHS) || type == ATTR_SPARSE_TENSORS ||
           type == ATTR_TYPES;
}

dtype attr_element_type(attr_type type)
{
    if (type == ATTR_FLOAT || type == ATTR_FLOATS)
        return DT_FLOAT32;
    if (type == ATTR_INT || type == ATTR_INTS)
        return DT_INT64;
    return type == ATTR_STRING || type == ATTR_STRINGS ? DT_STRING : DT_UNKNOWN;
}

oxp_status attr_to_tensor(oxp_tensor **out, const oxp_attr *attr)
{
    dtype type = attr_element_type(attr->type);
    int64_t count = (int64_t)attr->count;
    OXP_TRY(tensor_new(out, NULL, type, FORM_WIDE, attr_is_list(attr->type), &count));
    if (count)
        memcpy((*out)->data, attr->strings, tensor_bytes(*out));
    oxp_status status = type == DT_STRING ? tensor_own_strings(*out) : OXP_OK;
    if (status)
        tensor_unref(*out);
    return status;
}

static bool items_equal(const oxp_attr *a, const oxp_attr *b, size_t i)
{
    switch (a->type) {
    case ATTR_FLOAT:
    case ATTR_FLOATS:
        return a->floats[i] == b->floats[i] || (isnan(a->floats[i]) && isnan(b->floats[i]));
    case ATTR_INT:
    case ATTR_INTS:
        return a->ints[i] == b->ints[i];
    case ATTR_STRING:
    case ATTR_STRINGS:
        return str_equal(a->strings[i], b->strings[i]);
    case ATTR_GRAPH:
    case ATTR_GRAPHS:
        return str_equal(a->graphs[i]->source, b->graphs[i]->source);
    case ATTR_TYPE:
    case ATTR_TYPES:
        return str_equal(a->types[i].source, b->types[i].source);
    default:
        return tensor_equal(a->tensors[i], b->tensors[i]);
    }
}

bool attr_equal(const oxp_attr *a, const oxp_attr *b)
{
    if (!a || !b)
        return a == b;
    if (a->type != b->type || a->count != b->count || !str_equal(a->reference, b->reference))
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!items_equal(a, b, i))
            return false;
    return true;
}

/* With the fewest digits that read back as the same number of that type. */
static void format_real(buffer *out, double value, dtype type)
{
    size_t start = out->size;
    for (int digits = 6; !out->failed; digits++) {
        out->size = start;
        buffer_printf(out, "%.*g", digits, value);
        double back;
        if (out->failed || digits == 17 || !isfinite(value) ||
            (str_to_double(&back, (str){out->data + start, out->size - start}) &&
             dtype_round(type, back) == value))
            return;
    }
}

static void format_string(buffer *out, str text)
{
    buffer_add_printable(out, (str){text.data, MIN(text.size, SHOWN_BYTES)});
    if (text.size > SHOWN_BYTES)
        buffer_puts(out, "...");
}

static void format_tensor(buffer *out, const oxp_tensor *t)
{
    buffer_printf(out, "%s%s", dtype_name(t->type), SHAPE_OF(t));
    if (!t->count || t->count > SHOWN_ITEMS || dtype_class_of(t->type) == CLASS_COMPLEX)
        return;
    for (size_t i = 0; i < t->count; i++) {
        buffer_puts(out, i ? "," : " {");
        if (t->type == DT_STRING)
            format_string(out, t->s[i]);
        else if (dtype_is_float(t->type))
            format_real(out, tensor_double_at(t, i), t->type);
        else if (t->type == DT_UINT64)
            buffer_printf(out, "%" PRIu64, (uint64_t)tensor_int_at(t, i));
        else
            buffer_printf(out, "%" PRId64, tensor_int_at(t, i));
    }
    buffer_putc(out, '}');
}

static void format_item(buffer *out, const oxp_attr *attr, size_t i)
{
    switch (attr->type) {
    case ATTR_FLOAT:
    case ATTR_FLOATS:
        format_real(out, attr->floats[i], DT_FLOAT32);
        break;
    case ATTR_INT:
    case ATTR_INTS:
        buffer_printf(out, "%" PRId64, attr->ints[i]);
        break;
    case ATTR_STRING:
    case ATTR_STRINGS:
        format_string(out, attr->strings[i]);
        break;
    case ATTR_GRAPH:
    case ATTR_GRAPHS: {
        size_t count = attr->graphs[i]->nodes.count;
        buffer_printf(out, "graph of %zu node%s", count, count == 1 ? "" : "s");
        break;
    }
    case ATTR_TYPE:
    case ATTR_TYPES:
        type_format(out, &attr->types[i]);
        break;
    default:
        format_tensor(out, attr->tensors[i]);
    }
}

void attr_format(buffer *out, const oxp_attr *attr)
{
    if (attr->reference.size) {
        buffer_putc(out, '@');
        format_string(out, attr->reference);
        return;
    }
    bool list = attr_is_list(attr->type);
    buffer_puts(out, list ? "[" : "");
    for (size_t i = 0; i < MIN(attr->count, SHOWN_ITEMS); i++) {
        buffer_puts(out, i ? "," : "");
        format_item(out, attr, i);
    }
    if (attr->count > SHOWN_ITEMS)
        buffer_printf(out, ",... %zu in all", attr->count);
    buffer_puts(out, list ? "]" : "");
}

oxp_status type_of_tensor(value_type *out, arena *memory, const oxp_tensor *t)
{
    *out = (value_type){.dtype = t->type, .rank = t->rank};
    OXP_TRY(ARENA_NEW(&out->dims, memory, (size_t)t->rank));
    for (int i = 0; i < t->rank; i++)
        out->dims[i].size = t->dims[i];
    return OXP_OK;
}

void type_format(buffer *out, const value_type *type)
{
    buffer_puts(out, type->optional ? "optional " : "");
    if (type->kind == KIND_MAP)
        buffer_printf(out, "map from %s to ", dtype_name(type->dtype));
    else if (type->kind == KIND_SEQUENCE)
        buffer_puts(out, "sequence of ");
    if (type->kind != KIND_TENSOR && type->element) {
        type_format(out, type->element);
        return;
    }
    buffer_puts(out, type->dtype && type->kind != KIND_MAP ? dtype_name(type->dtype) : "?");
    if (type->rank < 0)
        return;
    buffer_putc(out, '[');
    for (int i = 0; i < type->rank; i++) {
        const type_dim *dim = &type->dims[i];
        buffer_puts(out, i ? "," : "");
        if (dim->size >= 0)
            buffer_printf(out, "%" PRId64, dim->size);
        else
            format_string(out, dim->symbol.size ? dim->symbol : str_of("?"));
    }
    buffer_putc(out, ']');
}
