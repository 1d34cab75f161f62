/* Recognising a detector's outputs, and reading boxes from them (docs/internals/eval.md). */
#ifndef OXP_DETECT_HEAD_H
#define OXP_DETECT_HEAD_H

#include "detect/boxes.h"
#include "tensor/tensor.h"

/* In the order of head_kind, from 1. */
#define HEAD_NAMES "yolov5 yolov8 detr detr-sigmoid scores rows"

typedef enum head_kind {
    HEAD_NONE,
    HEAD_YOLOV5,       /* one output: a box, its objectness, and a score for each class */
    HEAD_YOLOV8,       /* the same without the objectness */
    HEAD_DETR,         /* boxes, and logits for a softmax whose last class is "no object" */
    HEAD_DETR_SIGMOID, /* boxes, and a logit for each class */
    HEAD_SCORES,       /* boxes, and a score for each class */
    HEAD_ROWS,         /* finished detections: a box, a score and a class */
} head_kind;

/* Neighbouring columns of an output that has a row for each box. */
typedef struct head_field {
    size_t output;
    size_t width;        /* the output's columns; 0 when the head has no such field */
    size_t first, count; /* the field's */
    bool transposed;     /* rows run along the last axis */
} head_field;

typedef struct detector_head {
    head_kind kind;
    head_field boxes, objectness, scores, labels;
    head_field row_count; /* how many rows are not padding */
    head_field rest;      /* keypoints or mask coefficients, which are not read */
    int64_t background;   /* the column of `scores` that is no class, or -1 */
    bool corners;         /* else the centre and the size */
    bool y_first;
    bool fractions; /* of the input's size, not pixels */
    bool doubtful;  /* too few rows to tell it from any other output */
} detector_head;

/* The outputs for one image. */
typedef struct head_outputs {
    oxp_tensor *const *tensors;
    const str *names;
    size_t count;
} head_outputs;

typedef struct head_hints {
    head_kind kind;        /* or HEAD_NONE */
    size_t classes;        /* or 0 */
    int64_t image_size[2]; /* the input's height and width; 0 if it is no image */
    bool certain;          /* that this is a detector, so weak evidence will do */
} head_hints;

/* From shapes, names and values. The kind is HEAD_NONE for what is no detector. */
detector_head head_recognise(const head_outputs *outputs, const head_hints *hints);
/* Whether boxes are read from this output. */
bool head_reads(const detector_head *head, size_t output);
const char *head_name(head_kind kind);

/* The boxes that score `least_score` or more, in the head's own units. `*readable` is false, and
 * there are none, if the outputs do not have the head's shapes or hold a NaN. */
OXP_CHECKED oxp_status head_decode(detections *out, bool *readable, arena *memory,
                                   const detector_head *head, oxp_tensor *const *outputs,
                                   double least_score);

static inline size_t field_rows(const head_field *f, oxp_tensor *const *outputs)
{
    return outputs[f->output]->count / f->width;
}

static inline double field_at(const head_field *f, oxp_tensor *const *outputs, size_t row, size_t k)
{
    return tensor_double_at(outputs[f->output], f->transposed
                                                    ? (f->first + k) * field_rows(f, outputs) + row
                                                    : row * f->width + f->first + k);
}

#endif
