#include "sim/support/on_device.h"

#include <string.h>

oxp_status formula_named(formula *out, str name)
{
#define FORMULA_NAME(name, expression) #name,
    static const char *const names[] = {FORMULAS(FORMULA_NAME)};
    for (*out = 0; *out < FORMULA_COUNT; ++*out)
        if (str_is(name, names[*out]))
            return OXP_OK;
    return op_unsupported("the GPU has no formula %.*s", STR_ARG(name));
}

oxp_status device_map(op_call *call, double *y, dtype type, formula f, const walk *w, gpu_operand a,
                      gpu_operand b, gpu_operand c)
{
    _Static_assert(WALK_OPERANDS == GPU_OPERANDS, "a walk describes the kernel's operands");
    walk merged = walk_merged(w);
    map_arguments k = {
        (int64_t)w->count,    y, .f = f, .type = device_type(type), .rank = merged.rank,
        .operands = {a, b, c}};
    memcpy(k.dims, merged.dims, sizeof k.dims);
    memcpy(k.strides, merged.strides, sizeof k.strides);
    for (size_t i = 0; i < GPU_OPERANDS; i++)
        if (k.operands[i].array)
            k.operands[i].array += w->origin[i];
    return device_launch(call->device, map, &k);
}

oxp_status device_apply(op_call *call, double *y, dtype type, formula f, const double *x,
                        size_t count, double b, double c)
{
    walk w = {1, {(int64_t)count}, count, .strides = {{1}}};
    return device_map(call, y, type, f, &w, (gpu_operand){x}, (gpu_operand){.number = b},
                      (gpu_operand){.number = c});
}

oxp_status device_round(op_call *call, oxp_tensor *y)
{
    return device_apply(call, y->f, y->type, FORMULA_Identity, y->f, y->count, 0, 0);
}

walk walk_of_lanes(lanes l)
{
    int64_t length = (int64_t)l.length, inner = (int64_t)l.stride;
    return (walk){3,
                  {(int64_t)l.count / inner, length, inner},
                  l.count * l.length,
                  .strides = {{length * inner, inner, 1}, {inner, 0, 1}, {inner, 0, 1}}};
}

oxp_status device_reduce_lanes(double **out, op_call *call, const double *x, lanes l, formula term,
                               formula join, const double *centres)
{
    OXP_TRY(op_doubles(out, call, l.count));
    reduce_arguments k = {.y = *out,
                          .x = x,
                          .centres = centres,
                          .length = (int64_t)l.length,
                          .inner = (int64_t)l.stride,
                          .term = term,
                          .join = join};
    return device_reduce(call->device, k, l.count);
}

oxp_status device_slide(op_call *call, oxp_tensor *y, const double *x, const struct sliding *s,
                        slide_arguments k)
{
    k.count = (int64_t)y->count;
    k.y = y->f;
    k.x = x;
    k.type = device_type(y->type);
    k.channels = MAX(k.channels, 1);
    k.multiplier = MAX(k.multiplier, 1);
    k.window = device_window(s);
    call->rounded = true;
    return device_launch(call->device, slide, &k);
}
