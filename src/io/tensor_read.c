#include "base/shell.h"
#include "base/signature.h"
#include "base/wire.h"
#include "io/folder.h"
#include "io/keys.h"
#include "io/npy.h"
#include "io/pb.h"
#include "io/raw.h"
#include "io/tensor_text.h"
#include "io/test_data.h"
#include <string.h>
#include <strings.h>

/* A process may have only some tens of thousands of mappings, and a folder may have more files. */
#define SMALLEST_MAPPED_FILE 65536

typedef enum file_format {
    FORMAT_UNKNOWN,
    FORMAT_NPY,
    FORMAT_NPZ,
    FORMAT_SAFETENSORS,
    FORMAT_JSON,
    FORMAT_PB,
    FORMAT_RAW,
    FORMAT_TEXT,
} file_format;

typedef struct reading {
    oxp_tensors *out;
    const read_options *options;
    arena memory;
} reading;

static file_format format_by_ending(const char *path)
{
    static const struct {
        const char *ending;
        file_format format;
    } endings[] = {
        {".npy", FORMAT_NPY},   {".npz", FORMAT_NPZ},     {".safetensors", FORMAT_SAFETENSORS},
        {".json", FORMAT_JSON}, {".pb", FORMAT_PB},       {".bin", FORMAT_RAW},
        {".raw", FORMAT_RAW},   {".txt", FORMAT_TEXT},    {".csv", FORMAT_TEXT},
        {".tsv", FORMAT_TEXT},  {".tensor", FORMAT_TEXT},
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (str_has_suffix(str_of(path), endings[i].ending))
            return endings[i].format;
    return FORMAT_UNKNOWN;
}

bool has_text_ending(const char *path)
{
    return format_by_ending(path) == FORMAT_TEXT;
}

static oxp_status refuse_pickle(const char *path, signature kind)
{
    buffer word = {0};
    buffer_add_shell_word(&word, str_of(path));
    oxp_status status = error_new(
        OXP_E_FORMAT,
        "the file is %s, which is never loaded; if PyTorch saved it, convert it with: python -c "
        "'import sys, numpy, torch; t = torch.load(sys.argv[1], \"cpu\", weights_only=True); "
        "t = t if isinstance(t, dict) else {f\"arr_{i}\": x for i, x in enumerate([t] if "
        "torch.is_tensor(t) else t)}; numpy.savez(sys.argv[1] + \".npz\", "
        "**{k: x.numpy(force=True) for k, x in t.items()})' %s",
        signature_text(kind), buffer_text(&word));
    buffer_free(&word);
    return status;
}

/* Raw data can begin with anything, so only a signature that chance cannot explain overrules it. */
static bool overrules_raw(signature kind, str bytes)
{
    const size_t zip_end_size = 22;
    if (kind == SIGNATURE_ZIP)
        return bytes.size >= zip_end_size &&
               memcmp(bytes.data + bytes.size - zip_end_size, "PK\5\6", 4) == 0;
    if (kind == SIGNATURE_SAFETENSORS)
        return memmem(bytes.data, MIN(bytes.size, 4096), "\"data_offsets\"", 14) != NULL;
    return kind == SIGNATURE_NPY || kind == SIGNATURE_PYTORCH || kind == SIGNATURE_LFS_POINTER ||
           kind == SIGNATURE_HTML || kind == SIGNATURE_PNG || kind == SIGNATURE_HDF5;
}

static oxp_status choose_format(file_format *out, const char *path, str bytes)
{
    *out = format_by_ending(path);
    signature kind = signature_of(bytes);
    /* NumPy prints a matrix as it would be in JSON. */
    if (kind == SIGNATURE_NONE ||
        (*out == FORMAT_TEXT && kind == SIGNATURE_JSON && bytes.data[0] == '[') ||
        (*out == FORMAT_RAW && !overrules_raw(kind, bytes)))
        return OXP_OK;
    if (kind == SIGNATURE_NPY)
        *out = FORMAT_NPY;
    else if (kind == SIGNATURE_ZIP)
        *out = FORMAT_NPZ;
    else if (kind == SIGNATURE_SAFETENSORS)
        *out = FORMAT_SAFETENSORS;
    else if (kind == SIGNATURE_JSON)
        *out = FORMAT_JSON;
    else if (kind == SIGNATURE_PYTORCH || kind == SIGNATURE_PICKLE)
        return refuse_pickle(path, kind);
    else
        return error_new(OXP_E_FORMAT, "no tensors here: the file is %s", signature_text(kind));
    return OXP_OK;
}

static oxp_status open_file(block **out, const char *path, bool in_folder)
{
    OXP_TRY(block_map_file(out, path));
    block *mapped = *out;
    if (!in_folder || mapped->size == 0 || mapped->size >= SMALLEST_MAPPED_FILE)
        return OXP_OK;
    oxp_status status = block_new(out, NULL, mapped->size);
    if (!status)
        memcpy((*out)->data, mapped->data, mapped->size);
    block_unref(mapped);
    return status;
}

static oxp_status read_archive(const reading *r, block *file, file_format format)
{
    if (format == FORMAT_NPZ && signature_of(block_bytes(file)) != SIGNATURE_ZIP)
        return error_new(OXP_E_FORMAT, "not a .npz file: the zip signature is missing");
    oxp_tensors *arrays;
    OXP_TRY(tensor_set_new(&arrays));
    oxp_status status;
    if (format == FORMAT_NPZ)
        status = npz_read(arrays, file);
    else if (format == FORMAT_SAFETENSORS)
        status = safetensors_read(arrays, file);
    else
        status = polygraphy_read(arrays, file, r->options->watcher);
    if (!status)
        status = keys_read(r->out, arrays);
    tensor_set_free(arrays);
    return status;
}

/* A ModelProto begins with its IR version, and has the graph where a tensor has its integers. */
static bool is_model(str bytes)
{
    wire_reader fields = wire_read(bytes);
    for (wire_field f; wire_next(&f, &fields);) {
        if (f.number == 2 && f.type == WIRE_VARINT)
            return false;
        if (f.number == 7 && f.type == WIRE_BYTES)
            return bytes.data[0] == 8;
    }
    return false;
}

static oxp_status read_pb(oxp_tensor **out, str *name, const read_options *options, block *file,
                          size_t position)
{
    if (is_model(block_bytes(file)))
        return error_new(OXP_E_FORMAT, "no tensors here: the file is an ONNX model");
    if (!options->kind_at)
        return pb_read_any(out, name, file);
    bool optional = false;
    tensor_kind kind = options->kind_at(options->context, position, &optional);
    return pb_read(out, name, file, kind, optional);
}

static oxp_status read_raw(oxp_tensor **out, block *file)
{
    int64_t size = (int64_t)file->size;
    OXP_TRY(tensor_view(out, file, file->data, DT_UINT8, FORM_STORED, 1, &size));
    (*out)->type = DT_UNKNOWN;
    return OXP_OK;
}

/* Where a file stands in its folder. */
typedef struct placement {
    bool in_folder;
    str name; /* for a tensor that has none of its own */
    size_t position;
} placement;

static oxp_status read_text(oxp_tensor **out, const read_options *options, block *file,
                            placement place)
{
    declared_tensor declared;
    bool known = options->declared &&
                 options->declared(&declared, options->context, place.name, place.position);
    return tensor_text_read(out, options->survey, block_bytes(file), known ? &declared : NULL,
                            options->role == ROLE_OUTPUT);
}

/* A pipe has no ending, and vendors have many. Protobuf's tags are control characters. */
static bool looks_like_numbers(str bytes)
{
    size_t digits = 0, size = MIN(bytes.size, 4096);
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)bytes.data[i];
        if (c < ' ' && c != '\t' && c != '\r' && c != '\n')
            return false;
        digits += c >= '0' && c <= '9';
    }
    return 4 * digits >= size;
}

static oxp_status read_contents(const reading *r, const char *path, block *file, placement place)
{
    file_format format;
    OXP_TRY(choose_format(&format, path, block_bytes(file)));
    oxp_tensor *t = NULL;
    str own_name = {0};
    if (format == FORMAT_NPY) {
        OXP_TRY(npy_read(&t, file, block_bytes(file)));
    } else if (format == FORMAT_RAW) {
        OXP_TRY(read_raw(&t, file));
    } else if (format == FORMAT_TEXT ||
               (format == FORMAT_UNKNOWN && looks_like_numbers(block_bytes(file)))) {
        OXP_TRY(read_text(&t, r->options, file, place));
    } else if (format == FORMAT_PB || format == FORMAT_UNKNOWN) {
        oxp_status status = read_pb(&t, &own_name, r->options, file, place.position);
        if (status && format == FORMAT_UNKNOWN && !is_model(block_bytes(file))) {
            oxp_error_free(status);
            return error_new(OXP_E_FORMAT,
                             "the format is not known; give .npz, .npy, .pb, "
                             ".safetensors, .txt or Polygraphy's .json, or name raw data .bin");
        }
        OXP_TRY(status);
    } else {
        return read_archive(r, file, format);
    }
    /* In the test-data layout a graph that lists an output twice has two files with one name. */
    if (own_name.size == 0 || (place.in_folder && tensor_set_find(r->out, own_name)))
        own_name = place.name;
    return tensor_set_give(r->out, own_name, t);
}

static oxp_status read_file(const reading *r, const char *path, placement place)
{
    if (!path)
        return error_memory();
    OXP_TRY(monitor_tick(r->options->watcher, NULL, 0, 0));
    block *file;
    OXP_TRY(open_file(&file, path, place.in_folder));
    oxp_status status = read_contents(r, path, file, place);
    block_unref(file);
    return error_context(status, "%s", path);
}

/* The N of ROLE_N.pb, or -1. */
static int64_t test_data_position(const char *file, tensor_role role)
{
    size_t prefix = strlen(role_word(role));
    int64_t position;
    bool matches = strncasecmp(file, role_word(role), prefix) == 0 && file[prefix] == '_' &&
                   format_by_ending(file) == FORMAT_PB &&
                   str_to_int(&position, (str){file + prefix + 1, strlen(file) - prefix - 4});
    return matches ? position : -1;
}

static oxp_status read_test_data(reading *r, const char *folder, const path_list *files)
{
    tensor_role role = r->options->role;
    size_t count = 0;
    for (size_t i = 0; i < files->count; i++) {
        int64_t position = test_data_position(files->items[i], role);
        if (position < 0)
            continue;
        if ((size_t)position != count)
            return error_new(OXP_E_FORMAT, "%s holds %s but no %s_%zu.pb", folder, files->items[i],
                             role_word(role), count);
        OXP_TRY(read_file(r, path_join(&r->memory, folder, files->items[i]),
                          (placement){true, .position = count++}));
    }
    if (count == 0 && role == ROLE_OUTPUT)
        return error_new(OXP_E_FORMAT, "%s holds inputs but no output_0.pb", folder);
    if (count == 0)
        monitor_warn(r->options->watcher, "%s holds outputs but no input_0.pb", folder);
    return OXP_OK;
}

static oxp_status read_named_files(size_t *count, reading *r, const char *folder,
                                   const path_list *files)
{
    str_map described = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < files->count; i++) {
            const char *file = files->items[i];
            file_format format = format_by_ending(file);
            if (format != FORMAT_NPY && format != FORMAT_PB && format != FORMAT_RAW)
                continue;
            str name = {file, (size_t)(strrchr(file, '.') - file)};
            /* Where a tensor was dumped twice, the file that knows its type and shape counts. */
            if (pass == 0 && format != FORMAT_RAW)
                OXP_TRY(map_put(&r->memory, &described, name, r));
            else if (pass == 1 && (format != FORMAT_RAW || !map_get(&described, name)))
                OXP_TRY(read_file(r, path_join(&r->memory, folder, file),
                                  (placement){true, name, (*count)++}));
        }
    }
    return OXP_OK;
}

/* A folder may hold logs and lists too. So beside other tensors a text file counts only if it is
 * named after one that is wanted, or if any may be; and one that holds no numbers never does. */
static oxp_status read_text_files(size_t *count, reading *r, const char *folder,
                                  const path_list *files)
{
    const read_options *options = r->options;
    bool alone = *count == 0;
    for (size_t i = 0; i < files->count; i++) {
        const char *file = files->items[i];
        if (format_by_ending(file) != FORMAT_TEXT)
            continue;
        str name = {file, (size_t)(strrchr(file, '.') - file)};
        declared_tensor unused;
        bool wanted =
            options->declared && options->declared(&unused, options->context, name, SIZE_MAX);
        if (tensor_set_find(r->out, name) ||
            !(alone || wanted || (!options->declared && options->survey)))
            continue;
        oxp_status status =
            read_file(r, path_join(&r->memory, folder, file), (placement){true, name, *count});
        *count += !status;
        if (wanted || !error_is(status, OXP_E_FORMAT))
            OXP_TRY(status);
        if (status)
            monitor_warn(options->watcher, "%s; it is skipped", oxp_error_message(status));
        oxp_error_free(status);
    }
    return OXP_OK;
}

/* Polygraphy saves a run to a folder as one numbered file for each iteration. */
static oxp_status read_first_iteration(reading *r, const char *folder, const path_list *files)
{
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < files->count; i++) {
        const char *file = files->items[i];
        size_t digits = strspn(file, "0123456789");
        if (digits > 0 && strcasecmp(file + digits, ".json") == 0 && count++ == 0)
            first = file;
    }
    if (!first)
        return error_new(OXP_E_FORMAT, "%s holds no .npy, .pb, .bin, .raw or .txt files%s", folder,
                         files->count ? "; name any other file itself, not its folder" : "");
    if (count > 1)
        monitor_warn(r->options->watcher, "%s holds %zu iterations; only the first is used", folder,
                     count);
    return read_file(r, path_join(&r->memory, folder, first), (placement){0});
}

static bool is_test_data(const path_list *files)
{
    for (size_t i = 0; i < files->count; i++)
        if (test_data_position(files->items[i], ROLE_INPUT) >= 0 ||
            test_data_position(files->items[i], ROLE_OUTPUT) >= 0)
            return true;
    return false;
}

static oxp_status read_folder(reading *r, const char *folder)
{
    path_list files;
    OXP_TRY(folder_list(&files, &r->memory, folder));
    if (is_test_data(&files))
        return read_test_data(r, folder, &files);
    const char *first_set = path_join(&r->memory, folder, "test_data_set_0");
    const char *second_set = path_join(&r->memory, folder, "test_data_set_1");
    if (!first_set || !second_set)
        return error_memory();
    if (path_is_folder(first_set)) {
        if (path_is_folder(second_set))
            monitor_warn(r->options->watcher,
                         "%s holds several data sets; only test_data_set_0 "
                         "is used",
                         folder);
        folder = first_set;
        OXP_TRY(folder_list(&files, &r->memory, folder));
        if (is_test_data(&files))
            return read_test_data(r, folder, &files);
    }
    size_t count = 0;
    OXP_TRY(read_named_files(&count, r, folder, &files));
    OXP_TRY(read_text_files(&count, r, folder, &files));
    return count > 0 ? OXP_OK : read_first_iteration(r, folder, &files);
}

oxp_status tensors_read(oxp_tensors *out, const char *path, const read_options *options)
{
    static const read_options defaults = {0};
    reading r = {out, options ? options : &defaults};
    oxp_status status = path_is_folder(path)
                            ? read_folder(&r, path)
                            : read_file(&r, path, (placement){.position = out->entries.count});
    arena_free(&r.memory);
    return status;
}

oxp_status tensor_from_raw(oxp_tensor **out, const oxp_tensor *raw, dtype type, int rank,
                           const int64_t *dims)
{
    if (type == DT_UNKNOWN || type == DT_STRING)
        return error_new(OXP_E_ARGUMENT, "a raw file can only stand for a tensor of numbers");
    size_t count;
    OXP_TRY(shape_count(&count, rank, dims));
    size_t size = dtype_stored_size(type, count);
    dtype likely =
        size != raw->count && count ? raw_type_that_fits(raw, raw->count, type, count) : DT_UNKNOWN;
    if (size != raw->count)
        return error_new(OXP_E_ARGUMENT, "the raw file has %zu bytes, but %s%s needs %zu%s%s",
                         raw->count, dtype_name(type), shape_text(rank, dims).text, size,
                         likely ? "; it is likely " : "", likely ? dtype_name(likely) : "");
    return tensor_view(out, raw->owner, raw->data, type, FORM_STORED, rank, dims);
}
