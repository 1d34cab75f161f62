#include "io/formats.h"
#include "io/json_name.h"
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#define METADATA_KEY "__metadata__"
#define MAX_HEADER_SIZE 100000000 /* the format's own limit */

static const char *const type_names[DT_COUNT] = {
    [DT_BOOL] = "BOOL",
    [DT_UINT8] = "U8",
    [DT_UINT16] = "U16",
    [DT_UINT32] = "U32",
    [DT_UINT64] = "U64",
    [DT_INT8] = "I8",
    [DT_INT16] = "I16",
    [DT_INT32] = "I32",
    [DT_INT64] = "I64",
    [DT_FLOAT16] = "F16",
    [DT_BFLOAT16] = "BF16",
    [DT_FLOAT32] = "F32",
    [DT_FLOAT64] = "F64",
    [DT_COMPLEX64] = "C64",
    [DT_FLOAT8E4M3FN] = "F8_E4M3",
    [DT_FLOAT8E4M3FNUZ] = "F8_E4M3FNUZ",
    [DT_FLOAT8E5M2] = "F8_E5M2",
    [DT_FLOAT8E5M2FNUZ] = "F8_E5M2FNUZ",
    [DT_FLOAT8E8M0] = "F8_E8M0",
    [DT_FLOAT4E2M1] = "F4",
};

static oxp_status type_named(dtype *out, const char *name)
{
    for (*out = 0; *out < DT_COUNT; (*out)++)
        if (type_names[*out] && strcmp(type_names[*out], name) == 0)
            return OXP_OK;
    return error_new(OXP_E_UNSUPPORTED, "the element type \"%s\" is not supported", name);
}

static oxp_status read_entry(oxp_tensor **out, json_t *entry, block *file, str data)
{
    const char *type_name;
    json_t *shape;
    json_int_t begin;
    json_int_t end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type_name, "shape", &shape,
                    "data_offsets", &begin, &end) != 0 ||
        !json_is_array(shape) || begin < 0 || end < begin)
        return error_new(OXP_E_FORMAT, "its entry in the safetensors header is damaged");
    dtype type;
    OXP_TRY(type_named(&type, type_name));
    if (json_array_size(shape) > MAX_RANK)
        return error_new(OXP_E_LIMIT, "the tensor has more than %d dimensions", MAX_RANK);
    int rank = (int)json_array_size(shape);
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        dims[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    size_t count;
    OXP_TRY(shape_count(&count, rank, dims));
    size_t size = dtype_stored_size(type, count);
    if ((uint64_t)(end - begin) != size)
        return error_new(OXP_E_FORMAT, "it has %lld bytes, but %s%s needs %zu", end - begin,
                         dtype_name(type), shape_text(rank, dims).text, size);
    if ((uint64_t)end > data.size)
        return error_new(OXP_E_FORMAT,
                         "the file is cut short: the tensor ends %" PRIu64 " bytes past its end",
                         (uint64_t)end - data.size);
    return tensor_view(out, file, data.data + begin, type, FORM_STORED, rank, dims);
}

static oxp_status read_entries(oxp_tensors *out, json_t *header, block *file, str data)
{
    const char *key;
    json_t *entry;
    json_object_foreach(header, key, entry)
    {
        if (strcmp(key, METADATA_KEY) == 0)
            continue;
        oxp_tensor *t = NULL;
        OXP_TRY(error_context(read_entry(&t, entry, file, data), "\"%s\"", key));
        OXP_TRY(tensor_set_give(out, str_of(key), t));
    }
    return OXP_OK;
}

oxp_status safetensors_read(oxp_tensors *out, block *file)
{
    const char *bytes = file->data;
    uint64_t size = 0;
    if (file->size >= sizeof size)
        memcpy(&size, bytes, sizeof size);
    if (size > MAX_HEADER_SIZE)
        return error_new(OXP_E_FORMAT, "not a safetensors file: it does not begin with a header");
    if (sizeof size + size > file->size)
        return error_new(OXP_E_FORMAT, "the file is cut short, inside its safetensors header");
    json_error_t error;
    json_t *header = json_loadb(bytes + sizeof size, size, JSON_REJECT_DUPLICATES, &error);
    str data = {bytes + sizeof size + size, file->size - sizeof size - size};
    oxp_status status = json_is_object(header)
                            ? read_entries(out, header, file, data)
                            : error_new(OXP_E_FORMAT, "the safetensors header is damaged (%s)",
                                        header ? "it is a list" : error.text);
    json_decref(header);
    return status;
}

/* The header comes first but is known last, so the elements wait in a nameless file. */
typedef struct waiting_tensor {
    const char *description; /* its entry in the header, up to the offsets */
    size_t alignment;
    uint64_t waits_at, size, goes_to;
} waiting_tensor;

typedef struct spool {
    out_file *file;
    VEC(waiting_tensor) tensors;
} spool;

static oxp_status begin(tensor_writer *w)
{
    spool *s;
    OXP_TRY(ARENA_NEW(&s, &w->memory, 1));
    w->state = s;
    const char *folder = path_folder(&w->memory, w->path);
    return folder ? out_file_open_spool(&s->file, folder) : error_memory();
}

static oxp_status describe(const char **out, arena *memory, str key, const oxp_tensor *t)
{
    if (!type_names[t->type] || (t->type == DT_FLOAT4E2M1 && t->count % 2 != 0))
        return error_new(OXP_E_UNSUPPORTED, "safetensors cannot hold %s%s; write .npz instead",
                         dtype_name(t->type), SHAPE_OF(t));
    if (str_is(key, METADATA_KEY))
        return error_new(OXP_E_UNSUPPORTED, "safetensors reserves this name; write .npz instead");
    buffer b = {0};
    oxp_status status = put_json_name(&b, key);
    buffer_printf(&b, ":{\"dtype\":\"%s\",\"shape\":[", type_names[t->type]);
    for (int axis = 0; axis < t->rank; axis++)
        buffer_printf(&b, "%s%" PRId64, axis ? "," : "", t->dims[axis]);
    *out = b.failed ? NULL : arena_copy(memory, b.data, b.size);
    buffer_free(&b);
    return status || *out ? status : error_memory();
}

static oxp_status add(tensor_writer *w, str key, const oxp_tensor *t, bool optional)
{
    (void)optional;
    spool *s = w->state;
    waiting_tensor waiting = {.waits_at = out_file_size(s->file)};
    OXP_TRY(describe(&waiting.description, &w->memory, key, t));
    waiting.alignment = dtype_stored_size(t->type, 1);
    waiting.size = dtype_stored_size(t->type, t->count);
    OXP_TRY(VEC_PUSH(&w->memory, &s->tensors, waiting));
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, w->cache, t, FORM_STORED));
    oxp_status status = out_file_write(s->file, stored->data, waiting.size);
    tensor_unref(stored);
    return status;
}

static oxp_status write_header(out_file *file, const spool *s)
{
    buffer header = {0};
    buffer_putc(&header, '{');
    for (size_t i = 0; i < s->tensors.count; i++) {
        const waiting_tensor *t = &s->tensors.items[i];
        buffer_printf(&header, "%s%s],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", i ? "," : "",
                      t->description, t->goes_to, t->goes_to + t->size);
    }
    buffer_printf(&header, "}%*s", (int)(7 - header.size % 8), "");
    uint64_t size = header.size;
    oxp_status status = size > MAX_HEADER_SIZE
                            ? error_new(OXP_E_LIMIT, "too many names for a safetensors header")
                            : out_file_write(file, &size, sizeof size);
    if (!status)
        status = out_file_write_buffer(file, &header);
    buffer_free(&header);
    return status;
}

/* The format allows no padding, so the widest elements go first, which aligns them all. */
static oxp_status finish(tensor_writer *w)
{
    spool *s = w->state;
    const waiting_tensor **order;
    OXP_TRY(ARENA_NEW(&order, &w->memory, s->tensors.count));
    size_t placed = 0;
    uint64_t offset = 0;
    for (size_t alignment = 8; alignment > 0; alignment /= 2) {
        for (size_t i = 0; i < s->tensors.count; i++) {
            waiting_tensor *t = &s->tensors.items[i];
            if (t->alignment != alignment)
                continue;
            t->goes_to = offset;
            offset += t->size;
            order[placed++] = t;
        }
    }
    OXP_TRY(write_header(w->file, s));
    for (size_t i = 0; i < placed; i++)
        OXP_TRY(out_file_take(w->file, s->file, order[i]->waits_at, order[i]->size));
    return OXP_OK;
}

static void release(tensor_writer *w)
{
    spool *s = w->state;
    out_file_abandon(s->file);
}

const writer_format safetensors_format = {
    ".safetensors", .archive = true,  .begin = begin,
    .add = add,     .finish = finish, .release = release,
};
