/* Between our tensors and the runtime's values. */
#include "engine/ort/worker/runtime.h"
#include <stdlib.h>
#include <string.h>

/* The runtime numbered the 2-bit types before it had float8e8m0, which ONNX puts ahead of them. */
static const dtype late_types[] = {DT_UINT2, DT_INT2, DT_FLOAT8E8M0};

static ONNXTensorElementDataType type_to_ort(dtype type)
{
    for (size_t i = 0; i < COUNT_OF(late_types); i++)
        if (type == late_types[i])
            return (ONNXTensorElementDataType)(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 + i);
    return (ONNXTensorElementDataType)type;
}

static dtype type_from_ort(ONNXTensorElementDataType type)
{
    size_t late = (size_t)type - ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
    return late < COUNT_OF(late_types) ? late_types[late] : dtype_from_number(type);
}

static oxp_status strings_to_ort(OrtValue **out, runtime *rt, const oxp_tensor *t)
{
    ORT_TRY(rt, CreateTensorAsOrtValue, &rt->allocator, t->dims, (size_t)t->rank,
            type_to_ort(DT_STRING), out);
    for (size_t i = 0; i < t->count; i++) {
        char *text;
        if (t->s[i].size == 0)
            continue;
        ORT_TRY(rt, GetResizedStringTensorElementBuffer, *out, i, t->s[i].size, &text);
        memcpy(text, t->s[i].data, t->s[i].size);
    }
    return OXP_OK;
}

static oxp_status wrap_numbers(OrtValue **out, runtime *rt, const oxp_tensor *t,
                               ONNXTensorElementDataType type)
{
    return ORT_CALL(rt, CreateTensorWithDataAsOrtValue, rt->cpu, t->data, tensor_bytes(t), t->dims,
                    (size_t)t->rank, type, out);
}

static bool reports_type(runtime *rt, const OrtValue *value, ONNXTensorElementDataType type)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXTensorElementDataType reported = 0;
    oxp_error_free(ORT_CALL(rt, GetTensorTypeAndShape, value, &info));
    if (!info)
        return false;
    oxp_error_free(ORT_CALL(rt, GetTensorElementType, info, &reported));
    rt->api.ReleaseTensorTypeAndShapeInfo(info);
    return reported == type;
}

static oxp_status numbers_to_ort(OrtValue **out, runtime *rt, const oxp_tensor *t)
{
    ONNXTensorElementDataType own = type_to_ort(t->type), onnx = (ONNXTensorElementDataType)t->type;
    if (own == onnx)
        return wrap_numbers(out, rt, t, own);
    oxp_error_free(wrap_numbers(out, rt, t, own));
    if (*out && reports_type(rt, *out, own))
        return OXP_OK;
    /* Release 1.24 reports its own numbers, but takes those of ONNX. */
    if (*out)
        rt->api.ReleaseValue(*out);
    *out = NULL;
    return wrap_numbers(out, rt, t, onnx);
}

/* The API cannot make a sequence of nothing, but the operator SequenceEmpty can. */
static oxp_status empty_sequence(OrtValue **out, runtime *rt, dtype type)
{
    buffer b = {0};
    protocol_put_empty_sequence_model(&b, type ? type : DT_FLOAT32);
    oxp_status status =
        b.failed ? error_memory() : session_evaluate(out, rt, buffer_str(&b), "empty");
    buffer_free(&b);
    return status;
}

static oxp_status container_to_ort(OrtValue **out, runtime *rt, const oxp_tensor *t)
{
    if (t->count == 0)
        return empty_sequence(out, rt, t->type);
    OrtValue **items = (OrtValue **)calloc(t->count, sizeof *items);
    if (!items)
        return error_memory();
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < t->count && !status; i++) {
        status = value_to_ort(&items[i], rt, t->items[i]);
        if (!status && !items[i])
            status = error_new(OXP_E_RUNTIME, "it takes no sequence of optionals");
    }
    if (!status)
        status = ORT_CALL(rt, CreateValue, (const OrtValue *const *)items, t->count,
                          t->kind == KIND_MAP ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE, out);
    for (size_t i = 0; i < t->count; i++)
        if (items[i])
            rt->api.ReleaseValue(items[i]);
    free((void *)items);
    return status;
}

oxp_status value_to_ort(OrtValue **out, runtime *rt, const oxp_tensor *tensor)
{
    *out = NULL;
    if (tensor->kind == KIND_NONE)
        return OXP_OK;
    if (tensor->kind != KIND_TENSOR)
        return container_to_ort(out, rt, tensor);
    if (tensor->type == DT_STRING)
        return strings_to_ort(out, rt, tensor);
    return numbers_to_ort(out, rt, tensor);
}

typedef struct tensor_layout {
    dtype type;
    int rank;
    int64_t dims[MAX_RANK];
} tensor_layout;

static oxp_status read_layout(tensor_layout *out, runtime *rt,
                              const OrtTensorTypeAndShapeInfo *info)
{
    ONNXTensorElementDataType type;
    size_t rank;
    ORT_TRY(rt, GetTensorElementType, info, &type);
    ORT_TRY(rt, GetDimensionsCount, info, &rank);
    out->type = type_from_ort(type);
    out->rank = (int)rank;
    if (out->type == DT_UNKNOWN)
        return error_new(OXP_E_UNSUPPORTED, "its element type, number %d, is not known", (int)type);
    if (rank > MAX_RANK)
        return error_new(OXP_E_LIMIT, "a result has rank %zu; the limit is %d", rank, MAX_RANK);
    return ORT_CALL(rt, GetDimensions, info, out->dims, rank);
}

static oxp_status strings_from_ort(oxp_tensor *t, runtime *rt, const OrtValue *value,
                                   arena *scratch)
{
    size_t total, *starts;
    char *text;
    ORT_TRY(rt, GetStringTensorDataLength, value, &total);
    OXP_TRY(ARENA_NEW(&text, scratch, total));
    OXP_TRY(ARENA_NEW(&starts, scratch, t->count + 1));
    ORT_TRY(rt, GetStringTensorContent, value, text, total, starts, t->count);
    starts[t->count] = total;
    for (size_t i = 0; i < t->count; i++)
        t->s[i] = (str){text + starts[i], starts[i + 1] - starts[i]};
    return tensor_own_strings(t);
}

static oxp_status tensor_from_ort(oxp_tensor **out, runtime *rt, block *holder)
{
    OrtValue *value = holder->data;
    OrtTensorTypeAndShapeInfo *info;
    tensor_layout layout = {0};
    ORT_TRY(rt, GetTensorTypeAndShape, value, &info);
    oxp_status status = read_layout(&layout, rt, info);
    rt->api.ReleaseTensorTypeAndShapeInfo(info);
    OXP_TRY(status);
    if (layout.type != DT_STRING) {
        void *data;
        ORT_TRY(rt, GetTensorMutableData, value, &data);
        return tensor_view(out, holder, data, layout.type, FORM_STORED, layout.rank, layout.dims);
    }
    OXP_TRY(tensor_new(out, NULL, DT_STRING, FORM_WIDE, layout.rank, layout.dims));
    arena scratch = {0};
    status = (*out)->count ? strings_from_ort(*out, rt, value, &scratch) : OXP_OK;
    arena_free(&scratch);
    return status;
}

static oxp_status read_item_type(dtype *out, runtime *rt, const OrtValue *value,
                                 OrtTypeInfo **whole, OrtTypeInfo **item)
{
    const OrtSequenceTypeInfo *sequence = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ONNXTensorElementDataType type = 0;
    ORT_TRY(rt, GetTypeInfo, value, whole);
    if (*whole)
        ORT_TRY(rt, CastTypeInfoToSequenceTypeInfo, *whole, &sequence);
    if (sequence)
        ORT_TRY(rt, GetSequenceElementType, sequence, item);
    if (*item)
        ORT_TRY(rt, CastTypeInfoToTensorInfo, *item, &tensor);
    if (tensor)
        ORT_TRY(rt, GetTensorElementType, tensor, &type);
    *out = type_from_ort(type);
    return OXP_OK;
}

/* Of an empty sequence, where the runtime tells it. */
static dtype item_type(runtime *rt, const OrtValue *value)
{
    OrtTypeInfo *whole = NULL, *item = NULL;
    dtype type = DT_UNKNOWN;
    oxp_error_free(read_item_type(&type, rt, value, &whole, &item));
    if (item)
        rt->api.ReleaseTypeInfo(item);
    if (whole)
        rt->api.ReleaseTypeInfo(whole);
    return type;
}

static oxp_status container_from_ort(oxp_tensor **out, runtime *rt, const OrtValue *value,
                                     tensor_kind kind)
{
    size_t count;
    ORT_TRY(rt, GetValueCount, value, &count);
    oxp_tensor **items = (oxp_tensor **)calloc(count + 1, sizeof *items);
    if (!items)
        return error_memory();
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < count && !status; i++) {
        OrtValue *item;
        status = ORT_CALL(rt, GetValue, value, (int)i, &rt->allocator, &item);
        if (!status)
            status = value_from_ort(&items[i], rt, item);
    }
    if (!status)
        status = tensor_container(out, kind, items[0] ? items[0]->type : item_type(rt, value),
                                  (const oxp_tensor *const *)items, count);
    for (size_t i = 0; i < count; i++)
        tensor_unref(items[i]);
    free((void *)items);
    return status;
}

static oxp_status held_from_ort(oxp_tensor **out, runtime *rt, block *holder)
{
    const OrtValue *value = holder->data;
    int present = 0;
    ONNXType kind;
    if (value)
        ORT_TRY(rt, HasValue, value, &present);
    if (!present)
        return tensor_container(out, KIND_NONE, DT_UNKNOWN, NULL, 0);
    ORT_TRY(rt, GetValueType, value, &kind);
    if (kind == ONNX_TYPE_TENSOR)
        return tensor_from_ort(out, rt, holder);
    if (kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP)
        return container_from_ort(out, rt, value, kind == ONNX_TYPE_MAP ? KIND_MAP : KIND_SEQUENCE);
    return error_new(OXP_E_UNSUPPORTED, "sparse and opaque results cannot be read");
}

static void release_value(block *holder)
{
    if (holder->data)
        ((const runtime *)holder->context)->api.ReleaseValue(holder->data);
}

oxp_status value_from_ort(oxp_tensor **out, runtime *rt, OrtValue *value)
{
    *out = NULL;
    block *holder;
    OXP_TRY(block_wrap(&holder, value, 0, release_value, rt));
    oxp_status status = held_from_ort(out, rt, holder);
    block_unref(holder);
    return status;
}
