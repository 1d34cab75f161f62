#include "eval/average_precision.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#define THRESHOLDS 10 /* of IoU: 0.5, 0.55, ..., 0.95 */
#define RECALL_STEPS 100
#define MOST_OF_A_CLASS 100

typedef enum outcome {
    OUTCOME_FALSE,
    OUTCOME_TRUE,
    OUTCOME_IGNORED, /* it fell in a crowd */
    OUTCOMES
} outcome;

/* From the top: 16 bits of class, a float's bits inverted so that words sort by falling score, and
 * the outcome at each threshold as a digit in base 3. */
static int64_t detection_word(const box *b, uint32_t outcomes)
{
    uint32_t bits;
    memcpy(&bits, &b->score, sizeof bits);
    return (int64_t)((uint64_t)b->class << 48 | (uint64_t)~bits << 16 | outcomes);
}

static outcome match_label(const box *b, const image_labels *truth, bool *taken, double least)
{
    for (int crowd = 0; crowd < 2; crowd++) {
        const labelled_box *best = NULL;
        for (size_t g = 0; g < truth->boxes.count; g++) {
            const labelled_box *label = &truth->boxes.items[g];
            if (label->place.class != b->class || label->crowd != crowd || taken[g])
                continue;
            double shared = box_intersection(b, &label->place);
            double iou = crowd && shared > 0 ? shared / box_area(b) : box_iou(b, &label->place);
            best = iou >= least ? label : best;
            least = MAX(least, iou);
        }
        if (best && crowd)
            return OUTCOME_IGNORED;
        if (best) {
            taken[best - truth->boxes.items] = true;
            return OUTCOME_TRUE;
        }
    }
    return OUTCOME_FALSE;
}

static oxp_status record_side(scoring *s, const image_labels *truth, const box_list *boxes)
{
    bool *taken;
    uint8_t *of_class;
    size_t count_at = s->details.count;
    OXP_TRY(ARENA_NEW(&taken, &s->scratch, THRESHOLDS * truth->boxes.count));
    OXP_TRY(ARENA_NEW(&of_class, &s->scratch, MOST_BOX_CLASSES));
    OXP_TRY(score_add_detail(s, 0));
    for (size_t i = 0; i < boxes->count; i++) {
        const box *b = &boxes->items[i];
        if (b->spare || b->class >= MOST_BOX_CLASSES || of_class[b->class] == MOST_OF_A_CLASS)
            continue;
        of_class[b->class]++;
        uint32_t outcomes = 0;
        for (int k = THRESHOLDS - 1; k >= 0; k--) {
            double least = k == THRESHOLDS - 1 ? 0.95 : k * ((0.95 - 0.5) / (THRESHOLDS - 1)) + 0.5;
            outcomes = OUTCOMES * outcomes +
                       match_label(b, truth, taken + (size_t)k * truth->boxes.count, least);
        }
        OXP_TRY(score_add_detail(s, detection_word(b, outcomes)));
        s->details.items[count_at]++;
    }
    return OXP_OK;
}

oxp_status precision_record(scoring *s, const image_labels *truth, const detections found[SIDES])
{
    OXP_TRY(score_add_detail(s, (int64_t)truth->boxes.count));
    for (size_t g = 0; g < truth->boxes.count; g++)
        OXP_TRY(score_add_detail(
            s, truth->boxes.items[g].crowd ? -1 : truth->boxes.items[g].place.class));
    for (int side = 0; side < SIDES; side++)
        OXP_TRY(record_side(s, truth, &found[side].boxes));
    return OXP_OK;
}

typedef struct ranked {
    uint64_t word;
    size_t arrival; /* by the image's id, then in its own order, which settles equal scores */
} ranked;

static int compare_ranked(const void *x, const void *y)
{
    const ranked *a = x, *b = y;
    if (a->word >> 16 != b->word >> 16)
        return a->word < b->word ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

/* The mean, over the steps of recall, of the best precision at that recall or more. */
static double average_precision(const ranked *list, size_t count, size_t labels, uint32_t digit)
{
    size_t seen[OUTCOMES] = {0};
    for (size_t i = 0; i < count; i++)
        seen[(list[i].word & 0xffff) / digit % OUTCOMES]++;
    int step = RECALL_STEPS;
    while (step * (1.0 / RECALL_STEPS) > (double)seen[OUTCOME_TRUE] / (double)labels)
        step--;
    double best = 0, sum = 0;
    for (size_t i = count; i-- > 0;) {
        double hits = (double)seen[OUTCOME_TRUE];
        best = MAX(best, hits / (hits + (double)seen[OUTCOME_FALSE] + DBL_EPSILON));
        seen[(list[i].word & 0xffff) / digit % OUTCOMES]--;
        for (; step * (1.0 / RECALL_STEPS) > (double)seen[OUTCOME_TRUE] / (double)labels; step--)
            sum += best;
    }
    return (sum + best) / (RECALL_STEPS + 1);
}

static void average_classes(detect_summary *out, int side, const ranked *list, size_t count,
                            const size_t *labels)
{
    size_t classes = 0;
    for (size_t class = 0, first = 0, end = 0; class < MOST_BOX_CLASSES; class ++, first = end) {
        while (end < count && list[end].word >> 48 == class)
            end++;
        classes += labels[class] > 0;
        for (uint32_t k = 0, digit = 1; k < THRESHOLDS && labels[class]; k++, digit *= OUTCOMES) {
            double precision = average_precision(list + first, end - first, labels[class], digit);
            out->map[side] += precision / THRESHOLDS;
            out->map50[side] += k == 0 ? precision : 0;
        }
    }
    out->map[side] /= (double)MAX(classes, 1);
    out->map50[side] /= (double)MAX(classes, 1);
}

typedef struct image_details {
    int64_t id;
    detail_reader rest;
} image_details;

static int compare_images(const void *x, const void *y)
{
    const image_details *a = x, *b = y;
    return (a->id > b->id) - (a->id < b->id);
}

static size_t next_count(detail_reader *r)
{
    size_t count = (size_t)detail_next(r);
    return MIN(count, r->left);
}

static oxp_status add_up(const tally *t, arena *scratch)
{
    detect_summary *out = &t->summary->detect;
    image_details *images;
    size_t *labels, room = 0;
    OXP_TRY(ARENA_NEW(&images, scratch, t->used.count));
    OXP_TRY(ARENA_NEW(&labels, scratch, MOST_BOX_CLASSES));
    for (size_t i = 0; i < t->used.count; i++) {
        size_t index = t->used.items[i];
        images[i] =
            (image_details){t->job->data.samples.items[index].boxes->id, details_of(t->all, index)};
        for (size_t n = next_count(&images[i].rest); n > 0; n--) {
            int64_t class = detail_next(&images[i].rest);
            if (class >= 0 && class < MOST_BOX_CLASSES) {
                labels[class]++;
                out->labelled_boxes++;
            }
        }
        room += images[i].rest.left;
    }
    qsort(images, t->used.count, sizeof *images, compare_images);
    ranked *list;
    OXP_TRY(ARENA_NEW(&list, scratch, room));
    for (int side = 0; side < SIDES; side++) {
        size_t count = 0;
        for (size_t i = 0; i < t->used.count; i++)
            for (size_t n = next_count(&images[i].rest); n > 0; n--, count++)
                list[count] = (ranked){(uint64_t)detail_next(&images[i].rest), count};
        qsort(list, count, sizeof *list, compare_ranked);
        average_classes(out, side, list, count, labels);
    }
    return OXP_OK;
}

oxp_status precision_add_up(const tally *t)
{
    arena scratch = {0};
    oxp_status status = add_up(t, &scratch);
    arena_free(&scratch);
    return status;
}
