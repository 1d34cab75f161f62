#include "detect/head.h"

#include "tensor/stats.h"
#include <math.h>

/* The defaults of Ultralytics' validation, so that a mAP can be held against a published one. */
#define SUPPRESSION_IOU 0.7
#define MOST_DETECTIONS 300
#define MOST_BEFORE_SUPPRESSION 30000

static bool field_fits(const head_field *f, oxp_tensor *const *outputs, size_t rows)
{
    const oxp_tensor *t = outputs[f->output];
    if (!f->width)
        return true;
    if (t->kind != KIND_TENSOR || !(dtype_is_float(t->type) || dtype_is_integer(t->type)) ||
        t->count != rows * f->width || tensor_statistics(t).nan > 0)
        return false;
    return f->width == 1 ||
           (t->rank >= 2 && (size_t)t->dims[t->rank - 1 - f->transposed] == f->width);
}

static bool read_box(box *out, const detector_head *head, oxp_tensor *const *outputs, size_t row)
{
    double v[4];
    for (size_t k = 0; k < 4; k++)
        v[k] = field_at(&head->boxes, outputs, row, k ^ head->y_first);
    for (size_t k = 0; k < 2 && !head->corners; k++) {
        double centre = v[k], half = v[k + 2] / 2;
        v[k] = centre - half;
        v[k + 2] = centre + half;
    }
    *out = (box){MIN(v[0], v[2]), MIN(v[1], v[3]), MAX(v[0], v[2]), MAX(v[1], v[3]), .row = row};
    return isfinite(box_area(out));
}

/* Returns the class with the highest score. */
static size_t read_scores(double *scores, const detector_head *head, oxp_tensor *const *outputs,
                          size_t row)
{
    size_t count = head->scores.count, best = 0;
    double largest = -INFINITY, total = 0;
    double objectness = head->objectness.width ? field_at(&head->objectness, outputs, row, 0) : 1;
    for (size_t k = 0; k < count; k++) {
        scores[k] = objectness * field_at(&head->scores, outputs, row, k);
        largest = MAX(scores[k], largest);
    }
    for (size_t k = 0; k < count && head->kind == HEAD_DETR; k++)
        total += scores[k] = exp(scores[k] - largest);
    for (size_t k = 0; k < count; k++) {
        if (head->kind == HEAD_DETR)
            scores[k] /= total;
        else if (head->kind == HEAD_DETR_SIGMOID)
            scores[k] = 1 / (1 + exp(-scores[k]));
        if ((int64_t)k == head->background)
            scores[k] = 0;
        best = scores[k] > scores[best] ? k : best;
    }
    return best;
}

static oxp_status add_row(detections *out, bool *readable, arena *memory, const detector_head *head,
                          oxp_tensor *const *outputs, size_t row, double *scores, double least)
{
    size_t best = read_scores(scores, head, outputs, row);
    out->lowest_score = MIN(scores[best], out->lowest_score);
    box b;
    if (scores[best] < least || scores[best] == 0)
        return OXP_OK;
    *readable = read_box(&b, head, outputs, row) && isfinite(scores[best]);
    for (size_t k = 0; k < head->scores.count && *readable; k++) {
        double class = head->labels.width ? field_at(&head->labels, outputs, row, 0) : (double)k;
        /* Some lists are padded with the class -1. */
        if (!(scores[k] >= least && scores[k] > 0 && class >= 0))
            continue;
        b.score = (float)scores[k];
        b.class = (int32_t)MIN(class, INT32_MAX);
        b.spare = head->kind == HEAD_DETR && k != best;
        OXP_TRY(VEC_PUSH(memory, &out->boxes, b));
    }
    return OXP_OK;
}

oxp_status head_decode(detections *out, bool *readable, arena *memory, const detector_head *head,
                       oxp_tensor *const *outputs, double least_score)
{
    *out = (detections){.lowest_score = INFINITY};
    size_t rows = field_rows(&head->boxes, outputs);
    *readable =
        field_fits(&head->boxes, outputs, rows) && field_fits(&head->labels, outputs, rows) &&
        field_fits(&head->row_count, outputs, 1) &&
        (head->scores.output == head->boxes.output || field_fits(&head->scores, outputs, rows));
    if (*readable && head->row_count.width)
        rows = (size_t)fmin(fmax(field_at(&head->row_count, outputs, 0, 0), 0), (double)rows);
    double *scores;
    OXP_TRY(ARENA_NEW(&scores, memory, head->scores.count));
    for (size_t row = 0; row < rows && *readable; row++)
        OXP_TRY(add_row(out, readable, memory, head, outputs, row, scores, least_score));
    if (!*readable)
        out->boxes.count = 0;
    boxes_sort(&out->boxes);
    out->boxes.count = MIN(out->boxes.count, MOST_BEFORE_SUPPRESSION);
    if (head->kind == HEAD_ROWS) {
        out->rows = rows;
        return OXP_OK;
    }
    out->suppressed = head->kind != HEAD_DETR && head->kind != HEAD_DETR_SIGMOID;
    return boxes_suppress(&out->boxes, memory, out->suppressed ? SUPPRESSION_IOU : 1,
                          MOST_DETECTIONS);
}
