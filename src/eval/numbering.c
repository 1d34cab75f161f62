#include "eval/numbering.h"

#include "io/folder.h"
#include <inttypes.h>
#include <stdlib.h>

/* A handful of numberings are tried, and a reference's own errors seldom favour one of them by a
 * tenth of the samples, or by three in a small set. */
#define LEAST_GAIN_SHARE 0.1
#define LEAST_GAIN 3
#define MOST_CLASSES ((int64_t)1 << 20)
#define MOST_NAMED 16

typedef struct label_facts {
    int64_t label;
    const char *text, *folded;
    size_t samples;
    int64_t favourite; /* the reference's commonest answer, if any has a majority */
    size_t lead;
} label_facts;

typedef struct search {
    const tally *t;
    label_facts *by_label;
    VEC(label_facts *) labels; /* those that occur */
    int64_t range;             /* of both labels and classes */
    int64_t *trial, *best;     /* the class for each label */
    size_t best_hits;
    int64_t offset; /* of the best, if it is the labels' own order */
} search;

bool numbering_fits_better(double hits, double before, double count)
{
    return hits - before >= MAX(LEAST_GAIN, LEAST_GAIN_SHARE * count);
}

static int64_t answer_for(const tally *t, size_t index)
{
    return double_to_int(t->all->records[index].top[REFERENCE][0]);
}

/* Samples that were left out count too, since their classes took a number in training. */
static oxp_status gather_labels(search *s)
{
    const dataset *data = &s->t->job->data;
    arena *memory = &s->t->job->memory;
    for (const sample *x = data->samples.items; x < data->samples.items + data->samples.count;
         x++) {
        if (x->label < 0 || x->label >= s->range || x->label_text.size == 0 ||
            s->by_label[x->label].text)
            continue;
        label_facts *facts = &s->by_label[x->label];
        str folded;
        OXP_TRY(folded_name(&folded, memory, x->label_text));
        *facts = (label_facts){x->label, arena_copy(memory, x->label_text.data, x->label_text.size),
                               folded.data};
        OXP_TRY(facts->text ? VEC_PUSH(memory, &s->labels, facts) : error_memory());
    }
    /* Boyer and Moore's majority vote. */
    for (size_t i = 0; i < s->t->used.count; i++) {
        size_t index = s->t->used.items[i];
        label_facts *facts = &s->by_label[data->samples.items[index].label];
        facts->samples++;
        facts->favourite = facts->lead ? facts->favourite : answer_for(s->t, index);
        facts->lead =
            facts->favourite == answer_for(s->t, index) ? facts->lead + 1 : facts->lead - 1;
    }
    return OXP_OK;
}

/* With `clearly`, the trial must beat the best so far as that must beat the labels' own numbers. */
static void consider(search *s, const char *order, int64_t offset, bool clearly)
{
    const tally *t = s->t;
    size_t hits = 0;
    for (size_t i = 0; i < t->used.count; i++) {
        int64_t answer = answer_for(t, t->used.items[i]);
        hits +=
            answer >= 0 && answer == s->trial[t->job->data.samples.items[t->used.items[i]].label];
    }
    size_t before = clearly ? s->best_hits : t->summary->top1[REFERENCE];
    if (hits <= s->best_hits ||
        !numbering_fits_better((double)hits, (double)before, (double)t->used.count))
        return;
    int64_t *spare = s->best;
    s->best = s->trial;
    s->trial = spare;
    s->best_hits = hits;
    t->summary->renumbered = (numbering){order, (double)hits / (double)t->used.count};
    s->offset = offset;
}

static int as_text(const void *a, const void *b)
{
    return str_compare(str_of((*(label_facts *const *)a)->text),
                       str_of((*(label_facts *const *)b)->text));
}

static int as_numbers(const void *a, const void *b)
{
    return natural_compare((*(label_facts *const *)a)->text, (*(label_facts *const *)b)->text);
}

static int without_case(const void *a, const void *b)
{
    return str_compare(str_of((*(label_facts *const *)a)->folded),
                       str_of((*(label_facts *const *)b)->folded));
}

static void try_usual_orders(search *s)
{
    static const struct {
        const char *name;
        int (*compare)(const void *, const void *);
    } orders[] = {{"text", as_text}, {"natural", as_numbers}, {"caseless", without_case}};
    for (int64_t offset = -1; offset <= 1; offset += 2) {
        for (int64_t label = 0; label < s->range; label++)
            s->trial[label] = label + offset;
        consider(s, "offset", offset, false);
    }
    for (size_t k = 0; k < COUNT_OF(orders) && s->labels.count > 0; k++) {
        qsort((void *)s->labels.items, s->labels.count, sizeof *s->labels.items, orders[k].compare);
        for (size_t i = 0; i < s->labels.count; i++)
            s->trial[s->labels.items[i]->label] = (int64_t)i;
        consider(s, orders[k].name, 0, false);
    }
}

/* Each label takes the reference's favourite answer, unless two would share one: that is confusion,
 * not another order. A class of one or two samples would fit any answer. */
static oxp_status try_the_answers(search *s)
{
    bool *taken;
    OXP_TRY(ARENA_NEW(&taken, &s->t->job->memory, (size_t)s->range));
    for (size_t i = 0; i < s->labels.count; i++) {
        const label_facts *facts = s->labels.items[i];
        bool clear = facts->samples >= LEAST_GAIN && facts->lead > 0 && facts->favourite >= 0 &&
                     facts->favourite < s->range;
        s->trial[facts->label] = clear ? facts->favourite : -1;
        if (clear && taken[facts->favourite])
            return OXP_OK;
        if (clear)
            taken[facts->favourite] = true;
    }
    consider(s, "other", 0, true);
    return OXP_OK;
}

static oxp_status describe(const search *s)
{
    const tally *t = s->t;
    numbering *found = &t->summary->renumbered;
    OXP_TRY(ARENA_NEW(&found->labels.items, &t->job->memory, (size_t)s->range + 1));
    for (size_t i = 0; i < s->labels.count; i++) {
        int64_t class = s->best[s->labels.items[i]->label];
        if (class < 0)
            continue;
        found->labels.items[class] = str_of(s->labels.items[i]->text);
        found->labels.count = MAX(found->labels.count, (size_t) class + 1);
    }
    buffer how = {0};
    str order = str_of(found->order);
    if (s->offset)
        OXP_TRY(tally_text(&found->flag, t, "--label-offset %" PRId64,
                           t->job->data.label_offset + s->offset));
    if (found->flag)
        buffer_printf(&how, "with %s", found->flag);
    else
        buffer_printf(&how, "if the classes are numbered %s; list them so for --classes:",
                      str_is(order, "text")       ? "in their order as text"
                      : str_is(order, "natural")  ? "in the order of the numbers in their names"
                      : str_is(order, "caseless") ? "in their order without letter case"
                                                  : "in another order");
    for (size_t i = 0; !found->flag && i < MIN(found->labels.count, MOST_NAMED); i++)
        buffer_printf(&how, "%s %.*s%s", i ? "," : "",
                      STR_ARG(found->labels.items[i].size ? found->labels.items[i] : str_of("?")),
                      i + 1 == MOST_NAMED && i + 1 < found->labels.count ? ", ... (see --json)"
                                                                         : "");
    oxp_status status = buffer_status(&how);
    if (!status)
        status = tally_note(t, "the reference's top-1 is %.3g%%, but would be %.3g%% %s",
                            100 * t->reference_score, 100 * found->top1, buffer_text(&how));
    buffer_free(&how);
    return status;
}

oxp_status find_better_numbering(tally *t)
{
    search s = {t, .range = (int64_t)t->summary->classes, .best_hits = t->summary->top1[REFERENCE]};
    for (size_t i = 0; i < t->used.count; i++) {
        int64_t label = t->job->data.samples.items[t->used.items[i]].label;
        if (label < 0 || label >= MOST_CLASSES)
            return OXP_OK;
        s.range = MAX(s.range, label + 1);
    }
    OXP_TRY(ARENA_NEW(&s.by_label, &t->job->memory, (size_t)s.range));
    OXP_TRY(ARENA_NEW(&s.trial, &t->job->memory, (size_t)s.range));
    OXP_TRY(ARENA_NEW(&s.best, &t->job->memory, (size_t)s.range));
    OXP_TRY(gather_labels(&s));
    try_usual_orders(&s);
    OXP_TRY(try_the_answers(&s));
    return t->summary->renumbered.order ? describe(&s) : OXP_OK;
}
