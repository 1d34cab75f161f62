#include "sim/support/netop.h"

#include <math.h>

bool is_numeric(dtype type)
{
    return dtype_is_float(type) || dtype_is_integer(type);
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
            op_allow(call, (leeway){slot, i, 1, -INFINITY, INFINITY,
                                    "it interpolates beside a value that is not finite"});
    }
}
