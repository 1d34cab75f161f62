/* The cases of one operator: drawing them, and shrinking those that fail.
 *
 * Of a few drawn cases the one is run that has most options, pairs and triples that none had
 * before. One that holds a known failure is passed over: it would only hide the next. */
#include "conform/conform.h"

#include "base/words.h"
#include <string.h>

enum {
    CANDIDATES = 16,
    SURVEYS = 200,    /* drafts that are drawn to count an operator's options */
    NEW_OPTION = 8,   /* is worth as much as so many new pairs */
    MARKS = 1 << 16,  /* for a few thousand pairs and triples, so that they seldom collide */
    COSTLY_SHARE = 3, /* a runtime that takes seconds gets one case in so many */
    FEWEST_CASES = 4,
    OPTIONS_A_CASE = 12, /* see cases_for */
};

typedef struct search {
    operator_findings *found;
    conform_findings *all;
    const trial_bench *bench;
    case_source source;
    const conform_options *options;
    rng dice;
    str_map tried; /* by key_of: its trial_result */
    bool marks[MARKS];
    size_t written;
    arena memory;
} search;

/* Coverage */

static uint64_t hash_of(const choice *c)
{
    return rng_mix(str_hash(str_of(c->name))) + str_hash(str_of(c->option));
}

static size_t visit(search *s, uint64_t hash, bool marks)
{
    bool *mark = &s->marks[rng_mix(hash) % MARKS], is_new = !*mark;
    *mark |= marks;
    return is_new;
}

static size_t new_options(search *s, const draft *d, bool marks)
{
    size_t count = 0;
    for (size_t i = 0; i < d->choices.count; i++)
        count += !d->choices.items[i].is_plain && visit(s, hash_of(&d->choices.items[i]), marks);
    return count;
}

/* Attributes meet in threes, as pads, ceil_mode and count_include_pad do, and a fourth may hide
 * what they do. So three count as new beside each choice that is left plain. */
static size_t new_beside_plain(search *s, const draft *d, uint64_t three, bool marks)
{
    size_t count = 0;
    for (size_t i = 0; i < d->choices.count; i++)
        count += d->choices.items[i].is_plain &&
                 visit(s, 27 * three + hash_of(&d->choices.items[i]), marks);
    return count;
}

static size_t new_triples(search *s, const draft *d, bool marks)
{
    const choice *all = d->choices.items;
    size_t count = 0;
    for (size_t i = 0; s->source.only_attributes && i < d->choices.count; i++)
        for (size_t k = 0; !all[i].is_plain && k < i; k++)
            for (size_t m = 0; !all[k].is_plain && m < k; m++)
                if (!all[m].is_plain)
                    count += new_beside_plain(s, d,
                                              9 * str_hash(str_of(all[i].name)) +
                                                  3 * str_hash(str_of(all[k].name)) +
                                                  str_hash(str_of(all[m].name)),
                                              marks);
    return count;
}

static size_t novelty(search *s, const draft *d, bool marks)
{
    size_t score = NEW_OPTION * new_options(s, d, marks) + new_triples(s, d, marks);
    for (size_t i = 0; i < d->choices.count; i++)
        for (size_t k = 0; k < i; k++)
            score +=
                visit(s, 3 * hash_of(&d->choices.items[i]) + hash_of(&d->choices.items[k]), marks);
    return score;
}

/* Pairs grow as the square of the options, and each case covers several. */
static oxp_status cases_for(size_t *out, search *s)
{
    size_t options = 0;
    for (size_t i = 0; i < SURVEYS; i++) {
        draft d;
        oxp_status status = draft_write(&d, &s->source, NULL, &s->dice);
        options += new_options(s, &d, true);
        draft_free(&d);
        OXP_TRY(status);
    }
    memset(s->marks, 0, sizeof s->marks);
    *out = options / 2 + options * options / OPTIONS_A_CASE;
    *out /= engine_can(s->bench->runtime).runs_are_costly ? COSTLY_SHARE : 1;
    *out = s->options->cases ? s->options->cases : MAX(*out, FEWEST_CASES);
    return OXP_OK;
}

/* Trials */

static bool is_sound(case_outcome outcome)
{
    return outcome == CASE_RIGHT || outcome == CASE_INEXACT;
}

static oxp_status key_of(str *out, draft *d)
{
    const char *key = "";
    for (size_t i = 0; i < d->choices.count; i++)
        key = draft_printf(d, "%s %s", key, d->choices.items[i].option);
    *out = str_of(key);
    oxp_status error = d->error;
    d->error = OXP_OK;
    return error;
}

static oxp_status try_draft(trial_result *out, search *s, draft *d)
{
    str key;
    OXP_TRY(key_of(&key, d));
    trial_result *known = map_get(&s->tried, key);
    if (!known) {
        OXP_TRY(monitor_tick(s->bench->watcher, NULL, 0, 0));
        OXP_TRY(ARENA_NEW(&known, &s->memory, 1));
        OXP_TRY(trial_run(known, s->bench, d));
        s->all->runs += !d->ruled_out;
        key.data = arena_copy(&s->memory, key.data, key.size);
        OXP_TRY(key.data ? map_put(&s->memory, &s->tried, key, known) : error_memory());
    }
    *out = *known;
    return OXP_OK;
}

static bool meets(const draft *d, const case_need *need)
{
    bool found = false;
    for (size_t i = 0; i < d->choices.count; i++)
        for (size_t k = 0; k < need->options.count; k++)
            found |= strcmp(d->choices.items[i].name, need->name) == 0 &&
                     strcmp(d->choices.items[i].option, need->options.items[k]) == 0;
    return found;
}

/* CASE_VOID asks for any failure that would hide another, as an inexact result does not. */
static bool holds_known(const search *s, const draft *d, case_outcome outcome)
{
    for (size_t n = 0; n < s->found->findings.count; n++) {
        const conform_finding *f = &s->found->findings.items[n];
        bool holds =
            outcome == CASE_VOID ? f->result.outcome != CASE_INEXACT : f->result.outcome == outcome;
        for (size_t i = 0; holds && i < f->needs.count; i++)
            holds = meets(d, &f->needs.items[i]);
        if (holds)
            return true;
    }
    return false;
}

/* Shrinking */

/* Tries `d` with another option for one choice; NULL is the plain one. The caller frees `other`. */
static oxp_status try_changed(trial_result *out, draft *other, search *s, const draft *d,
                              size_t changed, const char *option)
{
    choice_list wishes = {0};
    *other = (draft){0};
    for (size_t i = 0; i < d->choices.count; i++) {
        choice wish = d->choices.items[i];
        wish.option = i == changed ? option : wish.option;
        if (wish.option && !wish.is_plain)
            OXP_TRY(VEC_PUSH(&s->memory, &wishes, wish));
    }
    OXP_TRY(draft_write(other, &s->source, &wishes, NULL));
    return try_draft(out, s, other);
}

/* Ends when no choice can go, so its last round tells of each that is left what it changes. */
static oxp_status shrink(conform_finding *f, search *s, draft *d)
{
    for (bool shrunk = true; shrunk;) {
        shrunk = false;
        f->ignored = NULL;
        for (size_t i = 0; i < d->choices.count; i++) {
            if (d->choices.items[i].is_plain)
                continue;
            draft simpler;
            trial_result result = {CASE_VOID};
            oxp_status status = try_changed(&result, &simpler, s, d, i, NULL);
            if (!status && result.outcome == f->result.outcome) {
                draft_free(d);
                *d = simpler;
                f->result = result;
                shrunk = true;
                continue;
            }
            draft_free(&simpler);
            OXP_TRY(status);
            if (result.outcome == CASE_RIGHT && result.digest == f->result.digest &&
                d->choices.items[i].is_attribute)
                f->ignored = d->choices.items[i].name;
        }
    }
    return OXP_OK;
}

/* Findings */

static oxp_status keep(const char **text, arena *memory)
{
    const char *given = *text;
    *text = given ? arena_printf(memory, "%s", given) : NULL;
    return *text || !given ? OXP_OK : error_memory();
}

static oxp_status add_option(case_need *need, arena *memory, choice c)
{
    OXP_TRY(keep(&c.option, memory));
    OXP_TRY(keep(&c.shown, memory));
    OXP_TRY(VEC_PUSH(memory, &need->options, c.option));
    return VEC_PUSH(memory, &need->shown, c.shown);
}

static size_t awkward_choices(const draft *d)
{
    size_t count = 0;
    for (size_t i = 0; i < d->choices.count; i++)
        count += !d->choices.items[i].is_plain;
    return count;
}

/* It is the same fault if it needs the same other choices, and ignores the same attribute. */
static oxp_status add_if_alike(case_need *need, search *s, const conform_finding *f, const draft *d,
                               size_t position, const char *option)
{
    draft other;
    conform_finding alike = {{CASE_VOID}};
    oxp_status status = try_changed(&alike.result, &other, s, d, position, option);
    bool same = !status && alike.result.outcome == f->result.outcome &&
                !holds_known(s, &other, f->result.outcome);
    if (same)
        status = shrink(&alike, s, &other);
    same &= !status && awkward_choices(&other) == awkward_choices(d) &&
            str_equal(str_of(alike.ignored), str_of(f->ignored));
    if (same)
        status = add_option(need, &s->all->memory, other.choices.items[position]);
    draft_free(&other);
    return status;
}

static oxp_status find_needs(conform_finding *f, search *s, draft *d)
{
    arena *memory = &s->all->memory;
    for (size_t i = 0; i < d->choices.count; i++) {
        choice c = d->choices.items[i];
        if (c.is_plain)
            continue;
        case_need need = {c.name};
        OXP_TRY(keep(&need.name, memory));
        OXP_TRY(add_option(&need, memory, c));
        for (str option; words_next(&option, &c.others);)
            if (!str_is(option, c.option))
                OXP_TRY(add_if_alike(&need, s, f, d, i, draft_printf(d, "%.*s", STR_ARG(option))));
        OXP_TRY(VEC_PUSH(memory, &f->needs, need));
    }
    return OXP_OK;
}

static oxp_status describe(conform_finding *f, arena *memory, const draft *d)
{
    OXP_TRY(keep(&f->ignored, memory));
    buffer text = {0};
    draft_describe(&text, d);
    f->node = buffer_text(&text);
    oxp_status status = text.failed ? error_memory() : keep(&f->node, memory);
    buffer_free(&text);
    return status;
}

/* A folder that cannot be written costs the findings nothing. */
static oxp_status write_reproducer(conform_finding *f, search *s, const draft *d)
{
    arena *memory = &s->all->memory;
    const char *folder =
        arena_printf(memory, "%s/%s_%zu", s->options->reproducer, s->source.op_type, ++s->written);
    oxp_status status = folder ? trial_write(folder, s->bench, d) : error_memory();
    f->reproducer = status ? NULL : folder;
    if (!status || error_is(status, OXP_E_MEMORY) || error_is(status, OXP_E_CANCELLED))
        return status;
    s->all->unwritten = arena_printf(memory, "%s", oxp_error_message(status));
    oxp_error_free(status);
    return s->all->unwritten ? OXP_OK : error_memory();
}

static oxp_status pursue(case_outcome *outcome, search *s, draft *d, trial_result result)
{
    conform_finding f = {result};
    OXP_TRY(shrink(&f, s, d));
    if (holds_known(s, d, result.outcome))
        return OXP_OK;
    if (result.outcome == CASE_WRONG || result.outcome == CASE_INEXACT) {
        OXP_TRY(trial_confirm(&f.result, s->bench, d));
        s->all->runs++;
    }
    *outcome = f.result.outcome;
    if (*outcome == CASE_VOID)
        return OXP_OK;
    OXP_TRY(find_needs(&f, s, d));
    OXP_TRY(describe(&f, &s->all->memory, d));
    if (s->options->reproducer && *outcome != CASE_REFUSED)
        OXP_TRY(write_reproducer(&f, s, d));
    return VEC_PUSH(&s->all->memory, &s->found->findings, f);
}

static oxp_status take_case(search *s, draft *d)
{
    trial_result result;
    OXP_TRY(try_draft(&result, s, d));
    case_outcome outcome = result.outcome;
    /* A case that failed has shown nothing of its other options. */
    if (is_sound(outcome))
        novelty(s, d, true);
    if (outcome != CASE_RIGHT && outcome != CASE_VOID && !holds_known(s, d, outcome))
        OXP_TRY(pursue(&outcome, s, d, result));
    if (outcome != CASE_VOID)
        s->found->outcomes[outcome]++;
    return OXP_OK;
}

/* Drawing */

/* `best` has no source when nothing is left to try. The caller frees it. */
static oxp_status draw_case(draft *best, search *s)
{
    *best = (draft){0};
    size_t best_score = 0;
    for (size_t i = 0, fit = 0; fit < CANDIDATES && i < SURVEYS; i++) {
        draft d;
        str key = {0};
        oxp_status status = draft_write(&d, &s->source, NULL, &s->dice);
        if (!status)
            status = key_of(&key, &d);
        bool fits =
            !status && !d.ruled_out && !map_get(&s->tried, key) && !holds_known(s, &d, CASE_VOID);
        size_t score = fits ? 1 + novelty(s, &d, false) : 0;
        fit += fits;
        if (score > best_score) {
            draft_free(best);
            *best = d;
            best_score = score;
        } else {
            draft_free(&d);
        }
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* A runtime may fail the plain case for one of its choices, such as its opset. If one change cures
 * that, the cured case is the plain one from here on. Each menu's next option is tried. */
static oxp_status find_footing(search *s, draft *plain)
{
    trial_result result;
    OXP_TRY(try_draft(&result, s, plain));
    for (size_t i = 0; !is_sound(result.outcome) && i < plain->choices.count; i++) {
        choice c = plain->choices.items[i];
        str option;
        if (!words_next(&option, &c.others))
            continue;
        c.option = arena_copy(&s->memory, option.data, option.size);
        OXP_TRY(c.option ? keep(&c.name, &s->memory) : error_memory());
        draft other;
        oxp_status status = try_changed(&result, &other, s, plain, i, c.option);
        draft_free(&other);
        OXP_TRY(status);
        if (is_sound(result.outcome))
            s->source.plain = (choice){c.name, c.option};
    }
    return OXP_OK;
}

static oxp_status take_plain_case(search *s)
{
    draft first, again = {0};
    oxp_status status = draft_write(&first, &s->source, NULL, NULL);
    if (!status)
        status = find_footing(s, &first);
    if (!status)
        status = draft_write(&again, &s->source, &first.choices, NULL);
    if (!status)
        status = take_case(s, &again);
    draft_free(&again);
    draft_free(&first);
    return status;
}

static oxp_status search_operator(search *s)
{
    size_t cases;
    OXP_TRY(cases_for(&cases, s));
    OXP_TRY(take_plain_case(s));
    bool left = true;
    for (size_t i = 1; left && i < (s->options->cases ? cases : 2 * cases); i++) {
        draft d;
        /* Odd shapes send a runtime to its plain fallback, so half of the cases have none. */
        s->source.only_attributes = i % 2;
        oxp_status status = draw_case(&d, s);
        if (!status && !d.source) {
            s->source.only_attributes = false;
            status = draw_case(&d, s);
        }
        /* Past its share, only for an option that no case has had. */
        left = d.source && (i < cases || new_options(s, &d, false));
        if (!status && left)
            status = take_case(s, &d);
        draft_free(&d);
        OXP_TRY(status);
    }
    return OXP_OK;
}

oxp_status conform_operator(operator_findings *out, conform_findings *all, const trial_bench *bench,
                            const case_source *source, const conform_options *options)
{
    search s = {out,     all,     bench,
                *source, options, {source->seed + str_hash(str_of(source->op_type))}};
    oxp_status status = search_operator(&s);
    arena_free(&s.memory);
    return status;
}
