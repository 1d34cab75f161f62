#include "api/job.h"
#include "io/elements.h"
#include "io/tensor_file.h"
#include <onnxprobe/tensor.h>
#include <stdlib.h>
#include <string.h>

_Static_assert((int)OXP_KIND_NONE == (int)KIND_NONE && (int)OXP_ROLE_OUTPUT == (int)ROLE_OUTPUT,
               "the public numbers are the internal ones");

typedef struct lender {
    oxp_release_fn release;
    void *context;
} lender;

static void give_back(block *b)
{
    lender *from = b->context;
    if (from->release)
        from->release(from->context);
    free(from);
}

oxp_status oxp_tensor_wrap(oxp_tensor **out, const char *type, int rank, const int64_t *dims,
                           const void *data, size_t size, oxp_release_fn release, void *context)
{
    *out = NULL;
    dtype element = dtype_from_name(str_of(type));
    if (element == DT_UNKNOWN || element == DT_STRING)
        return error_new(OXP_E_ARGUMENT, "\"%.*s\" is not one of ONNX's types of number",
                         STR_ARG(str_of(type)));
    size_t count;
    OXP_TRY(shape_count(&count, rank, dims));
    if (size != count * element_size(element))
        return error_new(OXP_E_ARGUMENT, "%s%s needs %zu bytes, not %zu", type,
                         shape_text(rank, dims).text, count * element_size(element), size);
    lender *from = calloc(1, sizeof *from);
    if (!from)
        return error_memory();
    block *owner;
    oxp_status status = block_wrap(&owner, (void *)data, size, give_back, from);
    if (status) {
        free(from);
        return status;
    }
    status = tensor_from_elements(out, owner, data, element, rank, dims);
    if (!status)
        *from = (lender){release, context};
    block_unref(owner);
    return status;
}

oxp_status oxp_tensor_from_strings(oxp_tensor **out, int rank, const int64_t *dims,
                                   const char *const *strings, const size_t *sizes)
{
    *out = NULL;
    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, DT_STRING, FORM_WIDE, rank, dims));
    for (size_t i = 0; i < t->count; i++)
        t->s[i] = (str){strings[i], sizes[i]};
    oxp_status status = tensor_own_strings(t);
    if (status)
        tensor_unref(t);
    else
        *out = t;
    return status;
}

oxp_status oxp_tensor_from_items(oxp_tensor **out, oxp_kind kind, const oxp_tensor *const *items,
                                 size_t count)
{
    *out = NULL;
    if (kind == OXP_KIND_MAP && !tensors_form_map(items, count))
        return error_new(OXP_E_ARGUMENT, "a map needs a vector of integer or string keys, and a "
                                         "vector with as many values");
    if (kind != OXP_KIND_SEQUENCE && kind != OXP_KIND_MAP && (kind != OXP_KIND_NONE || count > 0))
        return error_new(OXP_E_ARGUMENT, "only a sequence or a map has items");
    dtype type = count > 0 ? items[count - 1]->type : DT_UNKNOWN;
    return tensor_container(out, (tensor_kind)kind, type, items, count);
}

void oxp_tensor_free(oxp_tensor *tensor)
{
    tensor_unref(tensor);
}

oxp_kind oxp_tensor_kind(const oxp_tensor *tensor)
{
    return (oxp_kind)tensor->kind;
}

const char *oxp_tensor_type(const oxp_tensor *tensor)
{
    return dtype_name(tensor->type);
}

int oxp_tensor_rank(const oxp_tensor *tensor)
{
    return tensor->rank;
}

const int64_t *oxp_tensor_dims(const oxp_tensor *tensor)
{
    return tensor->dims;
}

size_t oxp_tensor_count(const oxp_tensor *tensor)
{
    return tensor->count;
}

oxp_status oxp_tensor_data(const void **data, size_t *size, oxp_tensor **keeper,
                           const oxp_tensor *tensor)
{
    *keeper = NULL;
    if (tensor->kind != KIND_TENSOR || tensor->type == DT_STRING)
        return error_new(OXP_E_ARGUMENT, "only a tensor of numbers has plain data");
    OXP_TRY(block_require_unchanged(tensor->owner));
    oxp_tensor *elements;
    OXP_TRY(tensor_to_elements(&elements, NULL, tensor));
    *size = tensor_bytes(elements);
    oxp_status status = OXP_OK;
    if (*size > 0 && (uintptr_t)elements->data % element_size(tensor->type) == 0) {
        *keeper = tensor_ref(elements);
    } else {
        status = tensor_new(keeper, NULL, elements->type, FORM_STORED, tensor->rank, tensor->dims);
        if (!status && *size > 0)
            memcpy((*keeper)->data, elements->data, *size);
    }
    *data = status ? NULL : (*keeper)->data;
    tensor_unref(elements);
    return status;
}

const char *oxp_tensor_string(const oxp_tensor *tensor, size_t index, size_t *size)
{
    *size = 0;
    if (tensor->kind != KIND_TENSOR || tensor->type != DT_STRING || index >= tensor->count)
        return NULL;
    *size = tensor->s[index].size;
    return *size > 0 ? tensor->s[index].data : "";
}

const oxp_tensor *oxp_tensor_item(const oxp_tensor *tensor, size_t index)
{
    return tensor->kind != KIND_TENSOR && index < tensor->count ? tensor->items[index] : NULL;
}

oxp_status oxp_tensors_new(oxp_tensors **out)
{
    return tensor_set_new(out);
}

void oxp_tensors_free(oxp_tensors *tensors)
{
    tensor_set_free(tensors);
}

oxp_status oxp_tensors_add(oxp_tensors *tensors, const char *name, size_t name_size,
                           const oxp_tensor *tensor)
{
    return tensor_set_add(tensors, (str){name, name_size}, tensor);
}

size_t oxp_tensors_count(const oxp_tensors *tensors)
{
    return tensors->entries.count;
}

const char *oxp_tensors_name(const oxp_tensors *tensors, size_t index, size_t *size)
{
    str name = index < tensors->entries.count ? tensors->entries.items[index].name : (str){0};
    if (size)
        *size = name.size;
    return name.data;
}

const oxp_tensor *oxp_tensors_at(const oxp_tensors *tensors, size_t index)
{
    return index < tensors->entries.count ? tensors->entries.items[index].tensor : NULL;
}

const oxp_tensor *oxp_tensors_find(const oxp_tensors *tensors, const char *name, size_t name_size)
{
    return tensor_set_find(tensors, (str){name, name_size});
}

oxp_status oxp_tensors_read(oxp_tensors **out, const char *path, oxp_role role)
{
    *out = NULL;
    oxp_tensors *tensors;
    OXP_TRY(tensor_set_new(&tensors));
    oxp_status status = tensors_read(tensors, path, &(read_options){(tensor_role)role});
    if (status) {
        tensor_set_free(tensors);
        return status;
    }
    for (size_t i = 0; i < tensors->entries.count; i++) {
        oxp_tensor *t = tensors->entries.items[i].tensor;
        if (t->kind == KIND_TENSOR && t->type == DT_UNKNOWN)
            t->type = DT_UINT8;
    }
    *out = tensors;
    return OXP_OK;
}

oxp_status oxp_tensors_write(const oxp_tensors *tensors, const char *path, oxp_role role)
{
    for (size_t i = 0; i < tensors->entries.count; i++)
        OXP_TRY(block_require_unchanged(tensors->entries.items[i].tensor->owner));
    tensor_writer *writer;
    OXP_TRY(tensor_writer_open(&writer, path, (tensor_role)role));
    for (size_t i = 0; i < tensors->entries.count; i++) {
        const named_tensor *entry = &tensors->entries.items[i];
        oxp_status status = tensor_writer_add(writer, entry->name, entry->tensor, false);
        if (status) {
            tensor_writer_abandon(writer);
            return status;
        }
    }
    return tensor_writer_commit(writer);
}
