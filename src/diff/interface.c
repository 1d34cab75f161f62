/* Inputs, outputs, and the types that a graph declares for the tensors between them. */
#include "diff/differ.h"

static bool is_main(graph_pair graphs)
{
    return graphs.of[SIDE_A] == graphs.of[SIDE_A]->model->graph;
}

static tally *row_for(differ *d, graph_pair graphs, summary_row row)
{
    return is_main(graphs) ? &d->out->summary[row] : NULL;
}

static void list_unpaired(differ *d, change_subject what, int side, const graph_entry *entry,
                          tally *row)
{
    diff_change change = {.kind = side == SIDE_A ? CHANGE_REMOVED : CHANGE_ADDED, .what = what};
    change.names[side] = entry->value->name;
    change.texts[side] = describe_declared(d, entry->source);
    add_change(d, &change);
    count_pair(row, side == SIDE_A, side == SIDE_B, false);
}

static void compare_entries(differ *d, change_subject what, const graph_entry *const entries[SIDES],
                            tally *row)
{
    const oxp_value *values[SIDES] = BOTH(entries, value);
    str infos[SIDES] = BOTH(entries, source);
    diff_change change = {.what = what, .names = BOTH(values, name)};
    field_list names = {0};
    diff_value types[SIDES];
    if (declared_types_differ(d, types, infos))
        add_field(d, &change, str_of("type"), FIELD_OTHER, types[SIDE_A], types[SIDE_B]);
    if (what == ABOUT_OUTPUT)
        add_wiring(d, &change, str_of("source"), compare_wiring(d, values, NULL), values);
    /* What a subgraph returns is named by the node that gives it. */
    if (what == ABOUT_INPUT || row)
        compare_names(d, &change, &names, str_of("name"), values);
    compare_rest(d, &change, values[SIDE_A]->name, MESSAGE_INFO, infos, INFO_HANDLED);
    count_pair(row, true, true, !add_if_changed(d, &change, &names));
}

static diff_value show_names(differ *d, const entry_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        buffer_puts(&d->text, i ? ", " : "");
        buffer_add(&d->text, list->items[i].value->name.data, list->items[i].value->name.size);
    }
    return show_text(take_text(d));
}

/* Many callers feed and fetch by position. */
static void add_new_order(differ *d, const char *name, graph_pair graphs, entry_kind kind)
{
    diff_change change = {CHANGE_CHANGED, ABOUT_METADATA, {str_of(name), str_of(name)}};
    add_field(d, &change, str_of(name), FIELD_OTHER,
              show_names(d, &graphs.of[SIDE_A]->entries[kind]),
              show_names(d, &graphs.of[SIDE_B]->entries[kind]));
    add_change(d, &change);
}

static void compare_inputs(differ *d, graph_pair graphs)
{
    tally *row = row_for(d, graphs, ROW_INPUTS);
    keyed_list lists[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        const entry_list *inputs = &graphs.of[side]->entries[ENTRY_INPUT];
        for (size_t i = 0; i < inputs->count; i++) {
            const oxp_value *value = inputs->items[i].value;
            const oxp_value *partner = d->pairs.values[side][value->id];
            const oxp_value *in_a = side == SIDE_A ? value : partner;
            if (partner && partner->is_input)
                PUSH(d, &lists[side],
                     (keyed_item){{(const char *)&in_a->id, sizeof in_a->id}, &inputs->items[i]});
            else if (!value_is_stored(value))
                list_unpaired(d, ABOUT_INPUT, side, &inputs->items[i], row);
        }
    }
    match_list matches = match_keyed(d, lists);
    const graph_entry *last = NULL;
    bool in_order = true;
    for (size_t i = 0; i < matches.count; i++) {
        const graph_entry *entries[SIDES] = {matches.items[i].of[SIDE_A],
                                             matches.items[i].of[SIDE_B]};
        if (!entries[SIDE_A] || !entries[SIDE_B])
            continue; /* only when memory ran out */
        in_order &= !last || entries[SIDE_B] > last;
        last = entries[SIDE_B];
        if (!value_is_stored(entries[SIDE_A]->value))
            compare_entries(d, ABOUT_INPUT, entries, row);
    }
    if (!in_order)
        add_new_order(d, "input order", graphs, ENTRY_INPUT);
}

typedef struct output_pairs {
    const entry_list *lists[SIDES];
    const graph_entry **partners[SIDES];
} output_pairs;

typedef enum output_key {
    BY_NAME,
    BY_SOURCE,
    BY_POSITION, /* among those that are left */
} output_key;

static void pair_outputs(differ *d, output_pairs *outputs, output_key by)
{
    keyed_list lists[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < outputs->lists[side]->count; i++) {
            const graph_entry *entry = &outputs->lists[side]->items[i];
            const oxp_value *in_a =
                side == SIDE_A ? entry->value : d->pairs.values[side][entry->value->id];
            if (outputs->partners[side][i] || (by == BY_SOURCE && !in_a))
                continue;
            str key = by == BY_NAME     ? entry->value->name
                      : by == BY_SOURCE ? (str){(const char *)&in_a->id, sizeof in_a->id}
                                        : str_of("");
            PUSH(d, &lists[side], (keyed_item){key, entry});
        }
    }
    match_list matches = match_keyed(d, lists);
    for (size_t i = 0; i < matches.count; i++) {
        const graph_entry *a = matches.items[i].of[SIDE_A], *b = matches.items[i].of[SIDE_B];
        if (!a || !b)
            continue;
        outputs->partners[SIDE_A][a - outputs->lists[SIDE_A]->items] = b;
        outputs->partners[SIDE_B][b - outputs->lists[SIDE_B]->items] = a;
    }
}

static void compare_outputs(differ *d, graph_pair graphs)
{
    output_pairs outputs = {0};
    for (int side = 0; side < SIDES; side++) {
        outputs.lists[side] = &graphs.of[side]->entries[ENTRY_OUTPUT];
        absorb(d, ARENA_NEW(&outputs.partners[side], d->memory, outputs.lists[side]->count));
    }
    if (!outputs.partners[SIDE_A] || !outputs.partners[SIDE_B])
        return;
    if (is_main(graphs)) {
        pair_outputs(d, &outputs, BY_NAME);
        pair_outputs(d, &outputs, BY_SOURCE);
    }
    if (!is_main(graphs) || outputs.lists[SIDE_A]->count == outputs.lists[SIDE_B]->count)
        pair_outputs(d, &outputs, BY_POSITION);

    tally *row = row_for(d, graphs, ROW_OUTPUTS);
    const graph_entry *last = NULL;
    bool in_order = true;
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < outputs.lists[side]->count; i++) {
            const graph_entry *entry = &outputs.lists[side]->items[i];
            const graph_entry *partner = outputs.partners[side][i];
            if (!partner) {
                list_unpaired(d, ABOUT_OUTPUT, side, entry, row);
            } else if (side == SIDE_A) {
                compare_entries(d, ABOUT_OUTPUT, (const graph_entry *[]){entry, partner}, row);
                in_order &= !last || partner > last;
                last = partner;
            }
        }
    }
    if (!in_order)
        add_new_order(d, "output order", graphs, ENTRY_OUTPUT);
}

void compare_interface(differ *d, graph_pair graphs)
{
    compare_inputs(d, graphs);
    compare_outputs(d, graphs);
}

/* Whether a value_info only says again what a stored tensor, an input or an output says. */
static bool is_redundant(differ *d, int side, const graph_entry *entry)
{
    const oxp_value *value = entry->value;
    const oxp_tensor *t = value && value_is_stored(value) ? value_constant(value) : NULL;
    str declared = message_bytes(entry->source, INFO_TYPE);
    if (!t) {
        const str *listed = value ? d->listings[side][value->id].sources : NULL;
        return listed && (str_equal(declared, message_bytes(listed[ENTRY_INPUT], INFO_TYPE)) ||
                          str_equal(declared, message_bytes(listed[ENTRY_OUTPUT], INFO_TYPE)));
    }
    value_type type = {0};
    absorb(d, parse_type(&type, d->memory, declared));
    bool same =
        type.kind == KIND_TENSOR && !type.optional && type.dtype == t->type && type.rank == t->rank;
    for (int axis = 0; same && axis < t->rank; axis++)
        same = type.dims[axis].size == t->dims[axis];
    return same;
}

/* They are one entry, because a new stride changes every shape after it. */
void compare_declarations(differ *d, graph_pair graphs)
{
    keyed_list lists[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        const entry_list *infos = &graphs.of[side]->entries[ENTRY_VALUE_INFO];
        for (size_t i = 0; i < infos->count; i++) {
            const oxp_value *value = infos->items[i].value;
            const oxp_value *partner = value ? d->pairs.values[side][value->id] : NULL;
            const oxp_value *in_a = side == SIDE_A ? value : partner;
            str key = partner ? (str){(const char *)&in_a->id, sizeof in_a->id}
                              : message_bytes(infos->items[i].source, INFO_NAME);
            if (partner || !value || !value_is_defined(value))
                PUSH(d, &lists[side], (keyed_item){key, &infos->items[i]});
        }
    }
    match_list matches = match_keyed(d, lists);
    for (size_t i = 0; i < matches.count; i++) {
        const graph_entry *a = matches.items[i].of[SIDE_A], *b = matches.items[i].of[SIDE_B];
        str infos[SIDES] = {a ? a->source : (str){0}, b ? b->source : (str){0}};
        str name = message_bytes(infos[a ? SIDE_A : SIDE_B], INFO_NAME);
        diff_change rest = {0};
        diff_value types[SIDES];
        if (declared_types_differ(d, types, infos) &&
            ((a && !is_redundant(d, SIDE_A, a)) || (b && !is_redundant(d, SIDE_B, b))))
            gather_field(d, &d->declarations, (str){0}, name, types[SIDE_A], types[SIDE_B]);
        compare_rest(d, &rest, name, MESSAGE_INFO, infos, INFO_HANDLED);
        for (const diff_field *f = rest.fields.items; rest.fields.count--; f++)
            gather_field(d, &d->declarations, name, f->name, f->of[SIDE_A], f->of[SIDE_B]);
    }
}
