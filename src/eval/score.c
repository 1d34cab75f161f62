/* One sample's outputs, reduced to its record. */
#include "eval/eval.h"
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

void eval_score(eval_record *record, const eval_job *job, oxp_tensor **const outputs[SIDES])
{
    record->scored = 1;
    record->cosine = 1;
    for (size_t i = 0; i < job->sides[CANDIDATE].outputs.count; i++) {
        double error = compare(record, outputs[CANDIDATE][i], outputs[REFERENCE][i]);
        if (error > record->error) {
            record->error = error;
            record->worst_output = (double)i;
        }
    }
    record->classes = (double)class_count(outputs[CANDIDATE][job->class_output]);
    for (int side = 0; side < SIDES; side++) {
        const oxp_tensor *scores = outputs[side][job->class_output];
        rank_classes(record->top[side], &record->top_score[side], scores, class_count(scores));
    }
}

oxp_status eval_check_labels(const eval_job *job, size_t classes)
{
    const dataset *data = &job->data;
    bool applies = data->labelled && classes > 1 && job->options.task != TASK_VALUES;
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
