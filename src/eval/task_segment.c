/* Segmentation: the overlap of the two sides' masks, class by class. */
#include "eval/tasks.h"
#include "inputs/names.h"
#include <inttypes.h>
#include <math.h>

#define MOST_CLASSES 4096
#define NO_CLASS MOST_CLASSES /* for a NaN, or a number that is no class */
#define SMALLEST_SIDE 4
/* A mask is sure of most pixels; a depth map or a grey picture, also from 0 to 1, is not. */
#define SURE_BEYOND 0.4
#define SURE_SHARE 0.8
/* A class that fewer pixels show may vanish by rounding alone. */
#define FEWEST_PIXELS_TO_LOSE 100

typedef enum mask_kind {
    MASK_NUMBERS,    /* each pixel holds its class */
    MASK_SCORES,     /* the channel with the highest score is the class */
    MASK_THRESHOLDS, /* each channel is a mask of its own */
} mask_kind;

typedef struct mask_reading {
    size_t output;
    image_axes axes;
    mask_kind kind;
    double threshold;
    bool probabilities, convincing;
} mask_reading;

/* One row of pixels; the value of channel c at x is values[x * x_step + c * channel_step]. */
typedef struct mask_row {
    double *values;
    size_t x_step, channel_step;
} mask_row;

static oxp_status row_new(mask_row *out, arena *scratch, const image_axes *a)
{
    *out = a->channels_last ? (mask_row){NULL, (size_t)a->channels, 1}
                            : (mask_row){NULL, 1, (size_t)a->width};
    return ARENA_NEW(&out->values, scratch, (size_t)(a->channels * a->width));
}

static void row_read(const mask_row *row, const oxp_tensor *t, const image_axes *a, int64_t y)
{
    size_t width = (size_t)a->width, all = width * (size_t)a->channels;
    if (a->channels_last)
        tensor_read_doubles(row->values, t, (size_t)y * all, all);
    for (int64_t c = 0; c < a->channels && !a->channels_last; c++)
        tensor_read_doubles(row->values + (size_t)c * width, t, (size_t)(c * a->height + y) * width,
                            width);
}

static double row_at(const mask_row *row, size_t x, size_t channel)
{
    return row->values[x * row->x_step + channel * row->channel_step];
}

static image_axes mask_axes(const scoring *s, const oxp_tensor *t)
{
    bool asked = s->job->options.task == TASK_SEGMENT;
    if (t->kind != KIND_TENSOR || !(dtype_is_float(t->type) || dtype_is_integer(t->type)) ||
        t->count == 0 || !(asked || s->image.channels))
        return (image_axes){0};
    image_axes axes = image_axes_of(t, &s->image);
    if (t->rank == 2 || (t->rank == 3 && t->dims[0] == 1)) {
        axes = (image_axes){1, t->dims[t->rank - 2], t->dims[t->rank - 1]};
        /* Scores along a line of text have this rank too. */
        if (!asked && dtype_is_float(t->type) &&
            (axes.height != s->image.height || axes.width != s->image.width))
            return (image_axes){0};
    }
    bool fits =
        axes.channels <= MOST_CLASSES && (asked || MIN(axes.height, axes.width) >= SMALLEST_SIDE);
    return fits ? axes : (image_axes){0};
}

typedef struct mask_facts {
    double low, high, sure;
    bool whole, sums_to_one;
} mask_facts;

static mask_facts study(const mask_row *row, const oxp_tensor *t, const image_axes *a)
{
    mask_facts facts = {INFINITY, -INFINITY, 0, true, true};
    for (int64_t y = 0; y < a->height; y++) {
        row_read(row, t, a, y);
        for (size_t x = 0; x < (size_t)a->width; x++) {
            double sum = 0;
            for (size_t c = 0; c < (size_t)a->channels; c++) {
                double value = row_at(row, x, c);
                facts.low = MIN(value, facts.low);
                facts.high = MAX(value, facts.high);
                facts.sure += fabs(value - 0.5) > SURE_BEYOND;
                facts.whole = facts.whole && value == floor(value);
                sum += value;
            }
            facts.sums_to_one &= fabs(sum - 1) < 0.05;
        }
    }
    facts.sure /= (double)t->count;
    return facts;
}

static oxp_status recognise(mask_reading *r, scoring *s)
{
    const oxp_tensor *t = s->outputs[REFERENCE][r->output];
    const image_axes *a = &r->axes;
    str name = s->job->output_names[r->output];
    mask_row row;
    OXP_TRY(row_new(&row, &s->scratch, a));
    mask_facts facts = study(&row, t, a);
    bool named = name_has_word(name, "mask masks seg segment segmentation semantic logit logits "
                                     "label labels class classes argmax");
    bool full_size = a->height == s->image.height && a->width == s->image.width;
    r->probabilities = facts.low >= 0 && facts.high <= 1.01;
    if (a->channels == 1 && facts.whole && facts.low >= 0 &&
        (dtype_is_integer(t->type) ? t->type != DT_BOOL : facts.high > 1)) {
        r->kind = MASK_NUMBERS;
        r->convincing = facts.high < MOST_CLASSES &&
                        (named || (dtype_is_integer(t->type) && dtype_bits(t->type) > 16));
    } else if (a->channels == 1 || (r->probabilities && !facts.sums_to_one)) {
        r->kind = MASK_THRESHOLDS;
        r->threshold = r->probabilities ? 0.5 : 0;
        r->convincing = named || (r->probabilities && a->channels == 1 && facts.sure >= SURE_SHARE);
    } else {
        /* Two to four channels may be a flow or a picture, and what is never negative, features. */
        r->kind = MASK_SCORES;
        r->convincing =
            named || r->probabilities || (full_size && a->channels > 4 && facts.low < 0);
    }
    if (name_has_word(
            name,
            "feature features hidden embedding embeddings latent depth flow heatmap heatmaps"))
        r->convincing = false;
    return OXP_OK;
}

/* For thresholds, in channel `plane`: 1 or 0. */
static uint16_t class_at(const mask_reading *r, const mask_row *row, size_t x, size_t plane,
                         double *lead)
{
    double best = row_at(row, x, plane), second = -INFINITY;
    size_t class = 0;
    *lead = r->kind == MASK_THRESHOLDS ? fabs(best - r->threshold) : 1;
    if (r->kind == MASK_NUMBERS)
        return best >= 0 && best < MOST_CLASSES ? (uint16_t)best : NO_CLASS;
    if (r->kind == MASK_THRESHOLDS || isnan(best))
        return isnan(best) ? NO_CLASS : best > r->threshold;
    for (size_t c = 1; c < (size_t)r->axes.channels; c++) {
        double value = row_at(row, x, c);
        if (isnan(value))
            return NO_CLASS;
        second = MAX(second, MIN(value, best));
        class = value > best ? c : class;
        best = MAX(value, best);
    }
    *lead = best - second;
    return (uint16_t) class;
}

/* Both sides' choices, for each plane and pixel. */
typedef struct choices {
    size_t planes, pixels;
    uint16_t *classes[SIDES];
    float *gaps; /* by how much the reference prefers its class to the candidate's */
    double usual_lead;
    bool unreadable;
} choices;

/* Axes of size 1 aside. */
static bool has_same_axes(const oxp_tensor *a, const oxp_tensor *b)
{
    if (a->kind != KIND_TENSOR || a->count != b->count)
        return false;
    for (int i = 0, k = 0;; i++, k++) {
        while (i < a->rank && a->dims[i] == 1)
            i++;
        while (k < b->rank && b->dims[k] == 1)
            k++;
        if (i == a->rank || k == b->rank || a->dims[i] != b->dims[k])
            return i == a->rank && k == b->rank;
    }
}

static void choose_in_row(choices *out, const mask_reading *r, const mask_row rows[SIDES],
                          size_t plane, size_t at)
{
    for (size_t x = 0; x < (size_t)r->axes.width; x++, at++) {
        double lead, unused;
        uint16_t theirs = class_at(r, &rows[REFERENCE], x, plane, &lead);
        uint16_t ours = class_at(r, &rows[CANDIDATE], x, plane, &unused);
        out->classes[REFERENCE][at] = theirs;
        out->classes[CANDIDATE][at] = ours;
        out->usual_lead += isfinite(lead) ? lead / (double)(out->planes * out->pixels) : 0;
        if (ours == NO_CLASS || theirs == NO_CLASS) {
            out->unreadable = true;
            lead = INFINITY;
        } else if (r->kind == MASK_SCORES) {
            lead = row_at(&rows[REFERENCE], x, theirs) - row_at(&rows[REFERENCE], x, ours);
        }
        out->gaps[at] = (float)lead;
    }
}

static oxp_status choose(choices *out, scoring *s, const mask_reading *r)
{
    const image_axes *a = &r->axes;
    *out = (choices){r->kind == MASK_THRESHOLDS ? (size_t)a->channels : 1,
                     (size_t)(a->height * a->width)};
    mask_row rows[SIDES];
    OXP_TRY(ARENA_NEW(&out->gaps, &s->scratch, out->planes * out->pixels));
    for (int side = 0; side < SIDES; side++) {
        OXP_TRY(ARENA_NEW(&out->classes[side], &s->scratch, out->planes * out->pixels));
        OXP_TRY(row_new(&rows[side], &s->scratch, a));
    }
    bool comparable =
        has_same_axes(s->outputs[CANDIDATE][r->output], s->outputs[REFERENCE][r->output]);
    for (int64_t i = 0; !comparable && i < a->channels * a->width; i++)
        rows[CANDIDATE].values[i] = NAN;
    for (int64_t y = 0; y < a->height; y++) {
        for (int side = comparable ? CANDIDATE : REFERENCE; side < SIDES; side++)
            row_read(&rows[side], s->outputs[side][r->output], a, y);
        for (size_t plane = 0; plane < out->planes; plane++)
            choose_in_row(out, r, rows, plane, plane * out->pixels + (size_t)(y * a->width));
    }
    return OXP_OK;
}

/* A lone mask is class 1, on a background that is not counted. */
static int64_t counted_class(const mask_reading *r, uint16_t choice, size_t plane)
{
    if (choice == NO_CLASS || r->kind != MASK_THRESHOLDS)
        return choice == NO_CLASS ? -1 : choice;
    return !choice ? -1 : r->axes.channels == 1 ? 1 : (int64_t)plane;
}

static void count_pixels(class_overlap *counts, const mask_reading *r, const choices *c)
{
    for (size_t plane = 0, at = 0; plane < c->planes; plane++) {
        for (size_t pixel = 0; pixel < c->pixels; pixel++, at++) {
            bool same = c->classes[CANDIDATE][at] == c->classes[REFERENCE][at];
            for (int side = 0; side < SIDES; side++) {
                int64_t class = counted_class(r, c->classes[side][at], plane);
                if (class < 0)
                    continue;
                counts[class].pixels[side]++;
                counts[class].shared += same && side == REFERENCE;
                counts[class].tied += !same && c->gaps[at] <= TIE_SHARE * c->usual_lead;
            }
        }
    }
}

/* 1 - IoU, without the ties. */
static double overlap_loss(const class_overlap *c)
{
    double either = (double)(c->pixels[CANDIDATE] + c->pixels[REFERENCE] - c->shared);
    return (either - (double)(c->shared + c->tied)) / either;
}

/* One number for each pixel, in the first plane: with several masks, the last that covers it. */
static void flatten_for_drawing(scoring *s, const mask_reading *r, const choices *c)
{
    for (int side = 0; side < SIDES; side++) {
        uint16_t *classes = c->classes[side];
        for (size_t at = c->pixels; at < c->planes * c->pixels; at++)
            if (classes[at])
                classes[at % c->pixels] = (uint16_t)(at / c->pixels + 1);
        s->drawn.masks[side] = classes;
    }
    s->drawn.mask_height = r->axes.height;
    s->drawn.mask_width = r->axes.width;
}

static oxp_status score(scoring *s)
{
    mask_reading r = {0};
    size_t outputs = s->job->sides[REFERENCE].outputs.count;
    while (r.output < outputs && !(r.axes = mask_axes(s, s->outputs[REFERENCE][r.output])).channels)
        r.output++;
    if (r.output == outputs)
        return OXP_OK;
    choices c;
    class_overlap *counts;
    OXP_TRY(recognise(&r, s));
    OXP_TRY(choose(&c, s, &r));
    OXP_TRY(ARENA_NEW(&counts, &s->scratch, MOST_CLASSES));
    count_pixels(counts, &r, &c);
    double loss = 0, present = 0;
    for (int64_t class = 0; class < MOST_CLASSES; class ++) {
        const class_overlap *o = &counts[class];
        int64_t words[] = {class, o->pixels[CANDIDATE], o->pixels[REFERENCE], o->shared, o->tied};
        if (!o->pixels[CANDIDATE] && !o->pixels[REFERENCE])
            continue;
        for (size_t i = 0; i < COUNT_OF(words); i++)
            OXP_TRY(score_add_detail(s, words[i]));
        loss += overlap_loss(o);
        present++;
    }
    eval_record *record = s->record;
    record->task = TASK_SEGMENT;
    record->vote = r.convincing ? 1 : -1;
    record->harm = c.unreadable ? 1 : loss / MAX(present, 1);
    record->segment =
        (segment_record){(double)c.pixels, c.unreadable, r.kind == MASK_SCORES && !r.probabilities};
    s->wants_slices =
        record->segment.logits && (r.convincing || s->job->options.task == TASK_SEGMENT);
    score_only_output(s, &record->rest, r.output);
    flatten_for_drawing(s, &r, &c);
    return OXP_OK;
}

static oxp_status add_up_classes(tally *t, const class_overlap *totals, double pixels)
{
    eval_summary *s = t->summary;
    bool varies = false;
    for (const class_overlap *c = totals; c < totals + MOST_CLASSES; c++) {
        if (!c->pixels[CANDIDATE] && !c->pixels[REFERENCE])
            continue;
        OXP_TRY(VEC_PUSH(&t->job->memory, &s->segment.classes, *c));
        s->segment.iou += overlap_iou(c);
        s->loss += overlap_loss(c);
        varies |= c->pixels[REFERENCE] > 0 && (double)c->pixels[REFERENCE] < pixels;
        /* Among 150 classes, the mean would hide the loss of one. */
        if (c->pixels[REFERENCE] >= FEWEST_PIXELS_TO_LOSE &&
            overlap_loss(c) > MAX(RUINED, t->job->options.max_drop))
            OXP_TRY(tally_text(&t->fault, t, "class %" PRId64 " is lost: its IoU is %.2f", c->class,
                               overlap_iou(c)));
    }
    size_t classes = s->segment.classes.count;
    s->segment.iou = classes ? s->segment.iou / (double)classes : 1;
    t->disagreement = s->loss /= (double)MAX(classes, 1);
    t->unseen = varies ? NULL : "the reference gives every pixel the same class";
    return tally_share_headline(t, "masks' area differs, near ties aside");
}

static oxp_status add_up(tally *t)
{
    class_overlap *totals;
    double pixels = 0, unreadable = 0;
    OXP_TRY(ARENA_NEW(&totals, &t->job->memory, MOST_CLASSES));
    for (size_t i = 0; i < t->used.count; i++) {
        const eval_record *record = &t->all->records[t->used.items[i]];
        for (detail_reader r = details_of(t->all, t->used.items[i]); r.left > 0;) {
            class_overlap *c = &totals[(uint64_t)detail_next(&r) % MOST_CLASSES];
            c->class = c - totals;
            c->pixels[CANDIDATE] += detail_next(&r);
            c->pixels[REFERENCE] += detail_next(&r);
            c->shared += detail_next(&r);
            c->tied += detail_next(&r);
        }
        pixels += record->segment.pixels;
        unreadable += record->segment.unreadable;
        OXP_TRY(record->harm > t->job->options.max_drop ? tally_flipped(t, t->used.items[i])
                                                        : OXP_OK);
    }
    OXP_TRY(add_up_classes(t, totals, pixels));
    /* The masks say nothing of a class that never wins. */
    const slice_error *slice = &t->summary->worst_slice;
    if (!t->unseen && t->all->records[t->used.items[0]].segment.logits && slice->error > RUINED)
        OXP_TRY(tally_text(
            &t->unseen, t,
            "no mask shows that slice %zu along axis %d of \"%.*s\" is off by %.3g%%", slice->index,
            slice->axis, STR_ARG(t->job->output_names[slice->output]), 100 * slice->error));
    return tally_unreadable(t, unreadable);
}

const task_rules segment_rules = {"segment", score, add_up,
                                  "a class, or a score for each class, at each pixel"};
