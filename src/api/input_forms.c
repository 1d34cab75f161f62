#include "api/input_forms.h"

#include "base/file.h"
#include "base/signature.h"
#include "eval/batch.h"
#include "eval/image_input.h"
#include "io/tensor_file.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool path_is_image(const char *path)
{
    block *file = NULL;
    oxp_error_free(block_map_file(&file, path));
    signature kind = file ? signature_of((str){file->data, file->size}) : SIGNATURE_NONE;
    block_unref(file);
    bool raw = str_has_suffix(str_of(path), ".bin") || str_has_suffix(str_of(path), ".raw");
    if (kind == SIGNATURE_PNG || (signature_is_image(kind) && !raw))
        return true;
    return has_image_ending(str_of(path)) && !path_is_folder(path) && kind != SIGNATURE_NPY &&
           kind != SIGNATURE_ZIP;
}

const oxp_value *input_for_image(const oxp_model *model, const run_setup *setup)
{
    size_t unnamed = 0;
    for (size_t i = 0; i < setup->given->entries.count; i++)
        unnamed += setup->given->entries.items[i].name.size == 0;
    const oxp_value *fallback = NULL;
    const oxp_value *input;
    for (size_t i = 0; (input = inputs_at(model, i)); i++) {
        if (tensor_set_find(setup->given, input->name))
            continue;
        if (unnamed > 0) {
            unnamed--;
            continue;
        }
        image_recipe recipe;
        oxp_status unfit = image_recipe_for(&recipe, &(image_options){0}, input, &setup->inputs);
        oxp_error_free(unfit);
        if (!unfit && recipe.has_channel_axis)
            return input;
        fallback = fallback ? fallback : input;
    }
    return fallback;
}

static oxp_status read_image(oxp_tensor **out, const char *path, const image_recipe *recipe)
{
    block *file;
    OXP_TRY(block_map_file(&file, path));
    image picture;
    oxp_tensor *one = NULL;
    oxp_status status = image_decode(&picture, (str){file->data, file->size});
    if (!status)
        status = image_to_tensor(&one, NULL, &picture, recipe);
    if (!status)
        status = batch_of(out, NULL, &one, 1, (size_t)MAX(recipe->batch, 1));
    tensor_unref(one);
    image_free(&picture);
    block_unref(file);
    return error_context(status, "%s", path);
}

oxp_status image_input_read(oxp_tensor **out, const char *path, const oxp_value *input,
                            const oxp_options *options, const input_options *steering,
                            const monitor *watcher)
{
    image_options how;
    image_recipe recipe;
    OXP_TRY(image_options_read(&how, options));
    OXP_TRY(error_context(image_recipe_for(&recipe, &how, input, steering), "%s", path));
    OXP_TRY(read_image(out, path, &recipe));
    image_recipe_warn(&recipe, options_monitor(options));
    buffer steps = {0};
    image_recipe_describe(&steps, &recipe);
    if (recipe.batch > 1)
        buffer_printf(&steps, ", %" PRId64 " times over", recipe.batch);
    if (input)
        monitor_warn(watcher, "%s is prepared for \"%.*s\": %s", path, STR_ARG(input->name),
                     buffer_text(&steps));
    buffer_free(&steps);
    return OXP_OK;
}

bool declare_value(declared_tensor *out, const oxp_value *value, const input_options *steering)
{
    if (!value)
        return false;
    input_shape shape = steered_shape(value, steering);
    *out = (declared_tensor){value->type.dtype, shape.rank};
    memcpy(out->dims, shape.dims, sizeof out->dims);
    return true;
}

typedef struct row_path {
    char file[4096];
    str key;
    int64_t row;
} row_path;

static bool take_file(row_path *out, const char *path, const char *end)
{
    int size = snprintf(out->file, sizeof out->file, "%.*s", (int)(end - path), path);
    return (size_t)size < sizeof out->file && path_exists(out->file);
}

/* A file's name and a key may both hold brackets, so what exists decides where the name ends. */
static bool split_row_path(row_path *out, const char *path)
{
    const char *last = strrchr(path, '[');
    out->key = (str){0};
    if (!last || !str_has_suffix(str_of(path), "]") || path_exists(path) ||
        !str_to_int(&out->row, (str){last + 1, strlen(last) - 2}))
        return false;
    if (take_file(out, path, last))
        return true;
    for (const char *open = strchr(path, '['); open < last; open = strchr(open + 1, '[')) {
        out->key = (str){open + 1, (size_t)(last - open - 2)};
        if (last[-1] == ']' && take_file(out, path, open))
            return true;
    }
    return false;
}

bool path_is_row(const char *path)
{
    row_path parts;
    return split_row_path(&parts, path);
}

static const oxp_tensor *find_array(const oxp_tensors *arrays, str key, const oxp_value *input)
{
    const oxp_tensor *named = tensor_set_find(arrays, key.size ? key : input->name);
    int64_t position = 0;
    bool by_position = key.size == 0 ? arrays->entries.count == 1
                                     : str_starts_with(key, "arr_") &&
                                           str_to_int(&position, (str){key.data + 4, key.size - 4});
    if (named || !by_position || (size_t)position >= arrays->entries.count)
        return named;
    return arrays->entries.items[position].tensor;
}

static oxp_status take_row(oxp_tensor **out, const oxp_tensors *arrays, const row_path *parts,
                           const oxp_value *input)
{
    const oxp_tensor *array = find_array(arrays, parts->key, input);
    if (!array)
        return error_new(OXP_E_ARGUMENT, "no array is called \"%.*s\"; use FILE[KEY][ROW]",
                         STR_ARG(parts->key.size ? parts->key : input->name));
    if (array->kind != KIND_TENSOR || array->type == DT_UNKNOWN || array->rank == 0 ||
        parts->row < 0 || parts->row >= array->dims[0])
        return error_new(OXP_E_ARGUMENT, "an array of shape %s has no row %" PRId64,
                         SHAPE_OF(array), parts->row);
    const value_type *type = &input->type;
    bool batched = rows_form_batches(array, type);
    oxp_tensor *row;
    OXP_TRY(tensor_row(&row, array, (size_t)parts->row, batched));
    int64_t size = batched && type->rank > 0 ? MAX(type->dims[0].size, 1) : 1;
    oxp_status status = batch_of(out, NULL, &row, 1, (size_t)size);
    tensor_unref(row);
    return status;
}

oxp_status row_input_read(oxp_tensor **out, const char *path, const oxp_value *input)
{
    row_path parts;
    if (!split_row_path(&parts, path))
        return error_new(OXP_E_IO, "%s: no such file", path);
    oxp_tensors *arrays;
    OXP_TRY(tensor_set_new(&arrays));
    oxp_status status = tensors_read(arrays, parts.file, NULL);
    if (!status)
        status = error_context(take_row(out, arrays, &parts, input), "%s", parts.file);
    tensor_set_free(arrays);
    return status;
}
