#include "decode/line_up.h"

#include "check/limits/similarity.h"
#include "model/traits.h"
#include <math.h>

/* A score this low is masked, whichever number a file masks with. */
#define MASKED (-5e3)
#define MOST_NODES 12
#define MOST_HOPS 6 /* from a node back to the past that it reads */

static size_t corner_index(const oxp_tensor *t, const int64_t *box, size_t k, corner at)
{
    size_t index = 0, stride = 1;
    for (int axis = t->rank; axis-- > 0; stride *= (size_t)t->dims[axis]) {
        index += stride * (k % (size_t)box[axis] +
                           (at == CORNER_LAST ? (size_t)(t->dims[axis] - box[axis]) : 0));
        k /= (size_t)box[axis];
    }
    return index;
}

/* Over at most `most` elements, spread over the corner. */
static double difference_within(const oxp_tensor *ours, const oxp_tensor *theirs, corner at,
                                size_t most)
{
    if (!tensor_holds_numbers(ours) || !tensor_holds_numbers(theirs) ||
        ours->rank != theirs->rank || !ours->count || !theirs->count)
        return NAN;
    int64_t box[MAX_RANK];
    size_t count = 1;
    for (int axis = 0; axis < ours->rank; axis++)
        count *= (size_t)(box[axis] = MIN(ours->dims[axis], theirs->dims[axis]));
    double apart = 0, norm = 0;
    for (size_t i = 0; i < MIN(count, most); i++) {
        size_t k = count > most ? scattered_place(i, most, count) : i;
        double a = tensor_double_at(ours, corner_index(ours, box, k, at)),
               b = tensor_double_at(theirs, corner_index(theirs, box, k, at));
        if ((a <= MASKED && b <= MASKED) || (a == b && isinf(a)))
            continue;
        apart += (a - b) * (a - b);
        norm += b * b;
    }
    return apart == 0 ? 0 : isfinite(apart) ? sqrt(apart / norm) : INFINITY;
}

double corner_difference(const oxp_tensor *ours, const oxp_tensor *theirs, corner at)
{
    return difference_within(ours, theirs, at, SIZE_MAX);
}

/* What a value depends on. Of a node's inputs, the later kind counts. */
typedef enum value_kind {
    VALUE_CONSTANT,
    VALUE_SIZE,   /* a shape, or a number made from one, which differs as the calls do */
    VALUE_LAYOUT, /* positions and masks */
    VALUE_ACTIVATION,
} value_kind;

typedef struct value_note {
    value_kind kind;
    double difference; /* NaN until it was compared */
    bool agrees, leads;
} value_note;

typedef struct lining {
    const decoder_call *ours;
    corner at;
    double limit;
    bool by_value; /* the calls run other nodes, so any tensor may be a partner */
    frame tensors;
    value_note *notes; /* by our ids */
    value_list made;   /* in the order of the run */
    arena *memory;
} lining;

/* The value that really makes this one: inside a branch or a function, or outside. */
static const oxp_value *origin_of(const lining *l, const oxp_value *value)
{
    if (!value)
        return NULL;
    const oxp_node *node = value->producer;
    const oxp_graph *body = node ? node->body : NULL;
    if (node_is(node, "If")) {
        const oxp_value *condition = origin_of(l, node_input(node, 0));
        const oxp_tensor *t = condition ? frame_get(&l->tensors, condition) : NULL;
        const oxp_attr *branch = node_typed_attr(
            node, t && t->count && tensor_int_at(t, 0) ? "then_branch" : "else_branch", ATTR_GRAPH);
        body = branch && branch->count ? branch->graphs[0] : NULL;
    }
    if (body && value->producer_slot < body->outputs.count)
        return origin_of(l, body->outputs.items[value->producer_slot]);
    const oxp_node *caller = node ? NULL : value->graph->parent;
    for (size_t i = 0; caller && caller->body == value->graph && i < value->graph->inputs.count;
         i++)
        if (value->graph->inputs.items[i] == value)
            return origin_of(l, node_input(caller, i));
    return value;
}

static oxp_status keep_results(void *context, const oxp_node *node, node_result *result)
{
    lining *l = context;
    if (node->body || node_is(node, "If"))
        return OXP_OK;
    value_kind kind = VALUE_CONSTANT;
    for (size_t i = 0; i < node_read_count(node); i++) {
        const oxp_value *input = origin_of(l, node_read(node, i));
        kind = input ? MAX(kind, l->notes[input->id].kind) : kind;
    }
    if (kind && node_has_trait(node, TRAIT_READS_SHAPE))
        kind = VALUE_SIZE;
    if (kind == VALUE_SIZE && node_among(node, "Range ConstantOfShape Expand EyeLike Tile"))
        kind = VALUE_LAYOUT;
    for (size_t i = 0; i < result->count; i++) {
        oxp_value *value = node_output(node, i);
        if (!value || !result->outputs[i])
            continue;
        l->notes[value->id].kind =
            kind == VALUE_SIZE && result->outputs[i]->rank > 1 ? VALUE_LAYOUT : kind;
        if (!frame_own(&l->tensors, value))
            OXP_TRY(VEC_PUSH(l->memory, &l->made, value));
        /* A weight is not worth a copy. */
        OXP_TRY(kind || result->outputs[i]->count == 1
                    ? frame_put_stored(&l->tensors, value, result->outputs[i])
                    : OXP_OK);
    }
    return OXP_OK;
}

/* As a step's tensor does in that of a pass over the same tokens. */
static bool fits_inside(const oxp_tensor *ours, const oxp_tensor *theirs)
{
    bool fits = ours->rank == theirs->rank;
    for (int axis = 0; fits && axis < ours->rank; axis++)
        fits = ours->dims[axis] <= theirs->dims[axis];
    return fits;
}

static void compare(lining *l, const oxp_value *value, const oxp_tensor *theirs)
{
    value_note *note = &l->notes[value->id];
    const oxp_tensor *ours = frame_get(&l->tensors, value);
    if (note->kind < VALUE_LAYOUT || !ours || !theirs || (l->by_value && note->agrees))
        return;
    /* A few elements rule out nearly all pairs. */
    if (l->by_value && (!fits_inside(ours, theirs) ||
                        !(difference_within(ours, theirs, l->at, 4) <= sqrt(l->limit))))
        return;
    double difference = corner_difference(ours, theirs, l->at);
    note->agrees = difference <= l->limit || (isnan(difference) && !ours->count);
    note->difference = l->by_value ? NAN : difference;
}

static void offer(lining *l, const oxp_value *value, const oxp_tensor *theirs)
{
    if (!l->by_value)
        compare(l, value, theirs);
    /* A rotation by no angle gives its input again, which makes that input no partner of it. */
    for (size_t i = 0; l->by_value && theirs && i < l->made.count; i++) {
        const oxp_node *maker = l->made.items[i]->producer;
        if (str_equal(maker->op_type, value->producer->op_type) ||
            (node_has_trait(maker, TRAIT_MOVES) &&
             l->notes[l->made.items[i]->id].kind == VALUE_ACTIVATION))
            compare(l, l->made.items[i], theirs);
    }
}

static oxp_status compare_results(void *context, const oxp_node *node, node_result *result)
{
    for (size_t i = 0; i < result->count; i++)
        if (node_output(node, i))
            offer(context, node_output(node, i), result->outputs[i]);
    return OXP_OK;
}

static oxp_status simulate(lining *l, simulator *sim, const decoder_call *call, bool ours)
{
    window whole = window_of_graph(call->file->model->graph);
    sim_hooks hooks = {.after_node = ours ? keep_results : compare_results, .context = l};
    return sim_run_window(sim, &whole, &call->inputs, NULL, 0, (tensor_sink){0}, &hooks);
}

static void take_inputs(lining *l)
{
    const decoder_ports *d = l->ours->file;
    for (size_t id = 0; id < d->model->value_count; id++)
        l->notes[id].difference = NAN;
    for (size_t i = 0; i < d->model->graph->inputs.count; i++) {
        oxp_value *input = d->model->graph->inputs.items[i];
        const oxp_tensor *t = frame_own(&l->ours->inputs, input);
        if (!t)
            continue;
        bool carries = input == d->of[PORT_TOKENS] || input == d->of[PORT_SOURCE] ||
                       decoder_link_of(d, input) || !decoder_knows_input(d, input);
        l->notes[input->id].kind = carries                        ? VALUE_ACTIVATION
                                   : t->count == 1 && t->rank < 2 ? VALUE_SIZE
                                                                  : VALUE_LAYOUT;
    }
}

static bool differs(const lining *l, const oxp_value *value)
{
    return value && value->producer && l->notes[value->id].kind >= VALUE_LAYOUT &&
           !l->notes[value->id].agrees;
}

/* Marks what differs and leads to a marked value. Only kinds up to `most` count. */
static void mark_backwards(lining *l, value_kind most)
{
    for (size_t n = l->made.count; n-- > 0;) {
        const oxp_value *value = l->made.items[n];
        for (size_t i = 0; l->notes[value->id].leads && i < node_read_count(value->producer); i++) {
            const oxp_value *input = origin_of(l, node_read(value->producer, i));
            if (differs(l, input) && l->notes[input->id].kind <= most)
                l->notes[input->id].leads = true;
        }
    }
}

/* A past that is only moved has no partner in a call without one. */
static const cache_link *past_behind(const lining *l, const oxp_value *value)
{
    for (int hops = 0; (value = origin_of(l, value)) && hops < MOST_HOPS; hops++) {
        if (!value->producer)
            return decoder_link_of(l->ours->file, value);
        if (!node_has_trait(value->producer, TRAIT_MOVES) && !node_among(value->producer, "Cast"))
            return NULL;
        value = node_input(value->producer, 0);
    }
    return NULL;
}

static oxp_status name_nodes(parting *out, lining *l)
{
    const oxp_node *node = out->value->producer;
    for (size_t n = 0; n < l->made.count; n++)
        l->notes[l->made.items[n]->id].leads = l->made.items[n] == out->value;
    mark_backwards(l, VALUE_LAYOUT);
    for (size_t n = 0; n < l->made.count && out->nodes.count < MOST_NODES - 1; n++) {
        oxp_node *maker = l->made.items[n]->producer;
        bool known = out->nodes.count && out->nodes.items[out->nodes.count - 1] == maker;
        if (l->notes[l->made.items[n]->id].leads && maker != node && !known &&
            !node_among(maker, "Identity Cast Unsqueeze Squeeze Reshape Expand"))
            OXP_TRY(VEC_PUSH(l->memory, &out->nodes, maker));
    }
    for (size_t i = 0; !out->nodes.count && i < node_read_count(node); i++) {
        const cache_link *link = past_behind(l, node_read(node, i));
        const oxp_tensor *t = link ? frame_own(&l->ours->inputs, link->past) : NULL;
        bool crossed = link && link->present && cache_input_behind(link->present) != link->past;
        out->link = t && (!out->link || crossed) ? link : out->link;
    }
    return VEC_PUSH(l->memory, &out->nodes, (oxp_node *)node);
}

static oxp_status find_parting(parting *out, lining *l)
{
    const decoder_ports *d = l->ours->file;
    const oxp_value *result =
        origin_of(l, d->of[PORT_LOGITS] ? d->of[PORT_LOGITS] : d->model->graph->outputs.items[0]);
    if (!differs(l, result))
        return OXP_OK;
    l->notes[result->id].leads = true;
    mark_backwards(l, VALUE_ACTIVATION);
    for (size_t n = 0; n < l->made.count && !out->value; n++) {
        const oxp_value *value = l->made.items[n];
        if (l->notes[value->id].leads && l->notes[value->id].kind == VALUE_ACTIVATION &&
            !past_behind(l, value))
            *out = (parting){value, l->notes[value->id].difference};
    }
    return out->value ? name_nodes(out, l) : OXP_OK;
}

static bool take_one_path(const decoder_call *a, const decoder_call *b)
{
    const oxp_value *branch = a->file->of[PORT_BRANCH];
    return a->file == b->file &&
           (!branch || tensor_equal(frame_own(&a->inputs, branch), frame_own(&b->inputs, branch)));
}

oxp_status line_up(parting *out, arena *memory, simulator *sim, const decoder_call *ours,
                   const decoder_call *theirs, corner at, double limit)
{
    *out = (parting){0};
    lining l = {
        ours, at, limit, !take_one_path(ours, theirs), {.outer = &ours->inputs}, .memory = memory};
    OXP_TRY(ARENA_NEW(&l.notes, memory, ours->file->model->value_count));
    take_inputs(&l);
    oxp_status status = simulate(&l, sim, ours, true);
    if (!status)
        status = simulate(&l, sim, theirs, false);
    if (!status)
        status = find_parting(out, &l);
    frame_clear(&l.tensors);
    return status;
}
