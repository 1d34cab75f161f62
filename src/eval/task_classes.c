/* Classifiers: the top class, and top-1 and top-5 against labels. */
#include "eval/numbering.h"
#include <math.h>

/* Whether guessing would do about as well as the reference: within three deviations. */
static bool is_at_chance(const tally *t)
{
    double classes = fmax((double)t->summary->classes, 2);
    for (size_t i = 0; i < t->used.count; i++)
        classes = fmax(classes, (double)t->job->data.samples.items[t->used.items[i]].label + 1);
    double expected = (double)t->used.count / classes;
    return (double)t->summary->top1[REFERENCE] <= expected + 3 * sqrt(expected * (1 - 1 / classes));
}

static oxp_status add_up_labelled(tally *t)
{
    eval_summary *s = t->summary;
    const dataset *data = &t->job->data;
    OXP_TRY(eval_check_labels(t->job, s->classes));
    for (size_t i = 0; i < s->scored; i++) {
        const eval_record *r = &t->all->records[t->used.items[i]];
        double label = (double)data->samples.items[t->used.items[i]].label;
        tally_hit(t, (bool[]){r->top[CANDIDATE][0] == label, r->top[REFERENCE][0] == label});
        for (int side = 0; side < SIDES; side++)
            for (size_t k = 0; k < TOP_CLASSES; k++)
                s->top5[side] += r->top[side][k] == label;
    }
    tally_accuracy(t);
    if (data->classes_sorted && s->classes > 1 &&
        (int64_t)data->classes.names.count + data->label_offset != (int64_t)s->classes)
        OXP_TRY(tally_note(t,
                           "the data names %zu classes, numbered here in sorted order, but the "
                           "model scores %zu; list the model's classes with --classes FILE",
                           data->classes.names.count, s->classes));
    t->labels_doubted = is_at_chance(t);
    if (t->labels_doubted)
        OXP_TRY(tally_note(t, "the accuracy is no better than guessing could be; check the labels "
                              "and the preprocessing"));
    OXP_TRY(find_better_numbering(t));
    t->labels_doubted |= s->renumbered.order != NULL;
    return tally_drop_headline(t, "top-1");
}

static oxp_status add_up(tally *t)
{
    eval_summary *s = t->summary;
    if (s->classes == 0)
        return error_new(
            OXP_E_ARGUMENT,
            "output \"%.*s\" holds neither a score for each class nor "
            "a class number; choose another with --output",
            STR_ARG(t->job->sides[CANDIDATE].outputs.items[t->job->class_output]->name));
    for (size_t i = 0; i < s->scored; i++) {
        const eval_record *r = &t->all->records[t->used.items[i]];
        if (r->top[CANDIDATE][0] != r->top[REFERENCE][0] ||
            (r->top[CANDIDATE][0] < 0 && s->classes > 1))
            OXP_TRY(tally_flipped(t, t->used.items[i]));
    }
    s->loss = t->disagreement = (double)s->flipped.count / (double)s->scored;
    return t->job->data.labelled ? add_up_labelled(t) : tally_share_headline(t, "samples disagree");
}

const task_rules classes_rules = {"classes", .add_up = add_up};
