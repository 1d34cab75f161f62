#include "base/base64.h"
#include "eval/exhibit.h"
#include "report/eval_json.h"
#include <math.h>

static void put_known(json_at at, const char *key, double value, bool known)
{
    if (known)
        put_number(at, key, value);
    else
        put_null(at, key);
}

/* From --classes, else from COCO's categories. */
static void put_class_name(json_at at, const eval_findings *f, int64_t class)
{
    const dataset *data = &f->job->data;
    const coco_labels *coco = &data->boxes.coco;
    str name = data->classes_sorted ? (str){0} : dataset_class_name(data, class);
    bool by_id = f->summary->detect.categories == CATEGORIES_BY_ID;
    for (size_t i = 0; !data->classes.names.count && i < coco->names.count; i++)
        if ((by_id ? coco->ids[i] : (int64_t)i) == class - data->label_offset)
            name = coco->names.items[i];
    put_int(at, "class", class);
    if (name.size > 0)
        put_name(at, "name", name);
    else
        put_null(at, "name");
}

static void put_boxes(json_at at, const eval_findings *f)
{
    const detect_summary *d = &f->summary->detect;
    const box_agreement *a = &d->boxes;
    put_int(at, "boxes", (int64_t)a->boxes);
    put_int(at, "matched", (int64_t)a->matched);
    put_int(at, "extra", (int64_t)a->extra);
    put_known(at, "mean_iou", a->iou / (double)a->matched, a->matched > 0);
    put_known(at, "score_change", a->score_change / (double)a->matched, a->matched > 0);
    put_known(at, "map50", d->map50[CANDIDATE], d->labelled);
    put_known(at, "map", d->map[CANDIDATE], d->labelled);
    put_known(at, "reference_map50", d->map50[REFERENCE], d->labelled);
    put_known(at, "reference_map", d->map[REFERENCE], d->labelled);
    put_text(at, "head", head_name(d->head));
    put_number(at, "min_score", f->job->options.min_score);
}

static void put_masks(json_at at, const eval_findings *f)
{
    const segment_summary *s = &f->summary->segment;
    put_number(at, "iou", s->iou);
    json_at list = put_array(at, "classes");
    for (size_t i = 0; i < s->classes.count; i++) {
        const class_overlap *c = &s->classes.items[i];
        json_at entry = put_object(list, NULL);
        put_class_name(entry, f, c->class);
        put_number(entry, "iou", overlap_iou(c));
        for (int side = 0; side < SIDES; side++)
            put_int(entry, side_keys[side], c->pixels[side]);
    }
}

static void put_worst_slice(json_at metrics, const eval_findings *f)
{
    const slice_error *slice = &f->summary->worst_slice;
    if (slice->error == 0) {
        put_null(metrics, "worst_slice");
        return;
    }
    json_at at = put_object(metrics, "worst_slice");
    put_name(at, "output", f->job->sides[CANDIDATE].outputs.items[slice->output]->name);
    put_int(at, "axis", slice->axis);
    put_int(at, "index", (int64_t)slice->index);
    put_number(at, "error", slice->error);
}

static void put_token(json_at parting, const char *key, int64_t id, str text)
{
    json_at at = put_object(parting, key);
    put_int(at, "id", id);
    if (text.data)
        put_name(at, "text", text);
}

static void put_partings(json_at list, const eval_findings *f)
{
    const text_summary *s = &f->summary->text;
    for (const text_parting *p = s->partings; p < s->partings + s->parting_count; p++) {
        json_at at = put_object(list, NULL);
        put_int(at, "sample", (int64_t)p->sample);
        put_int(at, "position", (int64_t)p->column);
        put_int(at, "prediction", (int64_t)p->place);
        put_number(at, "kl", p->divergence);
        put_name(at, "before", p->before);
        put_token(at, "token", f->job->data.samples.items[p->sample].tokens[p->column], p->token);
        for (int side = 0; side < SIDES; side++)
            put_token(at, side_keys[side], p->top[side], p->choices[side]);
    }
}

static void put_predictions(json_at at, const eval_findings *f)
{
    const text_summary *s = &f->summary->text;
    put_int(at, "tokens", (int64_t)s->predictions);
    put_int(at, "context", f->job->options.context);
    put_number(at, "perplexity", s->perplexity[CANDIDATE]);
    put_number(at, "reference_perplexity", s->perplexity[REFERENCE]);
    put_number(at, "kl", f->summary->loss);
    put_number(at, "kl_median", s->kl_median);
    put_number(at, "kl_p90", s->kl_p90);
    put_number(at, "kl_p99", s->kl_p99);
    put_number(at, "kl_max", s->kl_max);
    put_number(at, "max_kl", f->job->options.max_drop);
    put_number(at, "top1_agreement", (double)s->same_top / (double)s->predictions);
    put_partings(put_array(at, "partings"), f);
    put_int(at, "stretch", (int64_t)s->stretch);
    json_at curve = put_array(at, "kl_by_stretch");
    for (size_t i = 0; i * s->stretch < s->predictions; i++)
        put_number(curve, NULL, s->curve[i]);
}

void put_metrics(json_at root, const eval_findings *f)
{
    const eval_summary *s = f->summary;
    json_at at = put_object(root, "metrics");
    if (s->task == TASK_DETECT) {
        put_boxes(at, f);
    } else if (s->task == TASK_SEGMENT) {
        put_masks(at, f);
    } else if (s->task == TASK_VALUES) {
        put_worst_slice(at, f);
    } else if (s->task == TASK_TEXT) {
        put_predictions(at, f);
    } else if (s->task == TASK_CTC) {
        put_number(at, "same_strings", (double)(s->scored - s->flipped.count) / (double)s->scored);
        put_number(at, "cer", (double)s->ctc.edits / (double)MAX(s->ctc.characters, 1));
        put_int(at, "characters", (int64_t)s->ctc.characters);
        put_int(at, "tied", (int64_t)s->ctc.tied);
        put_int(at, "blank", s->ctc.blank);
    }
}

void put_side_metrics(json_at at, const eval_findings *f, int side)
{
    const eval_summary *s = f->summary;
    if (s->task == TASK_DETECT) {
        put_known(at, "map", s->detect.map[side], s->detect.labelled);
        put_known(at, "map50", s->detect.map50[side], s->detect.labelled);
    } else if (s->task == TASK_CTC) {
        put_known(at, "cer", s->ctc.label_cer[side], s->has_accuracy);
    }
}

void put_sample_metrics(json_at at, const eval_findings *f, size_t index)
{
    const eval_summary *s = f->summary;
    const eval_record *r = &f->all->records[index];
    if (s->task == TASK_DETECT) {
        put_int(at, "boxes", double_to_int(r->detect.boxes));
        put_int(at, "missed", double_to_int(r->detect.boxes - r->detect.matched));
        put_int(at, "extra", double_to_int(r->detect.extra));
    } else if (s->task == TASK_SEGMENT) {
        put_number(at, "iou", 1 - r->harm);
    } else if (s->task == TASK_TEXT) {
        put_number(at, "kl", r->harm);
    } else if (s->task == TASK_CTC) {
        for (int side = 0; side < SIDES; side++)
            put_text(put_object(at, side_keys[side]), "text", s->ctc.strings[index][side]);
        if (s->has_accuracy)
            put_name(put_object(at, "label"), "text", f->job->data.samples.items[index].label_text);
    }
}

static void put_picture_of(json_at at, const exhibit *e)
{
    buffer png = {0}, address = {0};
    encode_png(&png, e->pixels, e->height, e->width);
    buffer_puts(&address, "data:image/png;base64,");
    char *text = buffer_extend(&address, BASE64_SIZE(png.size));
    if (text)
        base64_encode(text, buffer_str(&png));
    address.failed |= png.failed;
    put_buffer(at, "image", &address);
    put_int(at, "height", e->height);
    put_int(at, "width", e->width);
    buffer_free(&png);
    buffer_free(&address);
}

static void put_drawn_boxes(json_at at, const eval_findings *f, const exhibit *e)
{
    for (int side = 0; side <= SIDES; side++) {
        json_at list = put_array(at, side < SIDES ? side_keys[side] : "labels");
        for (const drawn_box *b = e->boxes[side]; b < e->boxes[side] + e->box_counts[side]; b++) {
            json_at entry = put_object(list, NULL), edges = put_array(entry, "edges");
            for (size_t k = 0; k < COUNT_OF(b->edges); k++)
                put_number(edges, NULL, round(1e4 * b->edges[k]) / 1e4);
            put_class_name(entry, f, b->class);
            put_known(entry, "score", b->score, side < SIDES);
            put_bool(entry, "matched", !b->missing);
        }
    }
}

/* Row by row, as pairs of a class and a length. */
static void put_drawn_masks(json_at at, const exhibit *e)
{
    int64_t pixels = e->mask_height * e->mask_width;
    put_int(at, "height", e->mask_height);
    put_int(at, "width", e->mask_width);
    for (int side = 0; side < SIDES; side++) {
        json_at runs = put_array(at, side_keys[side]);
        for (int64_t start = 0, end = 0; start < pixels; start = end) {
            while (end < pixels && e->masks[side][end] == e->masks[side][start])
                end++;
            put_int(runs, NULL, e->masks[side][start]);
            put_int(runs, NULL, end - start);
        }
    }
}

void put_exhibits(json_at root, const eval_findings *f)
{
    eval_task task = f->summary->task;
    if (!f->job->options.pictures || task < TASK_DETECT || task == TASK_TEXT)
        return;
    json_at list = put_array(root, "pictures");
    for (size_t i = 0; i < f->all->exhibit_count; i++) {
        const exhibit *e = f->all->exhibits[i];
        size_t index = (size_t)e->index;
        if (f->all->records[index].task != (double)task ||
            f->job->data.samples.items[index].problem)
            continue;
        json_at at = put_eval_sample(list, NULL, f, index);
        put_sample_metrics(at, f, index);
        if (e->height > 0 && e->width > 0)
            put_picture_of(at, e);
        if (task == TASK_DETECT)
            put_drawn_boxes(put_object(at, "drawn_boxes"), f, e);
        else if (task == TASK_SEGMENT)
            put_drawn_masks(put_object(at, "masks"), e);
    }
}
