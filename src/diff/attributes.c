/* The attributes of two paired nodes. */
#include "diff/differ.h"

#include "model/schema.h"

enum {
    LONGEST_SHOWN_LIST = 12
};

uint32_t attr_handled_fields(const oxp_attr *attr)
{
    return FIELD_BIT(ATTRIBUTE_NAME) | FIELD_BIT(ATTRIBUTE_TYPE) | FIELD_BIT(ATTRIBUTE_REFERENCE) |
           (attr && !attr->reference.size ? FIELD_BIT(attr_value_field((int)attr->type)) : 0);
}

static diff_value show_attr(const oxp_attr *attr)
{
    return attr ? (diff_value){VALUE_ATTR, .attr = attr} : (diff_value){0};
}

/* Item `i` of a list of numbers or strings. */
static oxp_attr item_of(const oxp_attr *list, size_t i)
{
    oxp_attr item = {.name = list->name, .count = 1};
    if (list->type == ATTR_STRINGS) {
        item.type = ATTR_STRING;
        item.strings = list->strings + i;
    } else if (list->type == ATTR_FLOATS) {
        item.type = ATTR_FLOAT;
        item.floats = list->floats + i;
    } else {
        item.type = ATTR_INT;
        item.ints = list->ints + i;
    }
    return item;
}

/* A tree ensemble has lists of thousands; the first item that differs says more than their ends. */
static void add_first_item(differ *d, diff_change *change, const oxp_attr *a, const oxp_attr *b)
{
    size_t first = 0, differing = 0;
    for (size_t i = a->count; i-- > 0;) {
        oxp_attr x = item_of(a, i), y = item_of(b, i);
        if (!attrs_identical(&x, &y)) {
            first = i;
            differing++;
        }
    }
    oxp_attr both[SIDES] = {item_of(a, first), item_of(b, first)};
    const oxp_attr *items = arena_copy(d->memory, both, sizeof both);
    d->failed |= !items;
    str name = differing == 1
                   ? keep(d, "%.*s[%zu]", STR_ARG(a->name), first)
                   : keep(d, "%.*s[%zu] and %zu more", STR_ARG(a->name), first, differing - 1);
    if (items)
        add_field(d, change, name, FIELD_ATTRIBUTE, show_attr(items), show_attr(items + 1));
}

static void add_difference(differ *d, diff_change *change, const oxp_attr *a, const oxp_attr *b)
{
    if (a && b && a->type != b->type) {
        add_field(d, change, keep(d, "type of %.*s", STR_ARG(a->name)), FIELD_OTHER,
                  show_text(str_of(attr_type_name(a->type))),
                  show_text(str_of(attr_type_name(b->type))));
    } else if (a && b && a->count == b->count && !a->reference.size && !b->reference.size) {
        if (a->count > LONGEST_SHOWN_LIST && attr_element_type(a->type)) {
            add_first_item(d, change, a, b);
            return;
        }
        weight_comparison c = {0};
        if (a->type == ATTR_TENSOR && a->tensors[0]->count > LONGEST_SHOWN_LIST)
            c = compare_weights(a->tensors[0], b->tensors[0], 0);
        if (c.measured && !(change->weights = arena_copy(d->memory, &c, sizeof c)))
            d->failed = true;
    }
    add_field(d, change, (a ? a : b)->name, FIELD_ATTRIBUTE, show_attr(a), show_attr(b));
}

static bool graphs_are_paired(const differ *d, const oxp_attr *a, const oxp_attr *b)
{
    for (size_t i = 0; i < a->count && (a->type == ATTR_GRAPH || a->type == ATTR_GRAPHS); i++)
        if (aligned_subgraph(&d->pairs, a->graphs[i]) != b->graphs[i])
            return false;
    return true;
}

static void compare_held_tensors(differ *d, diff_change *change, const oxp_attr *const attrs[SIDES])
{
    attr_type type = attrs[SIDE_A]->type;
    bool sparse = type == ATTR_SPARSE_TENSOR || type == ATTR_SPARSE_TENSORS;
    wire_reader a = wire_read(attrs[SIDE_A]->source), b = wire_read(attrs[SIDE_B]->source);
    uint32_t number = attr_value_field((int)type);
    for (wire_field x, y; message_next(&x, &a, number) && message_next(&y, &b, number);)
        compare_tensor_rest(d, change, change->names[SIDE_A], (str[]){x.bytes, y.bytes},
                            (bool[]){sparse, sparse});
}

static void compare_spelled(differ *d, diff_change *change, const oxp_node *const nodes[SIDES],
                            const oxp_attr *const attrs[SIDES])
{
    const oxp_attr *a = attrs[SIDE_A], *b = attrs[SIDE_B];
    bool tensors = attr_holds_tensors(a) && a->type == b->type;
    if (tensors && (nodes[SIDE_A]->damage || nodes[SIDE_B]->damage))
        return; /* listed as unchecked */
    if (!attrs_identical(a, b) || !graphs_are_paired(d, a, b))
        add_difference(d, change, a, b);
    else if (tensors)
        compare_held_tensors(d, change, attrs);
}

/* Only one side spells it. The other's default may be another, as the opset or operator may be. */
static void compare_with_default(differ *d, diff_change *change, const oxp_node *const nodes[SIDES],
                                 const item_match *match)
{
    int side = match->of[SIDE_A] ? SIDE_A : SIDE_B;
    const oxp_attr *attrs[SIDES];
    const oxp_attr *given = attrs[side] = match->of[side];
    const oxp_attr *fallback = match->repeated ? NULL : default_attr(nodes[!side], given->name);
    attrs[!side] = fallback;
    const oxp_function *callee = d->pairs.callees[side][nodes[side]->id];
    bool same = fallback ? attrs_identical(given, fallback)
                         : !match->repeated && attr_is_default(nodes[side], callee, given);
    if (!same)
        add_difference(d, change, attrs[SIDE_A], attrs[SIDE_B]);
}

static void compare_match(differ *d, diff_change *change, const oxp_node *const nodes[SIDES],
                          const item_match *match)
{
    const oxp_attr *a = match->of[SIDE_A], *b = match->of[SIDE_B];
    if (a && b)
        compare_spelled(d, change, nodes, (const oxp_attr *[]){a, b});
    else
        compare_with_default(d, change, nodes, match);
    str sources[SIDES] = {a ? a->source : (str){0}, b ? b->source : (str){0}};
    compare_rest(d, change, change->names[SIDE_A], MESSAGE_ATTRIBUTE, sources,
                 attr_handled_fields(a) | attr_handled_fields(b));
}

/* Softmax's axis, for one, has another default since opset 13. */
static void compare_defaults(differ *d, diff_change *change, const oxp_node *a, const oxp_node *b)
{
    if (!a->schema || !b->schema || a->schema->row == b->schema->row)
        return;
    for (size_t i = 0; i < a->schema->row->attr_count; i++) {
        str name = str_of(a->schema->attrs[i].name);
        const oxp_attr *x = default_attr(a, name), *y = default_attr(b, name);
        if (x && y && !spelled_attr(a, name, 0) && !spelled_attr(b, name, 0) &&
            !attrs_identical(x, y))
            add_difference(d, change, x, y);
    }
}

bool compare_attributes(differ *d, diff_change *change, const oxp_node *const nodes[SIDES])
{
    const oxp_node *a = nodes[SIDE_A], *b = nodes[SIDE_B];
    size_t before = change->fields.count;
    bool lined_up = a->attrs.count == b->attrs.count;
    for (size_t i = 0; i < a->attrs.count && lined_up; i++)
        lined_up = str_equal(a->attrs.items[i].name, b->attrs.items[i].name);
    for (size_t i = 0; i < a->attrs.count && lined_up; i++)
        compare_match(d, change, nodes, &(item_match){{&a->attrs.items[i], &b->attrs.items[i]}});
    if (!lined_up) {
        keyed_list lists[SIDES] = {0};
        for (int side = 0; side < SIDES; side++)
            for (size_t i = 0; i < nodes[side]->attrs.count; i++) {
                const oxp_attr *attr = &nodes[side]->attrs.items[i];
                PUSH(d, &lists[side], (keyed_item){attr->name, attr});
            }
        match_list matches = match_keyed(d, lists);
        for (size_t i = 0; i < matches.count; i++)
            compare_match(d, change, nodes, &matches.items[i]);
    }
    compare_defaults(d, change, a, b);
    return change->fields.count == before;
}
