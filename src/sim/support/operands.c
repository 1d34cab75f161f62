#include "sim/support/operands.h"

#include <inttypes.h>
#include <string.h>

oxp_status require_float(const oxp_tensor *t, const char *what)
{
    if (!dtype_is_float(t->type))
        return op_invalid("%s is %s, but must be floating", what, dtype_name(t->type));
    return OXP_OK;
}

oxp_status require_integer(const oxp_tensor *t, const char *what)
{
    if (!dtype_is_integer(t->type))
        return op_invalid("%s is %s, but must hold integers", what, dtype_name(t->type));
    return OXP_OK;
}

oxp_status require_rank(const oxp_tensor *t, int least, const char *what)
{
    if (t->rank < least)
        return op_invalid("%s has shape %s, but needs a rank of at least %d", what, SHAPE_OF(t),
                          least);
    return OXP_OK;
}

oxp_status require_same_type(const oxp_tensor *a, const oxp_tensor *b)
{
    if (a->type != b->type)
        return op_invalid("the inputs are %s and %s, but must have one type; cast one of them",
                          dtype_name(a->type), dtype_name(b->type));
    return OXP_OK;
}

oxp_status require_uniform_inputs(const op_call *call)
{
    for (size_t slot = 0; slot < MAX(call->input_count, 1); slot++) {
        if (!op_input(call, slot))
            return op_invalid("input %zu is missing", slot);
        OXP_TRY(require_same_type(op_input(call, 0), op_input(call, slot)));
    }
    return OXP_OK;
}

oxp_status require_int_list(int_list *out, op_call *call, size_t slot, const char *attribute)
{
    OXP_TRY(op_int_list(out, call, slot, attribute));
    if (out->given)
        return OXP_OK;
    return attribute ? op_invalid("%s is missing", attribute)
                     : op_invalid("input %zu is missing", slot);
}

oxp_status resolve_index(int64_t *out, int64_t index, int64_t size)
{
    if (index < -size || index >= size)
        return op_invalid("index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                          size);
    *out = index < 0 ? index + size : index;
    return OXP_OK;
}

void fill_elements(void *to, const void *value, size_t size, size_t count)
{
    if (count == 0)
        return;
    if (!value) {
        memset(to, 0, size * count);
        return;
    }
    char *bytes = to;
    memcpy(bytes, value, size);
    for (size_t done = 1; done < count; done *= 2)
        memcpy(bytes + done * size, bytes, MIN(done, count - done) * size);
}
