#include "check/pairing/sweep.h"
#include "check/pairing/twins.h"
#include <math.h>

enum {
    FIRST_STALL = 8 /* unpaired steps after which a fault is looked for, and at each doubling */
};

/* Gaps only choose what is worth judging; a region's own limits then decide. A mean gap is about
 * the rounding of the last few nodes, so "the same" is four nodes' units in float32, or four times
 * a 16-bit node's four roundoffs. Deep regions drift further, up to the widest gap. */
#define SAME_NODES 4
#define SAME_ROUNDOFFS 16
#define WIDEST_ROUNDOFFS 64
#define WIDEST_FLOAT32_GAP 1e-3
#define HALF_UNRELATED_GAP 0.3 /* two independent normal tensors have a gap of 0.6 */

sweep_pair *sweep_pair_of(const sweep *s, const oxp_value *value)
{
    return value ? pointer_get(&s->pair_of, value) : NULL;
}

static bool is_local(const sweep *s, const oxp_value *value)
{
    return value && value->producer && value->graph == s->graph;
}

size_t sweep_place(const sweep *s, const oxp_value *value)
{
    const sweep_pair *pair = sweep_pair_of(s, value);
    return pair ? pair->entry->order : is_local(s, value) ? s->place[value->producer->order] : 0;
}

static bool is_paired(void *context, const oxp_value *value)
{
    return frame_get(&((const sweep *)context)->paired, value) != NULL;
}

oxp_status sweep_region(window *out, const sweep *s, arena *memory, oxp_value *value)
{
    return window_behind(out, memory, s->graph, &value, 1, is_paired, (void *)s);
}

static double float32_gap(const sweep *s)
{
    return s->policy->model.units * SAME_NODES * dtype_roundoff(DT_FLOAT32);
}

double sweep_same_gap(const sweep *s)
{
    if (s->policy->roundoff)
        return SAME_ROUNDOFFS * s->policy->roundoff;
    if (s->coarse)
        return SAME_ROUNDOFFS * dtype_roundoff(s->coarse);
    return float32_gap(s);
}

/* Beyond this gap a fault may lie behind a tensor, even if the limits of its region allow it. */
static double suspicious_gap(const sweep *s)
{
    return sweep_same_gap(s) / 4;
}

double sweep_widest_gap(const sweep *s)
{
    if (s->policy->roundoff)
        return MIN(WIDEST_ROUNDOFFS * s->policy->roundoff, HALF_UNRELATED_GAP);
    if (s->policy->inexact_gap)
        return s->policy->inexact_gap;
    return s->coarse ? WIDEST_ROUNDOFFS * dtype_roundoff(s->coarse) : WIDEST_FLOAT32_GAP;
}

oxp_status sweep_adopt(oxp_tensor **out, const sweep *s, const oxp_value *value,
                       const catalog_entry *entry, bool reshape)
{
    const oxp_tensor *own = frame_get(&s->current, value), *theirs = entry->tensor;
    if (!tensor_holds_numbers(own) || !tensor_holds_numbers(theirs)) {
        *out = tensor_ref(theirs);
        return OXP_OK;
    }
    quant_grid q = grid_of_integers(value, &s->current);
    oxp_tensor *typed = own->type == theirs->type ? tensor_ref(theirs) : NULL;
    if (!typed)
        OXP_TRY(q.step && dtype_is_float(theirs->type) ? grid_to_integers(&typed, q, theirs)
                                                       : tensor_convert(&typed, theirs, own->type));
    const oxp_tensor *like = reshape && own->count == theirs->count ? own : theirs;
    oxp_status status = tensor_reshaped(out, typed, like->rank, like->dims);
    tensor_unref(typed);
    return status;
}

static void rerun_readers(sweep *s, const oxp_value *value)
{
    for (size_t i = 0; i < value->uses.count; i++) {
        const oxp_node *reader = node_within(value->uses.items[i].node, s->graph);
        if (!reader)
            continue;
        s->pending[reader->order] = true;
        s->tried[reader->order] = false;
        s->next = MIN(s->next, reader->order);
    }
}

oxp_status sweep_join(sweep_pair **out, sweep *s, oxp_value *value, catalog_entry *entry,
                      bool reshape)
{
    sweep_pair *pair;
    OXP_TRY(ARENA_NEW(&pair, &s->memory, 1));
    *pair = (sweep_pair){value, entry};
    *out = pair;
    OXP_TRY(VEC_PUSH(&s->memory, &s->pairs, pair));
    OXP_TRY(pointer_put(&s->memory, &s->pair_of, value, pair));
    entry->paired = true;

    oxp_tensor *adopted;
    OXP_TRY(sweep_adopt(&adopted, s, value, entry, reshape));
    oxp_status status = frame_put(&s->paired, value, adopted);
    pair->adopted = adopted;
    if (!status && is_local(s, value) && node_is_random(value->producer))
        status = frame_put(&s->c->referee.draws, value, adopted);
    tensor_unref(adopted);
    frame_drop(&s->current, value);
    rerun_readers(s, value);
    return status;
}

oxp_status sweep_part(sweep *s, sweep_pair *pair)
{
    OXP_TRY(frame_put(&s->current, pair->value, pair->adopted));
    OXP_TRY(pointer_put(&s->memory, &s->pair_of, pair->value, NULL));
    frame_drop(&s->paired, pair->value);
    size_t kept = 0;
    for (size_t i = 0; i < s->pairs.count; i++)
        if (s->pairs.items[i] != pair)
            s->pairs.items[kept++] = s->pairs.items[i];
    s->pairs.count = kept;
    return OXP_OK;
}

oxp_status sweep_join_twin(sweep *s, oxp_value *value, catalog_entry *entry)
{
    sweep_pair *pair;
    OXP_TRY(sweep_join(&pair, s, value, entry, true));
    pair->is_twin = pair->exact = true;
    OXP_TRY(checker_layer(&pair->layer, s->c, s->policy->link, value, &(judgement){0}));
    if (pair->layer) {
        pair->layer->reference_tensor = entry->name;
        pair->layer->own_error = 0;
    }
    return OXP_OK;
}

oxp_status sweep_store(sweep *s, const oxp_value *value, const oxp_tensor *tensor)
{
    frame_drop(&s->paired, value);
    rerun_readers(s, value);
    return frame_put_stored(&s->current, value, tensor);
}

/* Whether moving data has only brought back a tensor that the other side had before. */
static bool undoes(const sweep *s, const oxp_value *value, catalog_match match)
{
    return match.gap == 0 && match.entry->order < sweep_place(s, value) && !value->is_output &&
           node_among(value->producer, "Concat Gather Slice Transpose");
}

static oxp_status pair_by_value(sweep *s, oxp_value *value)
{
    catalog_match match = catalog_nearest(s->policy->catalog, frame_get(&s->current, value),
                                          sweep_place(s, value), sweep_widest_gap(s));

    /* Past a stall the region is deep and its limits are wide enough to swallow a small fault. */
    bool deep = s->depth[value->producer->order] > 4 * (size_t)FIRST_STALL;
    if (!match.entry || (deep && match.gap > fmax(sweep_same_gap(s), s->policy->inexact_gap)))
        return OXP_OK;
    /* A framework's steps each have one counterpart. A second that is merely near, such as the
     * result of a fresh BatchNormalization, would pass its own fault on to the node after it. */
    if (s->policy->lists_steps && match.entry->paired && match.gap > 0)
        return OXP_OK;
    /* So would steps that only undo one another, such as a roll whose parts were never swapped. */
    if (s->policy->other && undoes(s, value, match))
        return OXP_OK;
    region_verdict verdict;
    oxp_status status = region_compare(&verdict, s, value, match.entry);
    bool resynced = false;
    if (!status && verdict.agrees)
        status = sweep_doubt_weak_evidence(&resynced, s, value, match.entry);
    if (!status && !resynced && verdict.agrees && !verdict.proves_nothing)
        status = sweep_accept(s, value, match.entry, &verdict);
    region_verdict_free(&verdict);
    return status;
}

static oxp_status pair_tied(sweep *s, oxp_value *value, catalog_entry *entry)
{
    const pairing_policy *policy = s->policy;
    const oxp_tensor *own = frame_get(&s->current, value);
    if (policy->adapt)
        OXP_TRY(policy->adapt(policy->context, entry, own));
    /* A fault is easier to see where it arises than under the wide limits of a deep region. */
    bool resynced = false;
    if (is_local(s, value) && tensor_gap(own, entry->tensor) > suspicious_gap(s))
        OXP_TRY(sweep_resync(&resynced, s, value, true));
    else if (is_local(s, value))
        OXP_TRY(sweep_doubt_weak_evidence(&resynced, s, value, entry));
    return resynced ? OXP_OK : sweep_pair_or_blame(s, value, entry);
}

static oxp_status look_at(sweep *s, oxp_value *value)
{
    catalog_entry *tied = pointer_get(&s->policy->catalog->ties, value);
    if (tied)
        return pair_tied(s, value, tied);
    /* A node that does nothing would pair whatever it should have done, and so pass the blame on.
     */
    if ((s->idle[value->producer->order] && !value->is_output) ||
        !roles_have(&s->c->referee.roles, value, ROLE_DATA))
        return OXP_OK;
    OXP_TRY(pair_by_value(s, value));
    size_t depth = s->depth[value->producer->order];
    bool resynced, stalls = depth >= FIRST_STALL && !(depth & (depth - 1));
    return stalls && !sweep_pair_of(s, value) ? sweep_resync(&resynced, s, value, false) : OXP_OK;
}

static bool all_tied(const sweep *s, const oxp_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *value = node->outputs.items[i];
        if (value && (value->uses.count || value->is_output) &&
            !pointer_get(&s->policy->catalog->ties, value))
            return false;
    }
    return true;
}

/* The other side's values take the place of what the simulator cannot repeat. */
static oxp_status take_theirs(bool *taken, sweep *s, const oxp_node *node)
{
    *taken = all_tied(s, node);
    for (size_t i = 0; *taken && i < node->outputs.count; i++) {
        oxp_value *value = node->outputs.items[i];
        catalog_entry *entry = value ? pointer_get(&s->policy->catalog->ties, value) : NULL;
        sweep_pair *pair;
        if (entry && entry->tensor->type != DT_UNKNOWN)
            OXP_TRY(sweep_join(&pair, s, value, entry, true));
    }
    return OXP_OK;
}

/* Takes `error`. A node may fail only because a fault before it has changed a shape. */
static oxp_status get_past(sweep *s, const oxp_node *node, oxp_status error)
{
    bool solved = false;
    oxp_status status =
        error_is(error, OXP_E_INVALID) ? sweep_find_wrong_reshape(&solved, s, node) : OXP_OK;
    finding *victim = pointer_get(&s->c->found->culprit_of, findings_origin(s->c->found, node));
    if (!status && solved && victim)
        status = findings_pardon(s->c->found, victim);
    for (size_t i = 0; !status && !solved && i < node_read_count(node); i++)
        if (error_is(error, OXP_E_INVALID) && is_local(s, node_read(node, i)))
            status = sweep_resync(&solved, s, node_read(node, i), true);
    if (status || solved) {
        oxp_error_free(error);
        s->pending[node->order] = true;
        s->next = MIN(s->next, node->order);
        return status;
    }
    status = take_theirs(&solved, s, node);
    if (status) {
        oxp_error_free(error);
        return status;
    }
    if (s->faults && error_is(error, OXP_E_INVALID)) {
        status = coverage_unchecked(s->c->found, node, "after the fault before it: %s",
                                    bare_message(error, node));
        oxp_error_free(error);
        return status;
    }
    if (!s->policy->other || !error_is(error, OXP_E_INVALID))
        return checker_declined(s->c, node, &s->current, error, solved);
    /* No runtime has run it, but the sweep can go on from the other model's result. */
    const oxp_node *stopped = s->c->sample.stopped;
    OXP_TRY(checker_declined(s->c, node, &s->current, error, false));
    s->c->sample.stopped = solved ? stopped : s->c->sample.stopped;
    return OXP_OK;
}

static void measure_depth(sweep *s, const oxp_node *node)
{
    size_t depth = 0, place = 0;
    for (size_t i = 0; i < node_read_count(node); i++) {
        const oxp_value *value = node_read(node, i);
        if (!roles_have(&s->c->referee.roles, value, ROLE_DATA))
            continue;
        place = MAX(place, sweep_place(s, value));
        if (is_local(s, value) && !sweep_pair_of(s, value))
            depth = MAX(depth, s->depth[value->producer->order]);
    }
    s->depth[node->order] = depth + !s->idle[node->order];
    s->place[node->order] = place;
}

static oxp_status store_results(sweep *s, const oxp_node *node, const node_result *result)
{
    for (size_t i = 0; i < result->count; i++) {
        const oxp_value *value = node_output(node, i);
        if (!value || sweep_pair_of(s, value) || value_constant(value))
            continue;
        if (dtype_is_coarse(result->outputs[i]->type) && dtype_bits(result->outputs[i]->type) == 16)
            s->coarse = result->outputs[i]->type;
        OXP_TRY(sweep_store(s, value, result->outputs[i]));
        if (node_is_random(node) && s->policy->other)
            OXP_TRY(frame_put(&s->c->referee.draws, value, result->outputs[i]));
    }
    return OXP_OK;
}

static oxp_status visit(sweep *s, const oxp_node *node)
{
    bool open = false, fed = true;
    for (size_t i = 0; i < node->outputs.count; i++)
        open |= node->outputs.items[i] && !sweep_pair_of(s, node->outputs.items[i]);
    for (size_t i = 0; i < node_read_count(node); i++)
        fed &= !node_read(node, i) || frame_get(&s->current, node_read(node, i));
    if (!open)
        return OXP_OK;
    coverage_executed(s->c->found, node);
    /* A draw that the other side has shown is judged by its range, and then passed on. */
    bool unrepeatable =
        node_is_random(node) && !s->policy->other && (node_has_body(node) || !all_tied(s, node));
    if (!fed || unrepeatable) {
        bool taken;
        OXP_TRY(take_theirs(&taken, s, node));
        return coverage_unchecked(s->c->found, node, "%s",
                                  fed ? "its random draw cannot be repeated"
                                      : "one of its inputs could not be computed");
    }

    bool has_twin;
    OXP_TRY(twins_pair(&has_twin, s, node));
    if (has_twin) {
        s->idle[node->order] = false;
        measure_depth(s, node);
        return OXP_OK;
    }
    node_result result;
    oxp_status status = referee_run(&result, &s->c->referee, node, &s->current);
    if (status)
        return get_past(s, node, status);
    const oxp_tensor *input = frame_get(&s->current, node_input(node, 0));
    s->idle[node->order] =
        input && result.count && result.outputs[0] && tensor_equal(input, result.outputs[0]);
    measure_depth(s, node);
    status = store_results(s, node, &result);
    node_result_free(&result);
    for (size_t i = 0; !status && i < node->outputs.count && s->next > node->order; i++)
        if (node->outputs.items[i] && !sweep_pair_of(s, node->outputs.items[i]))
            status = look_at(s, node->outputs.items[i]);
    return status;
}

static oxp_status pair_inputs(sweep *s)
{
    const value_list *inputs = &s->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *given = frame_own(s->paired.outer, inputs->items[i]);
        catalog_match match = {0};
        if (s->policy->input_entries && !s->graph->parent)
            match.entry = pointer_get(s->policy->input_entries, inputs->items[i]);
        else if (given)
            match = catalog_nearest(s->policy->catalog, given, 0, sweep_widest_gap(s));
        sweep_pair *pair;
        if (!match.entry)
            continue;
        OXP_TRY(ARENA_NEW(&pair, &s->memory, 1));
        *pair = (sweep_pair){inputs->items[i], match.entry};
        match.entry->paired = true;
        OXP_TRY(pointer_put(&s->memory, &s->pair_of, inputs->items[i], pair));
    }
    return OXP_OK;
}

static oxp_status sweep_nodes(sweep *s)
{
    const node_list *nodes = &s->graph->nodes;
    OXP_TRY(ARENA_NEW(&s->depth, &s->memory, nodes->count));
    OXP_TRY(ARENA_NEW(&s->place, &s->memory, nodes->count));
    OXP_TRY(ARENA_NEW(&s->pending, &s->memory, nodes->count));
    OXP_TRY(ARENA_NEW(&s->idle, &s->memory, nodes->count));
    OXP_TRY(ARENA_NEW(&s->tried, &s->memory, nodes->count));
    for (size_t i = 0; i < nodes->count; i++)
        s->pending[i] = true;
    for (size_t i = 0; i < s->policy->catalog->entries.count && !s->coarse; i++) {
        dtype type = s->policy->catalog->entries.items[i]->tensor->type;
        s->coarse =
            dtype_is_coarse(type) && dtype_bits(type) == 16 ? type : s->policy->model.coarsest;
    }
    OXP_TRY(pair_inputs(s));
    for (size_t i = 0; i < s->policy->catalog->entries.count; i++)
        s->has_loose_entries |= !s->policy->catalog->entries.items[i]->tied &&
                                !s->policy->catalog->entries.items[i]->paired;
    while (s->next < nodes->count) {
        size_t at = s->next++;
        if (!s->pending[at])
            continue;
        s->pending[at] = false;
        OXP_TRY(monitor_tick(s->c->options->watcher, "comparing regions", at, nodes->count));
        OXP_TRY(visit(s, nodes->items[at]));
    }
    /* An output that is an input or a weight has no node to bring it up. */
    for (size_t i = 0; i < s->graph->outputs.count; i++) {
        oxp_value *output = s->graph->outputs.items[i];
        catalog_entry *tied = pointer_get(&s->policy->catalog->ties, output);
        if (tied && !is_local(s, output) && frame_get(&s->current, output) &&
            !(sweep_pair_of(s, output) && sweep_pair_of(s, output)->entry == tied))
            OXP_TRY(pair_tied(s, output, tied));
    }
    return OXP_OK;
}

static void sweep_start(sweep *s, const pairing_policy *policy, const oxp_graph *graph,
                        const frame *scope)
{
    *s = (sweep){policy, policy->c, graph, .paired = {.outer = scope},
                 .current = {.outer = &s->paired}};
}

static void sweep_free(sweep *s)
{

    frame_clear(&s->current);
    frame_clear(&s->paired);
    arena_free(&s->memory);
}

oxp_status sweep_model(size_t *faults, const pairing_policy *policy)
{
    sweep s;
    sweep_start(&s, policy, policy->c->model->graph, &policy->c->sample.inputs);
    oxp_status status = sweep_nodes(&s);
    if (!status && policy->review)
        status = policy->review(policy->context, &s);
    if (!status && policy->conclude)
        status = policy->conclude(policy->context, s.pairs.items, s.pairs.count);
    *faults = s.faults;
    sweep_free(&s);
    return status;
}

oxp_status sweep_body(size_t *faults, oxp_tensor **outputs, const pairing_policy *policy,
                      const oxp_graph *graph, const frame *scope)
{
    sweep s;
    sweep_start(&s, policy, graph, scope);
    oxp_status status = sweep_nodes(&s);
    for (size_t i = 0; !status && i < graph->outputs.count; i++)
        if (!frame_get(&s.current, graph->outputs.items[i]))
            status = error_new(OXP_E_INVALID, "a node of the body cannot be run");
    for (size_t i = 0; !status && i < graph->outputs.count; i++)
        outputs[i] = tensor_ref(frame_get(&s.current, graph->outputs.items[i]));
    *faults = s.faults;
    sweep_free(&s);
    return status;
}

static oxp_status take_plain(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    const sweep_pair *pair = pointer_get(context, value);
    pair->layer->accumulated = estimate_relative_rms(tensor, pair->adopted);
    return OXP_OK;
}

oxp_status sweep_accumulate(checker *c, sweep_pair *const *pairs, size_t count)
{
    pointer_map pair_of = {0};
    value_list wanted = {0};
    bool exact = true;
    for (size_t i = 0; i < count; i++) {
        exact &= pairs[i]->exact;
        if (!pairs[i]->layer)
            continue;
        pairs[i]->layer->accumulated = 0;
        OXP_TRY(pointer_put(&c->sample.memory, &pair_of, pairs[i]->value, pairs[i]));
        OXP_TRY(VEC_PUSH(&c->sample.memory, &wanted, pairs[i]->value));
    }
    envelope none = {&c->referee};
    return wanted.count && !exact
               ? envelope_simulate_part(&none, &c->sample.whole.window, &c->sample.inputs, &wanted,
                                        (tensor_sink){take_plain, &pair_of})
               : OXP_OK;
}
