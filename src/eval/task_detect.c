/* Detectors: boxes that are matched by class and overlap, and mAP against labels. */
#include "eval/average_precision.h"
#include "eval/numbering.h"
#include <inttypes.h>
#include <math.h>

/* A box may fall this far below --min-score on the other side, or half way to 0, and still be the
 * same detection. Honest int8 moves scores by a few hundredths. Their mean change may be no more.
 */
#define SCORE_SLACK 0.1
/* What is left when every box moves by 5% of its size along both axes. */
#define LEAST_MEAN_IOU 0.8
/* The lowest score that counts for mAP, as in Ultralytics' validation. */
#define LEAST_RANKED_SCORE 0.001
/* Guessing finds next to nothing. */
#define MAP50_AT_CHANCE 0.05

/* Each side has its own input size, and labels are in the image's pixels. */
static void move_to_image(box_list *boxes, const scoring *s, int side, bool fractions)
{
    image_placement place = {.tensor_size = {MAX(s->image.height, 1), MAX(s->image.width, 1)},
                             .scale = {1, 1}};
    place = s->places ? s->places[side] : place;
    for (size_t i = 0; i < boxes->count; i++) {
        box *b = &boxes->items[i];
        double *edges[] = {&b->top, &b->left, &b->bottom, &b->right};
        for (size_t k = 0; k < COUNT_OF(edges); k++) {
            double unit = fractions ? (double)place.tensor_size[k % 2] : 1;
            *edges[k] = (*edges[k] * unit - place.offset[k % 2]) / place.scale[k % 2];
        }
    }
}

static category_numbering numbering_for(const eval_job *job, const detector_head *head)
{
    if (job->options.categories)
        return job->options.categories;
    bool by_id = head->kind == HEAD_ROWS ? head->scores.output != head->boxes.output
                                         : (int64_t)head->scores.count - (head->background > 0) >
                                               job->data.boxes.coco.largest_id;
    return by_id ? CATEGORIES_BY_ID : CATEGORIES_IN_ORDER;
}

static bool is_found(const box *label, int64_t class, const box_list *boxes, double least_score)
{
    for (size_t i = 0; i < boxes->count && boxes->items[i].score >= least_score; i++)
        if (boxes->items[i].class == class && !boxes->items[i].spare &&
            box_iou(label, &boxes->items[i]) >= SAME_OBJECT_IOU)
            return true;
    return false;
}

static oxp_status score_labels(scoring *s, const detector_head *head, const detections found[SIDES])
{
    const eval_job *job = s->job;
    detect_record *record = &s->record->detect;
    image_labels read, truth = {0};
    OXP_TRY(dataset_boxes_of(&read, &s->scratch, s->sample, s->places->image_size));
    bool by_id = numbering_for(job, head) == CATEGORIES_BY_ID;
    record->categories = by_id ? CATEGORIES_BY_ID : CATEGORIES_IN_ORDER;
    for (size_t g = 0; g < read.boxes.count; g++) {
        labelled_box label = read.boxes.items[g];
        int64_t class = (by_id ? label.place.class : label.order) + job->data.label_offset;
        int64_t other = (by_id ? label.order : label.place.class) + job->data.label_offset;
        if (class < 0 || class >= MOST_BOX_CLASSES)
            return error_new(OXP_E_ARGUMENT,
                             "a label of %s is class %" PRId64 "; see --label-offset",
                             s->sample->name, class);
        int64_t readings[FITS] = {class, class + 1, class - 1, other};
        for (size_t k = 0; k < FITS; k++)
            record->fits[k] += is_found(&label.place, readings[k], &found[REFERENCE].boxes,
                                        job->options.min_score);
        label.place.class = (int32_t) class;
        OXP_TRY(VEC_PUSH(&s->scratch, &truth.boxes, label));
        OXP_TRY(VEC_PUSH(&s->scratch, &s->drawn.boxes[SIDES], label.place));
    }
    return precision_record(s, &truth, found);
}

/* The columns after the scores, over all rows of a raw head, or else in their order. */
static double error_of_the_rest(const scoring *s, const head_field *rest)
{
    size_t rows = field_rows(rest, s->outputs[REFERENCE]);
    double difference = 0, size = 0;
    if (field_rows(rest, s->outputs[CANDIDATE]) != rows)
        return 0;
    for (size_t k = 0; k < rest->count; k++) {
        for (size_t row = 0; row < rows; row++) {
            double theirs = field_at(rest, s->outputs[REFERENCE], row, k);
            double gap = field_at(rest, s->outputs[CANDIDATE], row, k) - theirs;
            difference += gap * gap;
            size += theirs * theirs;
        }
    }
    return difference == 0 ? 0 : sqrt(difference / size);
}

static size_t named_classes(const dataset *data)
{
    return data->classes.names.count && !data->classes_sorted ? data->classes.names.count
                                                              : data->boxes.coco.categories;
}

static oxp_status score(scoring *s)
{
    const eval_options *options = &s->job->options;
    head_outputs outputs = {s->outputs[REFERENCE], s->job->output_names,
                            s->job->sides[REFERENCE].outputs.count};
    head_hints hints = {options->head,
                        named_classes(&s->job->data),
                        {s->image.height, s->image.width},
                        options->task == TASK_DETECT};
    detector_head head = head_recognise(&outputs, &hints);
    if (!head.kind)
        return OXP_OK;
    double least = MAX(options->min_score - SCORE_SLACK, options->min_score / 2);
    detections found[SIDES], confident[SIDES];
    bool readable[SIDES];
    for (int side = 0; side < SIDES; side++) {
        OXP_TRY(head_decode(&found[side], &readable[side], &s->scratch, &head, s->outputs[side],
                            s->sample->boxes ? MIN(least, LEAST_RANKED_SCORE) : least));
        move_to_image(&found[side].boxes, s, side, head.fractions);
        confident[side] = found[side];
        box_list *boxes = &confident[side].boxes;
        while (boxes->count > 0 && boxes->items[boxes->count - 1].score < least)
            boxes->count--;
        s->drawn.boxes[side] = *boxes;
    }
    box_agreement a;
    OXP_TRY(boxes_agree(&a, &s->scratch, &confident[CANDIDATE], &confident[REFERENCE],
                        options->min_score));
    eval_record *record = s->record;
    bool unreadable = !readable[CANDIDATE] || !readable[REFERENCE];
    record->task = TASK_DETECT;
    record->vote = !head.doubtful;
    record->harm = (double)(a.boxes - a.matched + a.extra) + unreadable;
    record->detect = (detect_record){head.kind, (double)a.boxes, (double)a.matched, (double)a.extra,
                                     a.iou,     a.score_change,  unreadable};
    for (size_t i = 0; i < outputs.count; i++)
        if (!head_reads(&head, i))
            score_leave_unjudged(&record->rest, i, s->errors[i]);
    if (head.rest.width && !unreadable)
        score_leave_unjudged(&record->rest, head.rest.output, error_of_the_rest(s, &head.rest));
    return s->sample->boxes ? score_labels(s, &head, found) : OXP_OK;
}

static oxp_status note_better_numbering(tally *t, const double fits[FITS])
{
    eval_summary *s = t->summary;
    size_t best = FIT_AS_READ;
    for (size_t k = 0; k < FITS; k++)
        best = fits[k] > fits[best] ? k : best;
    if (!numbering_fits_better(fits[best], fits[FIT_AS_READ], (double)s->detect.labelled_boxes))
        return OXP_OK;
    t->labels_doubted = true;
    const char *flag;
    if (best == FIT_OTHER_CATEGORIES)
        OXP_TRY(tally_text(&flag, t, "--categories %s",
                           s->detect.categories == CATEGORIES_BY_ID ? "order" : "ids"));
    else
        OXP_TRY(tally_text(&flag, t, "--label-offset %" PRId64,
                           t->job->data.label_offset + (best == FIT_ONE_UP ? 1 : -1)));
    s->renumbered = (numbering){best == FIT_OTHER_CATEGORIES ? "categories" : "offset", NAN, flag};
    return tally_note(t,
                      "the reference finds %.0f of the labelled boxes, but would find %.0f with %s",
                      fits[FIT_AS_READ], fits[best], flag);
}

static oxp_status add_up_labelled(tally *t, const double fits[FITS])
{
    eval_summary *s = t->summary;
    const detect_summary *d = &s->detect;
    double drop = d->map[REFERENCE] - d->map[CANDIDATE];
    double drop50 = d->map50[REFERENCE] - d->map50[CANDIDATE];
    s->loss = MAX(drop, drop50);
    t->reference_score = d->map50[REFERENCE];
    t->labels_doubted = t->reference_score < MAP50_AT_CHANCE;
    if (t->labels_doubted)
        OXP_TRY(tally_note(t, "the reference finds next to none of the labelled boxes; check the "
                              "labels and the preprocessing"));
    OXP_TRY(note_better_numbering(t, fits));
    /* mAP only ranks the scores, but whoever deploys the model cuts them off. */
    if (t->disagreement > MAX(RUINED, t->job->options.max_drop))
        OXP_TRY(tally_text(&t->fault, t,
                           "mAP holds, but %.3g%% of the boxes that score %g or more differ",
                           100 * t->disagreement, t->job->options.min_score));
    return tally_drop_headline(t, drop >= drop50 ? "mAP" : "mAP50");
}

static oxp_status add_up_unlabelled(tally *t)
{
    const box_agreement *a = &t->summary->detect.boxes;
    double matched = (double)a->matched;
    t->summary->loss = t->disagreement;
    if (a->iou < LEAST_MEAN_IOU * matched)
        OXP_TRY(tally_text(&t->fault, t, "the boxes have moved: their mean IoU is %.2f, below %g",
                           a->iou / matched, LEAST_MEAN_IOU));
    else if (a->score_change > SCORE_SLACK * matched)
        OXP_TRY(tally_text(&t->fault, t,
                           "the boxes' scores change by %.2f on average; %g is allowed",
                           a->score_change / matched, SCORE_SLACK));
    if (a->boxes == 0)
        OXP_TRY(tally_text(&t->unseen, t, "the reference finds no box that scores %g or more",
                           t->job->options.min_score));
    return tally_share_headline(t, "boxes differ");
}

static oxp_status add_up(tally *t)
{
    detect_summary *d = &t->summary->detect;
    box_agreement *a = &d->boxes;
    double fits[FITS] = {0}, unreadable = 0;
    for (size_t i = 0; i < t->used.count; i++) {
        const eval_record *record = &t->all->records[t->used.items[i]];
        const detect_record *r = &record->detect;
        d->head = d->head ? d->head : (head_kind)double_to_int(r->head);
        d->categories = (category_numbering)double_to_int(r->categories);
        a->boxes += (size_t)double_to_int(r->boxes);
        a->matched += (size_t)double_to_int(r->matched);
        a->extra += (size_t)double_to_int(r->extra);
        a->iou += r->iou;
        a->score_change += r->score_change;
        unreadable += r->unreadable;
        for (size_t k = 0; k < FITS; k++)
            fits[k] += r->fits[k];
        OXP_TRY(record->harm > 0 ? tally_flipped(t, t->used.items[i]) : OXP_OK);
    }
    t->disagreement =
        (double)(a->boxes - a->matched + a->extra) / (double)MAX(a->boxes + a->extra, 1);
    OXP_TRY(t->job->data.boxes.present ? precision_add_up(t) : OXP_OK);
    d->labelled = d->labelled_boxes > 0;
    OXP_TRY(d->labelled ? add_up_labelled(t, fits) : add_up_unlabelled(t));
    return tally_unreadable(t, unreadable);
}

const task_rules detect_rules = {
    "detect", score, add_up,
    "a YOLO head with decoded boxes and scores from 0 to 1, DETR's logits and boxes, or boxes with "
    "scores and labels"};
