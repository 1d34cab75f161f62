/* Data sets of arrays, whose first axis counts the samples. */
#include "eval/dataset.h"
#include "io/tensor_file.h"
#include <inttypes.h>

static oxp_status label_in_array(str *out, arena *memory, const oxp_tensor *labels, size_t row)
{
    size_t width = labels->count / (size_t)labels->dims[0];
    if (labels->type == DT_STRING) {
        *out = labels->s[row];
        return OXP_OK;
    }
    /* A row of several values is one-hot. */
    size_t best = 0;
    for (size_t i = 1; i < width; i++)
        if (tensor_double_at(labels, row * width + i) >
            tensor_double_at(labels, row * width + best))
            best = i;
    double label = width > 1 ? (double)best : tensor_double_at(labels, row);
    int64_t number;
    *out = str_of(arena_printf(memory, "%.17g", label));
    if (out->size == 0)
        return error_memory();
    if (!label_number(&number, *out) && label == label)
        return error_new(OXP_E_FORMAT, "label %zu is %g, which is not the number of a class", row,
                         label);
    return OXP_OK;
}

oxp_status dataset_label_from_array(dataset *data, const oxp_tensor *labels)
{
    size_t count = data->samples.count;
    bool fits = labels->kind == KIND_TENSOR && labels->rank >= 1 && labels->rank <= 2 &&
                (size_t)labels->dims[0] == count && labels->count >= count &&
                (labels->type != DT_STRING || labels->count == count);
    if (!fits)
        return error_new(OXP_E_FORMAT, "the labels have the shape %s, but there are %zu samples",
                         SHAPE_OF(labels), count);
    for (size_t i = 0; i < count; i++)
        OXP_TRY(label_in_array(&data->samples.items[i].label_text, &data->memory, labels, i));
    data->labelled = true;
    return OXP_OK;
}

typedef VEC(const named_tensor *) entry_pointers;

/* By its key; else, if one array is left over, the one that has a single value for each sample. */
static size_t find_labels(const entry_pointers *spare, size_t unfed_inputs)
{
    size_t flat = spare->count;
    for (size_t i = 0; i < spare->count; i++) {
        if (label_heading_score(spare->items[i]->name))
            return spare->count > unfed_inputs ? i : spare->count;
        if (spare->items[i]->tensor->rank == 1 || spare->items[i]->name.size == 0)
            flat = i;
    }
    return spare->count == unfed_inputs + 1 && unfed_inputs > 0 ? flat : spare->count;
}

static oxp_status unclear_pairing(const oxp_value *input, const entry_pointers *spare)
{
    buffer keys = {0};
    for (size_t i = 0; i < spare->count; i++)
        buffer_printf(&keys, "%s\"%.*s\"", i ? ", " : "; it holds ",
                      STR_ARG(spare->items[i]->name));
    oxp_status status = error_new(OXP_E_ARGUMENT,
                                  "no array is called \"%.*s\", as the model's "
                                  "input is%s",
                                  STR_ARG(input->name), buffer_text(&keys));
    buffer_free(&keys);
    return status;
}

/* Arrays that no input is named after go to the remaining inputs, where that is beyond doubt. */
static oxp_status pair_spare(dataset *data, const value_list *inputs, const entry_pointers *spare,
                             size_t unfed_inputs)
{
    size_t next = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        if (data->columns[i].array)
            continue;
        if (spare->count != unfed_inputs || (unfed_inputs > 1 && spare->items[next]->name.size > 0))
            return unclear_pairing(inputs->items[i], spare);
        data->columns[i] = (data_column){spare->items[next]->name, spare->items[next]->tensor};
        next++;
    }
    return OXP_OK;
}

static oxp_status count_samples(dataset *data, const value_list *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *array = data->columns[i].array;
        str name = inputs->items[i]->name;
        if (array->kind != KIND_TENSOR || array->rank == 0 || array->dims[0] == 0)
            return error_new(OXP_E_FORMAT, "the array for \"%.*s\" holds no samples",
                             STR_ARG(name));
        if (array->dims[0] != data->columns[0].array->dims[0])
            return error_new(OXP_E_FORMAT,
                             "there are %" PRId64 " samples for \"%.*s\" but %" PRId64
                             " for \"%.*s\"",
                             data->columns[0].array->dims[0], STR_ARG(inputs->items[0]->name),
                             array->dims[0], STR_ARG(name));
    }
    data->samples.count = (size_t)data->columns[0].array->dims[0];
    return ARENA_NEW(&data->samples.items, &data->memory, data->samples.count);
}

static oxp_status pair_arrays(dataset *data, const dataset_options *options,
                              const oxp_tensors *arrays)
{
    const value_list *inputs = &options->inputs;
    OXP_TRY(ARENA_NEW(&data->columns, &data->memory, inputs->count));
    size_t unfed_inputs = inputs->count;
    entry_pointers spare = {0};
    for (size_t k = 0; k < arrays->entries.count; k++) {
        const named_tensor *entry = &arrays->entries.items[k];
        size_t i = 0;
        while (i < inputs->count && !str_equal(inputs->items[i]->name, entry->name))
            i++;
        if (i < inputs->count && !data->columns[i].array) {
            data->columns[i] = (data_column){entry->name, entry->tensor};
            unfed_inputs--;
        } else {
            OXP_TRY(VEC_PUSH(&data->memory, &spare, entry));
        }
    }
    size_t at = find_labels(&spare, unfed_inputs);
    const oxp_tensor *labels = at < spare.count ? spare.items[at]->tensor : NULL;
    for (spare.count -= labels != NULL; at < spare.count; at++)
        spare.items[at] = spare.items[at + 1];
    OXP_TRY(pair_spare(data, inputs, &spare, unfed_inputs));
    OXP_TRY(count_samples(data, inputs));
    for (size_t i = 0; unfed_inputs == 0 && i < spare.count; i++)
        monitor_warn(options->watcher,
                     "the array \"%.*s\" is neither an input nor \"labels\", and "
                     "is not used",
                     STR_ARG(spare.items[i]->name));
    if (source_is_given(options->labels))
        return OXP_OK;
    return labels ? dataset_label_from_array(data, labels) : OXP_OK;
}

oxp_status dataset_from_arrays(dataset *data, const dataset_options *options)
{
    const char *path = options->data.path;
    if (!path)
        return error_context(pair_arrays(data, options, options->data.tensors), "data");
    OXP_TRY(tensor_set_new(&data->arrays));
    OXP_TRY(tensors_read(data->arrays, path, &(read_options){.watcher = options->watcher}));
    return error_context(pair_arrays(data, options, data->arrays), "%s", path);
}
