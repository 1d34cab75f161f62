#include "sim/support/tables.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static dtype listed_type(attr_type type)
{
    switch (type) {
    case ATTR_FLOAT:
    case ATTR_FLOATS:
        return DT_FLOAT32;
    case ATTR_INT:
    case ATTR_INTS:
        return DT_INT64;
    case ATTR_STRING:
    case ATTR_STRINGS:
        return DT_STRING;
    default:
        return DT_UNKNOWN;
    }
}

static oxp_status keep_vector(const oxp_tensor **out, op_call *call, const void *data, dtype type,
                              size_t count)
{
    oxp_tensor *view;
    OXP_TRY(tensor_view(&view, NULL, data, type, FORM_WIDE, 1, (int64_t[]){(int64_t)count}));
    OXP_TRY(op_keep(call, view));
    *out = view;
    return OXP_OK;
}

oxp_status table_attribute(const oxp_tensor **out, op_call *call, const char *const *names)
{
    for (; *names; names++) {
        const oxp_attr *attr = node_attr(call->node, *names);
        if (!attr || attr->count == 0)
            continue;
        if (attr->type == ATTR_TENSOR && attr->tensors[0] &&
            dtype_class_of(attr->tensors[0]->type) != CLASS_COMPLEX)
            return op_widen(out, call, attr->tensors[0]);
        if (listed_type(attr->type) == DT_UNKNOWN)
            return op_invalid("%s must list real numbers or strings", *names);
        return keep_vector(out, call, attr->floats, listed_type(attr->type), attr->count);
    }
    static const double nothing[1];
    return keep_vector(out, call, nothing, DT_FLOAT32, 0);
}

oxp_status table_of_class(const oxp_tensor **out, op_call *call, const char *name,
                          dtype_class elements)
{
    char as_tensor[64];
    snprintf(as_tensor, sizeof as_tensor, "%s_as_tensor", name);
    OXP_TRY(TABLE_ATTRIBUTE(out, call, name, as_tensor));
    if ((*out)->count && dtype_class_of((*out)->type) != elements)
        return op_invalid("%s cannot hold values of type %s", name, dtype_name((*out)->type));
    return OXP_OK;
}

/* Bytes that are equal exactly when the elements are. */
static str key_bytes(const oxp_tensor *t, size_t index)
{
    static const double zero = 0, not_a_number = NAN;
    if (t->type == DT_STRING)
        return t->s[index];
    const double *bits = &t->f[index];
    if (dtype_is_float(t->type))
        bits = isnan(*bits) ? &not_a_number : *bits == 0 ? &zero : bits;
    return (str){(const char *)bits, sizeof *bits};
}

oxp_status key_table_new(key_table *out, op_call *call, const oxp_tensor *keys, dtype looked_up)
{
    if (keys->count && dtype_class_of(keys->type) != dtype_class_of(looked_up))
        return op_invalid("the keys are %s, but the input is %s", dtype_name(keys->type),
                          dtype_name(looked_up));
    *out = (key_table){.origin = keys->data};
    for (size_t n = 0; n < keys->count; n++)
        OXP_TRY(map_put(call->scratch, &out->positions, key_bytes(keys, n), out->origin + n));
    return OXP_OK;
}

size_t key_table_find(const key_table *table, const oxp_tensor *t, size_t index)
{
    const char *found = map_get(&table->positions, key_bytes(t, index));
    return found ? (size_t)(found - table->origin) : NOT_FOUND;
}

void copy_element(oxp_tensor *to, size_t to_index, const oxp_tensor *from, size_t from_index)
{
    size_t size = dtype_wide_size(to->type);
    memcpy((char *)to->data + to_index * size, (const char *)from->data + from_index * size, size);
}

oxp_status op_zeroed_output(oxp_tensor **out, op_call *call, size_t slot, dtype type, int rank,
                            const int64_t *dims)
{
    OXP_TRY(op_output(out, call, slot, type, rank, dims));
    if ((*out)->count && type != DT_STRING)
        memset((*out)->data, 0, tensor_bytes(*out));
    return OXP_OK;
}
