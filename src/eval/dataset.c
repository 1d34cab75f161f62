/* Which kind of data set a path is, and the numbers that its labels stand for. */
#include "eval/dataset.h"

#include "base/file.h"
#include "base/signature.h"
#include "io/tensor_file.h"
#include "io/unicode.h"
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool holds_tensors(const char *path, signature kind)
{
    return kind == SIGNATURE_NPY || kind == SIGNATURE_ZIP || kind == SIGNATURE_SAFETENSORS ||
           kind == SIGNATURE_PYTORCH || kind == SIGNATURE_PICKLE ||
           str_has_suffix(str_of(path), ".pb");
}

static oxp_status read_text(str *out, dataset *data, const char *path)
{
    *out = (str){0};
    block *file;
    OXP_TRY(block_map_file(&file, path));
    str bytes = {file->data, file->size};
    str name = str_of(path);
    signature kind = signature_of(bytes);
    oxp_status status = OXP_OK;
    if (str_has_suffix(name, ".xlsx") || str_has_suffix(name, ".xls") ||
        str_has_suffix(name, ".ods"))
        status = error_new(OXP_E_FORMAT, "this is a workbook; save the sheet as CSV");
    else if (str_has_suffix(name, ".zip"))
        status = error_new(OXP_E_FORMAT, "this is a zip archive; unpack it, and give the folder");
    else if ((kind == SIGNATURE_NONE || kind == SIGNATURE_JSON) && !holds_tensors(path, kind))
        status = text_decode(out, &data->memory, bytes);
    else if (!holds_tensors(path, kind))
        status = error_new(OXP_E_FORMAT, "a list or arrays were expected, but the file is %s",
                           signature_text(kind));
    block_unref(file);
    return error_context(status, "%s", path);
}

oxp_status dataset_text(str *out, dataset *data, const char *path)
{
    str *text = map_get(&data->texts, str_of(path));
    if (!text) {
        OXP_TRY(ARENA_NEW(&text, &data->memory, 1));
        OXP_TRY(read_text(text, data, path));
        OXP_TRY(map_put(&data->memory, &data->texts, str_of(path), text));
    }
    *out = *text;
    return OXP_OK;
}

oxp_status dataset_adopt_classes(dataset *data, const label_list *list)
{
    if (data->classes.names.count > 0 || list->one_hot_names.count == 0)
        return OXP_OK;
    return class_list_of(&data->classes, &data->memory, list->one_hot_names.items,
                         list->one_hot_names.count);
}

static oxp_status label_from_tensors(dataset *data, const oxp_tensors *tensors)
{
    for (size_t i = 0; i < tensors->entries.count; i++) {
        const named_tensor *entry = &tensors->entries.items[i];
        if (tensors->entries.count == 1 || label_heading_score(entry->name))
            return dataset_label_from_array(data, entry->tensor);
    }
    return error_new(OXP_E_FORMAT, "none of its %zu arrays is called \"labels\"",
                     tensors->entries.count);
}

oxp_status dataset_label_in_order(dataset *data, data_source labels)
{
    if (labels.tensors)
        return label_from_tensors(data, labels.tensors);
    str text;
    OXP_TRY(dataset_text(&text, data, labels.path));
    if (!text.data) {
        OXP_TRY(tensor_set_new(&data->label_arrays));
        OXP_TRY(tensors_read(data->label_arrays, labels.path, NULL));
        return error_context(label_from_tensors(data, data->label_arrays), "%s", labels.path);
    }
    label_list list;
    OXP_TRY(error_context(list_as_table(&text, &data->memory, text), "%s", labels.path));
    OXP_TRY(error_context(list_of_labels(&list, &data->memory, text, data->samples.count), "%s",
                          labels.path));
    for (size_t i = 0; i < data->samples.count; i++)
        data->samples.items[i].label_text = list.entries.items[i].label;
    data->labelled = true;
    return dataset_adopt_classes(data, &list);
}

static oxp_status read_samples(dataset *data, const dataset_options *options)
{
    const char *path = options->data.path;
    if (path && path_is_folder(path))
        return dataset_from_folder(data, options);
    str text = {0};
    if (path)
        OXP_TRY(dataset_text(&text, data, path));
    if (text.data && text_is_coco(text))
        return error_new(
            OXP_E_ARGUMENT,
            "%s holds labels: give it with --labels, and the images' folder with --data", path);
    if (text.data)
        return dataset_from_list(data, options, text);
    OXP_TRY(dataset_from_arrays(data, options));
    return source_is_given(options->labels) ? dataset_label_in_order(data, options->labels)
                                            : OXP_OK;
}

static oxp_status read_classes(dataset *data, const dataset_options *options)
{
    const char *path = options->classes;
    str text = options->transcripts ? options->alphabet : (str){0};
    if (path)
        OXP_TRY(dataset_text(&text, data, path));
    if (path && !text.data)
        return error_new(OXP_E_FORMAT, "%s: classes are named in a text file, one a line", path);
    oxp_status status = OXP_OK;
    if (options->transcripts && (path || text_trimmed(text).size > 0))
        status = list_of_characters(&data->alphabet, &data->memory, text);
    if (!status && path)
        status = list_of_classes(&data->classes, &data->memory, text);
    /* A detector's outputs have three axes too, so it is not yet known which reading is needed. */
    if (error_is(status, OXP_E_FORMAT) && data->alphabet.names.count > 0) {
        monitor_warn(options->watcher, "%s is read as characters, since as classes %s", path,
                     oxp_error_message(status));
        oxp_error_free(status);
        data->classes = (class_list){0};
        return OXP_OK;
    }
    return error_context(status, "%s", path ? path : "the model's characters");
}

static bool means_missing(str label)
{
    static const char *const words[] = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (label.size == strlen(words[i]) && str_has_suffix(label, words[i]))
            return true;
    return false;
}

/* "Cat" beside "cat" in a list is a slip that would shift the numbers of the classes. */
static oxp_status refuse_look_alikes(dataset *data)
{
    str_map seen = {0};
    for (size_t i = 0; i < data->classes.names.count; i++) {
        str *name = &data->classes.names.items[i];
        str key;
        OXP_TRY(folded_name(&key, &data->memory, *name));
        const str *other = map_get(&seen, key);
        /* Single letters may well be classes in both cases. */
        if (other && key.size > 1)
            return error_new(OXP_E_FORMAT,
                             "\"%.*s\" and \"%.*s\" may be one class or two; name the classes with "
                             "--classes FILE",
                             STR_ARG(*other), STR_ARG(*name));
        OXP_TRY(map_put(&data->memory, &seen, key, name));
    }
    return OXP_OK;
}

static int compare_names(const void *a, const void *b)
{
    return str_compare(*(const str *)a, *(const str *)b);
}

/* Numbers the classes as torchvision's ImageFolder and Keras do: by the order of their names. */
static oxp_status sort_classes(dataset *data)
{
    class_list *classes = &data->classes;
    for (size_t i = 0; i < data->samples.count; i++) {
        str name = data->samples.items[i].label_text;
        if (name.size == 0 || map_get(&classes->by_name, name))
            continue;
        OXP_TRY(map_put(&data->memory, &classes->by_name, name, data));
        OXP_TRY(VEC_PUSH(&data->memory, &classes->names, name));
    }
    if (classes->names.count > 1)
        qsort(classes->names.items, classes->names.count, sizeof(str), compare_names);
    for (size_t i = 0; i < classes->names.count; i++)
        OXP_TRY(map_put(&data->memory, &classes->by_name, classes->names.items[i],
                        &classes->names.items[i]));
    data->classes_sorted = true;
    return refuse_look_alikes(data);
}

/* Without a list of classes, the labels must be all numbers or all names. */
static oxp_status choose_numbering(dataset *data)
{
    const sample *numbered = NULL;
    const sample *named = NULL;
    for (size_t i = 0; i < data->samples.count; i++) {
        const sample *s = &data->samples.items[i];
        int64_t number;
        if (label_number(&number, s->label_text))
            numbered = numbered ? numbered : s;
        else if (!named && !means_missing(s->label_text))
            named = s;
    }
    if (named && numbered)
        return error_new(OXP_E_FORMAT,
                         "the labels mix whole numbers (\"%.*s\") with other text "
                         "(\"%.*s\"); correct them, or name the classes with --classes FILE",
                         STR_ARG(numbered->label_text), STR_ARG(named->label_text));
    return named ? sort_classes(data) : OXP_OK;
}

static oxp_status number_labels(dataset *data)
{
    if (data->classes.names.count == 0)
        OXP_TRY(choose_numbering(data));
    for (size_t i = 0; i < data->samples.count; i++) {
        sample *s = &data->samples.items[i];
        const str *class_name = class_list_find(&data->classes, s->label_text);
        if (class_name)
            s->label = class_name - data->classes.names.items;
        else if (means_missing(s->label_text))
            s->label = -1;
        else if (!label_number(&s->label, s->label_text))
            return error_new(OXP_E_FORMAT,
                             "the label \"%.*s\" (of sample %zu) is not in the list of classes",
                             STR_ARG(s->label_text), i);
        if (s->label < 0 && !s->problem)
            s->problem = "it has no label";
        s->label += data->label_offset;
    }
    return OXP_OK;
}

/* The names of folders are no transcripts. */
static void keep_transcripts(dataset *data, const dataset_options *options)
{
    data->transcribed =
        data->labelled && (source_is_given(options->labels) || !options->data.path ||
                           !path_is_folder(options->data.path));
    for (size_t i = 0; data->transcribed && i < data->samples.count; i++) {
        sample *s = &data->samples.items[i];
        s->problem = !s->problem && !s->label_text.data ? "it has no label" : s->problem;
    }
}

oxp_status dataset_open(dataset *out, const dataset_options *options)
{
    *out = (dataset){.label_offset = options->label_offset};
    bool boxes;
    OXP_TRY(read_classes(out, options));
    OXP_TRY(dataset_has_box_labels(&boxes, out, options));
    dataset_options others = *options;
    others.labels = boxes ? (data_source){0} : options->labels;
    OXP_TRY(read_samples(out, &others));
    if (boxes || !source_is_given(options->labels))
        OXP_TRY(dataset_attach_boxes(out, options));
    if (options->transcripts && !boxes)
        keep_transcripts(out, options);
    out->labelled &= !boxes && !options->transcripts;
    if (!out->labelled)
        return OXP_OK;
    const char *origin = options->labels.path ? options->labels.path : options->data.path;
    return error_context(number_labels(out), "%s", origin ? origin : "labels");
}

void dataset_free(dataset *data)
{
    tensor_set_free(data->arrays);
    tensor_set_free(data->label_arrays);
    arena_free(&data->memory);
}

str dataset_class_name(const dataset *data, int64_t label)
{
    int64_t position = label - data->label_offset;
    bool known = position >= 0 && (size_t)position < data->classes.names.count;
    return known ? data->classes.names.items[position] : (str){0};
}
