#include "eval/tasks.h"

#include <math.h>

const task_rules *task_rules_of(eval_task task)
{
    static const task_rules *const rules[TASK_COUNT] = {
        [TASK_CLASSES] = &classes_rules, [TASK_VALUES] = &values_rules,
        [TASK_DETECT] = &detect_rules,   [TASK_SEGMENT] = &segment_rules,
        [TASK_CTC] = &ctc_rules,         [TASK_TEXT] = &text_rules,
    };
    return rules[task];
}

const char *task_name(eval_task task)
{
    return task_rules_of(task)->name;
}

PRINTF_LIKE(3, 0)
static oxp_status format_text(const char **out, const tally *t, const char *format, va_list args)
{
    buffer text = {0};
    buffer_vprintf(&text, format, args);
    *out = text.failed ? NULL : arena_copy(&t->job->memory, text.data, text.size);
    buffer_free(&text);
    return *out ? OXP_OK : error_memory();
}

oxp_status tally_text(const char **out, const tally *t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    oxp_status status = format_text(out, t, format, args);
    va_end(args);
    return status;
}

oxp_status tally_note(const tally *t, const char *format, ...)
{
    const char *text;
    va_list args;
    va_start(args, format);
    oxp_status status = format_text(&text, t, format, args);
    va_end(args);
    return status ? status : VEC_PUSH(&t->job->memory, &t->summary->notes, text);
}

oxp_status tally_flipped(const tally *t, size_t index)
{
    return VEC_PUSH(&t->job->memory, &t->summary->flipped, index);
}

oxp_status tally_share_headline(const tally *t, const char *of_what)
{
    return tally_text(&t->summary->headline, t, "%.3g%% of the %s; %g%% may",
                      100 * t->summary->loss, of_what, 100 * t->job->options.max_drop);
}

oxp_status tally_drop_headline(const tally *t, const char *measure)
{
    double drop = 100 * t->summary->loss, allowed = 100 * t->job->options.max_drop;
    if (drop == 0)
        return tally_text(&t->summary->headline, t, "%s is the same; it may drop by %g", measure,
                          allowed);
    return tally_text(&t->summary->headline, t, "%s %s by %.2f points; it may drop by %g", measure,
                      drop > 0 ? "drops" : "rises", fabs(drop), allowed);
}

oxp_status tally_unreadable(tally *t, double samples)
{
    if (samples <= t->job->options.max_drop * (double)t->used.count)
        return OXP_OK;
    return tally_text(&t->fault, t,
                      "the outputs hold a NaN, or have another shape, in %.0f of %zu samples",
                      samples, t->used.count);
}

void tally_hit(const tally *t, const bool right[SIDES])
{
    eval_summary *s = t->summary;
    for (int side = 0; side < SIDES; side++)
        s->top1[side] += right[side];
    s->lost += right[REFERENCE] && !right[CANDIDATE];
    s->gained += right[CANDIDATE] && !right[REFERENCE];
}

void tally_accuracy(tally *t)
{
    eval_summary *s = t->summary;
    s->has_accuracy = true;
    s->loss = ((double)s->lost - (double)s->gained) / (double)s->scored;
    s->difference = paired_interval(s->gained, s->lost, s->scored);
    t->reference_score = (double)s->top1[REFERENCE] / (double)s->scored;
}
