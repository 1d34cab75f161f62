/* One region of the model against one tensor of the other side. */
#include "check/pairing/sweep.h"

void region_verdict_free(region_verdict *verdict)
{
    envelope_free(&verdict->envelope);
    judgement_free(&verdict->judgement);
    tensor_unref(verdict->theirs);
}

static bool entry_is_paired(void *context, const oxp_value *value)
{
    const catalog_entry *entry = pointer_get(&((const tensor_catalog *)context)->by_value, value);
    return entry && entry->paired;
}

oxp_status region_of_entry(window *out, const sweep *s, arena *memory, const catalog_entry *entry)
{
    *out = (window){0};
    if (!entry->node)
        return OXP_OK;
    return window_behind(out, memory, entry->node->graph, entry->node->outputs.items,
                         entry->node->outputs.count, entry_is_paired, s->policy->catalog);
}

/* The entry in the region's shape. Its type is kept, which tells the judge how it was rounded. What
 * lies beyond the ends of a quantised range is no fault of this region, and is weighed apart. */
static oxp_status prepare_theirs(oxp_tensor **out, const sweep *s, const oxp_value *value,
                                 const catalog_entry *entry)
{
    const oxp_tensor *own = frame_get(&s->current, value), *theirs = entry->tensor;
    bool numbers = tensor_holds_numbers(own) && tensor_holds_numbers(theirs);
    bool shape_counts = value->is_output && pointer_get(&s->policy->catalog->ties, value) == entry;
    if (numbers && dtype_is_float(theirs->type) && grid_of_integers(value, &s->current).step)
        return sweep_adopt(out, s, value, entry, true);
    if (!numbers || own->count != theirs->count) {
        *out = tensor_ref(theirs);
        return OXP_OK;
    }
    const oxp_tensor *like = shape_counts ? theirs : own;
    OXP_TRY(tensor_reshaped(out, theirs, like->rank, like->dims));
    quant_grid q = s->policy->model.converted ? grid_of_reals(value, &s->current) : (quant_grid){0};
    if (!q.step || !dtype_is_float(theirs->type))
        return OXP_OK;
    oxp_tensor *unclamped = *out;
    *out = NULL;
    oxp_status status = grid_clamp(out, q, unclamped);
    tensor_unref(unclamped);
    return status;
}

typedef struct undoing {
    const sweep *s;
    const value_list *roots;
} undoing;

static bool stays_paired(void *context, const oxp_value *value)
{
    const undoing *u = context;
    const sweep_pair *pair = sweep_pair_of(u->s, value);
    bool in_doubt = pair && !pair->culprit && (!pair->exact || u->s->policy->lists_steps);
    for (size_t i = 0; in_doubt && i < u->roots->count; i++)
        if (u->roots->items[i] == value && value->producer &&
            !pointer_get(&u->s->policy->catalog->ties, value))
            return false;
    return frame_get(&u->s->paired, value) != NULL;
}

/* A tensor can be within rounding of a neighbour of its true counterpart, as it is before and after
 * a BatchNormalization that is nearly the identity. So the region is also run from its inputs' own
 * values, and held to the same limits. */
static oxp_status judge_unreplaced(region_verdict *v, const sweep *s, oxp_value *value)
{
    envelope wider = {&s->c->referee, v->envelope.model, {0}, &s->paired};
    value_list roots = {0};
    undoing u = {s, &roots};
    oxp_status status = window_inputs(&roots, &wider.memory, &v->envelope.window);
    if (!status)
        status = window_behind(&wider.window, &wider.memory, s->graph, &value, 1, stays_paired, &u);
    if (!status && wider.window.count > v->envelope.window.count) {
        status = envelope_add_targets(&wider, &value, 1);
        if (!status)
            status = envelope_simulate(&wider);
        if (!status)
            status = envelope_accepts(&v->agrees, &v->envelope, value, v->theirs,
                                      envelope_find(&wider, value)->right);
        /* Two steps that differ by rounding alone may have paired crosswise. */
        if (!status && !v->agrees && s->policy->lists_steps && !s->coarse)
            status = envelope_accepts(&v->agrees, &wider, value, v->theirs, NULL);
    }
    envelope_free(&wider);
    return status;
}

/* The other model's region may be the one that rounds more. */
static oxp_status judge_from_other_side(region_verdict *v, const sweep *s, const oxp_value *value,
                                        const catalog_entry *entry)
{
    const oxp_tensor *own = envelope_find(&v->envelope, value)->right;
    if (!entry->value || !entry->node || entry->node->graph->parent || v->judgement.misshapen ||
        !tensor_holds_numbers(own) ||
        dtype_is_float(own->type) != dtype_is_float(entry->tensor->type))
        return OXP_OK;
    envelope e = {s->policy->other, s->policy->model, {0}, s->policy->other_values};
    oxp_tensor *ours = NULL;
    bool agrees = false;
    oxp_status status = region_of_entry(&e.window, s, &e.memory, entry);
    if (!status)
        status = envelope_add_targets(&e, &entry->value, 1);
    if (!status)
        status = envelope_simulate(&e);
    if (!status)
        status = tensor_reshaped(&ours, own, entry->tensor->rank, entry->tensor->dims);
    if (!status)
        status = envelope_accepts(&agrees, &e, entry->value, ours, v->theirs);
    if (!status && !agrees && s->policy->allow_inexact)
        status = s->policy->allow_inexact(&agrees, s->policy->context, &e, entry->value, ours,
                                          value->producer, false);
    if (!status && agrees) {
        v->agrees = true;
        v->proves_nothing = envelope_is_void(&e, entry->value);
    }
    tensor_unref(ours);
    envelope_free(&e);
    return status;
}

/* Whether the other model reaches the entry in integers alone. Ours then gets no allowance for
 * going through floats, which lose the low digits of large indices and hashes. */
static oxp_status is_exact_there(bool *out, const sweep *s, const catalog_entry *entry,
                                 arena *memory)
{
    *out = s->policy->other && entry->value && entry->node &&
           dtype_is_integer(entry->tensor->type) && !s->policy->other->roles.quantised;
    window region = {0};
    if (*out)
        OXP_TRY(region_of_entry(&region, s, memory, entry));
    for (size_t n = 0; *out && n < region.count; n++) {
        const oxp_node *node = region.nodes[n];
        for (size_t i = 0; i < node_read_count(node); i++) {
            const oxp_tensor *input = frame_get(s->policy->other_values, node_read(node, i));
            *out &= !input || dtype_is_integer(input->type);
        }
        *out &= !node_has_body(node) && !node_is_random(node);
    }
    return OXP_OK;
}

oxp_status region_compare(region_verdict *out, const sweep *s, oxp_value *value,
                          const catalog_entry *entry)
{
    *out = (region_verdict){.envelope = {&s->c->referee, s->policy->model, {0}, &s->paired}};
    envelope *e = &out->envelope;
    OXP_TRY(prepare_theirs(&out->theirs, s, value, entry));
    OXP_TRY(sweep_region(&e->window, s, &e->memory, value));
    out->agrees = out->exact = tensor_equal(frame_get(&s->current, value), out->theirs);
    if (out->exact)
        return OXP_OK;
    OXP_TRY(envelope_add_targets(e, &value, 1));
    OXP_TRY(envelope_simulate(e));
    if (s->policy->profile)
        OXP_TRY(s->policy->choose_arithmetic(s->policy->profile, e, value, out->theirs));
    expectation plain = envelope_expects(e, envelope_find(e, value));
    bool exact_there;
    OXP_TRY(is_exact_there(&exact_there, s, entry, &e->memory));
    if (exact_there && dtype_is_integer(plain.value->type)) {
        OXP_TRY(judge(&out->judgement, sim_pool(e->referee->sim), out->theirs, &plain));
        out->agrees = judgement_passes(&out->judgement);
        return OXP_OK;
    }
    OXP_TRY(envelope_judge(&out->judgement, e, value, out->theirs, NULL));
    out->agrees = judgement_passes(&out->judgement);
    out->proves_nothing = out->agrees && envelope_is_void(e, value);
    if (!out->agrees && !out->judgement.misshapen)
        OXP_TRY(judge_unreplaced(out, s, value));
    if (!out->agrees && !out->judgement.misshapen && s->policy->profile)
        OXP_TRY(s->policy->look_again(s->policy->profile, out, value, false));
    if (!out->agrees && !out->judgement.misshapen && s->policy->allow_inexact)
        OXP_TRY(s->policy->allow_inexact(&out->agrees, s->policy->context, e, value, out->theirs,
                                         value->producer, false));
    bool open = !out->agrees || out->proves_nothing;
    return open && s->policy->other ? judge_from_other_side(out, s, value, entry) : OXP_OK;
}
