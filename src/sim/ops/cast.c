/* Cast, CastLike and BitCast. */
#include "sim/support/leeway.h"
#include "sim/support/on_device.h"
#include "sim/support/operands.h"
#include "sim/support/views.h"
#include <inttypes.h>
#include <math.h>

#define PIECE 1024

typedef enum power_rounding {
    POWER_UP,
    POWER_DOWN,
    POWER_NEAREST
} power_rounding;

typedef struct cast_job {
    op_call *call;
    const oxp_tensor *x;
    oxp_tensor *y;
    bool saturate;
    power_rounding rounding;
} cast_job;

typedef union number {
    double f;
    int64_t i;
} number;

static bool is_float8(dtype type)
{
    return type >= DT_FLOAT8E4M3FN && type <= DT_FLOAT8E5M2FNUZ;
}

static double to_power_of_two(const cast_job *job, size_t at, double x)
{
    if (signbit(x) && !isnan(x))
        allow_any(job->call, 0, at, 1, "a negative number has no float8e8m0 form");
    double size = fabs(x), y = size;
    if (isfinite(size) && size > 0) {
        int exponent;
        double fraction = frexp(size, &exponent);
        bool up = job->rounding == POWER_UP ? fraction > 0.5
                                            : job->rounding == POWER_NEAREST && fraction >= 0.75;
        y = ldexp(1, exponent - !up);
    }
    if (y < 0x1p-127 || y > 0x1p127)
        return !job->saturate ? NAN : y < 1 ? 0x1p-127 : 0x1p127;
    return y;
}

static double to_narrow_float(const cast_job *job, size_t at, double x)
{
    dtype type = job->y->type;
    if (type == DT_FLOAT8E8M0)
        return to_power_of_two(job, at, x);
    if (is_float8(type) && job->saturate && fabs(x) > dtype_largest(type)) {
        bool lacks_infinity = type == DT_FLOAT8E4M3FNUZ || type == DT_FLOAT8E5M2FNUZ;
        if (!isinf(x) || !lacks_infinity)
            return copysign(dtype_largest(type), x);
        allow_any(job->call, 0, at, 1, "infinity gives NaN before opset 24, and saturates after");
        return job->call->opset < 24 ? NAN : copysign(dtype_largest(type), x);
    }
    if (isnan(x) && dtype_bits(type) < 8) {
        allow_any(job->call, 0, at, 1, "the type has no NaN");
        return -0.0;
    }
    double y = dtype_round(type, x);
    if (job->call->bounds && (double)(float)x != x && !isnan(x)) {
        double twice = dtype_round(type, (float)x);
        if (twice != y && !isnan(twice) && !isnan(y))
            op_allow(job->call, (leeway){0, at, 1, MIN(y, twice), MAX(y, twice),
                                         "a tie appears when the value passes through float32"});
    }
    return y;
}

/* Unless it is to stay a double, an inexact value is made odd, so that rounding it again gives
 * what one rounding would have. */
static double from_integer(dtype from, dtype to, int64_t x)
{
    bool negative = integer_less(from, x, 0);
    uint64_t size = negative ? 0 - (uint64_t)x : (uint64_t)x;
    if (to != DT_FLOAT64 && size >> 53 && (size & 0x7ff))
        size = (size & ~(uint64_t)0x7ff) | 0x800;
    return negative ? -(double)size : (double)size;
}

static int64_t to_integer(const cast_job *job, size_t at, double x)
{
    dtype type = job->y->type;
    if (type == DT_BOOL)
        return x != 0;
    double whole = trunc(x);
    if (job->call->bounds) {
        if (!(whole >= (double)dtype_min(type) && whole < integer_value(type, dtype_max(type)) + 1))
            allow_any(job->call, 0, at, 1,
                      "the specification leaves a cast out of range undefined");
        else if (dtype_bits(type) < 8 && whole != x)
            allow_any(job->call, 0, at, 1, "runtimes round or truncate to integers below a byte");
    }
    if (type == DT_UINT64 && whole >= 0x1p63)
        return whole < 0x1p64 ? (int64_t)(uint64_t)whole : -1;
    return double_to_int(whole);
}

/* In place, from wide elements of type `from` to those of the output. */
static void convert(const cast_job *job, number *values, dtype from, size_t at, size_t count)
{
    dtype to = job->y->type;
    bool floats = dtype_is_float(from);
    if (dtype_is_float(to)) {
        for (size_t i = 0; !floats && i < count; i++)
            values[i].f = from_integer(from, to, values[i].i);
        for (size_t i = 0; to != working_type(to) && i < count; i++)
            values[i].f = to_narrow_float(job, at + i, values[i].f);
    } else {
        for (size_t i = 0; floats && i < count; i++)
            values[i].i = to_integer(job, at + i, values[i].f);
    }
    dtype_round_all(to, values, count);
}

static void cast_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const cast_job *job = context;
    number spare[PIECE];
    for (size_t at = begin; at < end; at += PIECE) {
        size_t count = MIN(PIECE, end - at);
        number *values = job->y->form == FORM_WIDE ? wide_element(job->y, at) : spare;
        tensor_read(values, job->x, at, count);
        convert(job, values, job->x->type, at, count);
        if (job->y->form == FORM_STORED)
            dtype_narrow(job->y->data, job->y->type, values, at, count);
    }
}

static bool parse_unsigned(int64_t *out, str text)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < '0' || text.data[i] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text.data[i] - '0', &value))
            return false;
    *out = (int64_t)value;
    return text.size > 0;
}

static bool parse_real(double *out, str text)
{
    static const struct {
        const char *text;
        double value;
    } reserved[] = {{"INF", INFINITY}, {"+INF", INFINITY}, {"-INF", -INFINITY}, {"NaN", NAN}};
    for (size_t k = 0; k < COUNT_OF(reserved); k++)
        if (text.size == str_of(reserved[k].text).size && str_has_suffix(text, reserved[k].text)) {
            *out = reserved[k].value;
            return true;
        }
    return str_to_double(out, text);
}

static oxp_status cast_from_strings(const cast_job *job)
{
    bool integers = dtype_is_integer(job->y->type);
    for (size_t at = 0; at < job->x->count; at++) {
        str text = job->x->s[at];
        number *value = wide_element(job->y, at);
        if (integers && (parse_unsigned(&value->i, text) || str_to_int(&value->i, text))) {
            convert(job, value, DT_INT64, at, 1);
            continue;
        }
        if (!parse_real(&value->f, text))
            return op_invalid("\"%.*s\" is not a number", STR_ARG(text));
        if (integers)
            allow_any(job->call, 0, at, 1, "the text is not that of an integer");
        convert(job, value, DT_FLOAT64, at, 1);
    }
    return OXP_OK;
}

/* With the fewest digits that read back as the same number. */
static void format_real(buffer *text, dtype type, double x)
{
    if (!isfinite(x)) {
        buffer_puts(text, isnan(x) ? "NaN" : x < 0 ? "-INF" : "INF");
        return;
    }
    double back = NAN;
    for (int digits = 6; digits <= 17 && dtype_round(working_type(type), back) != x; digits++) {
        buffer_clear(text);
        buffer_printf(text, "%.*g", digits, x);
        if (!str_to_double(&back, buffer_str(text)))
            back = NAN;
    }
}

static oxp_status cast_to_strings(const cast_job *job)
{
    dtype type = job->x->type;
    buffer text = {0};
    bool stored = true;
    for (size_t at = 0; stored && at < job->x->count; at++) {
        number value;
        tensor_read(&value, job->x, at, 1);
        buffer_clear(&text);
        if (dtype_is_float(type))
            format_real(&text, type, value.f);
        else if (type == DT_UINT64)
            buffer_printf(&text, "%" PRIu64, (uint64_t)value.i);
        else
            buffer_printf(&text, "%" PRId64, value.i);
        const char *copy = arena_copy(job->call->scratch, buffer_text(&text), text.size);
        stored = copy && !text.failed;
        job->y->s[at] = (str){copy, text.size};
    }
    buffer_free(&text);
    if (dtype_is_float(type) || type == DT_BOOL)
        allow_any(job->call, 0, 0, job->x->count, "the specification does not fix the format");
    return stored ? OXP_OK : error_memory();
}

static oxp_status read_rounding(power_rounding *out, const op_call *call)
{
    static const char *const names[] = {"up", "down", "nearest"};
    str mode = node_string(call->node, "round_mode", "up");
    for (size_t k = 0; k < COUNT_OF(names); k++)
        if (str_is(mode, names[k])) {
            *out = (power_rounding)k;
            return OXP_OK;
        }
    return op_invalid("round_mode is \"%.*s\", but must be up, down or nearest", STR_ARG(mode));
}

static oxp_status cast_to(op_call *call, dtype type)
{
    const oxp_tensor *x = op_input(call, 0);
    if (dtype_class_of(type) == CLASS_COMPLEX || dtype_class_of(x->type) == CLASS_COMPLEX)
        return op_invalid("complex numbers cannot be cast");
    if (type == x->type)
        return op_forward(call, 0, x);
    cast_job job = {call, x, .saturate = node_int(call->node, "saturate", 1)};
    OXP_TRY(read_rounding(&job.rounding, call));
    /* Weights stay compact, for the product that will widen them panel by panel. */
    bool compact = x->form == FORM_STORED && dtype_is_float(type) && dtype_bits(type) >= 16;
    OXP_TRY(
        output_in_form(&job.y, call, 0, type, compact ? FORM_STORED : FORM_WIDE, x->rank, x->dims));
    if (call->on_device)
        return device_apply(call, job.y->f, type, FORMULA_Identity, x->f, x->count, 0, 0);
    if (x->type == DT_STRING)
        return cast_from_strings(&job);
    if (type == DT_STRING)
        return cast_to_strings(&job);
    pool_for(call->pool, x->count, (size_t)16 * PIECE, cast_range, &job);
    return OXP_OK;
}

static oxp_status read_target(dtype *out, const op_call *call)
{
    int64_t to = node_int(call->node, "to", 0);
    *out = dtype_from_number(to);
    if (call->opset < 6)
        return op_unsupported("Cast is implemented from opset 6");
    return *out != DT_UNKNOWN ? OXP_OK : op_invalid("to is %" PRId64 ", which is no type", to);
}

static oxp_status cast(op_call *call)
{
    dtype type;
    OXP_TRY(read_target(&type, call));
    return cast_to(call, type);
}

static oxp_status cast_like(op_call *call)
{
    return cast_to(call, op_input(call, 1)->type);
}

static bool device_holds_target(const op_call *call)
{
    const oxp_tensor *like = op_input(call, 1);
    return device_holds(like ? like->type : dtype_from_number(node_int(call->node, "to", 0)));
}

/* The result stays in stored form, which keeps the payload of a NaN. */
static oxp_status bit_cast(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    dtype type;
    OXP_TRY(read_target(&type, call));
    if (type == DT_STRING || x->type == DT_STRING || dtype_bits(type) != dtype_bits(x->type))
        return op_invalid("the bits of %s cannot be read as %s", dtype_name(x->type),
                          dtype_name(type));
    oxp_tensor *stored, *y;
    OXP_TRY(tensor_to_form(&stored, call->cache, x, FORM_STORED));
    OXP_TRY(op_keep(call, stored));
    OXP_TRY(tensor_view(&y, stored->owner, stored->data, type, FORM_STORED, x->rank, x->dims));
    OXP_TRY(op_keep(call, y));
    return op_forward(call, 0, y);
}

const op_def cast_ops[] = {
    {"BitCast", bit_cast, ROUNDING_EXACT, OP_STRINGS, OP_ALL_INPUTS},
    {"Cast", cast, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_ALL_INPUTS,
     .on_device = OP_INPUT(0), .suits_device = device_holds_target},
    {"CastLike", cast_like, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_ALL_INPUTS,
     .on_device = OP_INPUT(0), .suits_device = device_holds_target, .unread = OP_INPUT(1)},
    {0},
};
