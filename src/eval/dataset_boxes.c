/* Which labelled boxes belong to which image. */
#include "base/file.h"
#include "eval/dataset.h"
#include "io/folder.h"
#include "io/unicode.h"
#include <string.h>

/* How many images are asked for a file of labels, before the folder counts as having none. */
#define MOST_PROBED 256

oxp_status dataset_has_box_labels(bool *out, dataset *data, const dataset_options *options)
{
    const char *path = options->labels.path;
    str text = {0};
    *out = path && path_is_folder(path);
    if (path && !*out)
        OXP_TRY(dataset_text(&text, data, path));
    *out = *out || (text.data && text_is_coco(text));
    return OXP_OK;
}

static oxp_status attach_coco(dataset *data, const dataset_options *options)
{
    const char *path = options->labels.path;
    str text;
    OXP_TRY(dataset_text(&text, data, path));
    OXP_TRY(error_context(coco_read(&data->boxes.coco, &data->memory, text, &data->classes), "%s",
                          path));
    size_t found = 0;
    for (sample *s = data->samples.items; s < data->samples.items + data->samples.count; s++) {
        s->boxes = coco_find(&data->boxes.coco, str_of(s->path));
        found += s->boxes != NULL;
        if (!s->boxes && !s->problem)
            s->problem = "it has no label";
    }
    if (found == 0)
        return error_new(OXP_E_FORMAT, "%s lists none of the images, such as %s", path,
                         data->samples.items[0].name);
    if (found < data->boxes.coco.images)
        monitor_warn(options->watcher, "%s lists %zu images, of which the data holds %zu", path,
                     data->boxes.coco.images, found);
    return OXP_OK;
}

static int stem_size(const char *path)
{
    const char *dot = strrchr(path_base(path), '.');
    return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

/* Ultralytics puts the labels of .../images/a/b.jpg in .../labels/a/b.txt. */
static void conventional_file(buffer *out, const char *image)
{
    const char *last = NULL;
    for (const char *at = image; (at = strstr(at, "images/")); at++)
        last = at == image || at[-1] == '/' ? at : last;
    if (!last)
        return;
    const char *rest = last + strlen("images/");
    buffer_printf(out, "%.*slabels/%.*s.txt", (int)(last - image), image, stem_size(rest), rest);
}

/* With as many of the image's own folders as there are under `folder`. */
static void file_in_folder(buffer *out, const char *folder, const char *image)
{
    for (const char *rest = image; rest; rest = strchr(rest, '/') ? strchr(rest, '/') + 1 : NULL) {
        buffer_clear(out);
        buffer_printf(out, "%s/%.*s.txt", folder, stem_size(rest), rest);
        if (rest[0] != '/' && rest[0] != '.' && path_exists(buffer_text(out)))
            return;
    }
}

/* By YOLO's rule, an image without a file shows nothing. */
static oxp_status attach_yolo(dataset *data, const char *folder, buffer *file)
{
    image_labels *all;
    bool any = false;
    for (size_t i = 0; i < data->samples.count && !any && (folder || i < MOST_PROBED); i++) {
        const char *image = data->samples.items[i].path;
        buffer_clear(file);
        if (image && folder)
            file_in_folder(file, folder, image);
        else if (image)
            conventional_file(file, image);
        any = path_exists(buffer_text(file));
    }
    if (!any)
        return folder ? error_new(OXP_E_FORMAT,
                                  "%s holds no .txt file that is named after an image; a folder of "
                                  "labels holds YOLO's text files",
                                  folder)
                      : OXP_OK;
    OXP_TRY(ARENA_NEW(&all, &data->memory, data->samples.count));
    for (size_t i = 0; i < data->samples.count; i++) {
        sample *s = &data->samples.items[i];
        buffer_clear(file);
        if (s->path && folder)
            file_in_folder(file, folder, s->path);
        else if (s->path)
            conventional_file(file, s->path);
        all[i].id = (int64_t)i;
        s->boxes = &all[i];
        if (path_exists(buffer_text(file)) &&
            !(all[i].file = arena_copy(&data->memory, file->data, file->size)))
            return error_memory();
    }
    data->boxes.present = true;
    return buffer_status(file);
}

oxp_status dataset_attach_boxes(dataset *data, const dataset_options *options)
{
    const char *path = options->labels.path;
    if (data->columns)
        return path ? error_new(OXP_E_ARGUMENT, "%s: labelled boxes need image files as --data",
                                path)
                    : OXP_OK;
    data->boxes.given = data->boxes.present = path != NULL;
    if (path && !path_is_folder(path))
        return attach_coco(data, options);
    buffer file = {0};
    oxp_status status = attach_yolo(data, path, &file);
    buffer_free(&file);
    return status;
}

oxp_status dataset_boxes_of(image_labels *out, arena *memory, const sample *s,
                            const int64_t size[2])
{
    *out = *s->boxes;
    if (!out->file)
        return OXP_OK;
    block *file;
    str text;
    OXP_TRY(block_map_file(&file, out->file));
    oxp_status status = text_decode(&text, memory, (str){file->data, file->size});
    block_unref(file);
    return error_context(status ? status : yolo_labels_read(out, memory, text, size), "%s",
                         out->file);
}
