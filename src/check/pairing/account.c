#include "check/pairing/account.h"

#include "check/pairing/probe.h"
#include "check/pairing/twins.h"
#include <math.h>
#include <stdlib.h>

enum {
    /* Pairs in a row that may be accidents: a mask takes as many steps, each all zeros or ones. */
    MOST_DOUBTS = 6
};

/* What is known of a pair that is no boundary. */
typedef struct doubt {
    size_t depth;     /* doubted pairs in a row, up to this one */
    bool accidental;  /* it agreed on the sample, and not on a probe */
    bool cancelled;   /* it is a culprit, and a later result is right only with its difference */
    suspect *suspect; /* what it is, should nothing after it settle it */
} doubt;

typedef struct accounting {
    sweep *s;
    pointer_map firm;   /* by their value */
    pointer_map doubts; /* by pair */
    pointer_map astray; /* pairs that do not hold when nothing is replaced */
    interval_analysis ranges;
    value_list exposed; /* values whose difference nothing takes back */
    arena memory;
} accounting;

static oxp_status make_firm(accounting *a, sweep_pair *pair)
{
    pair->is_firm = true;
    return pointer_get(&a->firm, pair->entry->value)
               ? OXP_OK
               : pointer_put(&a->memory, &a->firm, pair->entry->value, pair);
}

static oxp_status add_doubt(accounting *a, const sweep_pair *pair, doubt known)
{
    const doubt *kept = arena_copy(&a->memory, &known, sizeof known);
    return kept ? pointer_put(&a->memory, &a->doubts, pair, kept) : error_memory();
}

static oxp_status take_plain(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    accounting *a = context;
    const sweep_pair *pair = sweep_pair_of(a->s, value);
    bool holds = tensor_gap(tensor, pair->entry->tensor) <=
                 fmax(sweep_same_gap(a->s), a->s->policy->inexact_gap / 2);
    return holds ? OXP_OK : pointer_put(&a->memory, &a->astray, pair, pair);
}

/* One difference cannot cancel, so this is worth a simulation only from two. */
static oxp_status find_astray(bool *found, accounting *a)
{
    sweep *s = a->s;
    value_list paired = {0};
    size_t differing = 0;
    for (size_t i = 0; i < s->pairs.count; i++) {
        differing += s->pairs.items[i]->differs;
        OXP_TRY(VEC_PUSH(&a->memory, &paired, s->pairs.items[i]->value));
    }
    *found = differing > 1;
    if (!*found)
        return OXP_OK;
    envelope none = {&s->c->referee};
    window whole = window_of_graph(s->graph);
    oxp_status status = envelope_simulate_part(&none, &whole, &s->c->sample.inputs, &paired,
                                               (tensor_sink){take_plain, a});
    envelope_free(&none);
    *found = !status;
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status make_suspect(suspect **out, const accounting *a, const probing *p)
{
    comparison_record *known = a->s->policy->known;
    const region_pair *r = p->regions;
    OXP_TRY(ARENA_NEW(out, &known->memory, 1));
    OXP_TRY(VEC_PUSH(&known->memory, &known->suspects, *out));
    **out = (suspect){r->result->value, r->result->entry->value,
                      .only_masks = p->outcome == PROBES_DIFFER_BY_MASK,
                      .unreached = p->outcome == PROBES_FALL_SHORT};
    window working;
    OXP_TRY(
        roles_working_nodes(&working, &known->memory, &a->s->c->referee.roles, &r->nodes[OURS]));
    (*out)->nodes = working;
    for (size_t i = 0; i < r->ports.count; i++) {
        for (size_t k = 0; k < r->ports.items[i]->ours.count; k++) {
            oxp_value *port = r->ports.items[i]->ours.items[k];
            OXP_TRY(VEC_PUSH(&known->memory, &(*out)->ports, port));
            OXP_TRY(frame_own(&p->failing, port)
                        ? frame_put(&(*out)->probe, port, frame_own(&p->failing, port))
                        : OXP_OK);
        }
    }
    return OXP_OK;
}

typedef VEC(sweep_pair *) pair_list;

static oxp_status doubts_inside(pair_list *out, accounting *a, const region_pair *r)
{
    value_list made = {0};
    OXP_TRY(window_products(&made, &a->memory, &r->nodes[OURS]));
    for (size_t i = 0; i < made.count; i++) {
        sweep_pair *pair = sweep_pair_of(a->s, made.items[i]);
        if (pair && pair != r->result && !pair->is_firm && pointer_get(&a->doubts, pair)) {
            pair->differed = false;
            OXP_TRY(VEC_PUSH(&a->memory, out, pair));
        }
    }
    return OXP_OK;
}

/* Agreement settles an accident only if the probes brought it about again, and a culprit only if
 * the result depends on it. */
static oxp_status settles(bool *out, accounting *a, const region_pair *r, const pair_list *inside)
{
    *out = true;
    for (size_t i = 0; i < inside->count; i++) {
        doubt *d = pointer_get(&a->doubts, inside->items[i]);
        *out &= !d->suspect || (inside->items[i]->differed && !d->suspect->unreached);
        if (inside->items[i]->differs && !d->cancelled)
            OXP_TRY(probe_sensitivity(&d->cancelled, r, inside->items[i]));
    }
    return OXP_OK;
}

/* The first doubts become suspects, and all of them boundaries again. */
static oxp_status give_up(accounting *a, const pair_list *inside, sweep_pair *pair, suspect *own)
{
    if (own)
        own->is_open = true;
    for (size_t i = 0; i < inside->count; i++) {
        const doubt *d = pointer_get(&a->doubts, inside->items[i]);
        if (d->suspect)
            d->suspect->is_open = true;
        OXP_TRY(VEC_PUSH(&a->memory, &a->exposed, inside->items[i]->value));
        OXP_TRY(inside->items[i]->entry->value ? make_firm(a, inside->items[i]) : OXP_OK);
    }
    OXP_TRY(VEC_PUSH(&a->memory, &a->exposed, pair->value));
    return make_firm(a, pair);
}

static oxp_status weigh(accounting *a, sweep_pair *pair, probing *p)
{
    region_pair *r = (region_pair *)p->regions;
    pair_list inside = {0};
    OXP_TRY(region_pair_find(r, a->s, &a->firm, pair, false));
    OXP_TRY(doubts_inside(&inside, a, r));
    OXP_TRY(probe_regions(p));
    if (p->outcome != PROBES_AGREE && r->ports.count > 1 && !inside.count) {
        region_pair wider;
        probing again = {&wider, p->ranges, p->outcome};
        oxp_status status = region_pair_find(&wider, a->s, &a->firm, pair, true);
        if (!status && wider.crossed.count > r->crossed.count)
            status = probe_regions(&again);
        p->outcome = again.outcome == PROBES_AGREE ? PROBES_AGREE : p->outcome;
        frame_clear(&again.failing);
        arena_free(&wider.memory);
        OXP_TRY(status);
    }
    bool settled = false;
    if (p->outcome == PROBES_AGREE)
        OXP_TRY(settles(&settled, a, r, &inside));
    if (settled)
        return make_firm(a, pair);

    doubt mine = {1, p->outcome != PROBES_AGREE};
    bool is_first = !pair->differs, holds_culprit = false;
    for (size_t i = 0; i < inside.count; i++) {
        const doubt *d = pointer_get(&a->doubts, inside.items[i]);
        mine.depth = MAX(mine.depth, d->depth + 1);
        is_first &= !d->suspect;
        holds_culprit |= inside.items[i]->differs;
    }
    if (is_first && mine.accidental)
        OXP_TRY(make_suspect(&mine.suspect, a, p));
    /* Differences that cancel on the sample and not on a probe are latent, like any other suspect.
     */
    if (mine.depth > MOST_DOUBTS || pair->value->is_output || holds_culprit || pair->differs ||
        p->outcome == PROBES_FALL_SHORT)
        return give_up(a, &inside, pair, holds_culprit ? NULL : mine.suspect);
    return add_doubt(a, pair, mine);
}

static bool reads_only_firm(const accounting *a, const oxp_node *node)
{
    for (size_t i = 0; node && i < node_read_count(node); i++) {
        const oxp_value *value = node_read(node, i),
                        *before = value_behind_no_ops(value, &a->s->current);
        while (value != before && !sweep_pair_of(a->s, value))
            value = node_input(value->producer, 0);
        const sweep_pair *pair = sweep_pair_of(a->s, value);
        if (pair && !pair->is_firm)
            return false;
    }
    return true;
}

static oxp_status account_for(accounting *a, sweep_pair *pair, bool may_cancel)
{
    const oxp_value *theirs = pair->entry->value;
    /* A step inside an operator, or a tensor inside a body, cannot be fed. */
    if (!theirs || theirs->graph->parent || pointer_get(&a->astray, pair)) {
        if (pair->value->is_output)
            OXP_TRY(VEC_PUSH(&a->memory, &a->exposed, pair->value));
        return add_doubt(a, pair, (doubt){0});
    }
    if (pair->is_twin && reads_only_firm(a, pair->value->producer))
        return make_firm(a, pair);
    if ((pair->differs && !may_cancel) || !pair->value->producer ||
        node_is_random(pair->value->producer))
        return give_up(a, &(pair_list){0}, pair, NULL);
    region_pair regions = {0};
    probing p = {&regions, &a->ranges};
    oxp_status status = weigh(a, pair, &p);
    frame_clear(&p.failing);
    arena_free(&regions.memory);
    return status;
}

static bool is_firm_value(void *context, const oxp_value *value)
{
    const sweep_pair *pair = sweep_pair_of(context, value);
    return pair && pair->is_firm;
}

static oxp_status withdraw_cancelled(accounting *a)
{
    sweep *s = a->s;
    window exposed;
    OXP_TRY(window_behind(&exposed, &a->memory, s->graph, a->exposed.items, a->exposed.count,
                          is_firm_value, s));
    const oxp_node *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < s->pairs.count; i++) {
        sweep_pair *pair = s->pairs.items[i];
        const doubt *d = pointer_get(&a->doubts, pair);
        if (d && d->suspect && window_produces(&exposed, pair->value))
            d->suspect->is_open = true;
        if (!pair->differs || !pair->culprit || window_produces(&exposed, pair->value) ||
            (d && !d->cancelled))
            continue;
        first = count++ ? first : pair->culprit->nodes.count ? pair->culprit->nodes.items[0] : NULL;
        OXP_TRY(findings_withdraw(s->c->found, pair->culprit));
        OXP_TRY(pointer_put(&s->c->sample.memory, &s->c->sample.disagrees, pair->value, NULL));
        pair->differs = false;
        pair->culprit = NULL;
        if (pair->layer)
            pair->layer->own = 0;
        s->faults--;
    }
    return count ? findings_note(s->c->found, first,
                                 "from here on, %zu tensors differ from the reference's in ways "
                                 "that cancel, as when a scale is moved from layer to layer",
                                 count)
                 : OXP_OK;
}

static int by_order(const void *a, const void *b)
{
    const oxp_value *x = (*(sweep_pair *const *)a)->value, *y = (*(sweep_pair *const *)b)->value;
    size_t p = x->producer ? x->producer->order + 1 : 0,
           q = y->producer ? y->producer->order + 1 : 0;
    return p != q ? (p > q) - (p < q) : (x->id > y->id) - (x->id < y->id);
}

static oxp_status account(accounting *a)
{
    sweep *s = a->s;
    comparison_record *known = s->policy->known;
    for (size_t i = 0; i < s->pairs.count; i++)
        known->differ |= !s->pairs.items[i]->is_twin;
    bool may_cancel;
    OXP_TRY(find_astray(&may_cancel, a));
    if (known->accounted && !may_cancel)
        return OXP_OK;
    for (size_t i = 0; i < s->graph->inputs.count; i++)
        if (sweep_pair_of(s, s->graph->inputs.items[i]) &&
            sweep_pair_of(s, s->graph->inputs.items[i])->entry->value)
            OXP_TRY(make_firm(a, sweep_pair_of(s, s->graph->inputs.items[i])));
    if (s->pairs.count)
        qsort(s->pairs.items, s->pairs.count, sizeof *s->pairs.items, by_order);
    size_t earlier = known->suspects.count;
    for (size_t i = 0; i < s->pairs.count; i++)
        OXP_TRY(account_for(a, s->pairs.items[i], may_cancel));
    OXP_TRY(withdraw_cancelled(a));
    /* The first sample has named them already. */
    for (size_t i = earlier; known->accounted && i < known->suspects.count; i++)
        known->suspects.items[i]->is_open = false;
    known->accounted = true;
    return OXP_OK;
}

oxp_status sweep_account(sweep *s)
{
    const pairing_policy *policy = s->policy;
    accounting a = {s, .ranges = {&policy->other->roles, policy->other_values, policy->domains}};
    oxp_status status = account(&a);
    arena_free(&a.ranges.memory);
    arena_free(&a.memory);
    return status;
}
