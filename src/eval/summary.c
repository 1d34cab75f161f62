#include "eval/summary.h"

#include "inputs/names.h"
#include <math.h>
#include <stdlib.h>

#define Z_95 1.959963984540054

/* The score statistic for the hypothesis that the true difference is `delta`. */
static double tango_score(double gained, double lost, double count, double delta)
{
    double linear = (2 * count - gained + lost) * delta - gained - lost;
    double root = sqrt(fmax(linear * linear + 8 * count * lost * delta * (1 - delta), 0));
    double likeliest_loss = (root - linear) / (4 * count);
    return (gained - lost - count * delta) /
           sqrt(count * (2 * likeliest_loss + delta * (1 - delta)));
}

static double lower_limit(double gained, double lost, double count)
{
    double outside = -1;
    double inside = (gained - lost) / count;
    for (int step = 0; step < 50 && outside < inside; step++) {
        double middle = (outside + inside) / 2;
        *(tango_score(gained, lost, count, middle) > Z_95 ? &outside : &inside) = middle;
    }
    return inside;
}

interval paired_interval(size_t gained, size_t lost, size_t count)
{
    return (interval){lower_limit((double)gained, (double)lost, (double)count),
                      -lower_limit((double)lost, (double)gained, (double)count)};
}

str eval_problem(const eval_job *job, const eval_part *all, size_t index)
{
    return all->records[index].scored ? str_of(job->data.samples.items[index].problem)
                                      : all->problems[index];
}

typedef struct tally {
    eval_summary *summary;
    eval_job *job;
    const eval_part *all;
    VEC(size_t) used;
} tally;

PRINTF_LIKE(2, 3) static oxp_status note(const tally *t, const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    const char *kept = text.failed ? NULL : arena_copy(&t->job->memory, text.data, text.size);
    buffer_free(&text);
    return kept ? VEC_PUSH(&t->job->memory, &t->summary->notes, kept) : error_memory();
}

static oxp_status sort_out_samples(tally *t)
{
    for (size_t i = 0; i < t->all->count; i++) {
        if (!t->all->records[i].scored || t->job->data.samples.items[i].problem)
            OXP_TRY(VEC_PUSH(&t->job->memory, &t->summary->left_out, i));
        else
            OXP_TRY(VEC_PUSH(&t->job->memory, &t->used, i));
    }
    t->summary->scored = t->used.count;
    if (t->used.count > 0)
        return OXP_OK;
    const char *name = t->job->data.samples.items[0].name;
    return error_new(OXP_E_FORMAT, "none of the %zu samples can be used; the first%s%s: %.*s",
                     t->all->count, name ? ", " : "", name ? name : "",
                     STR_ARG(eval_problem(t->job, t->all, 0)));
}

/* An embedding or a detector's scores also make a vector, whose largest element says little. So
 * without labels only a lone output, or a bare class number, is taken for a classifier's. */
static oxp_status choose_task(tally *t)
{
    eval_summary *s = t->summary;
    const eval_job *job = t->job;
    const value_list *outputs = &job->sides[CANDIDATE].outputs;
    str name = outputs->items[job->class_output]->name;
    s->classes = (size_t)t->all->records[t->used.items[0]].classes;
    for (size_t i = 0; i < t->used.count; i++)
        if (t->all->records[t->used.items[i]].classes != (double)s->classes)
            s->classes = 0;
    bool plausible = job->data.labelled || s->classes == 1 ||
                     (outputs->count == 1 &&
                      !name_has_word(name, "embedding embeddings embeds feature features hidden "
                                           "pooler pooled latent"));
    s->task = job->options.task;
    if (s->task == TASK_UNKNOWN)
        s->task = s->classes > 0 && plausible ? TASK_CLASSES : TASK_VALUES;
    if (s->task == TASK_CLASSES && s->classes == 0)
        return error_new(OXP_E_ARGUMENT,
                         "output \"%.*s\" holds neither a score for each class nor "
                         "a class number; choose another with --output",
                         STR_ARG(name));
    s->has_accuracy = s->task == TASK_CLASSES && job->data.labelled;
    if (!s->has_accuracy)
        OXP_TRY(eval_require_reference(job));
    if (job->data.labelled && job->options.task == TASK_UNKNOWN && s->classes == 0)
        return note(t, "the labels are not used: output \"%.*s\" is not a classifier's",
                    STR_ARG(name));
    return s->has_accuracy ? eval_check_labels(job, s->classes) : OXP_OK;
}

static void count_hits(eval_summary *s, const eval_record *record, double label)
{
    bool right[SIDES];
    for (int side = 0; side < SIDES; side++) {
        right[side] = record->top[side][0] == label;
        s->top1[side] += right[side];
        for (size_t k = 0; k < TOP_CLASSES; k++)
            s->top5[side] += record->top[side][k] == label;
    }
    s->lost += right[REFERENCE] && !right[CANDIDATE];
    s->gained += right[CANDIDATE] && !right[REFERENCE];
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static oxp_status add_up(tally *t)
{
    eval_summary *s = t->summary;
    double *errors;
    OXP_TRY(ARENA_NEW(&errors, &t->job->memory, s->scored));
    s->worst = t->used.items[0];
    s->min_cosine = 1;
    for (size_t i = 0; i < s->scored; i++) {
        size_t index = t->used.items[i];
        const eval_record *r = &t->all->records[index];
        bool agrees = s->task == TASK_CLASSES ? r->top[CANDIDATE][0] == r->top[REFERENCE][0] &&
                                                    (r->top[CANDIDATE][0] >= 0 || s->classes == 1)
                                              : r->error <= t->job->options.max_error;
        if (!agrees)
            OXP_TRY(VEC_PUSH(&t->job->memory, &s->flipped, index));
        if (s->has_accuracy)
            count_hits(s, r, (double)t->job->data.samples.items[index].label);
        errors[i] = r->error;
        s->mean_error += r->error / (double)s->scored;
        s->max_abs = fmax(s->max_abs, r->max_abs);
        s->min_cosine = fmin(s->min_cosine, r->cosine);
        if (r->error > t->all->records[s->worst].error)
            s->worst = index;
    }
    qsort(errors, s->scored, sizeof *errors, compare_doubles);
    s->median_error = (errors[(s->scored - 1) / 2] + errors[s->scored / 2]) / 2;
    s->difference = paired_interval(s->gained, s->lost, s->scored);
    return OXP_OK;
}

/* Whether guessing would do about as well as the reference: within three deviations. */
static bool is_at_chance(const tally *t)
{
    double classes = fmax((double)t->summary->classes, 2);
    for (size_t i = 0; i < t->used.count; i++)
        classes = fmax(classes, (double)t->job->data.samples.items[t->used.items[i]].label + 1);
    double expected = (double)t->used.count / classes;
    return (double)t->summary->top1[REFERENCE] <= expected + 3 * sqrt(expected * (1 - 1 / classes));
}

static oxp_status judge(tally *t)
{
    eval_summary *s = t->summary;
    const dataset *data = &t->job->data;
    double max_drop = t->job->options.max_drop;
    /* The margin keeps 1% of 100 samples from rounding to less than one. */
    double allowed = max_drop * (double)s->scored * (1 + 1e-12);
    bool agree = (double)s->flipped.count <= allowed;
    s->verdict = agree ? EVAL_PASS : EVAL_FAIL;
    if (!s->has_accuracy)
        return OXP_OK;
    bool at_chance = is_at_chance(t);
    if (t->job->side_count == 1)
        s->verdict = EVAL_MEASURED;
    else if ((double)s->lost - (double)s->gained <= allowed)
        s->verdict = at_chance && !agree ? EVAL_INCOMPLETE : EVAL_PASS;
    if (data->classes_sorted && s->classes > 1 &&
        (int64_t)data->classes.names.count + data->label_offset != (int64_t)s->classes)
        OXP_TRY(note(t,
                     "the data names %zu classes, numbered here in sorted order, but the model "
                     "scores %zu; list the model's classes with --classes FILE",
                     data->classes.names.count, s->classes));
    if (at_chance)
        return note(t, "the accuracy is no better than guessing could be; check the labels and the "
                       "preprocessing");
    if (s->verdict == EVAL_PASS && s->difference.low < -max_drop)
        return note(t, "%zu samples are too few to rule out a drop of more than %g%%", s->scored,
                    100 * max_drop);
    if (s->verdict == EVAL_FAIL && s->difference.high >= -max_drop)
        return note(t, "with %zu samples, the true drop may still be within %g%%", s->scored,
                    100 * max_drop);
    return OXP_OK;
}

oxp_status eval_summarise(eval_summary *out, eval_job *job, const eval_part *all)
{
    *out = (eval_summary){0};
    tally t = {out, job, all};
    OXP_TRY(sort_out_samples(&t));
    OXP_TRY(choose_task(&t));
    OXP_TRY(add_up(&t));
    return judge(&t);
}
