/* Naming the fewest nodes for a tensor that differs from the other side's. */
#include "check/pairing/sweep.h"

#include "check/explain/contrast.h"
#include "check/explain/cure.h"
#include "check/explain/picture.h"
#include "check/pairing/replacement.h"
#include "check/pairing/trips.h"
#include "check/pairing/twins.h"

enum {
    MOST_MIRRORED = 64 /* nodes */
};

static void cover(sweep *s, const window *region)
{
    for (size_t i = 0; i < region->count; i++)
        coverage_checked(s->c->found, region->nodes[i]);
}

/* Sizes that served a right region are right. A later region starts from them, and not from the
 * whole chain of sizes before them. */
static oxp_status keep_sizes(sweep *s, const window *region)
{
    for (size_t i = 0; i < region->count; i++) {
        const oxp_value *sizes = node_output(region->nodes[i], 0);
        if (node_is(region->nodes[i], "Shape") && frame_own(&s->current, sizes))
            OXP_TRY(frame_put(&s->paired, sizes, frame_own(&s->current, sizes)));
    }
    return OXP_OK;
}

static picture_subject judged_region(const sweep *s, const oxp_value *value,
                                     const region_verdict *verdict)
{
    const envelope_target *target = envelope_find(&verdict->envelope, value);
    const oxp_tensor *own = target ? target->right : verdict->theirs, *theirs = verdict->theirs;
    bool ours_is_tested = !s->policy->catalog_is_tested;
    return picture_subject_in(&verdict->envelope, value, ours_is_tested ? own : theirs,
                              ours_is_tested ? theirs : own, &verdict->judgement);
}

static oxp_status join_judged(sweep_pair **out, sweep *s, oxp_value *value, catalog_entry *entry,
                              const region_verdict *verdict)
{
    layer_finding *layer;
    OXP_TRY(checker_layer(&layer, s->c, s->policy->link, value, &verdict->judgement));
    if (layer) {
        layer->reference_tensor = entry->name;
        layer->own = verdict->agrees ? MIN(layer->own, 1) : layer->own;
        layer->own_error = estimate_relative_rms(frame_get(&s->current, value), entry->tensor);
    }
    OXP_TRY(picture_layer(s->c->found, layer, judged_region(s, value, verdict)));
    OXP_TRY(sweep_join(out, s, value, entry, !verdict->judgement.misshapen));
    (*out)->layer = layer;
    (*out)->exact = verdict->exact;
    return OXP_OK;
}

oxp_status sweep_accept(sweep *s, oxp_value *value, catalog_entry *entry,
                        const region_verdict *verdict)
{
    const judgement *j = &verdict->judgement;
    if (verdict->proves_nothing && value->producer)
        OXP_TRY(coverage_unchecked(s->c->found, value->producer,
                                   "over the %zu nodes since the last tensor that both sides have, "
                                   "rounding alone could explain any value",
                                   verdict->envelope.window.count));
    else if (j->excused && judgement_passes(j) &&
             !(value->producer && node_is_random(value->producer)))
        OXP_TRY(findings_note(s->c->found, value->producer, "%zu of %zu elements differ: %s",
                              j->excused, j->count, j->excuse));
    cover(s, &verdict->envelope.window);
    OXP_TRY(keep_sizes(s, &verdict->envelope.window));
    sweep_pair *pair;
    OXP_TRY(join_judged(&pair, s, value, entry, verdict));
    if (j->excused && value->producer && !node_is_discontinuous(value->producer) &&
        envelope_find(&verdict->envelope, value)->origin.leeways.count)
        pair->choice = j->excuse;
    return OXP_OK;
}

/* The counterpart of input `slot`, if the other node's inputs are read in this order. */
static catalog_entry *counterpart(const sweep *s, const oxp_node *theirs, size_t slot, bool swapped)
{
    const oxp_value *input = node_input(theirs, swapped && slot < 2 ? 1 - slot : slot);
    return input ? pointer_get(&s->policy->catalog->by_value, input) : NULL;
}

static bool is_data(const sweep *s, const oxp_value *value)
{
    return roles_have(&s->c->referee.roles, value, ROLE_DATA);
}

/* A wrong node may give what its neighbour rightly gives, as an Add for the Sub in (a - b, a + b).
 * Both then pair with one entry, and none with the true counterpart. */
static bool has_strayed(const sweep *s, const sweep_pair *pair, const catalog_entry *counterpart)
{
    const oxp_node *ours = pair->value->producer;
    if (counterpart->paired || pair->differs || !ours || ours->graph != s->graph ||
        pointer_get(&s->policy->catalog->ties, pair->value) ||
        tensor_gap(pair->entry->tensor, counterpart->tensor) < sweep_same_gap(s))
        return false;
    for (size_t i = 0; i < s->pairs.count; i++) {
        const sweep_pair *other = s->pairs.items[i];
        if (other != pair && other->entry == pair->entry && !node_only_views(ours) &&
            !node_only_views(other->value->producer))
            return true;
    }
    return false;
}

/* Whether our node gives the entry when it is given the other node's inputs. */
static oxp_status reproduces(bool *out, const sweep *s, const oxp_value *value,
                             const catalog_entry *entry, bool swapped)
{
    const oxp_node *ours = value->producer;
    frame given = {.outer = &s->current};
    oxp_status status = OXP_OK;
    *out = true;
    for (size_t i = 0; !status && *out && i < ours->inputs.count; i++) {
        const oxp_value *input = ours->inputs.items[i];
        const catalog_entry *theirs = counterpart(s, entry->node, i, swapped);
        if (!is_data(s, input))
            continue;
        /* What is paired already must be this very tensor: else the wiring is the fault. */
        const sweep_pair *pair = sweep_pair_of(s, input);
        *out = theirs &&
               (!pair || tensor_gap(pair->entry->tensor, theirs->tensor) < sweep_same_gap(s) ||
                has_strayed(s, pair, theirs));
        oxp_tensor *adopted = NULL;
        if (*out)
            status = sweep_adopt(&adopted, s, input, theirs, false);
        if (adopted && !status)
            status = frame_put(&given, input, adopted);
        tensor_unref(adopted);
    }
    node_result result = {0};
    if (!status && *out)
        status = referee_run(&result, &s->c->referee, ours, &given);
    const oxp_tensor *got = !status && *out ? result.outputs[value->producer_slot] : NULL;
    double before = tensor_gap(frame_get(&s->current, value), entry->tensor);
    *out = got && same_structure(got, entry->tensor) &&
           tensor_gap(got, entry->tensor) <= MIN(sweep_same_gap(s), before / 4);
    node_result_free(&result);
    frame_clear(&given);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

/* The same elements in another shape pair, so a wrong Reshape shows only at the node after it. */
oxp_status sweep_accuse_view(sweep *s, sweep_pair *pair, catalog_entry *theirs)
{
    checker *c = s->c;
    oxp_value *value = pair->value;
    const oxp_tensor *own = frame_get(&s->current, value);
    window alone = window_of_node(value->producer);
    finding *f;
    OXP_TRY(checker_finding(&f, c, &alone, s->policy->blame, value));
    f->reference_tensor = theirs->name;
    if (theirs->node)
        OXP_TRY(VEC_PUSH(&c->found->memory, &f->reference_nodes, theirs->node));
    OXP_TRY(checker_append(c, f, "the shape is %s, where %s is right", SHAPE_OF(own),
                           SHAPE_OF(theirs->tensor)));
    s->faults++;
    OXP_TRY(findings_add_culprit(c->found, f));
    OXP_TRY(sweep_join(&pair, s, value, theirs, false));
    pair->culprit = f;
    pair->differs = true;
    return OXP_OK;
}

/* Whether the unpaired nodes behind two tensors are the same operators, wired alike. Each tensor
 * between them then has its counterpart, however many faults lie in a row. */
static bool mirrors(const sweep *s, const oxp_value *ours, const oxp_value *theirs, int *steps)
{
    theirs = value_behind_no_ops(theirs, s->policy->other_values);
    if (!is_data(s, ours) || !theirs)
        return !roles_have(&s->policy->other->roles, theirs, ROLE_DATA);
    if (twins_counterpart(s, ours) == theirs)
        return true;
    ours = value_behind_no_ops(ours, &s->current);
    const oxp_node *a = ours->producer, *b = theirs->producer;
    const oxp_tensor *own = frame_get(&s->current, ours),
                     *other = frame_get(s->policy->other_values, theirs);
    if (sweep_pair_of(s, ours) || !a || !b || a->inputs.count != b->inputs.count || !own ||
        !other || !same_structure(own, other) || --*steps < 0)
        return false;
    /* An activation may have been taken for another. */
    bool alike = str_equal(a->op_type, b->op_type) || a->inputs.count == 1;
    for (size_t i = 0; alike && i < a->inputs.count; i++)
        alike = mirrors(s, a->inputs.items[i], b->inputs.items[i], steps);
    return alike;
}

/* Masks and positions first: what reads a wrong one is right in itself. */
static oxp_status blame_derived(bool *blamed, sweep *s, const oxp_node *ours,
                                const oxp_node *theirs)
{
    for (size_t i = 0; i < MIN(ours->inputs.count, theirs->inputs.count); i++)
        OXP_TRY(sweep_blame_sizes(blamed, s, ours->inputs.items[i], theirs->inputs.items[i]));
    return OXP_OK;
}

/* A body that reads another tensor from outside than its counterpart does is right in itself. */
static oxp_status blame_capture(sweep *s, const oxp_node *ours, const oxp_node *theirs)
{
    oxp_value *stray = NULL;
    catalog_entry *unread = NULL;
    for (size_t i = 0; i < ours->captures.count; i++) {
        bool shared = !is_data(s, ours->captures.items[i]);
        for (size_t k = 0; k < theirs->captures.count; k++)
            shared |= twins_counterpart(s, ours->captures.items[i]) ==
                      value_behind_no_ops(theirs->captures.items[k], s->policy->other_values);
        stray = shared || stray ? stray : ours->captures.items[i];
    }
    for (size_t k = 0; stray && k < theirs->captures.count && !unread; k++) {
        catalog_entry *entry =
            pointer_get(&s->policy->catalog->by_value, theirs->captures.items[k]);
        bool shared = !entry || !same_structure(entry->tensor, frame_get(&s->current, stray));
        for (size_t i = 0; i < ours->captures.count; i++)
            shared |= twins_counterpart(s, ours->captures.items[i]) ==
                      value_behind_no_ops(theirs->captures.items[k], s->policy->other_values);
        unread = shared ? NULL : entry;
    }
    sweep_pair *pair = sweep_pair_of(s, stray);
    if (!unread || !stray->producer || stray->graph != s->graph || (pair && pair->differs) ||
        tensor_gap(frame_get(&s->current, stray), unread->tensor) < sweep_same_gap(s))
        return OXP_OK;
    OXP_TRY(pair ? sweep_part(s, pair) : OXP_OK);
    return sweep_pair_or_blame(s, stray, unread);
}

/* If the last node is right, the fault lies with its inputs, and perhaps with several of them. */
static oxp_status pass_blame_back(bool *passed, sweep *s, oxp_value *value,
                                  const catalog_entry *entry)
{
    const oxp_node *ours = value->producer;
    bool innocent = false, swapped = false;
    *passed = false;
    if (!ours || !entry->value || !entry->node || value->graph != s->graph)
        return OXP_OK;
    size_t faults = s->faults;
    int steps = MOST_MIRRORED;
    bool same_operator = str_equal(ours->op_type, entry->node->op_type);
    bool mirrored =
        ours->inputs.count == entry->node->inputs.count && mirrors(s, value, entry->value, &steps);
    if (same_operator) {
        OXP_TRY(blame_derived(passed, s, ours, entry->node));
        OXP_TRY(*passed ? OXP_OK : blame_capture(s, ours, entry->node));
    }
    if ((*passed = s->faults > faults) || !(same_operator || mirrored))
        return OXP_OK;
    if (!mirrored)
        OXP_TRY(reproduces(&innocent, s, value, entry, swapped));
    if (!mirrored && !innocent && node_has_trait(ours, TRAIT_COMMUTES))
        OXP_TRY(reproduces(&innocent, s, value, entry, swapped = true));
    for (size_t i = 0; (innocent || mirrored) && i < ours->inputs.count; i++) {
        oxp_value *input = value_behind_rounding(s, ours->inputs.items[i]);
        catalog_entry *theirs = counterpart(s, entry->node, i, swapped);
        sweep_pair *pair = sweep_pair_of(s, input);
        if (!is_data(s, input) || !input->producer || input->graph != s->graph || !theirs)
            continue;
        bool strayed = pair && has_strayed(s, pair, theirs);
        if (strayed)
            OXP_TRY(sweep_part(s, pair));
        if (!pair || strayed)
            OXP_TRY(sweep_pair_or_blame(s, input, theirs));
        else if (theirs->node && !pair->culprit &&
                 !shape_equal(frame_get(&s->current, input), theirs->tensor) &&
                 s->depth[ours->order] == 1)
            OXP_TRY(sweep_accuse_view(s, pair, theirs));
    }
    *passed = s->faults > faults;
    return OXP_OK;
}

typedef struct descent {
    sweep *s;
    const oxp_value *value;
    catalog_entry *entry;
    bool entered;
    size_t faults;
} descent;

static const oxp_graph *their_body(const descent *d)
{
    const oxp_node *theirs = d->entry->node;
    const oxp_attr *body = theirs ? node_typed_attr(theirs, "body", ATTR_GRAPH) : NULL;
    return body ? body->graphs[0] : NULL;
}

static oxp_status tie_body_outputs(descent *d, const oxp_graph *body)
{
    tensor_catalog *catalog = d->s->policy->catalog;
    if (!node_among(body->parent, "Loop Scan SequenceMap"))
        return catalog_tie(catalog, body->outputs.items[d->value->producer_slot], d->entry);
    const oxp_graph *other = their_body(d);
    for (size_t i = 0;
         other && other->outputs.count == body->outputs.count && i < body->outputs.count; i++) {
        catalog_entry *entry = pointer_get(&catalog->by_value, other->outputs.items[i]);
        if (entry && body->outputs.items[i]->graph == body)
            OXP_TRY(catalog_tie(catalog, body->outputs.items[i], entry));
    }
    return OXP_OK;
}

/* Only one trip is swept, since the catalog holds only one of the other side's. */
static oxp_status enter_body(void *context, oxp_tensor **outputs, const oxp_graph *graph,
                             const frame *scope)
{
    descent *d = context;
    if (d->entered)
        return error_new(OXP_E_UNSUPPORTED, "the first trip is done");
    d->entered = true;
    OXP_TRY(tie_body_outputs(d, graph));
    const pairing_policy *policy = d->s->policy;
    frame trip = {.outer = scope};
    bool fits = !policy->other || !node_among(graph->parent, "Loop Scan");
    oxp_status status =
        fits ? OXP_OK : trip_adopt_inputs(&fits, &trip, graph, their_body(d), policy->other_values);
    if (!status)
        status = !fits && trip_starts_from_zeros(graph, scope)
                     ? error_new(OXP_E_UNSUPPORTED, "the two sides have no trip in common")
                     : sweep_body(&d->faults, outputs, policy, graph, &trip);
    frame_clear(&trip);
    return status;
}

static oxp_status look_in_body(bool *found, sweep *s, const oxp_value *value, catalog_entry *entry)
{
    /* One sweep of a loop's body serves all its results. */
    const oxp_node *holder = value->producer;
    for (size_t i = 0; node_among(holder, "Loop Scan") && i < holder->outputs.count; i++) {
        const sweep_pair *pair = sweep_pair_of(s, holder->outputs.items[i]);
        *found |= pair && pair->differs && !pair->culprit;
    }
    if (*found)
        return OXP_OK;
    descent d = {s, value, entry};
    sim_hooks hooks = {.run_body = enter_body, .context = &d};
    node_result result;
    oxp_status status =
        sim_run_node(&result, s->c->referee.sim, value->producer, &s->current, &hooks);
    node_result_free(&result);
    s->faults += d.faults;
    *found = d.faults > 0;
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status name_other_side(finding *f, const sweep *s, region_verdict *verdict,
                                  const catalog_entry *entry, window *theirs)
{
    arena *memory = &s->c->found->memory;
    value_list roots = {0};
    OXP_TRY(window_inputs(&roots, &verdict->envelope.memory, &verdict->envelope.window));
    f->reference_tensor = entry->name;
    for (size_t i = 0; i < roots.count; i++) {
        const sweep_pair *pair = sweep_pair_of(s, roots.items[i]);
        if (pair)
            OXP_TRY(VEC_PUSH(memory, &f->reference_inputs, pair->entry->name));
    }
    window all;
    OXP_TRY(region_of_entry(&all, s, &verdict->envelope.memory, entry));
    *theirs = all;
    if (all.count)
        OXP_TRY(
            roles_working_nodes(theirs, &verdict->envelope.memory, &s->policy->other->roles, &all));
    for (size_t i = 0; i < theirs->count; i++)
        OXP_TRY(VEC_PUSH(memory, &f->reference_nodes, theirs->nodes[i]));
    return replacement_find(f, s, &all, entry);
}

static oxp_status explain_difference(finding *f, const sweep *s, region_verdict *verdict,
                                     oxp_value *value, const window *theirs)
{
    checker *c = s->c;
    window ours = {s->graph, f->nodes.items, f->nodes.count};
    buffer text = {0};
    if (s->policy->other)
        contrast_regions(
            &text, &(contrast_side){&ours, &s->current, &c->referee.roles},
            &(contrast_side){theirs, s->policy->other_values, &s->policy->other->roles});
    oxp_status status = text.size ? checker_append(c, f, "%s", buffer_text(&text)) : OXP_OK;
    buffer_free(&text);
    OXP_TRY(status);

    frame wanted = {0};
    cure found = {0};
    status = frame_put(&wanted, value, verdict->theirs);
    if (!status)
        status = cure_search(&found, c, &(cure_goal){&verdict->envelope, &wanted, theirs});
    frame_clear(&wanted);
    if (status || !found.nodes.count)
        return status;
    f->nodes = found.nodes;
    return cure_prescribe(c, f, &found);
}

static oxp_status accuse_region(finding **out, sweep *s, region_verdict *verdict, oxp_value *value,
                                const catalog_entry *entry)
{
    checker *c = s->c;
    envelope *e = &verdict->envelope;
    const oxp_tensor *own = envelope_find(e, value)->right, *theirs = verdict->theirs;
    bool ours_is_tested = !s->policy->catalog_is_tested;
    const oxp_tensor *wrong = ours_is_tested ? own : theirs, *right = ours_is_tested ? theirs : own;
    OXP_TRY(checker_disagrees(c, value, wrong, right, &verdict->judgement));
    if (ours_is_tested && e->overflowed) {
        OXP_TRY(checker_overflow(c, e));
        *out = pointer_get(&c->found->culprit_of, findings_origin(c->found, e->overflowed));
        return picture_fault(c->found, *out, judged_region(s, value, verdict));
    }
    window other_nodes;
    OXP_TRY(checker_fault(out, c, e, s->policy->blame, value, wrong, right, &verdict->judgement));
    finding *f = *out;
    OXP_TRY(name_other_side(f, s, verdict, entry, &other_nodes));
    if (!f->nodes.count) {
        findings_blame(c->found, f->blame);
        return findings_add_note(c->found, f);
    }
    const catalog_entry *omitted;
    OXP_TRY(sweep_find_missing_step(&omitted, s, verdict, value, entry));
    /* Every reader shows the same loss, and the first stands for them all. */
    for (size_t i = 0; omitted && i < c->found->culprits.count; i++) {
        if (str_equal(c->found->culprits.items[i]->reference_tensor, omitted->name)) {
            *out = c->found->culprits.items[i];
            return OXP_OK;
        }
    }
    if (omitted) {
        f->reference_tensor = omitted->name;
        OXP_TRY(checker_append(c, f,
                               "this is right in itself, but the file lacks a step that the "
                               "framework takes before it"));
    } else {
        OXP_TRY(ours_is_tested ? explain_difference(f, s, verdict, value, &other_nodes)
                               : cure_explain_runtime(c, f, e, value, theirs));
    }
    /* What only passes the wrong values on is not where they arose. */
    while (f->nodes.count > 1 && !verdict->judgement.misshapen &&
           (node_only_views(f->nodes.items[f->nodes.count - 1]) ||
            s->idle[f->nodes.items[f->nodes.count - 1]->order]))
        f->nodes.count--;
    while (f->nodes.count > 1 && s->idle[f->nodes.items[0]->order]) {
        f->nodes.items++;
        f->nodes.count--;
    }
    for (size_t i = 0; i < f->nodes.count; i++) {
        if (!findings_accuse(c->found, f->nodes.items[i]))
            continue;
        OXP_TRY(checker_append(c, f,
                               "it shares %.*s with another culprit, so the two may be one fault",
                               STR_ARG(node_label(f->nodes.items[i]))));
        break;
    }
    return findings_add_culprit(c->found, f);
}

static oxp_status settle(sweep *s, oxp_value *value, catalog_entry *entry, region_verdict *verdict)
{
    OXP_TRY(region_compare(verdict, s, value, entry));
    if (!verdict->agrees && !verdict->judgement.misshapen && s->policy->profile)
        OXP_TRY(s->policy->look_again(s->policy->profile, verdict, value, true));
    if (verdict->agrees)
        return sweep_accept(s, value, entry, verdict);
    /* An output behind nodes that do nothing stands for the result before them. */
    oxp_value *source =
        s->policy->other ? (oxp_value *)value_behind_no_ops(value, &s->current) : value;
    if (source != value && source->producer && source->graph == s->graph &&
        !sweep_pair_of(s, source) && is_data(s, source)) {
        const oxp_value *theirs = value_behind_no_ops(entry->value, s->policy->other_values);
        catalog_entry *before = theirs ? pointer_get(&s->policy->catalog->by_value, theirs) : NULL;
        if (before && !verdict->judgement.misshapen)
            return sweep_pair_or_blame(s, source, before);
    }
    bool placed = false;
    if (s->policy->other && s->settling < MAX_NESTING) {
        s->settling++;
        oxp_status status = pass_blame_back(&placed, s, value, entry);
        s->settling--;
        OXP_TRY(status);
    }
    if (!placed && value->producer && value->graph == s->graph &&
        !same_structure(frame_get(&s->current, value), entry->tensor))
        OXP_TRY(sweep_find_wrong_reshape(&placed, s, value->producer));
    /* The node runs again on its mended inputs, and is judged then. */
    if (placed)
        return OXP_OK;
    if (value->producer && value->graph == s->graph && node_has_body(value->producer) &&
        s->has_loose_entries && s->depth[value->producer->order] == 1)
        OXP_TRY(look_in_body(&placed, s, value, entry));
    finding *f = NULL;
    if (!placed)
        OXP_TRY(accuse_region(&f, s, verdict, value, entry));
    s->faults++;
    cover(s, &verdict->envelope.window);

    sweep_pair *pair;
    OXP_TRY(join_judged(&pair, s, value, entry, verdict));

    pair->culprit = f;
    pair->differs = true;
    return OXP_OK;
}

oxp_status sweep_pair_or_blame(sweep *s, oxp_value *value, catalog_entry *entry)
{
    region_verdict verdict = {0};
    oxp_status status = settle(s, value, entry, &verdict);
    region_verdict_free(&verdict);
    return status;
}
