#include "detect/head.h"

#include <math.h>

/* Boxes in fractions of the image reach a little past 1, and no image is two pixels wide. */
#define LARGEST_FRACTION 2.0
/* A dequantised probability may overshoot its range by a step. */
#define PROBABILITY_SLACK 0.01
/* A raw head has a row for each cell of a grid, which is at least 4 by 4. */
#define FEWEST_ANCHORS 16
#define COCO_CLASSES 80

typedef struct field_facts {
    double low, high, mean;
    bool whole;
} field_facts;

static field_facts study(const head_field *f, const head_outputs *o)
{
    field_facts facts = {INFINITY, -INFINITY, 0, true};
    size_t rows = field_rows(f, o->tensors);
    for (size_t k = 0; k < f->count; k++) {
        for (size_t row = 0; row < rows; row++) {
            double value = field_at(f, o->tensors, row, k);
            facts.low = MIN(value, facts.low);
            facts.high = MAX(value, facts.high);
            facts.mean += value / (double)(rows * f->count);
            facts.whole &= value == floor(value);
        }
    }
    return facts;
}

static head_field columns(head_field of, size_t first, size_t count)
{
    of.first = first;
    of.count = count;
    return of;
}

static bool holds_probabilities(head_field f, const head_outputs *o)
{
    field_facts facts = study(&f, o);
    return facts.low >= -PROBABILITY_SLACK && facts.high <= 1 + PROBABILITY_SLACK;
}

static bool mentions(str name, const char *part)
{
    for (; name.size > 0; name.size--)
        if (str_has_suffix(name, part))
            return true;
    return false;
}

static bool holds_numbers(const oxp_tensor *t)
{
    return t->kind == KIND_TENSOR && (dtype_is_float(t->type) || dtype_is_integer(t->type));
}

/* All of an output that is a matrix, but for leading axes of size 1. Else its width is 0. */
static head_field matrix_of(const head_outputs *o, size_t output, bool transposed)
{
    const oxp_tensor *t = o->tensors[output];
    if (!holds_numbers(t) || t->rank < 2 || shape_span(t, 0, t->rank - 2) != 1)
        return (head_field){0};
    size_t width = (size_t)t->dims[t->rank - 1 - transposed];
    return (head_field){output, width, 0, width, transposed};
}

/* Decides between corners and sizes, and between pixels and fractions. Returns false for what are
 * no boxes either way, such as offsets from anchors, half of which are negative. */
static bool read_geometry(detector_head *head, const head_outputs *o)
{
    size_t rows = field_rows(&head->boxes, o->tensors), ordered = 0, sized = 0;
    for (size_t row = 0; row < rows; row++) {
        double v[4];
        for (size_t k = 0; k < 4; k++)
            v[k] = field_at(&head->boxes, o->tensors, row, k);
        ordered += v[2] >= v[0] && v[3] >= v[1];
        sized += v[2] >= 0 && v[3] >= 0;
    }
    bool finished = head->kind == HEAD_ROWS;
    /* Centres and sizes are in this order by chance in about a quarter of the rows. */
    head->corners = 10 * ordered >= 9 * rows && (finished || rows >= FEWEST_ANCHORS);
    head->fractions = rows > 0 && study(&head->boxes, o).high <= LARGEST_FRACTION;
    head->y_first = str_is(o->names[head->boxes.output], "detection_boxes");
    return head->corners || 10 * sized >= 9 * rows;
}

/* Box, score, class; or as YOLOv7 has them: image, box, class, score. */
static detector_head rows_in_one_output(const head_outputs *o, size_t output)
{
    head_field all = matrix_of(o, output, false);
    if (all.width < 6)
        return (detector_head){0};
    head_field images = columns(all, 0, 1);
    bool numbered = all.width == 7 && study(&images, o).high <= 0;
    detector_head head = {HEAD_ROWS, columns(all, numbered, 4), .background = -1};
    head.scores = columns(all, numbered ? 6 : 4, 1);
    head.labels = columns(all, 5, 1);
    head.rest = all.width > 6 && !numbered ? columns(all, 6, all.width - 6) : (head_field){0};
    head.doubtful = field_rows(&all, o->tensors) < 2;
    bool fits = study(&head.labels, o).whole && holds_probabilities(head.scores, o) &&
                read_geometry(&head, o) && head.corners && study(&head.boxes, o).high != 0;
    /* A list of nothing but padding says as little as an empty one. */
    field_facts facts = fits ? (field_facts){0} : study(&all, o);
    bool padding = !fits && facts.low == 0 && facts.high == 0;
    head.doubtful |= padding;
    return fits || padding ? head : (detector_head){0};
}

static bool rows_sum_to_one(const head_field *f, const head_outputs *o)
{
    return fabs(study(f, o).mean * (double)f->count - 1) < PROBABILITY_SLACK;
}

/* YOLOv5 and its kin put the rows first, and YOLOv8 and its kin the columns. */
static bool has_objectness(const head_field *all, size_t scores, const head_hints *hints)
{
    if (hints->kind == HEAD_YOLOV5 || hints->kind == HEAD_YOLOV8)
        return hints->kind == HEAD_YOLOV5 && scores > 1;
    size_t classes = hints->classes ? hints->classes : COCO_CLASSES;
    if (scores == classes || scores == classes + 1)
        return scores > classes;
    return !all->transposed && scores > 1;
}

static detector_head raw_head(const head_outputs *o, size_t output, bool transposed,
                              const head_hints *hints)
{
    head_field all = matrix_of(o, output, transposed);
    size_t rows = all.width ? field_rows(&all, o->tensors) : 0, scores = 0;
    if (all.width < 5 || rows < (hints->certain ? 2 : FEWEST_ANCHORS))
        return (detector_head){0};
    while (4 + scores < all.width && holds_probabilities(columns(all, 4 + scores, 1), o))
        scores++;
    bool objectness = has_objectness(&all, scores, hints);
    detector_head head = {objectness ? HEAD_YOLOV5 : HEAD_YOLOV8, columns(all, 0, 4),
                          .background = -1};
    head.objectness = objectness ? columns(all, 4, 1) : (head_field){0};
    head.scores = columns(all, 4 + objectness, scores - objectness);
    if (4 + scores < all.width)
        head.rest = columns(all, 4 + scores, all.width - 4 - scores);
    if (scores == 0 || !read_geometry(&head, o))
        return (detector_head){0};
    if (hints->certain)
        return head;
    bool plausible = hints->image_size[0] > 0 || (!head.fractions && !head.rest.width);
    for (size_t k = 0; k < 4 && !head.fractions; k++) {
        head_field column = columns(all, k, 1);
        plausible &= study(&column, o).high > LARGEST_FRACTION;
    }
    /* All columns of such a head lie from 0 to 1, but its centres spread over the image while most
     * of its scores are near 0. */
    head_field centres = columns(all, 0, 2), first_score = columns(all, 4, 1);
    if (head.fractions)
        plausible &= !head.rest.width && !rows_sum_to_one(&all, o) &&
                     study(&centres, o).mean > MAX(0.25, 2 * study(&first_score, o).mean);
    return plausible ? head : (detector_head){0};
}

static detector_head head_in_one_output(const head_outputs *o, size_t output,
                                        const head_hints *hints)
{
    const oxp_tensor *t = o->tensors[output];
    detector_head head = {0};
    if (!holds_numbers(t) || !dtype_is_float(t->type) || t->rank < 2)
        return head;
    bool is_map = t->rank > 3 || (t->dims[t->rank - 2] == hints->image_size[0] &&
                                  t->dims[t->rank - 1] == hints->image_size[1]);
    if (is_map && !hints->certain)
        return head;
    if (hints->kind == HEAD_NONE || hints->kind == HEAD_ROWS)
        head = rows_in_one_output(o, output);
    /* A table of probabilities can pass for that. */
    if (head.rest.width && (head.fractions || head.doubtful) && !hints->certain)
        head = (detector_head){0};
    if (hints->kind > HEAD_YOLOV8)
        return head;
    bool wide = t->dims[t->rank - 1] > t->dims[t->rank - 2];
    for (int turn = 0; turn < 2 && !head.kind; turn++)
        head = raw_head(o, output, wide != turn, hints);
    return head;
}

/* Another output with one number for each of `rows` boxes, as scores or as labels. */
static void take_vector(detector_head *head, const head_outputs *o, size_t output)
{
    head_field f = {output, 1, 0, 1};
    str name = o->names[output];
    bool called_score = mentions(name, "score") || mentions(name, "conf");
    bool called_label = !called_score && (mentions(name, "label") || mentions(name, "class"));
    field_facts facts = study(&f, o);
    bool may_be_score = dtype_is_float(o->tensors[output]->type) && holds_probabilities(f, o);
    if (facts.whole && !called_score && !head->labels.width &&
        (called_label || !may_be_score || head->scores.width))
        head->labels = f;
    else if (may_be_score && !head->scores.width)
        head->scores = f;
}

/* The share of the rows in which `column` holds the largest value, and that is positive. */
static double winning_share(const head_field *f, const head_outputs *o, size_t column)
{
    size_t rows = field_rows(f, o->tensors), wins = 0;
    for (size_t row = 0; row < rows; row++) {
        double value = field_at(f, o->tensors, row, column);
        bool best = value > 0;
        for (size_t k = 0; k < f->count && best; k++)
            best = field_at(f, o->tensors, row, k) <= value;
        wins += best;
    }
    return (double)wins / (double)rows;
}

/* Another output with a number for each box and class. Most queries of a DETR find nothing: with a
 * softmax its last logit wins there, and with sigmoids all are well below 0. */
static void take_table(detector_head *head, const head_outputs *o, head_field f, head_kind asked)
{
    size_t last = f.count - 1;
    head->scores = f;
    head->kind = asked;
    if (asked < HEAD_DETR || asked > HEAD_SCORES)
        head->kind = holds_probabilities(f, o) ? HEAD_SCORES
                     : winning_share(&f, o, last) > 0.25 || study(&f, o).mean > -1
                         ? HEAD_DETR
                         : HEAD_DETR_SIGMOID;
    if (head->kind == HEAD_DETR)
        head->background = (int64_t)last;
    else if (head->kind == HEAD_SCORES && rows_sum_to_one(&f, o))
        head->background = winning_share(&f, o, last) > 0.5 ? (int64_t)last
                           : winning_share(&f, o, 0) > 0.5  ? 0
                                                            : -1;
}

static detector_head head_beside_boxes(const head_outputs *o, size_t output,
                                       const head_hints *hints)
{
    head_field all = matrix_of(o, output, false), table = {0};
    if ((all.width != 4 && all.width != 5) || !dtype_is_float(o->tensors[output]->type))
        return (detector_head){0};
    size_t rows = field_rows(&all, o->tensors);
    detector_head head = {HEAD_ROWS, columns(all, 0, 4), .background = -1};
    if (all.width == 5 && holds_probabilities(columns(all, 4, 1), o))
        head.scores = columns(all, 4, 1);
    for (size_t i = 0; i < o->count; i++) {
        const oxp_tensor *t = o->tensors[i];
        if (i == output || !holds_numbers(t))
            continue;
        if (t->count == 1 && mentions(o->names[i], "num"))
            head.row_count = (head_field){i, 1, 0, 1};
        else if (t->count == rows)
            take_vector(&head, o, i);
        for (int turn = 0; turn < 2 && !table.width && rows > 1 && t->count > rows; turn++) {
            head_field f = matrix_of(o, i, turn);
            table = f.width && f.width * rows == t->count ? f : table;
        }
    }
    bool named = mentions(o->names[output], "box") || mentions(o->names[output], "dets");
    if (!head.scores.width && table.width && all.width == 4)
        take_table(&head, o, table, hints->kind);
    bool logits = head.kind == HEAD_DETR || head.kind == HEAD_DETR_SIGMOID;
    if (!head.scores.width || !read_geometry(&head, o))
        return (detector_head){0};
    head.doubtful = !named && rows < 2;
    bool plausible = head.kind == HEAD_ROWS ? head.corners && (named || head.labels.width)
                                            : (named || hints->image_size[0] > 0) &&
                                                  (head.fractions || head.corners || !logits);
    return plausible || hints->certain || (named && head.labels.width) ? head : (detector_head){0};
}

detector_head head_recognise(const head_outputs *outputs, const head_hints *hints)
{
    detector_head head = {0};
    bool in_one = hints->kind == HEAD_YOLOV5 || hints->kind == HEAD_YOLOV8;
    /* Logits of four classes have the shape of boxes, so a name counts first. */
    for (int named = 1; named >= 0 && !in_one && outputs->count > 1; named--)
        for (size_t i = 0; i < outputs->count && !head.kind; i++)
            if (mentions(outputs->names[i], "box") == named)
                head = head_beside_boxes(outputs, i, hints);
    for (size_t i = 0; i < outputs->count && !head.kind; i++)
        head = head_in_one_output(outputs, i, hints);
    return head;
}

bool head_reads(const detector_head *head, size_t output)
{
    const head_field *fields[] = {&head->boxes, &head->scores, &head->labels, &head->row_count};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i]->width && fields[i]->output == output)
            return true;
    return false;
}

const char *head_name(head_kind kind)
{
    static const char *const names[] = {NULL,           "yolov5", "yolov8", "detr",
                                        "detr-sigmoid", "scores", "rows"};
    return (size_t)kind < COUNT_OF(names) ? names[kind] : NULL;
}
