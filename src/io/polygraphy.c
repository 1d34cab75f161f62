/* The JSON of Polygraphy's --save-inputs and --save-outputs, whose arrays are .npy files in base64.
 */
#include "base/base64.h"
#include "io/formats.h"
#include "io/json_name.h"
#include "io/json_text.h"
#include "io/npy.h"

/* Bytes that are encoded at a time; a multiple of three. */
#define ENCODE_STEP 12288

static oxp_status read_array(oxp_tensor **out, const json_t *value)
{
    const json_t *lazy = json_object_get(value, "values");
    value = lazy ? lazy : value;
    if (json_object_get(value, "tensor"))
        return error_new(OXP_E_FORMAT, "it is a pickled PyTorch tensor, which is never loaded; "
                                       "save NumPy arrays instead");
    const json_t *array = json_object_get(value, "array");
    if (!json_is_string(array))
        return error_new(OXP_E_FORMAT, "not an array as Polygraphy saves it");
    str text = {json_string_value(array), json_string_length(array)};
    block *bytes;
    OXP_TRY(block_new(&bytes, NULL, text.size / 4 * 3 + 3));
    size_t size;
    oxp_status status = base64_decode(&size, bytes->data, text)
                            ? npy_read(out, bytes, (str){bytes->data, size})
                            : error_new(OXP_E_FORMAT, "its base64 text is damaged");
    block_unref(bytes);
    return status;
}

static json_t *first_of(const json_t *list, const char *what, const monitor *watcher,
                        const block *file)
{
    if (json_array_size(list) > 1)
        monitor_warn(watcher, "%s holds %zu %s; only the first is used",
                     file->path ? path_base(file->path) : "the file", json_array_size(list), what);
    return json_array_get(list, 0);
}

/* The object that maps names to arrays, or NULL. */
static json_t *find_arrays(json_t *root, const monitor *watcher, const block *file)
{
    const json_t *runs = json_object_get(root, "lst");
    if (json_is_array(runs)) {
        const json_t *iterations = json_array_get(first_of(runs, "runners", watcher, file), 1);
        return json_object_get(first_of(iterations, "iterations", watcher, file), "outputs");
    }
    if (json_object_get(root, "runner_name"))
        return json_object_get(root, "outputs");
    return json_is_array(root) ? first_of(root, "iterations", watcher, file) : root;
}

static oxp_status read_arrays(oxp_tensors *out, json_t *arrays)
{
    if (!json_is_object(arrays))
        return error_new(OXP_E_FORMAT, "the JSON is not that of Polygraphy's --save-inputs or "
                                       "--save-outputs");
    const char *key;
    json_t *value;
    json_object_foreach(arrays, key, value)
    {
        oxp_tensor *t = NULL;
        OXP_TRY(error_context(read_array(&t, value), "\"%s\"", key));
        OXP_TRY(tensor_set_give(out, str_of(key), t));
    }
    return OXP_OK;
}

oxp_status polygraphy_read(oxp_tensors *out, block *file, const monitor *watcher)
{
    arena scratch = {0};
    str text;
    json_t *root = NULL;
    oxp_status status = text_decode(&text, &scratch, block_bytes(file));
    if (!status)
        status = json_parse(&root, text);
    arena_free(&scratch);
    if (!status)
        status = read_arrays(out, find_arrays(root, watcher, file));
    json_decref(root);
    return status;
}

static oxp_status write_text(tensor_writer *w, const char *for_inputs, const char *for_outputs)
{
    const char *text = w->role == ROLE_INPUT ? for_inputs : for_outputs;
    return out_file_write(w->file, text, strlen(text));
}

static oxp_status write_base64(out_file *file, str bytes)
{
    for (size_t at = 0; at < bytes.size; at += ENCODE_STEP) {
        char text[BASE64_SIZE(ENCODE_STEP)];
        str piece = {bytes.data + at, MIN(bytes.size - at, (size_t)ENCODE_STEP)};
        base64_encode(text, piece);
        OXP_TRY(out_file_write(file, text, BASE64_SIZE(piece.size)));
    }
    return OXP_OK;
}

static oxp_status write_array(out_file *file, npy_file *array)
{
    /* Padding may come only at the end, so the head borrows the bytes that fill its last group. */
    for (; array->head.size % 3 != 0 && array->body.size > 0; array->body.size--) {
        buffer_putc(&array->head, *array->body.data++);
        OXP_TRY(buffer_status(&array->head));
    }
    OXP_TRY(write_base64(file, buffer_str(&array->head)));
    return write_base64(file, array->body);
}

static oxp_status begin(tensor_writer *w)
{
    return write_text(w, "[{", "{\"lst\": [[\"onnxprobe\", [{\"outputs\": {");
}

static oxp_status add(tensor_writer *w, str key, const oxp_tensor *t, bool optional)
{
    (void)optional;
    buffer opening = {0};
    buffer_puts(&opening, w->count ? ",\n" : "\n");
    npy_file array;
    oxp_status status = npy_encode(&array, w->cache, t);
    if (!status)
        status = put_json_name(&opening, key);
    buffer_puts(&opening,
                w->role == ROLE_INPUT ? ": {\"array\": \"" : ": {\"values\": {\"array\": \"");
    if (!status)
        status = out_file_write_buffer(w->file, &opening);
    if (!status)
        status = write_array(w->file, &array);
    npy_file_free(&array);
    buffer_free(&opening);
    OXP_TRY(status);
    return write_text(
        w, "\", \"polygraphy_class\": \"ndarray\"}",
        "\", \"polygraphy_class\": \"ndarray\"}, \"polygraphy_class\": \"LazyArray\"}");
}

static oxp_status finish(tensor_writer *w)
{
    return write_text(w, "\n}]\n",
                      "\n}, \"runtime\": null, \"runner_name\": \"onnxprobe\", "
                      "\"polygraphy_class\": \"IterationResult\"}]]], "
                      "\"polygraphy_class\": \"RunResults\"}\n");
}

const writer_format polygraphy_format = {
    ".json", .archive = true, .begin = begin, .add = add, .finish = finish,
};
