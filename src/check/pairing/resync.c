/* Finding where a fault begins, when results have stopped pairing.
 *
 * A guess is a value and the entry that it should have been. It is right when the nodes after it,
 * given that entry, pair again, and none that paired without it stops doing so. The second half
 * tells a fault from two graphs that merely share the work out differently. */
#include "check/pairing/sweep.h"

#include "check/pairing/twins.h"
#include <math.h>
#include <stdlib.h>

enum {
    LOOKAHEAD = 24,      /* nodes after a guess */
    MOST_AROUND = 400,   /* with all else that they need */
    MOST_SUSPECTS = 96,  /* values behind a stall */
    MOST_VISITED = 64,   /* nodes of the other model, from where the region began */
    MOST_CANDIDATES = 4, /* entries for one value */
};

/* Two independent normal tensors have a gap of 0.6. A twelfth of that is no chance. */
#define UNRELATED_GAP 0.6
#define NEAR_GAP 0.05
/* What ranks the candidates for a guess, in gaps. These decide only the order of trying. */
#define COST_OF_A_STEP 0.04
#define WORTH_OF_OPERATOR 0.25
#define WORTH_OF_SHAPE 0.05
/* A miss that has shrunk by this factor, and lies within it of rounding, is fading. */
#define FADING 16

typedef struct lookahead {
    sweep *s;
    oxp_value *from;
    window window;
    pointer_map affected;
    frame plain; /* the results with nothing replaced */
    bool ran_plain;
    arena memory;
} lookahead;

static bool is_settled(void *context, const oxp_value *value)
{
    const lookahead *l = context;
    if (value == l->from || sweep_pair_of(l->s, value) || !value->producer ||
        value->graph != l->s->graph)
        return true;
    return !pointer_get(&l->affected, value->producer) && !l->s->pending[value->producer->order];
}

static oxp_status add_readers(node_list *queue, lookahead *l, const oxp_value *value)
{
    for (size_t i = 0; value && i < value->uses.count; i++) {
        oxp_node *reader = node_within(value->uses.items[i].node, l->s->graph);
        if (!reader || pointer_get(&l->affected, reader))
            continue;
        OXP_TRY(pointer_put(&l->memory, &l->affected, reader, reader));
        OXP_TRY(VEC_PUSH(&l->memory, queue, reader));
    }
    return OXP_OK;
}

/* The next nodes that depend on `from`, earliest first, and whatever else they still need. */
static oxp_status plan_lookahead(lookahead *l)
{
    const value_roles *roles = &l->s->c->referee.roles;
    node_list queue = {0};
    value_list targets = {0};
    OXP_TRY(add_readers(&queue, l, l->from));
    for (size_t at = 0, working = 0; at < queue.count && working < LOOKAHEAD; at++) {
        window_of_nodes(l->s->graph, queue.items + at, queue.count - at);
        const oxp_node *node = queue.items[at];
        if (at > 0 && node->order > queue.items[0]->order + MOST_AROUND)
            break;
        working += roles_computes(roles, node) && !node_only_views(node);
        for (size_t i = 0; i < node->outputs.count; i++) {
            oxp_value *value = node->outputs.items[i];
            if (!value || sweep_pair_of(l->s, value))
                continue;
            OXP_TRY(VEC_PUSH(&l->memory, &targets, value));
            OXP_TRY(add_readers(&queue, l, value));
        }
    }
    OXP_TRY(window_behind(&l->window, &l->memory, l->s->graph, targets.items, targets.count,
                          is_settled, l));
    if (l->window.count > 2 * (size_t)MOST_AROUND)
        l->window.count = 0;
    return OXP_OK;
}

static bool is_fed(const lookahead *l, const oxp_node *node, const frame *results)
{
    for (size_t i = 0; i < node_read_count(node); i++) {
        const oxp_value *value = node_read(node, i);
        bool made_here = window_produces(&l->window, value) && !sweep_pair_of(l->s, value);
        if (value && !(made_here ? frame_own(results, value) : frame_get(results, value)))
            return false;
    }
    return true;
}

/* A node that cannot run on a guess leaves its outputs out. */
static oxp_status step(frame *results, const lookahead *l, const oxp_node *node)
{
    node_result result;
    if (!is_fed(l, node, results))
        return OXP_OK;
    oxp_status status = referee_run(&result, &l->s->c->referee, node, results);
    if (simulator_declined(status) || runtime_failed(status)) {
        oxp_error_free(status);
        return OXP_OK;
    }
    for (size_t i = 0; !status && i < result.count; i++)
        if (node_output(node, i) && !sweep_pair_of(l->s, node_output(node, i)))
            status = frame_put(results, node_output(node, i), result.outputs[i]);
    node_result_free(&result);
    return status;
}

static bool tells_something(const lookahead *l, const oxp_node *node, const frame *results,
                            size_t slot)
{
    const oxp_value *value = node_output(node, slot);
    return pointer_get(&l->affected, node) && frame_own(results, value) &&
           roles_have(&l->s->c->referee.roles, value, ROLE_DATA) &&
           !tensor_is_uniform(frame_own(results, value));
}

/* The entry within `widest` of a result, if nothing has claimed that entry yet. */
static catalog_match near_match(const lookahead *l, const frame *results, const oxp_value *value,
                                double widest)
{
    catalog_match match = catalog_nearest(l->s->policy->catalog, frame_get(results, value),
                                          sweep_place(l->s, l->from), widest);
    if (match.entry && match.entry->paired)
        match.entry = NULL;
    return match;
}

static catalog_match fresh_match(const lookahead *l, const frame *results, const oxp_value *value)
{
    return near_match(l, results, value, sweep_same_gap(l->s));
}

static double gap_to(const frame *results, const oxp_value *value, const catalog_entry *entry)
{
    const oxp_tensor *own = frame_own(results, value);
    return own ? tensor_gap(own, entry->tensor) : 1;
}

static oxp_status run_plain(lookahead *l)
{
    for (size_t n = 0; !l->ran_plain && n < l->window.count; n++)
        OXP_TRY(step(&l->plain, l, l->window.nodes[n]));
    l->ran_plain = true;
    return OXP_OK;
}

typedef struct score {
    size_t gained, lost;
} score;

static void score_value(score *sum, lookahead *l, const frame *guessed, const oxp_value *value,
                        const catalog_entry *guess)
{
    catalog_match with =
        frame_own(guessed, value) ? fresh_match(l, guessed, value) : (catalog_match){0};
    if (with.entry && with.entry != guess) {
        /* Passing the guess on unchanged says nothing for it, unless it must arrive there. */
        bool tie = pointer_get(&l->s->policy->catalog->ties, value) == with.entry;
        bool moved = tie || tensor_gap(with.entry->tensor, guess->tensor) > 0;
        sum->gained += moved && with.gap < gap_to(&l->plain, value, with.entry) / 4;
    }
    catalog_match without =
        frame_own(&l->plain, value) ? fresh_match(l, &l->plain, value) : (catalog_match){0};
    if (without.entry) {
        double other_gap = gap_to(guessed, value, without.entry);
        sum->lost += without.gap < other_gap / 4 && other_gap > sweep_same_gap(l->s) / 16;
    }
}

/* Runs the lookahead on a guess. Gives up half way if nothing has paired by then. */
static oxp_status run_guess(bool *promising, frame *guessed, lookahead *l)
{
    size_t working = 0;
    *promising = false;
    for (size_t n = 0; n < l->window.count && (*promising || working < LOOKAHEAD * 2 / 3); n++) {
        const oxp_node *node = l->window.nodes[n];
        OXP_TRY(step(guessed, l, node));
        working += pointer_get(&l->affected, node) && !node_only_views(node) &&
                   roles_computes(&l->s->c->referee.roles, node);
        for (size_t i = 0; !*promising && i < node->outputs.count; i++) {
            catalog_match match = {0};
            if (tells_something(l, node, guessed, i))
                match = fresh_match(l, guessed, node_output(node, i));
            *promising = match.entry != NULL;
        }
    }
    return OXP_OK;
}

static oxp_status score_guess(size_t *out, lookahead *l, const catalog_entry *guess, bool reshape)
{
    oxp_tensor *adopted;
    OXP_TRY(sweep_adopt(&adopted, l->s, l->from, guess, reshape));
    frame guessed = {.outer = &l->s->current};
    oxp_status status = frame_put(&guessed, l->from, adopted);
    tensor_unref(adopted);
    bool promising = false;
    if (!status)
        status = run_guess(&promising, &guessed, l);
    if (!status && promising)
        status = run_plain(l);
    score sum = {0};
    for (size_t n = 0; promising && n < l->window.count; n++) {
        const oxp_node *node = l->window.nodes[n];
        for (size_t i = 0; !status && i < node->outputs.count; i++)
            if (tells_something(l, node, &guessed, i) || tells_something(l, node, &l->plain, i))
                score_value(&sum, l, &guessed, node_output(node, i), guess);
    }
    frame_clear(&guessed);
    *out = sum.lost ? 0 : sum.gained;
    return status;
}

typedef struct candidate {
    catalog_entry *entry;
    double cost;
} candidate;

typedef struct shortlist {
    const sweep *s;
    const oxp_value *value;
    const oxp_tensor *own;
    fingerprint print;
    candidate best[MOST_CANDIDATES];
} shortlist;

/* `distance` tells how far the entry lies from where its counterpart would be expected. */
static void consider(shortlist *list, catalog_entry *entry, double distance)
{
    const oxp_tensor *own = list->own, *theirs = entry->tensor;
    const catalog_entry *tie = pointer_get(&list->s->policy->catalog->ties, list->value);
    if (entry->paired || entry == tie || !tensor_holds_numbers(theirs) ||
        (entry->tied && list->s->policy->catalog_is_tested) ||
        dtype_is_float(theirs->type) != dtype_is_float(own->type))
        return;
    bool same_operator = entry->value && entry->node &&
                         str_equal(entry->node->op_type, list->value->producer->op_type);
    if (theirs->count != own->count &&
        !(theirs->rank == own->rank && (same_operator || !entry->node)))
        return;
    /* Values of the opposite sign are no less likely a counterpart than unrelated ones. */
    double gap = theirs->count == own->count
                     ? fmin(fingerprint_gap(&list->print, &entry->print, 1), UNRELATED_GAP)
                     : 2 * UNRELATED_GAP;
    candidate next = {entry, gap + COST_OF_A_STEP * distance - WORTH_OF_OPERATOR * same_operator -
                                 WORTH_OF_SHAPE * shape_equal(own, theirs)};
    for (size_t i = 0; i < MOST_CANDIDATES && next.entry; i++) {
        if (list->best[i].entry == entry)
            return;
        if (!list->best[i].entry || next.cost < list->best[i].cost) {
            candidate displaced = list->best[i];
            list->best[i] = next;
            next = displaced;
        }
    }
}

typedef struct visit {
    const oxp_value *value;
    size_t depth;
} visit;

/* Walks the other model onwards from the counterparts of the region's inputs. */
static oxp_status consider_neighbours(shortlist *list, const value_list *roots, arena *memory)
{
    const tensor_catalog *catalog = list->s->policy->catalog;
    double depth = (double)list->s->depth[list->value->producer->order];
    VEC(visit) queue = {0};
    pointer_map seen = {0};
    for (size_t i = 0; i < roots->count; i++) {
        const sweep_pair *pair = sweep_pair_of(list->s, roots->items[i]);
        const oxp_node *inside = pair && !pair->entry->value ? pair->entry->node : NULL;
        const oxp_value *start = inside ? node_input(inside, 0) : pair ? pair->entry->value : NULL;
        while (start && start->producer && node_only_views(start->producer))
            start = node_input(start->producer, 0);
        if (start)
            OXP_TRY(VEC_PUSH(memory, &queue, (visit){start, 0}));
    }
    for (size_t at = 0; at < queue.count && seen.count < MOST_VISITED; at++) {
        visit here = queue.items[at];
        for (size_t u = 0; u < here.value->uses.count; u++) {
            const oxp_node *reader = here.value->uses.items[u].node;
            const catalog_list *made = pointer_get(&catalog->by_node, reader);
            if (!made || pointer_get(&seen, reader))
                continue;
            OXP_TRY(pointer_put(memory, &seen, reader, reader));
            for (size_t i = 0; i < made->count; i++) {
                catalog_entry *entry = made->items[i];
                size_t steps = here.depth + !node_only_views(reader);
                consider(list, entry, entry->value ? fabs((double)steps - depth) : 0);
                if (entry->value && (!entry->paired || node_only_views(reader)))
                    OXP_TRY(VEC_PUSH(memory, &queue, (visit){entry->value, steps}));
            }
        }
    }
    return OXP_OK;
}

static oxp_status find_candidates(shortlist *list, arena *memory)
{
    const sweep *s = list->s;
    const tensor_catalog *catalog = s->policy->catalog;
    list->print = fingerprint_of(list->own);
    window region;
    value_list roots = {0};
    OXP_TRY(sweep_region(&region, s, memory, (oxp_value *)list->value));
    OXP_TRY(window_inputs(&roots, memory, &region));
    if (s->policy->other)
        OXP_TRY(consider_neighbours(list, &roots, memory));

    size_t place = sweep_place(s, list->value), open = 0;
    const catalog_list *alike = catalog_of_count(catalog, list->own->count);
    for (size_t i = alike ? entries_after(alike, place) : 0; alike && i < alike->count && open < 16;
         i++)
        if (!alike->items[i]->paired)
            consider(list, alike->items[i], (double)(s->policy->other ? 6 + open++ : open++));
    for (size_t i = place; !s->policy->other && i < MIN(place + 4, catalog->entries.count); i++)
        consider(list, catalog->entries.items[i], (double)(i - place));
    return OXP_OK;
}

static oxp_status best_guess(catalog_entry **out, lookahead *l, const oxp_tensor *own)
{
    shortlist list = {l->s, l->from, own};
    OXP_TRY(find_candidates(&list, &l->memory));
    if (list.best[0].entry)
        OXP_TRY(plan_lookahead(l));
    size_t best = 0;
    for (size_t i = 0; i < MOST_CANDIDATES && list.best[i].entry && best < LOOKAHEAD / 3; i++) {
        size_t gained;
        OXP_TRY(score_guess(&gained, l, list.best[i].entry, true));
        if (gained > best) {
            best = gained;
            *out = list.best[i].entry;
        }
    }
    return OXP_OK;
}

static void lookahead_free(lookahead *l)
{
    frame_clear(&l->plain);
    arena_free(&l->memory);
}

static oxp_status try_suspect(bool *resynced, sweep *s, oxp_value *value)
{
    lookahead l = {s, value, .plain = {.outer = &s->current}};
    catalog_entry *guess = NULL;
    const oxp_tensor *own = frame_get(&s->current, value);
    oxp_status status = tensor_holds_numbers(own) ? best_guess(&guess, &l, own) : OXP_OK;
    lookahead_free(&l);
    *resynced = !status && guess;
    return *resynced ? sweep_pair_or_blame(s, value, guess) : status;
}

/* Whether the results pair again by themselves a little further on. Another way to the same end
 * arrives there in one step. An error that shrinks from layer to layer is a fault that fades. */
static oxp_status recovers(bool *out, sweep *s, oxp_value *stalled)
{
    lookahead l = {s, stalled, .plain = {.outer = &s->current}};
    oxp_status status = plan_lookahead(&l);
    double same = sweep_same_gap(s), largest_miss = 0, last_miss = 1;
    *out = false;
    for (size_t n = 0; !status && !*out && n < l.window.count; n++) {
        const oxp_node *node = l.window.nodes[n];
        status = step(&l.plain, &l, node);
        for (size_t i = 0; !status && !*out && i < node->outputs.count; i++) {
            catalog_match match = {0};
            if (tells_something(&l, node, &l.plain, i))
                match = near_match(&l, &l.plain, node_output(node, i), NEAR_GAP);
            *out = match.entry && match.gap < same / 4;
            if (match.entry && !*out) {
                last_miss = match.gap;
                largest_miss = fmax(largest_miss, match.gap);
            }
        }
    }
    *out &= last_miss > FADING * same || largest_miss < FADING * last_miss;
    lookahead_free(&l);
    return status;
}

static oxp_status try_suspects(bool *resynced, sweep *s, const window *region, bool certain)
{
    size_t suspects = 0;
    for (size_t n = 0; n < region->count && suspects < MOST_SUSPECTS; n++) {
        const oxp_node *node = region->nodes[n];
        if (!roles_computes(&s->c->referee.roles, node) || s->pending[node->order] ||
            (s->tried[node->order] && !certain))
            continue;
        s->tried[node->order] = true;
        suspects++;
        for (size_t i = 0; i < node->outputs.count && !*resynced; i++) {
            oxp_value *value = node->outputs.items[i];
            if (frame_own(&s->current, value) && !pointer_get(&s->policy->catalog->ties, value) &&
                value_behind_rounding(s, value) == value)
                OXP_TRY(try_suspect(resynced, s, value));
        }
        if (*resynced)
            return OXP_OK;
    }
    return OXP_OK;
}

oxp_status sweep_resync(bool *resynced, sweep *s, oxp_value *stalled, bool certain)
{
    bool harmless = false;
    *resynced = false;
    if (!s->has_loose_entries || sweep_pair_of(s, stalled))
        return OXP_OK;
    if (!certain)
        OXP_TRY(recovers(&harmless, s, stalled));
    if (harmless)
        return OXP_OK;
    arena memory = {0};
    window region;
    oxp_status status = sweep_region(&region, s, &memory, stalled);
    if (!status)
        status = try_suspects(resynced, s, &region, certain);
    arena_free(&memory);
    return status;
}
