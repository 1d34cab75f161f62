/* The entries about nodes. A Constant is a weight, and belongs to stored.c. */
#include "diff/differ.h"

#include "model/schema.h"

/* What is left of a node's likeness when this differs. */
#define OTHER_OPERATOR 0.3F
#define OTHER_ATTRIBUTES 0.6F
#define OTHER_SETTING 0.7F
#define OTHER_WEIGHT_SHAPE 0.3F
#define OTHER_WEIGHT_VALUES 0.99F

static void note_damage(differ *d, const oxp_node *node)
{
    if (node->damage)
        add_unchecked(d, node_label(node), node->damage);
}

static void list_unpaired(differ *d, int side, const oxp_node *node, size_t place)
{
    diff_change change = {.kind = side == SIDE_A ? CHANGE_REMOVED : CHANGE_ADDED,
                          .what = ABOUT_NODE,
                          .op = describe_operator(d, node),
                          .place = place};
    change.names[side] = node_label(node);
    change.texts[side] = describe_node(d, side, node);
    diff_change *listed = d->node_changes[side][node->id] = add_change(d, &change);
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        if (value && value->producer)
            join_changes(d->node_changes[side][value->producer->id], listed);
    }
    note_damage(d, node);
}

void list_unpaired_nodes(differ *d, graph_pair graphs)
{
    for (int side = 0; side < SIDES; side++) {
        size_t place = 0;
        for (size_t i = 0; i < graphs.of[side]->nodes.count; i++) {
            const oxp_node *node = graphs.of[side]->nodes.items[i];
            const oxp_node *partner = d->pairs.nodes[side][node->id];
            place = side == SIDE_A ? i : partner ? partner->order + 1 : place;
            if (!partner && !node_is_stored(node))
                list_unpaired(d, side, node, place);
        }
    }
}

/* Two calls of paired functions are one operator, whatever the functions are called. */
static bool same_operator(const differ *d, const oxp_node *a, const oxp_node *b)
{
    const oxp_function *f = d->pairs.callees[SIDE_A][a->id], *g = d->pairs.callees[SIDE_B][b->id];
    if (f && g)
        return aligned_function(&d->pairs, SIDE_A, f) == g;
    return !f && !g && str_equal(a->op_type, b->op_type) && str_equal(a->domain, b->domain) &&
           str_equal(a->overload, b->overload);
}

static diff_value show_operator(differ *d, int side, const oxp_node *const nodes[SIDES])
{
    str op = describe_operator(d, nodes[side]);
    if (d->pairs.callees[side][nodes[side]->id] &&
        str_equal(op, describe_operator(d, nodes[!side])))
        op = keep(d, "function %.*s", STR_ARG(op));
    return show_text(op);
}

static void note_version(differ *d, const oxp_node *a, const oxp_node *b)
{
    if (!a->schema || !b->schema || a->schema->row == b->schema->row || a->graph->function)
        return;
    for (size_t i = 0; i < d->redefined.count; i++)
        if (d->redefined.items[i]->schema == a->schema)
            return;
    PUSH(d, &d->redefined, a);
}

/* An omitted name at the end of a list says nothing, unless the count matters, as in Split. */
static void compare_count(differ *d, diff_change *change, const oxp_node *const nodes[SIDES],
                          bool outputs)
{
    const value_list *lists[SIDES];
    for (int side = 0; side < SIDES; side++)
        lists[side] = outputs ? &nodes[side]->outputs : &nodes[side]->inputs;
    int longer = lists[SIDE_B]->count > lists[SIDE_A]->count;
    size_t last = lists[longer]->count - 1;
    if (lists[SIDE_A]->count == lists[SIDE_B]->count || lists[longer]->items[last])
        return;
    const op_schema *schema = nodes[longer]->schema;
    const op_parameter *formal = !schema   ? NULL
                                 : outputs ? schema_output(schema, last)
                                           : schema_input(schema, last);
    if (!formal || formal->option != PARAMETER_OPTIONAL)
        add_field(d, change, str_of(outputs ? "outputs" : "inputs"), FIELD_OTHER,
                  show_int((int64_t)lists[SIDE_A]->count), show_int((int64_t)lists[SIDE_B]->count));
}

static float weight_likeness(const differ *d, const oxp_value *const values[SIDES],
                             wiring_verdict verdict)
{
    const oxp_tensor *a = value_constant(values[SIDE_A]), *b = value_constant(values[SIDE_B]);
    if (!a || !b || verdict == WIRING_COPY)
        return 1;
    bool paired = d->pairs.values[SIDE_A][values[SIDE_A]->id] == values[SIDE_B];
    const weight_comparison *c = paired ? d->weights[values[SIDE_A]->id] : NULL;
    /* Paired carriers have their own likeness, and may read equal copies. */
    if (!paired && verdict == WIRING_SAME && shape_equal(a, b))
        return 1;
    if (c && (c->identical || (c->measured && !c->differing)))
        return 1;
    if (value_is_setting(values[SIDE_A]))
        return OTHER_SETTING;
    if (a->count != b->count)
        return OTHER_WEIGHT_SHAPE;
    return paired && !c ? 1 : OTHER_WEIGHT_VALUES;
}

static bool are_twins(differ *d, const oxp_value *a, const oxp_value *b)
{
    if (!a || !b)
        return false;
    return d->pairs.values[SIDE_A][a->id] == b ||
           (value_constant(a) && value_constant(b) && value_is_stored(a) && value_is_stored(b) &&
            stored_agree(d, (const oxp_value *[]){a, b}));
}

/* Add(bias, x) for Add(x, bias), as exporters differ in. */
static bool operands_are_swapped(differ *d, const oxp_node *a, const oxp_node *b)
{
    if (!node_commutes(a) || !node_commutes(b))
        return false;
    oxp_value *const *x = a->inputs.items, *const *y = b->inputs.items;
    return !are_twins(d, x[0], y[0]) && !are_twins(d, x[1], y[1]) &&
           (are_twins(d, x[0], y[1]) || are_twins(d, x[1], y[0]));
}

static void compare_inputs(differ *d, diff_change *change, field_list *names,
                           const oxp_node *const nodes[SIDES], bool swapped, likeness *alike)
{
    size_t flows = 0, kept = 0;
    float weights = 1;
    for (size_t i = 0; i < MAX(nodes[SIDE_A]->inputs.count, nodes[SIDE_B]->inputs.count); i++) {
        const oxp_value *a = node_input(nodes[SIDE_A], i);
        const oxp_value *b = node_input(nodes[SIDE_B], swapped ? 1 - i : i);
        const oxp_value *values[SIDES] = {a, b};
        wiring_verdict verdict = compare_wiring(d, values, nodes[SIDE_B]);
        if (verdict == WIRING_WEIGHTS || verdict == WIRING_OTHER)
            add_wiring(d, change, keep(d, "input %zu", i), verdict, values);
        else if (verdict == WIRING_COPY && d->pairs.values[SIDE_A][a->id] &&
                 d->pairs.values[SIDE_B][b->id])
            compare_names(d, change, names, keep(d, "input %zu", i), values);
        const oxp_value *stored[SIDES] = {stored_behind(a), stored_behind(b)};
        if ((a && !stored[SIDE_A]) || (b && !stored[SIDE_B])) {
            flows++;
            kept += verdict != WIRING_OTHER;
        } else if (a || b) {
            weights = MIN(weights, a && b ? weight_likeness(d, stored, verdict) : OTHER_SETTING);
        }
    }
    alike->own *= weights;
    alike->wiring = flows ? (float)kept / (float)flows : 1;
    compare_count(d, change, nodes, false);
}

static bool is_model_output(const oxp_value *value)
{
    return value->is_output && value->graph == value->graph->model->graph;
}

static void compare_outputs(differ *d, diff_change *change, field_list *names,
                            const oxp_node *const nodes[SIDES])
{
    for (size_t i = 0; i < MAX(nodes[SIDE_A]->outputs.count, nodes[SIDE_B]->outputs.count); i++) {
        const oxp_value *a = node_output(nodes[SIDE_A], i), *b = node_output(nodes[SIDE_B], i);
        const oxp_value *values[SIDES] = {a, b};
        if (a && b ? d->pairs.values[SIDE_A][a->id] != b : a != b)
            add_wiring(d, change, keep(d, "output %zu", i), WIRING_OTHER, values);
        else if (a && !str_equal(a->name, b->name) && !is_model_output(a) && !is_model_output(b))
            compare_names(d, change, names, i ? keep(d, "output %zu", i) : str_of("output 0"),
                          values);
    }
    compare_count(d, change, nodes, true);
}

static void compare_pair(differ *d, const oxp_node *a, const oxp_node *b)
{
    const oxp_node *nodes[SIDES] = {a, b};
    diff_change change = {.what = ABOUT_NODE, .names = BOTH(nodes, label), .place = a->order};
    field_list names = {0};
    likeness alike = {1, 1};
    if (!str_equal(a->name, b->name))
        PUSH(d, &names,
             (diff_field){str_of("name"), FIELD_OTHER, {show_text(a->name), show_text(b->name)}});
    if (same_operator(d, a, b)) {
        note_version(d, a, b);
    } else {
        add_field(d, &change, str_of("op"), FIELD_OTHER, show_operator(d, SIDE_A, nodes),
                  show_operator(d, SIDE_B, nodes));
        alike.own = OTHER_OPERATOR;
    }
    if (!compare_attributes(d, &change, nodes))
        alike.own = MIN(alike.own, OTHER_ATTRIBUTES);
    bool swapped = operands_are_swapped(d, a, b);
    compare_inputs(d, &change, &names, nodes, swapped, &alike);
    compare_outputs(d, &change, &names, nodes);
    compare_rest(d, &change, a->label, MESSAGE_NODE, (str[])BOTH(nodes, source), NODE_HANDLED);
    note_damage(d, a->damage ? a : b);
    d->likenesses[a->id] = alike;
    if (swapped) {
        change.cosmetic = !change.fields.count;
        add_field(d, &change, str_of("operand order"), FIELD_OTHER, show_text(str_of("0,1")),
                  show_text(str_of("1,0")));
    }

    if (change.fields.count || names.count)
        change.op = describe_operator(d, a);
    for (int side = 0; side < SIDES && change.fields.count; side++)
        change.texts[side] = describe_node(d, side, nodes[side]);
    if (!add_if_changed(d, &change, &names))
        d->out->summary[ROW_NODES].same += !a->damage && !b->damage;
    else if (!d->failed)
        d->node_changes[SIDE_A][a->id] = d->node_changes[SIDE_B][b->id] =
            d->out->changes.items[d->out->changes.count - 1];
}

void compare_nodes(differ *d, graph_pair graphs)
{
    for (size_t i = 0; i < graphs.of[SIDE_A]->nodes.count; i++) {
        const oxp_node *node = graphs.of[SIDE_A]->nodes.items[i];
        if (d->pairs.nodes[SIDE_A][node->id])
            compare_pair(d, node, d->pairs.nodes[SIDE_A][node->id]);
    }
}
