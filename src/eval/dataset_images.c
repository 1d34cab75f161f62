/* Data sets of image files: a folder, or a list. */
#include "base/file.h"
#include "eval/dataset.h"
#include "io/folder.h"
#include "io/image.h"
#include "io/unicode.h"
#include <string.h>

/* Finds the files that a list names. */
typedef struct finder {
    arena *memory;
    const char *folders[3]; /* to look in, up to a NULL */
    str_map by_short_name;  /* the files of a data folder, by base name and by stem */
    const char *ambiguous;  /* stands in that map for a name that several files have */
} finder;

static bool is_file(const char *path)
{
    return path_exists(path) && !path_is_folder(path);
}

static oxp_status look_in_folders(const char **path, const finder *f, const char *name)
{
    buffer joined = {0};
    for (size_t i = 0; i < COUNT_OF(f->folders) && f->folders[i] && !*path; i++) {
        const char *folder = name[0] == '/' || strcmp(f->folders[i], ".") == 0 ? "" : f->folders[i];
        bool separated = !*folder || str_has_suffix(str_of(folder), "/");
        buffer_clear(&joined);
        buffer_printf(&joined, "%s%s%s", folder, separated ? "" : "/", name);
        if (!joined.failed && is_file(joined.data)) {
            *path = arena_copy(f->memory, joined.data, joined.size);
            joined.failed = !*path;
        }
        if (joined.failed)
            break;
    }
    oxp_status status = buffer_status(&joined);
    buffer_free(&joined);
    return status;
}

/* As a list that was saved on Windows means it. */
static void respell(buffer *out, str name)
{
    for (size_t i = 0; i < name.size; i++)
        buffer_putc(out, name.data[i] == '\\' ? '/' : name.data[i]);
}

/* "/data/val/cat/1.png" or "D:/val/cat/1.png", of the machine that the list was made on: as much of
 * its end as exists here. */
static oxp_status look_for_its_end(const char **path, const finder *f, const char *name)
{
    bool absolute = name[0] == '/' || str_starts_with(str_of(name), "~/") ||
                    (name[0] && str_starts_with(str_of(name + 1), ":/"));
    for (const char *slash = name; absolute && !*path && (slash = strchr(slash, '/'));)
        if (*++slash != '/')
            OXP_TRY(look_in_folders(path, f, slash));
    return OXP_OK;
}

static oxp_status look_up(const char **path, const finder *f, const buffer *name)
{
    OXP_TRY(buffer_status(name));
    OXP_TRY(look_in_folders(path, f, buffer_text(name)));
    OXP_TRY(look_for_its_end(path, f, buffer_text(name)));
    const char *known = map_get(&f->by_short_name, buffer_str(name));
    if (!*path && known != f->ambiguous)
        *path = known;
    return OXP_OK;
}

static oxp_status find_file(const char **path, void *context, str name)
{
    *path = NULL;
    buffer tried = {0};
    buffer portable = {0};
    buffer_add(&tried, name.data, name.size);
    respell(&portable, name);
    oxp_status status = portable.failed ? error_memory() : look_up(path, context, &tried);
    for (spelling form = SPELL_AS_IT_IS; form <= SPELL_PLAIN && !status && !*path; form++) {
        buffer_clear(&tried);
        utf8_add_spelled(&tried, buffer_str(&portable), form);
        if (tried.failed || !str_equal(buffer_str(&tried), name))
            status = look_up(path, context, &tried);
    }
    buffer_free(&portable);
    buffer_free(&tried);
    return status;
}

static oxp_status take_entries(dataset *data, const label_list *list)
{
    data->samples.count = 0;
    data->labelled = list->has_labels;
    for (size_t i = 0; i < list->entries.count; i++) {
        const list_entry *entry = &list->entries.items[i];
        sample s = {entry->name.data, entry->path, .label_text = entry->label};
        if (!s.path) {
            s.problem = arena_printf(&data->memory, "no such file (line %zu)", entry->line);
            if (!s.problem)
                return error_memory();
        }
        OXP_TRY(VEC_PUSH(&data->memory, &data->samples, s));
    }
    return dataset_adopt_classes(data, list);
}

static oxp_status read_list(label_list *out, finder *f, const char *path, str text,
                            const monitor *watcher)
{
    size_t next = f->folders[0] ? 1 : 0;
    f->folders[next] = path_folder(f->memory, path);
    if (!f->folders[next])
        return error_memory();
    f->folders[next + 1] = ".";
    OXP_TRY(error_context(list_as_table(&text, f->memory, text), "%s", path));
    list_source source = {path, text, find_file, f, watcher};
    return error_context(list_of_files(out, f->memory, &source), "%s", path);
}

static oxp_status index_short_names(finder *f, const dataset *data)
{
    f->ambiguous = "";
    for (size_t i = 0; i < data->samples.count; i++) {
        const sample *s = &data->samples.items[i];
        const char *base = path_base(s->name);
        const char *dot = strrchr(base, '.') ? strrchr(base, '.') : base + strlen(base);
        str names[] = {
            str_of(base), {base, (size_t)(dot - base)}, {s->name, (size_t)(dot - s->name)}};
        for (size_t k = 0; k < COUNT_OF(names); k++) {
            const char *known = map_get(&f->by_short_name, names[k]);
            const char *path = known && known != s->path ? f->ambiguous : s->path;
            OXP_TRY(map_put(f->memory, &f->by_short_name, names[k], (void *)path));
        }
    }
    return OXP_OK;
}

/* Labels that come with the names of their files pair by those, whatever their order. */
static oxp_status label_listed_files(dataset *data, const dataset_options *options)
{
    str text = {0};
    if (options->labels.path)
        OXP_TRY(dataset_text(&text, data, options->labels.path));
    label_list list = {0};
    if (text.data) {
        finder f = {&data->memory, {path_folder(&data->memory, options->data.path)}};
        if (!f.folders[0])
            return error_memory();
        OXP_TRY(index_short_names(&f, data));
        OXP_TRY(read_list(&list, &f, options->labels.path, text, options->watcher));
    }
    if (!list.has_labels)
        return dataset_label_in_order(data, options->labels);
    str_map by_path = {0};
    for (size_t i = 0; i < list.entries.count; i++) {
        list_entry *entry = &list.entries.items[i];
        OXP_TRY(map_put(&data->memory, &by_path, str_of(entry->path), &entry->label));
    }
    for (size_t i = 0; i < data->samples.count; i++) {
        sample *s = &data->samples.items[i];
        const str *label = s->path ? map_get(&by_path, str_of(s->path)) : NULL;
        s->label_text = label ? *label : (str){0};
    }
    data->labelled = true;
    return dataset_adopt_classes(data, &list);
}

oxp_status dataset_from_list(dataset *data, const dataset_options *options, str text)
{
    finder f = {&data->memory};
    label_list list;
    OXP_TRY(read_list(&list, &f, options->data.path, text, options->watcher));
    if (list.entries.count == 0)
        return error_new(OXP_E_FORMAT, "%s: no line names an image file", options->data.path);
    OXP_TRY(take_entries(data, &list));
    return source_is_given(options->labels) ? label_listed_files(data, options) : OXP_OK;
}

static bool repeats_a_name(const class_list *classes)
{
    for (const str *name = classes->names.items;
         name && name < classes->names.items + classes->names.count; name++)
        if (name->size > 0 && map_get(&classes->by_name, *name) != name)
            return true;
    return false;
}

/* A label for each image would be as many lines, give or take a header, and repeat itself. */
static bool lists_the_folders(const dataset *data, const class_list *classes)
{
    bool as_many = classes->names.count - data->samples.count <= 2;
    return classes->names.count > 0 && !(repeats_a_name(classes) && as_many) &&
           class_list_find(classes, data->samples.items[data->samples.count / 2].label_text);
}

/* Then "0: cat" is no label for the file 0.png. */
static bool lists_only_the_folders(const dataset *data, const class_list *classes)
{
    bool only = classes->names.count > 0 && classes->names.count != data->samples.count &&
                !repeats_a_name(classes);
    for (size_t i = 0; only && i < classes->names.count; i++)
        only = !has_image_ending(classes->names.items[i]);
    for (size_t i = 0; only && i < data->samples.count; i++) {
        str folder = data->samples.items[i].label_text;
        int64_t number;
        only = folder.size == 0 ||
               (!label_number(&number, folder) && class_list_find(classes, folder));
    }
    return only;
}

/* The file that --labels gives may pair files with labels, name the classes of the folders, or
 * hold a label for each image in order. */
static oxp_status apply_labels(dataset *data, const dataset_options *options)
{
    const char *path = options->labels.path;
    str text = {0};
    class_list classes = {0};
    if (path)
        OXP_TRY(dataset_text(&text, data, path));
    if (text.data && data->labelled && !options->classes && !options->transcripts) {
        oxp_status unfit = list_of_classes(&classes, &data->memory, text);
        if (error_is(unfit, OXP_E_MEMORY))
            return unfit;
        classes = unfit ? (class_list){0} : classes;
        oxp_error_free(unfit);
    }
    if (text.data && !lists_only_the_folders(data, &classes)) {
        finder f = {&data->memory, {options->data.path}};
        label_list list;
        OXP_TRY(index_short_names(&f, data));
        OXP_TRY(read_list(&list, &f, path, text, options->watcher));
        if (list.has_labels && list.entries.count < data->samples.count)
            monitor_warn(options->watcher,
                         "%s lists %zu of the %zu images; the others are left out", path,
                         list.entries.count, data->samples.count);
        if (list.has_labels)
            return take_entries(data, &list);
    }
    if (!lists_the_folders(data, &classes))
        return dataset_label_in_order(data, options->labels);
    data->classes = classes;
    return OXP_OK;
}

/* torchvision would number such folders by their order as text, where 10 comes before 2. */
static void warn_of_numbered_folders(const dataset *data, const dataset_options *options)
{
    str previous = {0};
    int64_t expected = 0;
    for (size_t i = 0; i < data->samples.count; i++) {
        str name = data->samples.items[i].label_text;
        int64_t number;
        if (name.size == 0 || str_equal(name, previous) || !label_number(&number, name))
            continue;
        if (number != expected++ || str_compare(name, previous) < 0) {
            monitor_warn(options->watcher,
                         "the folder \"%.*s\" is taken as class %lld; if training "
                         "numbered the folders otherwise, list them in that order for --classes",
                         STR_ARG(name), (long long)number);
            return;
        }
        previous = name;
    }
}

oxp_status dataset_from_folder(dataset *data, const dataset_options *options)
{
    const char *folder = options->data.path;
    path_list files;
    OXP_TRY(folder_list(&files, &data->memory, folder));
    size_t in_subfolders = 0;
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.items[i];
        if (!has_image_ending(str_of(name)))
            continue;
        const char *slash = strchr(name, '/');
        sample s = {name, path_join(&data->memory, folder, name),
                    .label_text = {name, slash ? (size_t)(slash - name) : 0}};
        if (!s.path)
            return error_memory();
        OXP_TRY(VEC_PUSH(&data->memory, &data->samples, s));
        in_subfolders += slash != NULL;
    }
    if (data->samples.count == 0)
        return error_new(OXP_E_FORMAT, "%s holds no image", folder);
    /* A single subfolder is a place for the images, unless a list of classes says otherwise. */
    bool has_labels = source_is_given(options->labels);
    str first = data->samples.items[0].label_text;
    str last = data->samples.items[data->samples.count - 1].label_text;
    int64_t number;
    data->labelled = 2 * in_subfolders > data->samples.count &&
                     (!str_equal(first, last) || first.size == 0 || options->classes ||
                      has_labels || label_number(&number, first));
    if (has_labels)
        return apply_labels(data, options);
    if (data->labelled && !options->classes && options->label_offset == 0 && !options->transcripts)
        warn_of_numbered_folders(data, options);
    return OXP_OK;
}
