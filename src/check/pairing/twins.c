#include "check/pairing/twins.h"

#include "model/schema.h"
#include <math.h>
#include <string.h>

/* Two exporters fold a BatchNormalization in another order of four float32 steps each. */
#define FOLDING_ROUNDOFFS 8
enum {
    /* So few numbers may be thresholds or factors of sizes, whose last bit counts. */
    MOST_EXACT = 8,
    LONGEST_NAME = 64,
    STABLE_OPSET = 13,
};
#define REDEFINED                                                                            \
    "GroupNormalization BatchNormalization RoiAlign Attention DFT STFT Split Gemm BitShift " \
    "GridSample"

static double bound_at(const oxp_node *clip, size_t slot, const frame *values)
{
    const oxp_value *bound = node_input(clip, slot);
    const oxp_tensor *t =
        bound && (value_constant(bound) || node_among(bound->producer, "Cast CastLike"))
            ? frame_get(values, bound)
            : NULL;
    if (bound)
        return t && tensor_holds_numbers(t) && t->count == 1 ? tensor_double_at(t, 0) : NAN;
    return node_float(clip, slot == 1 ? "min" : "max", slot == 1 ? -INFINITY : INFINITY);
}

bool node_clips(double *low, double *high, const oxp_node *node, const frame *values)
{
    bool clip = node_is(node, "Clip");
    *low = clip ? bound_at(node, 1, values) : 0;
    *high = clip ? bound_at(node, 2, values) : INFINITY;
    return (clip || node_is(node, "Relu")) && *low <= *high;
}

static bool does_nothing(const oxp_node *node, const frame *values)
{
    double low, high;
    if (node_clips(&low, &high, node, values))
        return low == -INFINITY && high == INFINITY;
    if (node_among(node, "Cast CastLike")) {
        const oxp_tensor *from = frame_get(values, node_input(node, 0));
        const oxp_tensor *like = frame_get(values, node_input(node, 1));
        return from &&
               from->type == (like ? like->type : dtype_from_number(node_int(node, "to", 0)));
    }
    return node_is(node, "Identity") || (node_is(node, "Dropout") && !node_is_random(node));
}

const oxp_value *value_behind_no_ops(const oxp_value *value, const frame *values)
{
    while (value && value->producer_slot == 0 && does_nothing(value->producer, values) &&
           node_input(value->producer, 0))
        value = node_input(value->producer, 0);
    return value;
}

oxp_value *value_behind_rounding(const sweep *s, oxp_value *value)
{
    while (value && value->producer && value->graph == s->graph && !sweep_pair_of(s, value)) {
        const oxp_node *origin = findings_origin(s->c->found, value->producer);
        if (origin == value->producer || node_among(origin, "Identity Dropout Clip") ||
            !does_nothing(value->producer, &s->current))
            break;
        value = node_input(value->producer, 0);
    }
    return value;
}

const oxp_value *twins_counterpart(const sweep *s, const oxp_value *value)
{
    for (; value; value = node_input(value->producer, 0)) {
        const sweep_pair *pair = sweep_pair_of(s, value);
        const oxp_tensor *own = frame_get(&s->current, value);
        if (pair && pair->entry->value && own && own->type == pair->entry->tensor->type &&
            same_structure(own, pair->entry->tensor))
            return value_behind_no_ops(pair->entry->value, s->policy->other_values);
        const oxp_value *twin = pointer_get(&s->twin_of, value);
        if (twin || value->producer_slot || !does_nothing(value->producer, &s->current))
            return twin;
    }
    return NULL;
}

/* Every attribute that `a` spells has that value in `b`, spelled or by default. */
static bool attributes_hold(const oxp_node *a, const oxp_node *b)
{
    for (size_t i = 0; i < a->attrs.count; i++) {
        const oxp_attr *ours = &a->attrs.items[i];
        char name[LONGEST_NAME] = "";
        if (!ours->name.size || ours->name.size >= sizeof name)
            return false;
        memcpy(name, ours->name.data, ours->name.size);
        const oxp_attr *theirs = node_attr(b, name);
        bool graphs = theirs && theirs->type == ATTR_GRAPH && ours->type == ATTR_GRAPH;
        if (!graphs && !attr_equal(ours, theirs))
            return false;
    }
    return true;
}

bool nodes_spell_alike(const oxp_node *a, const oxp_node *b)
{
    if (a->body || b->body)
        return a->body && b->body;
    bool same_version =
        a->schema && b->schema ? a->schema->row == b->schema->row : a->opset == b->opset;
    /* From opset 13 on, a new version adds types, or attributes whose defaults are the old meaning.
     */
    same_version |=
        !a->domain.size && MIN(a->opset, b->opset) >= STABLE_OPSET && !node_among(a, REDEFINED);
    return str_equal(a->op_type, b->op_type) && str_equal(a->domain, b->domain) && same_version &&
           attributes_hold(a, b) && attributes_hold(b, a);
}

typedef struct value_pair {
    const oxp_value *ours, *theirs;
} value_pair;

/* Two nodes that are being compared, with all that their bodies hold. */
typedef struct twin_test {
    sweep *s;
    bool same;
    bool by_size;      /* some sizes that they read are equal, but are computed otherwise */
    pointer_map inner; /* our values in bodies, to theirs */
    VEC(value_pair) open;
    arena memory;
} twin_test;

static oxp_status compare_constants(twin_test *t, const oxp_value *ours, const oxp_value *theirs)
{
    const pairing_policy *policy = t->s->policy;
    const oxp_tensor *a = frame_get(&t->s->current, ours),
                     *b = frame_get(policy->other_values, theirs);
    bool sized = roles_have(&t->s->c->referee.roles, ours, ROLE_SIZED) ||
                 roles_have(&policy->other->roles, theirs, ROLE_SIZED);
    if (!sized && pointer_get(&policy->known->same_weights, ours) == theirs)
        return OXP_OK;
    t->by_size |= sized;
    t->same = a && b && a->type == b->type && same_structure(a, b);
    if (!t->same)
        return OXP_OK;
    t->same = tensors_close(
        a, b, a->count > MOST_EXACT ? FOLDING_ROUNDOFFS * dtype_roundoff(a->type) : 0);
    if (!t->same && policy->rounds_to)
        OXP_TRY(policy->rounds_to(&t->same, policy->context, ours, theirs));
    return t->same && !sized
               ? pointer_put(&policy->known->memory, &policy->known->same_weights, ours, theirs)
               : OXP_OK;
}

static oxp_status compare_nodes(twin_test *t, const oxp_node *a, const oxp_node *b, bool swapped);

static oxp_status compare_values(twin_test *t, const oxp_value *ours, const oxp_value *theirs)
{
    const sweep *s = t->s;
    theirs = value_behind_no_ops(theirs, s->policy->other_values);
    if (!ours || !theirs || twins_counterpart(s, ours) == theirs) {
        t->same = !ours == !theirs;
        return OXP_OK;
    }
    ours = value_behind_no_ops(ours, &s->current);
    if (twins_counterpart(s, ours) == theirs || pointer_get(&t->inner, ours) == theirs)
        return OXP_OK;
    bool inside = ours->graph != s->graph && ours->producer && !value_constant(ours);
    if (inside && theirs->graph->parent && theirs->producer &&
        ours->producer_slot == theirs->producer_slot) {
        OXP_TRY(pointer_put(&t->memory, &t->inner, ours, theirs));
        return compare_nodes(t, ours->producer, theirs->producer, false);
    }
    t->same = !inside && !roles_have(&s->c->referee.roles, ours, ROLE_DATA) &&
              !roles_have(&s->policy->other->roles, theirs, ROLE_DATA) &&
              (!theirs->graph->parent || value_constant(theirs));
    return t->same ? compare_constants(t, ours, theirs) : OXP_OK;
}

static const oxp_graph *same_body(const oxp_node *b, const oxp_attr *attr)
{
    for (size_t i = 0; i < b->attrs.count; i++)
        if (b->attrs.items[i].type == ATTR_GRAPH && str_equal(b->attrs.items[i].name, attr->name))
            return b->attrs.items[i].graphs[0];
    return NULL;
}

static oxp_status open_bodies(twin_test *t, const oxp_graph *a, const oxp_graph *b)
{
    t->same &= b && a->inputs.count == b->inputs.count && a->outputs.count == b->outputs.count;
    for (size_t i = 0; t->same && i < a->inputs.count; i++)
        OXP_TRY(pointer_put(&t->memory, &t->inner, a->inputs.items[i], b->inputs.items[i]));
    for (size_t i = 0; t->same && i < a->outputs.count; i++)
        OXP_TRY(
            VEC_PUSH(&t->memory, &t->open, (value_pair){a->outputs.items[i], b->outputs.items[i]}));
    return OXP_OK;
}

/* Leaves what they read to be compared, the first input first. */
static oxp_status compare_nodes(twin_test *t, const oxp_node *a, const oxp_node *b, bool swapped)
{
    double ours[2], theirs[2];
    if (node_clips(&ours[0], &ours[1], a, &t->s->current) &&
        node_clips(&theirs[0], &theirs[1], b, t->s->policy->other_values) && ours[0] == theirs[0] &&
        ours[1] == theirs[1]) {
        t->same = true;
        return VEC_PUSH(&t->memory, &t->open, (value_pair){node_input(a, 0), node_input(b, 0)});
    }
    /* The number of results is an attribute of Split, and switches training on in others. */
    t->same = nodes_spell_alike(a, b) && a->outputs.count == b->outputs.count && !node_is_random(a);
    if (t->same && a->body)
        OXP_TRY(open_bodies(t, a->body, b->body));
    for (subgraph_cursor at = {0}; t->same && !a->body && node_next_subgraph(&at, a);)
        OXP_TRY(open_bodies(t, at.graph, same_body(b, at.attr)));
    for (size_t i = MAX(a->inputs.count, b->inputs.count); t->same && i-- > 0;)
        OXP_TRY(VEC_PUSH(&t->memory, &t->open,
                         (value_pair){node_input(a, i), node_input(b, swapped ? 1 - i : i)}));
    return OXP_OK;
}

static oxp_status are_twins(bool *out, sweep *s, const oxp_node *a, const oxp_node *b, bool swapped)
{
    twin_test t = {s};
    oxp_status status = compare_nodes(&t, a, b, swapped);
    while (!status && t.same && t.open.count) {
        value_pair next = t.open.items[--t.open.count];
        status = compare_values(&t, next.ours, next.theirs);
    }
    *out = t.same;
    s->policy->known->differ |= t.same && t.by_size;
    arena_free(&t.memory);
    return status;
}

/* The entry that result `slot` takes from its twin; NULL if it must equal another. */
static catalog_entry *entry_for(const sweep *s, const oxp_node *ours, const oxp_node *theirs,
                                size_t slot)
{
    const tensor_catalog *catalog = s->policy->catalog;
    catalog_entry *tie = pointer_get(&catalog->ties, node_output(ours, slot));
    if (!tie)
        return pointer_get(&catalog->by_value, node_output(theirs, slot));
    return value_behind_no_ops(tie->value, s->policy->other_values) == node_output(theirs, slot)
               ? tie
               : NULL;
}

static bool results_fit(const sweep *s, const oxp_node *ours, const oxp_node *theirs)
{
    for (size_t i = 0; i < ours->outputs.count; i++) {
        const oxp_value *value = ours->outputs.items[i], *other = node_output(theirs, i);
        bool paired = roles_have(&s->c->referee.roles, value, ROLE_DATA) ||
                      (value && pointer_get(&s->policy->catalog->ties, value));
        if (value && !(other && frame_get(s->policy->other_values, other) &&
                       (!paired || entry_for(s, ours, theirs, i))))
            return false;
    }
    return true;
}

static bool is_covered(void *context, const oxp_value *value)
{
    const sweep *s = context;
    const oxp_node *origin = findings_origin(s->c->found, value->producer);
    if (roles_have(&s->c->referee.roles, value, ROLE_DATA))
        return value_behind_no_ops(value, &s->current) == value;
    return !origin || origin->graph->model != s->c->found->model ||
           s->c->found->coverage[origin->id].state >= NODE_CHECKED;
}

/* With the nodes before it that do nothing, or that make its sizes and constants. */
static oxp_status cover_twin(sweep *s, const oxp_node *node)
{
    arena memory = {0};
    value_list read = {0};
    window before = window_of_node(node);
    oxp_status status = window_inputs(&read, &memory, &before);
    size_t open = 0;
    for (size_t i = 0; i < read.count; i++)
        if (!is_covered(s, read.items[i]))
            read.items[open++] = read.items[i];
    if (!status && open)
        status = window_behind(&before, &memory, s->graph, read.items, open, is_covered, s);
    for (size_t n = 0; !status && n < before.count; n++)
        coverage_checked(s->c->found, before.nodes[n]);
    coverage_checked(s->c->found, node);
    arena_free(&memory);
    return status;
}

static oxp_status adopt_results(sweep *s, const oxp_node *ours, const oxp_node *theirs)
{
    OXP_TRY(cover_twin(s, ours));
    for (size_t i = 0; i < ours->outputs.count; i++) {
        oxp_value *value = ours->outputs.items[i];
        if (!value || sweep_pair_of(s, value))
            continue;
        catalog_entry *entry = entry_for(s, ours, theirs, i);
        OXP_TRY(sweep_store(s, value, frame_get(s->policy->other_values, node_output(theirs, i))));
        OXP_TRY(entry ? sweep_join_twin(s, value, entry)
                      : pointer_put(&s->memory, &s->twin_of, value, node_output(theirs, i)));
    }
    return OXP_OK;
}

/* Their nodes that read a value, past any that do nothing. */
typedef struct reader_list {
    node_list nodes;
    size_t next; /* twins mostly come in the same order */
} reader_list;

static oxp_status list_readers(reader_list **out, sweep *s, const oxp_value *value)
{
    if ((*out = pointer_get(&s->readers_of, value)))
        return OXP_OK;
    OXP_TRY(ARENA_NEW(out, &s->memory, 1));
    node_list *nodes = &(*out)->nodes;
    const oxp_value *read = value;
    for (size_t done = 0; read;) {
        for (size_t i = 0; i < read->uses.count; i++)
            OXP_TRY(
                VEC_PUSH(&s->memory, nodes, node_within(read->uses.items[i].node, value->graph)));
        for (read = NULL; !read && done < nodes->count; done++) {
            const oxp_value *result = node_output(nodes->items[done], 0);
            read = value_behind_no_ops(result, s->policy->other_values) == value ? result : NULL;
        }
    }
    return pointer_put(&s->memory, &s->readers_of, value, *out);
}

/* Of what the node reads, the counterpart that has the fewest readers. */
static const oxp_value *best_anchor(const sweep *s, const oxp_node *node)
{
    const oxp_value *best = NULL;
    for (size_t i = 0; i < node_read_count(node); i++) {
        const oxp_value *theirs = twins_counterpart(s, node_read(node, i));
        if (theirs && (!best || theirs->uses.count < best->uses.count))
            best = theirs;
    }
    return best;
}

static bool reads_unpaired_data(const sweep *s, const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = value_behind_no_ops(node->inputs.items[i], &s->current);
        if (roles_have(&s->c->referee.roles, value, ROLE_DATA) &&
            !twins_counterpart(s, node->inputs.items[i]))
            return true;
    }
    return false;
}

oxp_status twins_pair(bool *paired, sweep *s, const oxp_node *node)
{
    *paired = false;
    const oxp_value *anchor = s->policy->known && !s->graph->parent ? best_anchor(s, node) : NULL;
    if (!anchor)
        return OXP_OK;
    if (s->policy->prepare)
        OXP_TRY(s->policy->prepare(s->policy->context, node, anchor));
    if (does_nothing(node, &s->current) && node_output(node, 0) && !node_output(node, 1)) {
        oxp_value *value = node_output(node, 0);
        catalog_entry *tie = pointer_get(&s->policy->catalog->ties, value);
        *paired = tie && twins_counterpart(s, node_input(node, 0)) ==
                             value_behind_no_ops(tie->value, s->policy->other_values);
        if (!*paired)
            return OXP_OK;
        OXP_TRY(cover_twin(s, node));
        OXP_TRY(sweep_store(s, value, tie->tensor));
        return sweep_join_twin(s, value, tie);
    }
    if (reads_unpaired_data(s, node))
        return OXP_OK;
    reader_list *readers;
    OXP_TRY(list_readers(&readers, s, anchor));
    for (size_t k = 0; k < readers->nodes.count; k++) {
        size_t at = (readers->next + k) % readers->nodes.count;
        const oxp_node *theirs = readers->nodes.items[at];
        OXP_TRY(are_twins(paired, s, node, theirs, false));
        if (!*paired && node->inputs.count == 2 && theirs->inputs.count == 2 && node->opset >= 7 &&
            node_among(node, "Add Mul And Or Equal"))
            OXP_TRY(are_twins(paired, s, node, theirs, true));
        if (!(*paired = *paired && results_fit(s, node, theirs)))
            continue;
        readers->next = at + 1;
        return adopt_results(s, node, theirs);
    }
    return OXP_OK;
}
