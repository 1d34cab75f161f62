#include "eval/score.h"

#include "eval/exhibit.h"
#include "eval/tasks.h"
#include "tensor/stats.h"
#include <inttypes.h>
#include <math.h>

double sample_fingerprint(const sample *s)
{
    return s->name ? (double)(str_hash(str_of(s->name)) >> 11) : 0;
}

/* Wider integers are classes, tokens or positions, which are either right or wrong. */
static bool is_measured(dtype type)
{
    return dtype_is_float(type) ||
           (dtype_is_integer(type) && type != DT_BOOL && dtype_bits(type) <= 16);
}

static size_t class_count(const oxp_tensor *t)
{
    if (t->kind != KIND_TENSOR || !(dtype_is_float(t->type) || dtype_is_integer(t->type)))
        return 0;
    if (!is_measured(t->type))
        return t->count == 1;
    for (int axis = 0; axis < t->rank; axis++)
        if ((size_t)t->dims[axis] == t->count)
            return t->count > 1 ? t->count : 0;
    return 0;
}

/* Of equal scores the first ranks higher, as with argmax. With a NaN there is no ranking. */
static void rank_classes(double *top, double *top_score, const oxp_tensor *scores, size_t classes)
{
    double best[TOP_CLASSES];
    size_t ranked = 0;
    for (size_t i = 0; i < classes && classes > 1; i++) {
        double score = tensor_double_at(scores, i);
        if (isnan(score)) {
            ranked = 0;
            break;
        }
        size_t at = ranked;
        ranked = MIN(ranked + 1, TOP_CLASSES);
        for (; at > 0 && best[at - 1] < score; at--) {
            if (at < TOP_CLASSES) {
                best[at] = best[at - 1];
                top[at] = top[at - 1];
            }
        }
        if (at < TOP_CLASSES) {
            best[at] = score;
            top[at] = (double)i;
        }
    }
    *top_score = ranked > 0 ? best[0] : NAN;
    if (classes == 1)
        top[ranked++] = tensor_double_at(scores, 0);
    while (ranked < TOP_CLASSES)
        top[ranked++] = -1;
}

/* Returns the relative error, and notes the other measures in `record`. */
static double compare(eval_record *record, const oxp_tensor *ours, const oxp_tensor *theirs)
{
    if (ours->kind != theirs->kind || ours->count != theirs->count)
        return INFINITY;
    if (ours->kind != KIND_TENSOR) {
        double worst = 0;
        for (size_t i = 0; i < ours->count; i++)
            worst = fmax(worst, compare(record, ours->items[i], theirs->items[i]));
        return worst;
    }
    if (!dtype_is_float(ours->type) && !dtype_is_integer(ours->type))
        return tensor_equal(ours, theirs) ? 0 : 1;
    /* Two models that both give NaN do not agree on anything. */
    if (dtype_is_float(ours->type) && tensor_statistics(ours).nan > 0)
        return INFINITY;
    tensor_distance distance = tensor_distance_between(ours, theirs);
    if (!is_measured(ours->type))
        return distance.differing ? (double)distance.differing / (double)ours->count : 0;
    record->max_abs = fmax(record->max_abs, distance.max_abs);
    record->cosine = fmin(record->cosine, distance.cosine);
    return isfinite(distance.max_abs) && !isnan(distance.relative_rms) ? distance.relative_rms
                                                                       : INFINITY;
}

static bool is_proportional(int64_t height, int64_t width, const image_axes *to)
{
    return fabs((double)height * (double)to->width - (double)width * (double)to->height) <=
           (double)MAX(to->height, to->width);
}

image_axes image_axes_of(const oxp_tensor *t, const image_axes *input)
{
    if (t->kind != KIND_TENSOR || t->rank != 4 || t->dims[0] != 1 || t->count == 0)
        return (image_axes){0};
    const int64_t *d = t->dims + 1;
    bool last = d[1] != d[2] && (d[0] == d[1] || d[2] < d[0]);
    if (input && input->channels &&
        is_proportional(d[0], d[1], input) != is_proportional(d[1], d[2], input))
        last = is_proportional(d[0], d[1], input);
    return last ? (image_axes){d[2], d[0], d[1], true} : (image_axes){d[0], d[1], d[2]};
}

static image_axes input_axes(const scoring *s)
{
    if (!s->places) {
        image_axes axes = image_axes_of(s->input, NULL);
        return axes.channels <= 4 ? axes : (image_axes){0};
    }
    const image_recipe *recipe = &s->job->sides[s->job->side_count - 1].recipe;
    const int64_t *size = s->places[REFERENCE].tensor_size;
    return (image_axes){recipe->channels, size[0], size[1], recipe->how.layout == LAYOUT_NHWC};
}

oxp_status score_add_detail(scoring *s, int64_t word)
{
    return VEC_PUSH(&s->scratch, &s->details, word);
}

void score_leave_unjudged(rest_record *rest, size_t output, double error)
{
    if (!(error <= rest->error))
        *rest = (rest_record){isnan(error) ? INFINITY : error, (double)output};
}

void score_only_output(scoring *s, rest_record *rest, size_t output)
{
    for (size_t i = 0; i < s->job->sides[CANDIDATE].outputs.count; i++)
        if (i != output)
            score_leave_unjudged(rest, i, s->errors[i]);
}

static oxp_status score_task(scoring *s)
{
    eval_task asked = s->job->options.task;
    for (eval_task task = TASK_DETECT; task < TASK_TEXT && s->record->task == 0; task++)
        if (asked == TASK_UNKNOWN || asked == task)
            OXP_TRY(task_rules_of(task)->score(s));
    if (asked >= TASK_DETECT && s->record->task == 0 && s->place == 0) {
        const oxp_tensor *first = s->outputs[REFERENCE][0];
        return error_new(OXP_E_ARGUMENT, "--task %s needs %s, but the %soutput is \"%.*s\" %s",
                         task_name(asked), task_rules_of(asked)->needs,
                         s->job->sides[CANDIDATE].outputs.count > 1 ? "first " : "",
                         STR_ARG(s->job->output_names[0]), SHAPE_OF(first));
    }
    s->record->detail_count = (double)s->details.count;
    if (s->details.count == 0)
        return OXP_OK;
    s->part->details[s->place] =
        arena_copy(&s->job->memory, s->details.items, s->details.count * sizeof(int64_t));
    return s->part->details[s->place] ? OXP_OK : error_memory();
}

static oxp_status score_slices(scoring *s)
{
    eval_job *job = s->job;
    double worst = 0;
    for (size_t i = 0; i < job->sides[CANDIDATE].outputs.count; i++) {
        const oxp_tensor *ours = s->outputs[CANDIDATE][i], *theirs = s->outputs[REFERENCE][i];
        /* A sample that disagrees as a whole is counted as such, and --max-drop may allow it. */
        bool counts =
            s->errors[i] <= job->options.max_error || (s->wants_slices && isfinite(s->errors[i]));
        if (!counts || ours->kind != KIND_TENSOR || !is_measured(ours->type) ||
            !is_measured(theirs->type))
            continue;
        slice_error found;
        OXP_TRY(slices_add(&found, &s->part->slices, &job->memory, &s->scratch, i, ours, theirs));
        if (found.error > worst)
            s->record->worst_slice = (slice_record){(double)i, (double)found.axis,
                                                    (double)found.index, found.difference};
        worst = MAX(worst, found.error);
    }
    return OXP_OK;
}

static oxp_status score(scoring *s)
{
    eval_record *record = s->record;
    const eval_job *job = s->job;
    record->scored = 1;
    record->cosine = 1;
    OXP_TRY(ARENA_NEW(&s->errors, &s->scratch, job->sides[CANDIDATE].outputs.count));
    for (size_t i = 0; i < job->sides[CANDIDATE].outputs.count; i++) {
        s->errors[i] = compare(record, s->outputs[CANDIDATE][i], s->outputs[REFERENCE][i]);
        if (s->errors[i] > record->error) {
            record->error = s->errors[i];
            record->worst_output = (double)i;
        }
    }
    record->classes = (double)class_count(s->outputs[CANDIDATE][job->class_output]);
    for (int side = 0; side < SIDES; side++) {
        const oxp_tensor *scores = s->outputs[side][job->class_output];
        rank_classes(record->top[side], &record->top_score[side], scores, class_count(scores));
    }
    score_only_output(s, &record->beside_classes, job->class_output);
    s->image = input_axes(s);
    OXP_TRY(score_task(s));
    OXP_TRY(score_slices(s));
    return job->options.pictures && record->task != 0 ? exhibit_offer(s) : OXP_OK;
}

oxp_status eval_score(scoring *s)
{
    oxp_status status = score(s);
    arena_free(&s->scratch);
    return status;
}

oxp_status eval_check_labels(const eval_job *job, size_t classes)
{
    const dataset *data = &job->data;
    bool applies = data->labelled && classes > 1 && job->options.task <= TASK_CLASSES;
    for (size_t i = 0; applies && i < data->samples.count; i++) {
        const sample *s = &data->samples.items[i];
        if (s->problem || (s->label >= 0 && (size_t)s->label < classes))
            continue;
        return error_new(OXP_E_ARGUMENT,
                         "the label \"%.*s\" is class %" PRId64 ", but output "
                         "\"%.*s\" scores the classes 0 to %zu; see --label-offset and --classes",
                         STR_ARG(s->label_text), s->label,
                         STR_ARG(job->sides[CANDIDATE].outputs.items[job->class_output]->name),
                         classes - 1);
    }
    return OXP_OK;
}
