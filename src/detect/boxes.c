#include "detect/boxes.h"

#include "base/checked.h"
#include <math.h>
#include <stdlib.h>

/* Where a model keeps its best K rows, those near the cut trade places with rows that are never
 * seen. Near means in the last tenth of the list, and this close to the other side's lowest score:
 * twenty steps of float16 below 1. */
#define CUT_SCORE_GAP 0.01
#define CUT_SHARE 10

double box_area(const box *b)
{
    return (b->right - b->left) * (b->bottom - b->top);
}

double box_intersection(const box *a, const box *b)
{
    double width = MIN(a->right, b->right) - MAX(a->left, b->left);
    double height = MIN(a->bottom, b->bottom) - MAX(a->top, b->top);
    return width > 0 && height > 0 ? width * height : 0;
}

double box_iou(const box *a, const box *b)
{
    double shared = box_intersection(a, b);
    return shared > 0 ? shared / (box_area(a) + box_area(b) - shared) : 0;
}

static int compare_boxes(const void *x, const void *y)
{
    const box *a = x, *b = y;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->row != b->row ? (a->row > b->row) - (a->row < b->row)
                            : (a->class > b->class) - (a->class < b->class);
}

void boxes_sort(box_list *boxes)
{
    if (boxes->count > 1)
        qsort(boxes->items, boxes->count, sizeof(box), compare_boxes);
}

oxp_status boxes_suppress(box_list *boxes, arena *scratch, double iou, size_t most)
{
    const box **kept;
    size_t count = 0;
    OXP_TRY(ARENA_NEW(&kept, scratch, MIN(most, boxes->count)));
    for (size_t i = 0; i < boxes->count; i++) {
        box *b = &boxes->items[i];
        b->spare |= count == most;
        for (size_t k = 0; k < count && !b->spare && iou < 1; k++)
            b->spare = kept[k]->class == b->class && box_iou(kept[k], b) > iou;
        if (!b->spare)
            kept[count++] = b;
    }
    return OXP_OK;
}

/* A box that was clipped to the image's edge has no area, and lines overlap by their length. */
static double likeness(const box *a, const box *b)
{
    if (box_area(a) > 0 && box_area(b) > 0)
        return box_iou(a, b);
    double side = MAX(a->right - a->left, a->bottom - a->top);
    double gap = MAX(MAX(fabs(a->left - b->left), fabs(a->right - b->right)),
                     MAX(fabs(a->top - b->top), fabs(a->bottom - b->bottom)));
    return gap == 0 ? 1 : MAX(1 - gap / side, 0);
}

/* The most alike in place and score, among those that are not `taken`. */
static const box *find_twin(const box *wanted, const box_list *among, const bool *taken)
{
    const box *best = NULL;
    double best_fit = 0;
    for (size_t i = 0; i < among->count; i++) {
        const box *b = &among->items[i];
        double iou = taken[i] || b->class != wanted->class ? 0 : likeness(wanted, b);
        double fit = iou - fabs((double)b->score - wanted->score);
        if (iou >= SAME_OBJECT_IOU && (!best || fit > best_fit)) {
            best = b;
            best_fit = fit;
        }
    }
    return best;
}

static bool lies_at_the_cut(const detections *own, size_t rank, const detections *other)
{
    return own->rows == other->rows && rank < own->rows &&
           own->rows - rank <= own->rows / CUT_SHARE &&
           fabs(own->boxes.items[rank].score - other->lowest_score) <= CUT_SCORE_GAP;
}

static oxp_status look_for(box_agreement *out, arena *scratch, detections *own,
                           const detections *other, double least_score)
{
    bool *taken;
    OXP_TRY(ARENA_NEW(&taken, scratch, other->boxes.count));
    for (size_t i = 0; i < own->boxes.count && own->boxes.items[i].score >= least_score; i++) {
        box *b = &own->boxes.items[i];
        if (b->spare)
            continue;
        const box *twin = find_twin(b, &other->boxes, taken);
        b->missing = !twin && !lies_at_the_cut(own, i, other);
        out->boxes += twin || b->missing;
        if (!twin)
            continue;
        /* Before suppression an object has many boxes anyway. After it, a second is a fault. */
        taken[twin - other->boxes.items] = !other->suppressed;
        out->matched++;
        out->iou += likeness(b, twin);
        out->score_change += fabs((double)twin->score - b->score);
    }
    return OXP_OK;
}

oxp_status boxes_agree(box_agreement *out, arena *scratch, detections *candidate,
                       detections *reference, double least_score)
{
    box_agreement back = {0};
    *out = back;
    OXP_TRY(look_for(out, scratch, reference, candidate, least_score));
    OXP_TRY(look_for(&back, scratch, candidate, reference, least_score));
    out->extra = back.boxes - back.matched;
    return OXP_OK;
}
