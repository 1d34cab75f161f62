/* Reading a tensor's elements, and making it anew in another form, type or order. */
#include "tensor/tensor.h"

#include <math.h>
#include <string.h>

enum {
    PIECE = 512
};

int64_t double_to_int(double value)
{
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static bool holds_numbers(const oxp_tensor *t)
{
    return t->kind == KIND_TENSOR && (dtype_is_float(t->type) || dtype_is_integer(t->type));
}

void tensor_read(void *wide, const oxp_tensor *t, size_t first, size_t count)
{
    size_t size = dtype_wide_size(t->type);
    if (t->form == FORM_STORED)
        dtype_widen(wide, t->type, t->data, first, count);
    else if (count)
        memcpy(wide, (const char *)t->data + first * size, count * size);
}

void tensor_read_doubles(double *out, const oxp_tensor *t, size_t first, size_t count)
{
    if (!holds_numbers(t)) {
        for (size_t i = 0; i < count; i++)
            out[i] = NAN;
        return;
    }
    if (dtype_is_float(t->type)) {
        tensor_read(out, t, first, count);
        return;
    }
    int64_t piece[PIECE];
    for (size_t done = 0; done < count; done += PIECE) {
        size_t size = MIN(count - done, PIECE);
        tensor_read(piece, t, first + done, size);
        for (size_t i = 0; i < size; i++)
            out[done + i] = t->type == DT_UINT64 ? (double)(uint64_t)piece[i] : (double)piece[i];
    }
}

const double *tensor_doubles_at(double *room, const oxp_tensor *t, size_t first, size_t count)
{
    if (t->kind == KIND_TENSOR && t->form == FORM_WIDE && dtype_is_float(t->type))
        return t->f + first;
    tensor_read_doubles(room, t, first, count);
    return room;
}

double tensor_double_at(const oxp_tensor *t, size_t index)
{
    double value;
    tensor_read_doubles(&value, t, index, 1);
    return value;
}

int64_t tensor_int_at(const oxp_tensor *t, size_t index)
{
    if (t->kind != KIND_TENSOR || !dtype_is_integer(t->type))
        return double_to_int(tensor_double_at(t, index));
    int64_t value[2];
    tensor_read(value, t, index, 1);
    return value[0];
}

static oxp_status container_to_form(oxp_tensor **out, block_cache *cache, const oxp_tensor *t,
                                    tensor_form form)
{
    oxp_tensor *copy;
    OXP_TRY(
        tensor_container(&copy, t->kind, t->type, (const oxp_tensor *const *)t->items, t->count));
    for (size_t i = 0; i < t->count; i++) {
        oxp_tensor *item;
        oxp_status status = tensor_to_form(&item, cache, t->items[i], form);
        if (status) {
            tensor_unref(copy);
            return status;
        }
        tensor_unref(copy->items[i]);
        copy->items[i] = item;
    }
    *out = copy;
    return OXP_OK;
}

oxp_status tensor_to_form(oxp_tensor **out, block_cache *cache, const oxp_tensor *t,
                          tensor_form form)
{
    if (t->kind != KIND_TENSOR)
        return container_to_form(out, cache, t, form);
    if (t->form == form || t->type == DT_STRING) {
        *out = tensor_ref(t);
        return OXP_OK;
    }
    bool same_bytes = dtype_bits(t->type) == 8 * dtype_wide_size(t->type);
    if (same_bytes && t->owner && (uintptr_t)t->data % sizeof(double) == 0)
        return tensor_view(out, t->owner, t->data, t->type, form, t->rank, t->dims);

    OXP_TRY(tensor_new(out, cache, t->type, form, t->rank, t->dims));
    if (form == FORM_WIDE)
        dtype_widen((*out)->data, t->type, t->data, 0, t->count);
    else
        dtype_narrow((*out)->data, t->type, t->data, 0, t->count);
    return OXP_OK;
}

static int64_t saturate(dtype type, double value)
{
    if (type == DT_BOOL)
        return value != 0;
    if (type == DT_UINT64)
        return value >= 0x1p64 ? -1 : value > 0 ? (int64_t)(uint64_t)value : 0;
    int64_t whole = double_to_int(value), low = dtype_min(type), high = dtype_max(type);
    return whole < low ? low : MIN(whole, high);
}

oxp_status tensor_convert(oxp_tensor **out, const oxp_tensor *t, dtype type)
{
    if (t->type == type)
        return tensor_to_form(out, NULL, t, FORM_WIDE);
    if (!holds_numbers(t) || !(dtype_is_float(type) || dtype_is_integer(type)))
        return error_new(OXP_E_ARGUMENT, "%s cannot be converted to %s", dtype_name(t->type),
                         dtype_name(type));
    OXP_TRY(tensor_new(out, NULL, type, FORM_WIDE, t->rank, t->dims));
    oxp_tensor *result = *out;
    if (dtype_is_float(type)) {
        tensor_read_doubles(result->f, t, 0, t->count);
    } else if (dtype_is_integer(t->type)) {
        tensor_read(result->i, t, 0, t->count);
    } else {
        for (size_t i = 0; i < t->count; i++)
            result->i[i] = saturate(type, tensor_double_at(t, i));
    }
    dtype_round_all(type, result->data, result->count);
    return OXP_OK;
}

static void gather_transposed(oxp_tensor *result, const oxp_tensor *wide, const int *perm)
{
    size_t size = dtype_wide_size(wide->type), strides[MAX_RANK] = {0}, from = 0;
    int64_t at[MAX_RANK] = {0};
    int rank = result->rank;
    for (int axis = 0; axis < rank; axis++)
        strides[axis] = shape_span(wide, perm[axis] + 1, wide->rank);
    for (size_t i = 0; i < result->count; i++) {
        if (size == sizeof(double))
            memcpy(&result->f[i], &wide->f[from], sizeof(double));
        else
            memcpy(&result->s[i], &wide->s[from], sizeof(str));
        for (int axis = rank - 1; axis >= 0; axis--) {
            from += strides[axis];
            if (++at[axis] < result->dims[axis])
                break;
            from -= strides[axis] * (size_t)at[axis];
            at[axis] = 0;
        }
    }
}

oxp_status tensor_transposed(oxp_tensor **out, const oxp_tensor *t, const int *perm)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < t->rank; axis++)
        dims[axis] = t->dims[perm[axis]];
    oxp_tensor *wide, *result = NULL;
    OXP_TRY(tensor_to_form(&wide, NULL, t, FORM_WIDE));
    oxp_status status = tensor_new(&result, NULL, t->type, FORM_WIDE, t->rank, dims);
    if (!status) {
        gather_transposed(result, wide, perm);
        status = tensor_own_strings(result);
    }
    tensor_unref(wide);
    if (status)
        tensor_unref(result);
    else
        *out = result;
    return status;
}

static bool elements_equal(const oxp_tensor *a, const oxp_tensor *b)
{
    union {
        double f[2 * PIECE];
        int64_t i[2 * PIECE];
    } x, y;
    size_t parts = dtype_wide_size(a->type) / sizeof(double);
    bool integers = dtype_is_integer(a->type);
    for (size_t done = 0; done < a->count; done += PIECE) {
        size_t size = MIN(a->count - done, PIECE);
        tensor_read(&x, a, done, size);
        tensor_read(&y, b, done, size);
        for (size_t i = 0; i < size * parts; i++)
            if (x.i[i] != y.i[i] &&
                (integers || !(x.f[i] == y.f[i] || (isnan(x.f[i]) && isnan(y.f[i])))))
                return false;
    }
    return true;
}

bool tensor_equal(const oxp_tensor *a, const oxp_tensor *b)
{
    if (a->kind != b->kind || a->count != b->count)
        return false;
    if (a->kind != KIND_TENSOR) {
        for (size_t i = 0; i < a->count; i++)
            if (!tensor_equal(a->items[i], b->items[i]))
                return false;
        return true;
    }
    if (a->type != b->type || !shape_equal(a, b))
        return false;
    if (a->type == DT_STRING) {
        for (size_t i = 0; i < a->count; i++)
            if (!str_equal(a->s[i], b->s[i]))
                return false;
        return true;
    }
    bool same_bytes =
        a->count == 0 || (a->form == b->form &&
                          (a->data == b->data || memcmp(a->data, b->data, tensor_bytes(a)) == 0));
    return same_bytes || elements_equal(a, b);
}
