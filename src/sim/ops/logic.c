/* Comparisons, logic, bit operations and Where. */
#include "sim/support/elementwise.h"
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include <math.h>
#include <string.h>

PAIR_LOOP(equal_floats, int64_t, double, a == b)
PAIR_LOOP(less_floats, int64_t, double, a < b)
PAIR_LOOP(greater_floats, int64_t, double, a > b)
PAIR_LOOP(at_most_floats, int64_t, double, a <= b)
PAIR_LOOP(at_least_floats, int64_t, double, a >= b)
PAIR_LOOP(equal_integers, int64_t, int64_t, a == b)
PAIR_LOOP(less_integers, int64_t, int64_t, integer_less(p->type, a, b))
PAIR_LOOP(greater_integers, int64_t, int64_t, integer_less(p->type, b, a))
PAIR_LOOP(at_most_integers, int64_t, int64_t, !integer_less(p->type, b, a))
PAIR_LOOP(at_least_integers, int64_t, int64_t, !integer_less(p->type, a, b))
PAIR_LOOP(and_bits, uint64_t, uint64_t, b &a)
PAIR_LOOP(or_bits, uint64_t, uint64_t, a | b)
PAIR_LOOP(xor_bits, uint64_t, uint64_t, a ^ b)

static const struct {
    const char *op_type;
    binary f;
} functions[] = {
    {"And", {NULL, and_bits}},
    {"BitwiseAnd", {NULL, and_bits}},
    {"BitwiseOr", {NULL, or_bits}},
    {"BitwiseXor", {NULL, xor_bits}},
    {"Equal", {equal_floats, equal_integers, .gives_bool = true}},
    {"Greater", {greater_floats, greater_integers, .gives_bool = true}},
    {"GreaterOrEqual", {at_least_floats, at_least_integers, .gives_bool = true}},
    {"Less", {less_floats, less_integers, .gives_bool = true}},
    {"LessOrEqual", {at_most_floats, at_most_integers, .gives_bool = true}},
    {"Or", {NULL, or_bits}},
    {"Xor", {NULL, xor_bits}},
};

static oxp_status combine(op_call *call)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (str_is(call->node->op_type, functions[i].op_type))
            return map_binary(call, op_input(call, 0), op_input(call, 1), &functions[i].f);
    return op_unsupported("no function %.*s", STR_ARG(call->node->op_type));
}

typedef struct pick_job {
    const oxp_tensor *operands[WALK_OPERANDS];
    oxp_tensor *y;
} pick_job;

static void equal_strings(void *context, const stretch *s)
{
    const pick_job *job = context;
    for (ptrdiff_t i = 0; i < s->count; i++)
        job->y->i[s->at + i] = str_equal(job->operands[0]->s[s->from[0] + i * s->step[0]],
                                         job->operands[1]->s[s->from[1] + i * s->step[1]]);
}

static oxp_status equal(op_call *call)
{
    pick_job job = {{op_input(call, 0), op_input(call, 1)}};
    OXP_TRY(require_uniform_inputs(call));
    if (job.operands[0]->type != DT_STRING)
        return combine(call);
    walk w;
    OXP_TRY(walk_broadcast(&w, job.operands, 2));
    OXP_TRY(op_output(&job.y, call, 0, DT_BOOL, w.rank, w.dims));
    walk_each(call->pool, &w, equal_strings, &job);
    return OXP_OK;
}

static inline void pick_elements(const pick_job *job, const stretch *s, ptrdiff_t size)
{
    const int64_t *condition = job->operands[0]->i + s->from[0];
    const char *yes = wide_element(job->operands[1], s->from[1]);
    const char *no = wide_element(job->operands[2], s->from[2]);
    char *y = wide_element(job->y, s->at);
    for (ptrdiff_t i = 0; i < s->count; i++)
        memcpy(y + i * size,
               condition[i * s->step[0]] ? yes + i * s->step[1] * size : no + i * s->step[2] * size,
               size);
}

static void pick_stretch(void *context, const stretch *s)
{
    const pick_job *job = context;
    if (dtype_wide_size(job->y->type) == 8)
        pick_elements(job, s, 8);
    else
        pick_elements(job, s, 16);
}

static oxp_status where(op_call *call)
{
    pick_job job = {{op_input(call, 0), op_input(call, 1), op_input(call, 2)}};
    OXP_TRY(require_integer(job.operands[0], "the condition"));
    OXP_TRY(require_same_type(job.operands[1], job.operands[2]));
    walk w;
    OXP_TRY(walk_broadcast(&w, job.operands, 3));
    OXP_TRY(op_output(&job.y, call, 0, job.operands[1]->type, w.rank, w.dims));
    if (call->on_device)
        return device_map(call, job.y->f, DT_FLOAT64, FORMULA_Where, &w,
                          (gpu_operand){job.operands[0]->f}, (gpu_operand){job.operands[1]->f},
                          (gpu_operand){job.operands[2]->f});
    walk_each(call->pool, &w, pick_stretch, &job);
    return OXP_OK;
}

static int64_t complement(int64_t x, dtype type)
{
    return type == DT_BOOL ? !x : ~x;
}

static oxp_status invert(op_call *call)
{
    if (!call->on_device)
        return map_integers(call, complement);
    const oxp_tensor *x = op_input(call, 0);
    oxp_tensor *y;
    OXP_TRY(require_integer(x, "the input"));
    OXP_TRY(op_output_over(&y, call, 0, x));
    return device_apply(call, y->f, DT_BOOL, FORMULA_Not, x->f, x->count, 0, 0);
}

static int64_t shifted(const pairs *p, size_t i, int64_t a, uint64_t by, bool left)
{
    bool ones = !left && integer_less(p->type, a, 0);
    if (by >= dtype_bits(p->type)) {
        if (p->call->opset < 28)
            allow_any(p->call, 0, p->at + i, 1, "a shift past the width is defined from opset 28");
        return ones ? -1 : 0;
    }
    uint64_t bits = a;
    return (int64_t)(left ? bits << by : ones ? ~(~bits >> by) : bits >> by);
}

PAIR_LOOP(shift_left, int64_t, int64_t, shifted(p, i, a, b, true))
PAIR_LOOP(shift_right, int64_t, int64_t, shifted(p, i, a, b, false))

static oxp_status bit_shift(op_call *call)
{
    str direction = node_string(call->node, "direction", "");
    if (!str_is(direction, "LEFT") && !str_is(direction, "RIGHT"))
        return op_invalid("direction is \"%.*s\", but must be LEFT or RIGHT", STR_ARG(direction));
    return map_binary(call, op_input(call, 0), op_input(call, 1),
                      &(binary){NULL, str_is(direction, "LEFT") ? shift_left : shift_right});
}

static oxp_status detect(op_call *call, bool nan, bool negative, bool positive)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_float(x, "the input"));
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_BOOL, x->rank, x->dims));
    if (call->on_device)
        return device_apply(call, y->f, DT_BOOL, nan ? FORMULA_IsNaN : FORMULA_IsInf, x->f,
                            x->count, negative, positive);
    for (size_t i = 0; i < x->count; i++)
        y->i[i] = (nan && isnan(x->f[i])) || (negative && x->f[i] == -INFINITY) ||
                  (positive && x->f[i] == INFINITY);
    return OXP_OK;
}

static oxp_status is_nan(op_call *call)
{
    return detect(call, true, false, false);
}

static oxp_status is_infinite(op_call *call)
{
    return detect(call, false, node_int(call->node, "detect_negative", 1),
                  node_int(call->node, "detect_positive", 1));
}

const op_def logic_ops[] = {
    {"And", combine, ROUNDING_EXACT, OP_IN_PLACE | OP_DEVICE_BOOLS, .on_device = OP_ALL_INPUTS},
    {"BitShift", bit_shift, ROUNDING_EXACT, OP_IN_PLACE},
    {"BitwiseAnd", combine, ROUNDING_EXACT, OP_IN_PLACE},
    {"BitwiseNot", invert, ROUNDING_EXACT, OP_IN_PLACE},
    {"BitwiseOr", combine, ROUNDING_EXACT, OP_IN_PLACE},
    {"BitwiseXor", combine, ROUNDING_EXACT, OP_IN_PLACE},
    {"Equal", equal, ROUNDING_EXACT, OP_IN_PLACE | OP_STRINGS | OP_DEVICE_BOOLS,
     .on_device = OP_ALL_INPUTS},
    {"Greater", combine, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_ALL_INPUTS},
    {"GreaterOrEqual", combine, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_ALL_INPUTS},
    {"IsInf", is_infinite, ROUNDING_EXACT, .on_device = OP_ALL_INPUTS},
    {"IsNaN", is_nan, ROUNDING_EXACT, .on_device = OP_ALL_INPUTS},
    {"Less", combine, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_ALL_INPUTS},
    {"LessOrEqual", combine, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_ALL_INPUTS},
    {"Not", invert, ROUNDING_EXACT, OP_IN_PLACE | OP_DEVICE_BOOLS, .on_device = OP_ALL_INPUTS},
    {"Or", combine, ROUNDING_EXACT, OP_IN_PLACE | OP_DEVICE_BOOLS, .on_device = OP_ALL_INPUTS},
    {"Where", where, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, .on_device = OP_ALL_INPUTS},
    {"Xor", combine, ROUNDING_EXACT, OP_IN_PLACE | OP_DEVICE_BOOLS, .on_device = OP_ALL_INPUTS},
    {0},
};
