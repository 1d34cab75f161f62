#include "sim/support/netop.h"

#include "base/words.h"
#include "sim/support/linear.h"

#include <math.h>
#include <string.h>

bool is_numeric(dtype type)
{
    return dtype_is_float(type) || dtype_is_integer(type);
}

double as_float32(double value)
{
    return dtype_round(DT_FLOAT32, value);
}

static oxp_status check_input(const oxp_tensor *t, size_t slot, char letter)
{
    if (!t)
        return strchr("FIN", letter) ? op_invalid("input %zu is missing", slot) : OXP_OK;
    if (letter == '-')
        return op_unsupported("input %zu is not implemented", slot);
    bool floating = dtype_is_float(t->type);
    if (!is_numeric(t->type) || strchr(floating ? "iI" : "fF", letter))
        return op_invalid("input %zu cannot be %s", slot, dtype_name(t->type));
    return OXP_OK;
}

oxp_status check_signature(const op_call *call, signature expected)
{
    size_t known = strlen(expected.inputs);
    for (size_t slot = 0; slot < MAX(known, call->input_count); slot++)
        OXP_TRY(
            check_input(op_input(call, slot), slot, slot < known ? expected.inputs[slot] : '-'));
    for (size_t slot = expected.outputs; slot < call->output_count; slot++)
        if (op_wants(call, slot))
            return op_unsupported("output %zu is not implemented", slot);
    for (size_t k = 0; expected.attributes && k < call->node->attrs.count; k++) {
        str name = call->node->attrs.items[k].name;
        if (!words_have(expected.attributes, name))
            return op_unsupported("the attribute %.*s is not implemented", STR_ARG(name));
    }
    return OXP_OK;
}

oxp_status check_shape(const oxp_tensor *t, const char *what, int rank, const int64_t *dims)
{
    if (t && t->rank != rank)
        return op_invalid("%s has shape %s, but needs %d axes", what, SHAPE_OF(t), rank);
    for (int d = 0; t && d < rank; d++)
        if (dims[d] != -1 && dims[d] != t->dims[d])
            return op_invalid("%s has shape %s, but axis %d needs the length %lld", what,
                              SHAPE_OF(t), d, (long long)dims[d]);
    return OXP_OK;
}

oxp_status check_count(const oxp_tensor *t, const char *what, size_t count)
{
    if (t && t->count != count)
        return op_invalid("%s has %zu values, but needs %zu", what, t->count, count);
    return OXP_OK;
}

oxp_status positive_attribute(int64_t *out, const op_call *call, const char *name, int64_t fallback)
{
    *out = node_int(call->node, name, fallback);
    if (*out < 1 || *out > (int64_t)MAX_ELEMENTS)
        return op_invalid("%s must be given as a positive size, and is %lld", name,
                          (long long)*out);
    return OXP_OK;
}

oxp_status transposed(const oxp_tensor **out, op_call *call, const oxp_tensor *t, const int *perm)
{
    oxp_tensor *result;
    OXP_TRY(tensor_transposed(&result, t, perm));
    *out = result;
    return op_keep(call, result);
}

unsigned transposes_of(const op_call *call)
{
    return (node_int(call->node, "transA", 0) ? TRANSPOSE_A : 0) |
           (node_int(call->node, "transB", 0) ? TRANSPOSE_B : 0);
}

oxp_status zeroed_doubles(double **out, op_call *call, size_t count)
{
    OXP_TRY(op_doubles(out, call, count));
    if (count > 0)
        memset(*out, 0, count * sizeof **out);
    return OXP_OK;
}

oxp_status attribute_choice(int *out, const op_call *call, const char *attribute,
                            const char *const *names)
{
    str value = node_string(call->node, attribute, names[0]);
    for (*out = 0; names[*out]; ++*out)
        if (str_is(value, names[*out]))
            return OXP_OK;
    return op_invalid("%s is \"%.*s\", which the operator does not define", attribute,
                      STR_ARG(value));
}

oxp_status absolute_values(double **out, op_call *call, const double *values, size_t count)
{
    OXP_TRY(op_doubles(out, call, count));
    for (size_t i = 0; i < count; i++)
        (*out)[i] = fabs(values[i]);
    return OXP_OK;
}

void allow_beside_infinities(op_call *call, size_t slot, const oxp_tensor *y, double *scale)
{
    for (size_t i = 0; i < y->count; i++) {
        if (isfinite(scale[i]))
            continue;
        scale[i] = isfinite(y->f[i]) ? fabs(y->f[i]) : 0;
        if (!isnan(y->f[i]))
            allow_any(call, slot, i, 1, "it interpolates beside a value that is not finite");
    }
}
