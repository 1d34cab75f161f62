#include "io/keys.h"
#include "io/npy.h"
#include "io/pb.h"
#include "io/test_data.h"
#include <stdlib.h>
#include <string.h>

static oxp_status add_npy(tensor_writer *w, str name, const oxp_tensor *t, bool optional)
{
    (void)name;
    (void)optional;
    npy_file array;
    oxp_status status = npy_encode(&array, w->cache, t);
    if (!status)
        status = out_file_write_buffer(w->file, &array.head);
    if (!status)
        status = out_file_write(w->file, array.body.data, array.body.size);
    npy_file_free(&array);
    return status;
}

static oxp_status add_pb(tensor_writer *w, str name, const oxp_tensor *t, bool optional)
{
    return pb_write(w->file, w->cache, name, t, optional);
}

static oxp_status add_raw(tensor_writer *w, str name, const oxp_tensor *t, bool optional)
{
    (void)name;
    (void)optional;
    if (t->kind != KIND_TENSOR || t->type == DT_STRING)
        return error_new(OXP_E_ARGUMENT, "a raw file holds only a tensor of numbers; write .npz "
                                         "or .pb instead");
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, w->cache, t, FORM_STORED));
    oxp_status status = out_file_write(w->file, stored->data, tensor_bytes(stored));
    tensor_unref(stored);
    return status;
}

static const writer_format npy_format = {".npy", .single = true, .add = add_npy};
static const writer_format pb_format = {".pb", .single = true, .add = add_pb};
static const writer_format bin_format = {".bin", .single = true, .add = add_raw};
static const writer_format raw_format = {".raw", .single = true, .add = add_raw};

static const writer_format *format_for(const char *path)
{
    static const writer_format *const formats[] = {
        &npz_format, &npy_format,         &pb_format,         &bin_format,
        &raw_format, &safetensors_format, &polygraphy_format, &test_data_format,
    };
    if (path_is_folder(path))
        return &test_data_format;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (str_has_suffix(str_of(path), formats[i]->ending))
            return formats[i];
    if (path_is_stream(path))
        return &npz_format;
    bool new_folder = *path && !strchr(path_base(path), '.') && !path_exists(path);
    return new_folder ? &test_data_format : NULL;
}

static oxp_status start(tensor_writer *w, const char *path)
{
    w->path = arena_copy(&w->memory, path, strlen(path));
    if (!w->path)
        return error_memory();
    OXP_TRY(block_cache_new(&w->cache));
    OXP_TRY(w->format == &test_data_format ? test_data_may_write(&w->memory, path, w->role)
                                           : out_file_open(&w->file, path));
    return w->format->begin ? error_context(w->format->begin(w), "%s", path) : OXP_OK;
}

oxp_status tensor_writer_open(tensor_writer **out, const char *path, tensor_role role)
{
    *out = NULL;
    const writer_format *format = format_for(path);
    if (!format)
        return error_new(OXP_E_ARGUMENT,
                         "%s: the ending names no format; use .npz, .npy, .pb, "
                         ".safetensors, .json or .bin, or end with / for a folder",
                         path);
    tensor_writer *w = calloc(1, sizeof *w);
    if (!w)
        return error_memory();
    w->format = format;
    w->role = role;
    oxp_status status = start(w, path);
    if (status)
        tensor_writer_abandon(w);
    else
        *out = w;
    return status;
}

oxp_status tensor_writer_add(tensor_writer *writer, str name, const oxp_tensor *tensor,
                             bool optional)
{
    const writer_format *format = writer->format;
    oxp_status status;
    if (format->single && writer->count > 0) {
        status = error_new(OXP_E_ARGUMENT,
                           "a %s file holds one tensor, and this is the second; "
                           "write .npz or a folder instead",
                           format->ending);
    } else if (format->archive) {
        status = keys_write(writer, name, tensor);
    } else {
        status = format->add(writer, name, tensor, optional);
        writer->count++;
    }
    writer->failed = writer->failed || status;
    return error_context(status, "%s: \"%.*s\"", writer->path, STR_ARG(name));
}

static oxp_status finish(tensor_writer *w)
{
    if (w->failed)
        return error_new(OXP_E_IO, "not written, because one of its tensors could not be");
    if (w->format->single && w->count == 0)
        return error_new(OXP_E_ARGUMENT, "there is no tensor to write");
    return w->format->finish ? w->format->finish(w) : OXP_OK;
}

oxp_status tensor_writer_commit(tensor_writer *writer)
{
    oxp_status status = error_context(finish(writer), "%s", writer->path);
    if (!status && writer->file) {
        status = out_file_commit(writer->file);
        writer->file = NULL;
    }
    tensor_writer_abandon(writer);
    return status;
}

oxp_status tensor_writer_commit_held(tensor_writer **writer)
{
    tensor_writer *taken = *writer;
    *writer = NULL;
    return taken ? tensor_writer_commit(taken) : OXP_OK;
}

void tensor_writer_abandon(tensor_writer *writer)
{
    if (!writer)
        return;
    if (writer->state)
        writer->format->release(writer);
    out_file_abandon(writer->file);
    if (writer->cache)
        block_cache_free(writer->cache);
    arena_free(&writer->memory);
    free(writer);
}
