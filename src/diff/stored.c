/* The entries about stored tensors, whether an initializer or a Constant node holds them. */
#include "diff/differ.h"

#include "base/pool.h"
#include "model/traits.h"

#define THREADED_FROM ((size_t)1 << 22) /* bytes */
#define BATCH ((size_t)1 << 28)         /* bytes between two chances to stop */

static bool is_quantiser(const oxp_node *node)
{
    return node_has_trait(node, TRAIT_QUANTISES) || node_has_trait(node, TRAIT_DEQUANTISES) ||
           node_has_trait(node, TRAIT_QLINEAR);
}

/* What training or calibration gives. A bare scalar, such as Clip's limit, is part of the formula.
 */
static bool is_learned(const oxp_value *value)
{
    const oxp_tensor *t = value_constant(value);
    if (value_is_setting(value))
        return false;
    return !t || t->rank > 0 || (value->uses.count && is_quantiser(value->uses.items[0].node));
}

static bool values_are_ignored(const differ *d, const oxp_value *const values[SIDES])
{
    return d->out->options.scope == SCOPE_IGNORE_WEIGHTS && is_learned(values[SIDE_A]) &&
           is_learned(values[SIDE_B]);
}

static double threshold_for(const differ *d, const oxp_value *const values[SIDES])
{
    bool exact = value_is_setting(values[SIDE_A]) || value_is_setting(values[SIDE_B]);
    return exact ? 0 : d->out->options.threshold;
}

bool stored_agree(differ *d, const oxp_value *const values[SIDES])
{
    const oxp_tensor *a = value_constant(values[SIDE_A]), *b = value_constant(values[SIDE_B]);
    if (a->type != b->type || !shape_equal(a, b))
        return false;
    if (values_are_ignored(d, values) || tensors_identical(a, b))
        return true;
    double threshold = threshold_for(d, values);
    return threshold > 0 && !compare_weights(a, b, threshold).differing;
}

typedef struct weighing {
    const oxp_tensor *of[SIDES];
    double threshold;
    weight_comparison *result;
} weighing;

typedef VEC(weighing) weighing_list;

static void weigh(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    for (const weighing *w = (const weighing *)context + begin; begin++ < end; w++)
        *w->result = compare_weights(w->of[SIDE_A], w->of[SIDE_B], w->threshold);
}

static oxp_status weigh_all(const differ *d, const weighing_list *list, thread_pool *pool,
                            size_t total)
{
    for (size_t next = 0, done = 0; next < list->count;) {
        size_t first = next, start = done;
        OXP_TRY(monitor_tick(d->out->options.watcher, "weights", done >> 20, total >> 20));
        while (next < list->count && done - start < BATCH)
            done += tensor_bytes(list->items[next++].of[SIDE_A]);
        pool_for(pool, next - first, 1, weigh, list->items + first);
    }
    return OXP_OK;
}

oxp_status measure_weights(differ *d)
{
    weighing_list list = {0};
    size_t total = 0;
    for (size_t g = 0; g < d->pairs.graphs.count; g++) {
        const oxp_graph *graph = d->pairs.graphs.items[g].of[SIDE_A];
        for (size_t i = 0; i < stored_candidates(graph); i++) {
            const oxp_value *a = tensor_holder(graph, i);
            const oxp_value *values[SIDES] = {a, a ? d->pairs.values[SIDE_A][a->id] : NULL};
            weighing w = {{value_constant(a), value_constant(values[SIDE_B])}};
            if (!a || !w.of[SIDE_A] || !w.of[SIDE_B] || values_are_ignored(d, values))
                continue;
            w.threshold = threshold_for(d, values);
            OXP_TRY(ARENA_NEW(&w.result, d->memory, 1));
            OXP_TRY(VEC_PUSH(d->memory, &list, w));
            d->weights[a->id] = w.result;
            total += tensor_bytes(w.of[SIDE_A]);
        }
    }
    thread_pool *pool = NULL;
    if (total >= THREADED_FROM)
        OXP_TRY(pool_new(&pool, d->out->options.threads));
    oxp_status status = weigh_all(d, &list, pool, total);
    pool_free(pool);
    return status;
}

/* How the file holds a tensor. */
typedef struct holding {
    const char *storage;
    str node, attr, tensor, input; /* messages; empty where there is none */
    bool sparse;
} holding;

static holding holding_of(const differ *d, int side, const oxp_value *value)
{
    if (value->producer) {
        const oxp_attr *attr = value->producer->attrs.items;
        holding h = {"Constant", value->producer->source, attr->source,
                     .sparse = attr->type == ATTR_SPARSE_TENSOR};
        if (attr_holds_tensors(attr))
            h.tensor = message_bytes(attr->source, attr_value_field((int)attr->type));
        return h;
    }
    const str *listed = d->listings[side][value->id].sources;
    bool sparse = listed[ENTRY_SPARSE_INITIALIZER].data;
    return (holding){sparse ? "sparse initializer" : "initializer",
                     .tensor = listed[sparse ? ENTRY_SPARSE_INITIALIZER : ENTRY_INITIALIZER],
                     .input = listed[ENTRY_INPUT], .sparse = sparse};
}

static void compare_text(differ *d, diff_change *change, const char *field, str a, str b)
{
    if (!str_equal(a, b))
        add_field(d, change, str_of(field), FIELD_OTHER, show_text(a), show_text(b));
}

static str shape_of(differ *d, const oxp_value *value)
{
    const oxp_tensor *t = value_constant(value);
    int rank = t ? t->rank : value->type.rank;
    buffer_putc(&d->text, '[');
    for (int axis = 0; axis < rank; axis++)
        buffer_printf(&d->text, axis ? ",%lld" : "%lld",
                      (long long)(t ? t->dims[axis] : value->type.dims[axis].size));
    return keep(d, "]");
}

static str dtype_of(const oxp_value *value)
{
    const oxp_tensor *t = value_constant(value);
    return str_of(dtype_name(t ? t->type : value->type.dtype));
}

static void compare_contents(differ *d, diff_change *change, const oxp_value *const values[SIDES])
{
    const oxp_value *a = values[SIDE_A], *b = values[SIDE_B];
    const weight_comparison *c = d->weights[a->id];
    if (c && c->identical)
        return;
    compare_text(d, change, "dtype", dtype_of(a), dtype_of(b));
    compare_text(d, change, "shape", shape_of(d, a), shape_of(d, b));
    if (c && !change->fields.count && !c->differing)
        d->out->within_threshold++;
    else if (c && !change->fields.count)
        add_field(d, change, str_of("values"), FIELD_OTHER, show_text(describe_stored(d, a)),
                  show_text(describe_stored(d, b)));
    if (change->fields.count) {
        change->weights = c;
        change->of_weights = true;
        change->title = value_is_setting(a) || !is_learned(a) ? "constant" : "weight";
    }
}

/* Since IR version 4 an initializer that is listed as an input can be fed. */
static void compare_listing(differ *d, diff_change *change, const oxp_value *const values[SIDES],
                            const holding held[SIDES])
{
    const oxp_value *a = values[SIDE_A], *b = values[SIDE_B];
    str infos[SIDES] = {held[SIDE_A].input, held[SIDE_B].input};
    diff_value types[SIDES];
    if (a->is_input != b->is_input) {
        const oxp_model *lister = (a->is_input ? a : b)->graph->model;
        if (lister->ir_version >= 4 || !(a->producer || b->producer))
            compare_text(d, change, "listed as input", str_of(a->is_input ? "yes" : "no"),
                         str_of(b->is_input ? "yes" : "no"));
    } else if (!change->fields.count && declared_types_differ(d, types, infos)) {
        add_field(d, change, str_of("type as input"), FIELD_OTHER, types[SIDE_A], types[SIDE_B]);
    }
    compare_rest(d, change, a->name, MESSAGE_INFO, infos, INFO_HANDLED);
}

static void compare_holdings(differ *d, diff_change *change, const oxp_value *const values[SIDES])
{
    holding held[SIDES];
    uint32_t attr_fields = 0;
    for (int side = 0; side < SIDES; side++) {
        const oxp_node *node = values[side]->producer;
        held[side] = holding_of(d, side, values[side]);
        attr_fields |= attr_handled_fields(node ? node->attrs.items : NULL);
    }
    const holding *both[SIDES] = {&held[SIDE_A], &held[SIDE_B]};
    str owner = values[SIDE_A]->name;
    if (value_is_stored(values[SIDE_A]))
        compare_listing(d, change, values, held);
    compare_rest(d, change, owner, MESSAGE_NODE, (str[])BOTH(both, node), NODE_HANDLED);
    compare_rest(d, change, owner, MESSAGE_ATTRIBUTE, (str[])BOTH(both, attr), attr_fields);
    compare_tensor_rest(d, change, owner, (str[])BOTH(both, tensor), (bool[])BOTH(both, sparse));
    change->cosmetic = !change->fields.count;
    compare_text(d, change, "storage", str_of(held[SIDE_A].storage), str_of(held[SIDE_B].storage));
}

static void note_damage(differ *d, const oxp_value *value)
{
    if (value->damage && d->out->options.scope != SCOPE_IGNORE_WEIGHTS)
        add_unchecked(d, value->name, value->damage);
}

static void compare_pair(differ *d, const oxp_value *a, const oxp_value *b, size_t place)
{
    const oxp_value *values[SIDES] = {a, b};
    diff_change change = {.what = ABOUT_WEIGHT, .names = BOTH(values, name), .place = place};
    field_list names = {0};
    compare_contents(d, &change, values);
    if (value_is_stored(a))
        compare_names(d, &change, &names, str_of("name"), values);
    compare_holdings(d, &change, values);
    if (a->producer && b->producer && !str_equal(a->producer->name, b->producer->name))
        PUSH(d, &names,
             (diff_field){str_of("node name"),
                          FIELD_OTHER,
                          {show_text(a->producer->name), show_text(b->producer->name)}});
    note_damage(d, a->damage ? a : b);
    for (int side = 0; side < SIDES && change.fields.count; side++)
        change.texts[side] = describe_stored(d, values[side]);
    if (!add_if_changed(d, &change, &names) && !a->damage && !b->damage)
        d->out->summary[a->producer ? ROW_NODES : ROW_INITIALIZERS].same++;
}

static void list_unpaired(differ *d, int side, const oxp_value *value, size_t place)
{
    bool is_copy = value->uses.count && d->copied_reads[side][value->id] == value->uses.count &&
                   !value->is_output;
    diff_change change = {.kind = side == SIDE_A ? CHANGE_REMOVED : CHANGE_ADDED,
                          .what = ABOUT_WEIGHT,
                          .cosmetic = is_copy,
                          .of_weights = !is_copy,
                          .title = is_copy              ? "copy of a weight"
                                   : !value->uses.count ? "unused weight"
                                                        : "weight",
                          .place = place};
    change.names[side] = value->name;
    change.texts[side] = describe_stored(d, value);
    diff_change *listed = add_change(d, &change);
    for (size_t i = 0; i < value->uses.count && listed && !is_copy && !listed->joined; i++)
        join_changes(d->node_changes[side][value->uses.items[i].node->id], listed);
}

void compare_stored(differ *d, graph_pair graphs)
{
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < stored_candidates(graphs.of[side]); i++) {
            const oxp_value *value = tensor_holder(graphs.of[side], i);
            if (!value)
                continue;
            const oxp_value *partner = d->pairs.values[side][value->id];
            if (!partner || !(value_constant(partner) || partner->damage))
                list_unpaired(d, side, value, i);
            else if (side == SIDE_A)
                compare_pair(d, value, partner, i);
        }
    }
}
