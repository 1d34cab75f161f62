/* Any model: the relative error of each output, and of each of its slices. */
#include "eval/tasks.h"

static bool shows_a_failing_slice(const tally *t, const slice_record *own)
{
    double limit = t->job->options.max_error;
    slice_error slice =
        slices_find(&t->all->slices, (size_t)double_to_int(own->output),
                    (int)double_to_int(own->axis), (size_t)double_to_int(own->index));
    return slice.error > limit && own->difference > limit * slice.scale;
}

static oxp_status add_up(tally *t)
{
    eval_summary *s = t->summary;
    double limit = t->job->options.max_error;
    size_t wholes = 0;
    for (size_t i = 0; i < s->scored; i++) {
        const eval_record *r = &t->all->records[t->used.items[i]];
        wholes += !(r->error <= limit);
        if (!(r->error <= limit) || shows_a_failing_slice(t, &r->worst_slice))
            OXP_TRY(tally_flipped(t, t->used.items[i]));
    }
    s->loss = t->disagreement = (double)s->flipped.count / (double)s->scored;
    const slice_error *slice = &s->worst_slice;
    OXP_TRY(tally_share_headline(t, "samples disagree"));
    if (slice->error <= limit)
        return OXP_OK;
    OXP_TRY(
        tally_text(&t->fault, t,
                   "slice %zu along axis %d of \"%.*s\" differs by %.3g%% of its own size; %g%% "
                   "is allowed",
                   slice->index, slice->axis, STR_ARG(t->job->output_names[slice->output]),
                   100 * slice->error, 100 * limit));
    s->headline = wholes == 0 ? t->fault : s->headline;
    return OXP_OK;
}

const task_rules values_rules = {"values", .add_up = add_up};
