/* The choice of the task, and the rules of a verdict that hold for every task. */
#include "eval/tasks.h"
#include "inputs/names.h"
#include <math.h>
#include <stdlib.h>

/* Labels can show a loss only where the reference is right. If it is wrong more often than not, the
 * two must also mostly agree; below half of that, they must agree as if there were no labels. */
#define POOR_REFERENCE 0.5
#define POOR_REFERENCE_DISAGREEMENT 0.1

str eval_problem(const eval_job *job, const eval_part *all, size_t index)
{
    const char *problem = job->data.samples.items[index].problem;
    if (!all->records[index].scored)
        return all->problems[index];
    return str_of(problem ? problem : "the reference's outputs for it do not fit the task");
}

static eval_task elected_task(const eval_part *all)
{
    for (eval_task task = TASK_DETECT; task < TASK_TEXT; task++) {
        double votes = 0;
        for (const eval_record *r = all->records; r < all->records + all->count; r++)
            votes += r->task == (double)task ? r->vote : -r->scored;
        if (votes > 0)
            return task;
    }
    return TASK_UNKNOWN;
}

static oxp_status sort_out_samples(tally *t)
{
    eval_task task = t->summary->task;
    for (size_t i = 0; i < t->all->count; i++) {
        const eval_record *r = &t->all->records[i];
        if (!r->scored || t->job->data.samples.items[i].problem ||
            (task >= TASK_DETECT && r->task != (double)task))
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
static void choose_classes_or_values(tally *t)
{
    eval_summary *s = t->summary;
    const eval_job *job = t->job;
    const value_list *outputs = &job->sides[CANDIDATE].outputs;
    s->classes = (size_t)t->all->records[t->used.items[0]].classes;
    for (size_t i = 0; i < t->used.count; i++)
        if (t->all->records[t->used.items[i]].classes != (double)s->classes)
            s->classes = 0;
    bool plausible = job->data.labelled || s->classes == 1 ||
                     (outputs->count == 1 &&
                      !name_has_word(outputs->items[job->class_output]->name,
                                     "embedding embeddings embeds feature features hidden "
                                     "pooler pooled latent"));
    if (s->task == TASK_UNKNOWN)
        s->task = s->classes > 0 && plausible ? TASK_CLASSES : TASK_VALUES;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double percentile(double *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, compare_doubles);
    double place = share * (double)(count - 1), part = place - floor(place);
    size_t below = (size_t)place;
    return part == 0 ? values[below] : (1 - part) * values[below] + part * values[below + 1];
}

static double harm_of(const eval_summary *s, const eval_record *r)
{
    return s->task >= TASK_DETECT ? r->harm : 0;
}

static void measure_distance(tally *t, double *errors)
{
    eval_summary *s = t->summary;
    s->worst = t->used.items[0];
    s->min_cosine = 1;
    for (size_t i = 0; i < s->scored; i++) {
        const eval_record *r = &t->all->records[t->used.items[i]];
        const eval_record *worst = &t->all->records[s->worst];
        errors[i] = r->error;
        s->mean_error += r->error / (double)s->scored;
        s->max_error = fmax(s->max_error, r->error);
        s->max_abs = fmax(s->max_abs, r->max_abs);
        s->min_cosine = fmin(s->min_cosine, r->cosine);
        if (harm_of(s, r) != harm_of(s, worst) ? harm_of(s, r) > harm_of(s, worst)
                                               : r->error > worst->error)
            s->worst = t->used.items[i];
    }
    s->median_error = percentile(errors, s->scored, 0.5);
}

/* The margin keeps 1% of 100 samples from rounding to less than one. */
static bool exceeds(double loss, double limit)
{
    return loss > limit * (1 + 1e-12);
}

/* A task does not read a second head, keypoints or features. No accuracy says what their error
 * costs, so only their ruin stops a pass. */
static oxp_status look_at_the_rest(const char **doubt, const tally *t, double *errors)
{
    const eval_summary *s = t->summary;
    rest_record worst = {0};
    for (size_t i = 0; i < s->scored && s->task != TASK_VALUES; i++) {
        const eval_record *r = &t->all->records[t->used.items[i]];
        rest_record rest = s->task == TASK_CLASSES ? r->beside_classes : r->rest;
        errors[i] = rest.error;
        worst = rest.error > worst.error ? rest : worst;
    }
    double usual = worst.error > 0 ? percentile(errors, s->scored, 0.5) : 0;
    if (usual <= t->job->options.max_error)
        return OXP_OK;
    const char *text;
    OXP_TRY(tally_text(&text, t,
                       "values of output \"%.*s\" that the task does not read differ by %.3g%%; "
                       "judge them with --task values",
                       STR_ARG(t->job->output_names[(size_t)worst.output]), 100 * usual));
    if (usual <= RUINED)
        return tally_note(t, "%s", text);
    *doubt = text;
    return OXP_OK;
}

/* Those left out, but for unlabelled ones on which the two agree: no label could tell them apart.
 */
static size_t count_unseen(const tally *t)
{
    const eval_summary *s = t->summary;
    size_t unseen = 0;
    for (size_t i = 0; i < s->left_out.count; i++) {
        const eval_record *r = &t->all->records[s->left_out.items[i]];
        bool agree = s->task >= TASK_DETECT
                         ? r->task == (double)s->task && r->harm == 0
                         : r->error <= t->job->options.max_error ||
                               (s->task == TASK_CLASSES && r->top[CANDIDATE][0] >= 0 &&
                                r->top[CANDIDATE][0] == r->top[REFERENCE][0]);
        unseen += !(r->scored && agree);
    }
    return unseen;
}

/* Each could be wholly lost; or else agree, or with labels be gained. */
static oxp_status weigh_unseen(const char **doubt, const tally *t, bool labelled)
{
    const eval_summary *s = t->summary;
    double unseen = (double)count_unseen(t), seen = (double)s->scored;
    bool passes = s->verdict == EVAL_PASS;
    double change = passes ? unseen : labelled ? -unseen : 0;
    double all = seen + (double)s->left_out.count;
    if (unseen == 0 || exceeds((s->loss * seen + change) / all, t->job->options.max_drop) != passes)
        return OXP_OK;
    return tally_text(doubt, t,
                      "%zu of the %.0f samples %s left out, which could change the verdict; on the "
                      "rest, %s",
                      s->left_out.count, all, s->left_out.count == 1 ? "is" : "are", s->headline);
}

static bool labels_cannot_tell(const tally *t)
{
    double limit = t->job->options.max_drop;
    if (t->reference_score >= POOR_REFERENCE && !t->labels_doubted)
        return false;
    if (t->reference_score >= POOR_REFERENCE / 2 && !t->labels_doubted)
        limit = MAX(limit, POOR_REFERENCE_DISAGREEMENT);
    return exceeds(t->disagreement, limit);
}

static oxp_status note_sampling_error(const tally *t)
{
    const eval_summary *s = t->summary;
    double max_drop = t->job->options.max_drop;
    if (!s->has_accuracy || t->labels_doubted)
        return OXP_OK;
    if (s->verdict == EVAL_PASS && s->difference.low < -max_drop)
        return tally_note(t, "%zu samples are too few to rule out a drop of more than %g%%",
                          s->scored, 100 * max_drop);
    if (s->verdict == EVAL_FAIL && s->difference.high >= -max_drop)
        return tally_note(t, "with %zu samples, the true drop may still be within %g%%", s->scored,
                          100 * max_drop);
    return OXP_OK;
}

static oxp_status judge(tally *t, double *scratch)
{
    eval_summary *s = t->summary;
    const eval_options *options = &t->job->options;
    bool labelled = s->has_accuracy || s->detect.labelled;
    if (t->job->side_count == 1) {
        s->verdict = EVAL_MEASURED;
        s->headline = "nothing is compared: give --against, or --engine ort";
        return labelled || s->task == TASK_TEXT ? OXP_OK : eval_require_reference(t->job);
    }
    s->verdict = exceeds(s->loss, options->max_drop) ? EVAL_FAIL : EVAL_PASS;
    const char *doubt = NULL, *unread = NULL;
    bool misled = s->verdict == EVAL_PASS && labelled && labels_cannot_tell(t);
    OXP_TRY(look_at_the_rest(&unread, t, scratch));
    if (t->fault && !misled) {
        s->headline = s->verdict == EVAL_PASS ? t->fault : s->headline;
        s->verdict = EVAL_FAIL;
        return OXP_OK;
    }
    OXP_TRY(weigh_unseen(&doubt, t, labelled));
    if (s->verdict == EVAL_PASS && t->unseen) {
        OXP_TRY(tally_note(t, "%s; check the data and the preprocessing", t->unseen));
        if (s->max_error > options->max_error || s->worst_slice.error > options->max_error)
            OXP_TRY(tally_text(&doubt, t, "%s, and the values differ", t->unseen));
    }
    if (misled)
        doubt = "the models disagree, and the labels cannot tell which is better";
    if (s->verdict == EVAL_PASS && !doubt)
        doubt = unread;
    if (doubt) {
        s->verdict = EVAL_INCOMPLETE;
        s->headline = doubt;
    }
    return note_sampling_error(t);
}

oxp_status eval_summarise(eval_summary *out, eval_job *job, const eval_part *all)
{
    *out = (eval_summary){job->options.task ? job->options.task : elected_task(all)};
    tally t = {out, job, all};
    OXP_TRY(sort_out_samples(&t));
    if (out->task < TASK_DETECT)
        choose_classes_or_values(&t);
    bool unused = job->data.labelled ? out->task != TASK_CLASSES
                                     : job->data.transcribed && out->task != TASK_CTC;
    if (unused && job->options.task == TASK_UNKNOWN && !job->data.boxes.present)
        OXP_TRY(tally_note(&t, "the labels are not used: output \"%.*s\" is not a classifier's",
                           STR_ARG(job->sides[CANDIDATE].outputs.items[job->class_output]->name)));
    double *scratch;
    OXP_TRY(ARENA_NEW(&scratch, &job->memory, out->scored));
    measure_distance(&t, scratch);
    OXP_TRY(slices_worst(&out->worst_slice, &all->slices, &job->memory,
                         &job->sides[REFERENCE].outputs));
    OXP_TRY(task_rules_of(out->task)->add_up(&t));
    return judge(&t, scratch);
}
