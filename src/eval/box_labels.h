/* The true boxes of a data set, from COCO's JSON or YOLO's text files. */
#ifndef OXP_EVAL_BOX_LABELS_H
#define OXP_EVAL_BOX_LABELS_H

#include "detect/boxes.h"
#include "eval/lists.h"

#define MOST_BOX_CLASSES 65535

/* Which class of the model a COCO category is. */
#define CATEGORY_NAMES "ids order"
typedef enum category_numbering {
    CATEGORIES_UNKNOWN,
    CATEGORIES_BY_ID,    /* as torchvision and DETR number them */
    CATEGORIES_IN_ORDER, /* without the gaps between the ids, as YOLO does */
} category_numbering;

typedef struct labelled_box {
    box place;     /* its class is the category's id, or its class by name */
    int32_t order; /* of the category among all, by id */
    bool crowd;    /* any number of detections may fall in it, and none must */
} labelled_box;

typedef struct image_labels {
    int64_t id;
    VEC(labelled_box) boxes;
    const char *file; /* for YOLO: where the boxes are, which are read when they are needed */
} image_labels;

typedef struct coco_labels {
    str_map by_file; /* to image_labels, under the name as listed and without its folders */
    size_t images, categories;
    int64_t largest_id;
    VEC(str) names; /* by order */
    int64_t *ids;   /* the same */
} coco_labels;

/* A quick look, which parses nothing. */
bool text_is_coco(str text);
/* With `classes`, which may be empty, categories are numbered by their names. Errors in both do not
 * name the file. */
OXP_CHECKED oxp_status coco_read(coco_labels *out, arena *memory, str text,
                                 const class_list *classes);
/* NULL if the image is not listed, or its bare name is that of several. */
const image_labels *coco_find(const coco_labels *labels, str path);
/* Adds the boxes, in pixels of an image of this height and width. */
OXP_CHECKED oxp_status yolo_labels_read(image_labels *out, arena *memory, str text,
                                        const int64_t size[2]);

#endif
