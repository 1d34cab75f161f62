#include "io/tensor_text.h"

#include "io/numbers.h"
#include "io/unicode.h"
#include <math.h>

/* As many significant digits as tell any two float32 numbers apart. */
#define FLOAT32_DIGITS 9
/* No tool dumps fewer than %.4f. */
#define FEWEST_DECIMALS 4
/* Chance puts a number this near to a float16 once in four times, so 16 of them leave no doubt. */
#define HALF_EVIDENCE 16
#define HALF_STEPS_A_DIGIT 4

typedef struct table {
    buffer values;
    size_t count, rows, columns; /* no columns if the rows differ in length */
    text_digits written;
    bool integers;
} table;

static text_digits joined(text_digits a, text_digits b)
{
    return (text_digits){MAX(a.digits, b.digits), MAX(a.decimals, b.decimals),
                         MIN(a.fewest_decimals, b.fewest_decimals)};
}

static oxp_status add_row(void *context, const number_row *row)
{
    table *t = context;
    t->columns = t->rows++ == 0 || t->columns == row->count ? row->count : 0;
    t->count += row->count;
    t->written =
        joined(t->written, (text_digits){row->digits, row->decimals, row->fewest_decimals});
    t->integers &= row->plain_integers;
    buffer_add(&t->values, row->values, row->count * sizeof(double));
    return buffer_status(&t->values);
}

static double *values_of(const table *t)
{
    return (double *)(void *)t->values.data;
}

text_rounding text_rounding_of(text_digits written)
{
    if (written.decimals >= FEWEST_DECIMALS && written.decimals == written.fewest_decimals)
        return (text_rounding){.absolute = pow(10, -written.decimals) / 2};
    if (written.digits <= FEWEST_DECIMALS || written.digits >= FLOAT32_DIGITS)
        return (text_rounding){0};
    return (text_rounding){.relative = pow(10, 1 - written.digits) / 2};
}

/* Whether the numbers are those of `type`, but for how they were written. */
static bool came_from(const table *t, dtype type, text_rounding rounding)
{
    size_t evidence = 0;
    for (size_t i = 0; i < t->count; i++) {
        double value = values_of(t)[i], size = fabs(value);
        double slack =
            rounding.absolute + size * MAX(rounding.relative, dtype_roundoff(DT_FLOAT32) / 8);
        if (isfinite(value) && !(fabs(dtype_round(type, value) - value) <= slack))
            return false;
        evidence += size * dtype_roundoff(type) > HALF_STEPS_A_DIGIT * slack &&
                    dtype_round(DT_BFLOAT16, value) != dtype_round(type, value);
    }
    return type != DT_FLOAT16 || evidence >= HALF_EVIDENCE;
}

static dtype narrowest_type(const table *t, text_rounding rounding)
{
    if (came_from(t, DT_FLOAT16, rounding) && !t->integers)
        return DT_FLOAT16;
    /* Whole numbers may be a float's too, and up to 2^24 either type holds them. */
    if (t->integers)
        return came_from(t, DT_FLOAT32, rounding) && t->written.digits < 8 ? DT_FLOAT32 : DT_INT64;
    return t->written.digits <= FLOAT32_DIGITS + 3 || came_from(t, DT_FLOAT32, rounding)
               ? DT_FLOAT32
               : DT_FLOAT64;
}

/* False if the count of the numbers does not settle the shape. */
static bool settle_shape(declared_tensor *shape, const table *t)
{
    int open = 0, last_open = 0;
    if (shape->rank < 0)
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        open += shape->dims[axis] < 0;
    int64_t *last = &shape->dims[MAX(shape->rank - 1, 0)];
    if (open == 2 && *last < 0 && shape->rank == 2 && t->columns > 1)
        *last = (int64_t)t->columns;
    else if (open == 2 && shape->dims[0] < 0)
        shape->dims[0] = 1;
    else if (open > 1)
        return false;
    double known = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        known *= shape->dims[axis] < 0 ? 1 : (double)shape->dims[axis];
        last_open = shape->dims[axis] < 0 ? axis : last_open;
    }
    if (open > 0)
        shape->dims[last_open] = known > 0 ? MAX((int64_t)((double)t->count / known), 1) : 1;
    return true;
}

static oxp_status require_fit(const table *t, const declared_tensor *shape)
{
    size_t count;
    OXP_TRY(shape_count(&count, shape->rank, shape->dims));
    if (count != t->count)
        return error_new(OXP_E_ARGUMENT, "it holds %zu numbers, but the shape %s needs %zu",
                         t->count, shape_text(shape->rank, shape->dims).text, count);
    /* A header of numbers, or a column that counts the rows, may fit by chance. */
    if (shape->rank == 2 && t->rows > 1 && t->columns > 1 && shape->dims[0] > 1 &&
        (int64_t)t->columns != shape->dims[1])
        return error_new(OXP_E_ARGUMENT, "it has %zu rows of %zu numbers, but the shape is %s",
                         t->rows, t->columns, shape_text(shape->rank, shape->dims).text);
    return OXP_OK;
}

static oxp_status store(oxp_tensor **out, const table *t, const declared_tensor *shape)
{
    dtype type = shape->type;
    if (!dtype_is_float(type) && !dtype_is_integer(type))
        return error_new(OXP_E_ARGUMENT, "a text file holds numbers, not %s", dtype_name(type));
    OXP_TRY(require_fit(t, shape));
    oxp_tensor *written, *typed = NULL;
    OXP_TRY(tensor_view(&written, NULL, t->values.data, DT_FLOAT64, FORM_STORED, shape->rank,
                        shape->dims));
    oxp_status status = tensor_convert(&typed, written, type);
    for (size_t i = 0; !status && i < t->count; i++) {
        double before = values_of(t)[i], after = tensor_double_at(typed, i);
        if (dtype_is_float(type) ? isfinite(before) && !isfinite(after)
                                 : before != after || fabs(before) >= 0x1p53)
            status = error_new(OXP_E_ARGUMENT, "%s cannot be read from %.17g (number %zu)",
                               dtype_name(type), before, i + 1);
    }
    if (!status)
        status = tensor_new(out, NULL, type, FORM_STORED, shape->rank, shape->dims);
    if (!status)
        dtype_narrow((*out)->data, type, typed->data, 0, t->count);
    tensor_unref(typed);
    tensor_unref(written);
    return status;
}

static oxp_status as_raw(oxp_tensor **out, const table *t, const declared_tensor *flat)
{
    oxp_tensor *typed;
    OXP_TRY(store(&typed, t, flat));
    int64_t size = (int64_t)tensor_bytes(typed);
    oxp_status status =
        tensor_view(out, typed->owner, typed->data, DT_UINT8, FORM_STORED, 1, &size);
    if (!status)
        (*out)->type = DT_UNKNOWN;
    tensor_unref(typed);
    return status;
}

static oxp_status make_tensor(oxp_tensor **out, const table *t, const declared_tensor *declared,
                              bool raw_will_do)
{
    if (t->count == 0)
        return error_new(OXP_E_FORMAT, "the file holds no number");
    text_rounding own = text_rounding_of(t->written);
    declared_tensor shape = declared ? *declared : (declared_tensor){.rank = -1};
    shape.type = shape.type ? shape.type : narrowest_type(t, own);
    declared_tensor flat = {shape.type, 1, {(int64_t)t->count}};
    if (settle_shape(&shape, t))
        return store(out, t, &shape);
    if (declared && !raw_will_do)
        return error_new(OXP_E_ARGUMENT, "its %zu numbers need a --shape", t->count);
    return declared ? as_raw(out, t, &flat) : store(out, t, &flat);
}

oxp_status tensor_text_read(oxp_tensor **out, text_survey *survey, str bytes,
                            const declared_tensor *declared, bool raw_will_do)
{
    arena scratch = {0};
    table t = {.integers = true, .written.fewest_decimals = INT32_MAX};
    str text;
    oxp_status status = text_decode(&text, &scratch, bytes);
    if (!status)
        status = numbers_read(text, declared && dtype_is_integer(declared->type), add_row, &t);
    arena_free(&scratch);
    if (!status)
        status = make_tensor(out, &t, declared, raw_will_do);
    buffer_free(&t.values);
    if (status || !survey || t.integers || (*out)->type == DT_FLOAT16)
        return status;
    survey->digits = survey->tensors.count ? joined(survey->digits, t.written) : t.written;
    status = pointer_put(&survey->memory, &survey->tensors, *out, *out);
    if (status) {
        tensor_unref(*out);
        *out = NULL;
    }
    return status;
}
