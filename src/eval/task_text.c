/* A language model: its perplexity, and the KL divergence of its predictions. */
#include "engine/external/tokenizer.h"
#include "eval/tasks.h"
#include "eval/text.h"
#include <math.h>
#include <string.h>

#define TOKENS_BEFORE 12 /* that are shown of a parting */

static void offer_parting(text_summary *s, text_parting p)
{
    size_t at = s->parting_count;
    if (!(p.divergence > 0) ||
        (at == MOST_PARTINGS && p.divergence <= s->partings[--at].divergence))
        return;
    s->parting_count = at + 1;
    for (; at > 0 && p.divergence > s->partings[at - 1].divergence; at--)
        s->partings[at] = s->partings[at - 1];
    s->partings[at] = p;
}

static oxp_status spell_parting(text_parting *p, eval_job *job)
{
    const int64_t *ids = job->data.samples.items[p->sample].tokens + p->column;
    size_t before = MIN(p->column, TOKENS_BEFORE);
    OXP_TRY(
        tokenizer_decode(&p->before, &job->memory, job->options.tokenizer, ids - before, before));
    for (int which = 0; which <= SIDES; which++) {
        str *pieces;
        OXP_TRY(tokenizer_pieces(&pieces, &job->memory, job->options.tokenizer,
                                 (int64_t[]){ids[-1], which < SIDES ? p->top[which] : ids[0]}, 2));
        *(which < SIDES ? &p->choices[which] : &p->token) = pieces[1];
    }
    return OXP_OK;
}

static oxp_status add_window(tally *t, size_t index, double *divergences, size_t *place)
{
    text_summary *s = &t->summary->text;
    for (size_t column = 1; column < t->job->data.samples.items[index].token_count;
         column++, ++*place) {
        prediction p;
        memcpy(&p, t->all->details[index] + (column - 1) * PREDICTION_WORDS, sizeof p);
        divergences[*place] = p.divergence;
        t->summary->loss += p.divergence / (double)s->predictions;
        size_t point = *place / s->stretch;
        s->curve[point] +=
            p.divergence / (double)MIN(s->stretch, s->predictions - point * s->stretch);
        s->same_top += p.top[CANDIDATE] == p.top[REFERENCE] && isfinite(p.divergence);
        for (int side = 0; side < SIDES; side++)
            s->perplexity[side] += p.surprise[side] / (double)s->predictions;
        offer_parting(
            s, (text_parting){
                   index, column, *place, p.divergence, {p.top[CANDIDATE], p.top[REFERENCE]}});
    }
    return t->all->records[index].harm > t->job->options.max_drop ? tally_flipped(t, index)
                                                                  : OXP_OK;
}

static oxp_status add_up(tally *t)
{
    text_summary *s = &t->summary->text;
    for (size_t i = 0; i < t->used.count; i++) {
        size_t count = t->job->data.samples.items[t->used.items[i]].token_count - 1;
        if (t->all->records[t->used.items[i]].detail_count != (double)(count * PREDICTION_WORDS))
            return error_new(OXP_E_ARGUMENT, "a part was made from another text");
        s->predictions += count;
    }
    s->stretch = (s->predictions + MOST_CURVE_POINTS - 1) / MOST_CURVE_POINTS;
    double *divergences;
    OXP_TRY(ARENA_NEW(&divergences, &t->job->memory, s->predictions));
    for (size_t i = 0, place = 0; i < t->used.count; i++)
        OXP_TRY(add_window(t, t->used.items[i], divergences, &place));
    for (int side = 0; side < SIDES; side++)
        s->perplexity[side] = exp(s->perplexity[side]);
    s->kl_median = percentile(divergences, s->predictions, 0.5);
    s->kl_p90 = percentile(divergences, s->predictions, 0.9);
    s->kl_p99 = percentile(divergences, s->predictions, 0.99);
    s->kl_max = divergences[s->predictions - 1];
    for (size_t i = 0; t->job->options.tokenizer && i < s->parting_count; i++)
        OXP_TRY(spell_parting(&s->partings[i], t->job));
    if (isinf(t->summary->loss))
        return tally_text(&t->summary->headline, t,
                          "the logits hold a NaN, or rule out a token that the reference allows");
    return tally_text(&t->summary->headline, t, "the mean KL divergence is %.3g; it may be %g",
                      t->summary->loss, t->job->options.max_drop);
}

const task_rules text_rules = {"text", .add_up = add_up};
