#include "eval/box_labels.h"

#include "base/checked.h"
#include "io/json_text.h"
#include "io/numbers.h"
#include "io/unicode.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Labelling tools let a box reach a little past the edge. */
#define LARGEST_FRACTION 1.5

bool text_is_coco(str text)
{
    return text_is_json(text) && memmem(text.data, text.size, "\"annotations\"", 13) &&
           memmem(text.data, text.size, "\"images\"", 8);
}

typedef struct category {
    int64_t id;
    str name;
    int32_t class;
} category;

typedef struct coco_reader {
    coco_labels *out;
    arena *memory;
    const class_list *classes;
    category *categories;
    str_map images; /* by id, as text */
    arena scratch;
} coco_reader;

/* Stands in the map for a name that several images have. */
static const image_labels ambiguous;

static int compare_categories(const void *a, const void *b)
{
    int64_t x = ((const category *)a)->id, y = ((const category *)b)->id;
    return (x > y) - (x < y);
}

static bool read_whole(int64_t *out, const json_t *value)
{
    if (!json_is_number(value))
        return label_number(out, json_str(value));
    double number = json_number_value(value);
    *out = fabs(number) < 0x1p62 ? (int64_t)number : 0;
    return (double)*out == number;
}

static oxp_status read_categories(coco_reader *r, const json_t *list)
{
    coco_labels *out = r->out;
    out->categories = json_array_size(list);
    if (out->categories == 0)
        return error_new(OXP_E_FORMAT, "it lists no \"categories\"");
    OXP_TRY(ARENA_NEW(&r->categories, &r->scratch, out->categories));
    OXP_TRY(ARENA_NEW(&out->ids, r->memory, out->categories));
    for (size_t i = 0; i < out->categories; i++) {
        category *c = &r->categories[i];
        c->name = json_str(json_object_get(json_array_get(list, i), "name"));
        if (!read_whole(&c->id, json_object_get(json_array_get(list, i), "id")) || c->id < 0 ||
            c->id >= MOST_BOX_CLASSES)
            return error_new(OXP_E_FORMAT, "category %zu has no \"id\" from 0 to %d", i,
                             MOST_BOX_CLASSES - 1);
        const str *named = class_list_find(r->classes, c->name);
        c->class = named                     ? (int32_t)(named - r->classes->names.items)
                   : r->classes->names.count ? -1
                                             : (int32_t)c->id;
    }
    qsort(r->categories, out->categories, sizeof(category), compare_categories);
    for (size_t i = 0; i < out->categories; i++) {
        str name = r->categories[i].name;
        name.data = arena_copy(r->memory, name.data, name.size);
        OXP_TRY(name.data ? VEC_PUSH(r->memory, &out->names, name) : error_memory());
        out->largest_id = out->ids[i] = r->categories[i].id;
    }
    return OXP_OK;
}

/* Some tools give images a text as their id. */
static str id_text(coco_reader *r, const json_t *id)
{
    return json_is_number(id) ? str_of(arena_printf(&r->scratch, "%.17g", json_number_value(id)))
                              : json_str(id);
}

static oxp_status spell_file(str *out, arena *memory, str name)
{
    buffer spelled = {0};
    utf8_add_spelled(&spelled, name, SPELL_COMPOSED);
    char *text = spelled.failed ? NULL : arena_copy(memory, spelled.data, spelled.size);
    *out = (str){text, spelled.size};
    buffer_free(&spelled);
    for (size_t i = 0; text && i < out->size; i++)
        text[i] = text[i] == '\\' ? '/' : text[i];
    return text ? OXP_OK : error_memory();
}

static str after_first_folder(str path)
{
    const char *slash = memchr(path.data, '/', path.size);
    return slash ? (str){slash + 1, path.size - (size_t)(slash + 1 - path.data)} : (str){"", 0};
}

static oxp_status read_image(coco_reader *r, const json_t *entry, size_t position)
{
    image_labels *labels;
    str name, id = id_text(r, json_object_get(entry, "id"));
    OXP_TRY(ARENA_NEW(&labels, r->memory, 1));
    OXP_TRY(spell_file(&name, r->memory, json_str(json_object_get(entry, "file_name"))));
    if (name.size == 0 || id.size == 0)
        return error_new(OXP_E_FORMAT, "image %zu has no \"file_name\" or no \"id\"", position);
    if (map_get(&r->images, id))
        return error_new(OXP_E_FORMAT, "two images have the id %.*s", STR_ARG(id));
    if (!str_to_int(&labels->id, id))
        labels->id = (int64_t)position;
    OXP_TRY(map_put(&r->scratch, &r->images, id, labels));
    for (; name.size > 0; name = after_first_folder(name))
        OXP_TRY(map_put(r->memory, &r->out->by_file, name,
                        map_get(&r->out->by_file, name) ? (void *)&ambiguous : labels));
    return OXP_OK;
}

static oxp_status read_annotation(coco_reader *r, const json_t *entry)
{
    image_labels *labels = map_get(&r->images, id_text(r, json_object_get(entry, "image_id")));
    const json_t *bbox = json_object_get(entry, "bbox"), *crowd = json_object_get(entry, "iscrowd");
    category wanted;
    const category *found = read_whole(&wanted.id, json_object_get(entry, "category_id"))
                                ? bsearch(&wanted, r->categories, r->out->categories,
                                          sizeof(category), compare_categories)
                                : NULL;
    if (!labels || !found)
        return error_new(OXP_E_FORMAT, "its \"%s\" is not among those listed",
                         labels ? "category_id" : "image_id");
    if (found->class < 0)
        return error_new(OXP_E_FORMAT, "the category \"%.*s\" is not in the list of classes",
                         STR_ARG(found->name));
    double v[4];
    for (size_t k = 0; k < 4; k++) {
        const json_t *number = json_array_get(bbox, k);
        v[k] = json_number_value(number);
        if (json_array_size(bbox) != 4 ||
            !(json_is_number(number) || str_to_double(&v[k], json_str(number))))
            return error_new(OXP_E_FORMAT, "it has no \"bbox\" of four numbers");
    }
    labelled_box b = {{v[0], v[1], v[0] + v[2], v[1] + v[3], .class = found->class},
                      r->classes->names.count ? found->class : (int32_t)(found - r->categories),
                      json_is_true(crowd) || json_number_value(crowd) != 0};
    return VEC_PUSH(r->memory, &labels->boxes, b);
}

static oxp_status read_coco(coco_reader *r, const json_t *root)
{
    const json_t *images = json_object_get(root, "images");
    const json_t *annotations = json_object_get(root, "annotations");
    if (!json_is_array(images) || !json_is_array(annotations))
        return error_new(OXP_E_FORMAT,
                         "COCO's labels have lists of \"images\" and \"annotations\"");
    OXP_TRY(read_categories(r, json_object_get(root, "categories")));
    r->out->images = json_array_size(images);
    for (size_t i = 0; i < r->out->images; i++)
        OXP_TRY(read_image(r, json_array_get(images, i), i));
    for (size_t i = 0; i < json_array_size(annotations); i++)
        OXP_TRY(
            error_context(read_annotation(r, json_array_get(annotations, i)), "annotation %zu", i));
    return OXP_OK;
}

oxp_status coco_read(coco_labels *out, arena *memory, str text, const class_list *classes)
{
    *out = (coco_labels){0};
    json_t *root;
    OXP_TRY(json_parse(&root, text));
    coco_reader r = {out, memory, classes};
    oxp_status status = read_coco(&r, root);
    arena_free(&r.scratch);
    json_decref(root);
    return status;
}

const image_labels *coco_find(const coco_labels *labels, str path)
{
    buffer spelled = {0};
    utf8_add_spelled(&spelled, path, SPELL_COMPOSED);
    const image_labels *found = NULL;
    for (str name = buffer_str(&spelled); name.size > 0 && !found; name = after_first_folder(name))
        found = map_get(&labels->by_file, name);
    buffer_free(&spelled);
    return found == &ambiguous ? NULL : found;
}

typedef struct yolo_reader {
    image_labels *out;
    arena *memory;
    const int64_t *size;
} yolo_reader;

/* A class and a box, perhaps with a score or keypoints after it; or a class and a polygon. */
static oxp_status read_yolo_row(void *context, const number_row *row)
{
    yolo_reader *r = context;
    const double *v = row->values;
    if (row->count < 5 || !(v[0] >= 0 && v[0] < MOST_BOX_CLASSES) || v[0] != floor(v[0]))
        return error_new(OXP_E_FORMAT, "line %zu is not CLASS X Y WIDTH HEIGHT", row->line);
    bool polygon = row->count >= 7 && row->count % 2 == 1;
    for (size_t i = 1; i < (polygon ? row->count : 5); i++)
        if (!(fabs(v[i]) <= LARGEST_FRACTION))
            return error_new(
                OXP_E_FORMAT,
                "line %zu holds %g, but YOLO's labels are fractions of the image's size", row->line,
                v[i]);
    box b = {v[1] - v[3] / 2, v[2] - v[4] / 2, v[1] + v[3] / 2, v[2] + v[4] / 2};
    if (polygon)
        b = (box){v[1], v[2], v[1], v[2]};
    for (size_t i = 3; polygon && i < row->count; i += 2)
        b = (box){MIN(b.left, v[i]), MIN(b.top, v[i + 1]), MAX(b.right, v[i]),
                  MAX(b.bottom, v[i + 1])};
    double height = (double)r->size[0], width = (double)r->size[1];
    labelled_box scaled = {{b.left * width, b.top * height, b.right * width, b.bottom * height,
                            .class = (int32_t)v[0]},
                           (int32_t)v[0]};
    return VEC_PUSH(r->memory, &r->out->boxes, scaled);
}

oxp_status yolo_labels_read(image_labels *out, arena *memory, str text, const int64_t size[2])
{
    return numbers_read(text, false, read_yolo_row, &(yolo_reader){out, memory, size});
}
