/* The fields of models, graphs and functions that are not nodes or tensors. */
#include "diff/differ.h"

#include "model/schema.h"

#define GRAPH_HANDLED                                                                         \
    (FIELD_BIT(GRAPH_NODE) | FIELD_BIT(GRAPH_NAME) | FIELD_BIT(GRAPH_INITIALIZER) |           \
     FIELD_BIT(GRAPH_SPARSE_INITIALIZER) | FIELD_BIT(GRAPH_INPUT) | FIELD_BIT(GRAPH_OUTPUT) | \
     FIELD_BIT(GRAPH_VALUE_INFO))
#define FUNCTION_HANDLED                                                                    \
    (FIELD_BIT(FUNCTION_NAME) | FIELD_BIT(FUNCTION_DOMAIN) | FIELD_BIT(FUNCTION_OVERLOAD) | \
     FIELD_BIT(FUNCTION_INPUT) | FIELD_BIT(FUNCTION_OUTPUT) | FIELD_BIT(FUNCTION_NODE) |    \
     FIELD_BIT(FUNCTION_VALUE_INFO))

static const oxp_node *partner_of(const differ *d, const oxp_node *node)
{
    if (!node_is_stored(node))
        return d->pairs.nodes[SIDE_A][node->id];
    const oxp_value *partner = d->pairs.values[SIDE_A][node->outputs.items[0]->id];
    return partner ? partner->producer : NULL;
}

/* The nodes that moved are those outside a longest run that keeps its order. */
void compare_order(differ *d, graph_pair graphs)
{
    size_t count = graphs.of[SIDE_A]->nodes.count, longest = 0;
    const oxp_node **listed = arena_alloc(d->memory, count, sizeof *listed);
    size_t *ends = arena_alloc(d->memory, count + 1, sizeof *ends); /* of the best run so long */
    size_t *before = arena_alloc(d->memory, count, sizeof *before);
    if (!listed || !ends || !before) {
        d->failed = true;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const oxp_node *node = graphs.of[SIDE_A]->nodes.items[i], *partner = partner_of(d, node);
        listed[node->index] = partner && partner->graph == graphs.of[SIDE_B] ? node : NULL;
    }
    for (size_t i = 0; i < count; i++) {
        if (!listed[i])
            continue;
        size_t index = partner_of(d, listed[i])->index, low = 0, high = longest;
        if (longest && partner_of(d, listed[ends[longest]])->index < index)
            low = longest;
        while (low < high) {
            size_t middle = (low + high + 1) / 2;
            if (partner_of(d, listed[ends[middle]])->index < index)
                low = middle;
            else
                high = middle - 1;
        }
        before[i] = ends[low];
        ends[low + 1] = i;
        longest = MAX(longest, low + 1);
    }
    for (size_t at = ends[longest]; longest--; at = before[at])
        listed[at] = NULL;
    for (size_t i = 0; i < count; i++)
        if (listed[i])
            gather_field(d, &d->order, (str){0}, node_label(listed[i]), show_int((int64_t)i),
                         show_int((int64_t)partner_of(d, listed[i])->index));
}

/* An operator may mean something else under the new opset, though its node is the same. */
static void add_versions(differ *d, diff_change *change, str field)
{
    if (!str_starts_with(field, "opset_import."))
        return;
    size_t skipped = sizeof "opset_import." - 1;
    str domain = domain_normal((str){field.data + skipped, field.size - skipped});
    for (size_t i = 0; i < d->redefined.count; i++) {
        const oxp_node *a = d->redefined.items[i], *b = d->pairs.nodes[SIDE_A][a->id];
        if (str_equal(a->domain, domain))
            add_field(d, change, a->op_type, FIELD_OTHER, show_int(a->schema->row->since),
                      show_int(b->schema->row->since));
    }
}

static void list_fields(differ *d, message_kind kind, const str messages[SIDES], uint32_t handled,
                        tally *row)
{
    field_list fields = differing_fields(d, kind, messages, handled, row);
    for (size_t i = 0; i < fields.count; i++) {
        diff_field f = fields.items[i];
        if (kind == MESSAGE_GRAPH)
            f.name = keep(d, "graph.%.*s", STR_ARG(f.name));
        diff_change change = {.kind = !f.of[SIDE_A].form   ? CHANGE_ADDED
                                      : !f.of[SIDE_B].form ? CHANGE_REMOVED
                                                           : CHANGE_CHANGED,
                              .what = ABOUT_METADATA,
                              .names = {f.name, f.name},
                              .cosmetic = f.role == FIELD_DESCRIPTION};
        PUSH(d, &change.fields, f);
        if (kind == MESSAGE_MODEL)
            add_versions(d, &change, f.name);
        add_change(d, &change);
    }
}

static void compare_own_name(differ *d, const char *of, str a, str b)
{
    if (str_equal(a, b))
        return;
    diff_change change = {CHANGE_RENAMED, ABOUT_METADATA, {a, b}, .cosmetic = true, .title = of};
    add_field(d, &change, keep(d, "%s name", of), FIELD_OTHER, show_text(a), show_text(b));
    add_change(d, &change);
}

void compare_graph_fields(differ *d, graph_pair graphs)
{
    const oxp_graph *a = graphs.of[SIDE_A], *b = graphs.of[SIDE_B];
    str sources[SIDES] = BOTH(graphs.of, source);
    if (a->function && !a->parent) {
        compare_own_name(d, "function", describe_function(d, a->function),
                         describe_function(d, b->function));
        list_fields(d, MESSAGE_FUNCTION, sources, FUNCTION_HANDLED, NULL);
        return;
    }
    tally *row = a->parent ? NULL : &d->out->summary[ROW_GRAPH_MISC];
    compare_own_name(d, "graph", a->name, b->name);
    count_pair(row, true, true, true);
    list_fields(d, MESSAGE_GRAPH, sources, GRAPH_HANDLED, row);
}

static void list_unpaired_functions(differ *d, int side)
{
    const oxp_model *model = d->pairs.models[side];
    for (size_t i = 0; i < model->functions.count; i++) {
        const oxp_function *function = &model->functions.items[i];
        bool paired = aligned_function(&d->pairs, side, function);
        count_pair(&d->out->summary[ROW_MODEL_MISC], side == SIDE_A, side == SIDE_B,
                   paired && side == SIDE_A);
        if (paired)
            continue;
        diff_change change = {side == SIDE_A ? CHANGE_REMOVED : CHANGE_ADDED, ABOUT_METADATA,
                              .title = "function"};
        size_t nodes = function->graph->nodes.count;
        change.names[side] = describe_function(d, function);
        change.texts[side] = keep(d, "function of %zu node%s", nodes, nodes == 1 ? "" : "s");
        add_change(d, &change);
    }
}

static void list_gathered(differ *d, diff_change *change, const char *name, const char *title,
                          bool cosmetic)
{
    if (!change->count)
        return;
    change->kind = CHANGE_CHANGED;
    change->what = ABOUT_METADATA;
    change->names[SIDE_A] = change->names[SIDE_B] = str_of(name);
    change->title = title;
    change->cosmetic = cosmetic;
    add_change(d, change);
}

void compare_model_fields(differ *d)
{
    str files[SIDES];
    bool declares[SIDES];
    for (int side = 0; side < SIDES; side++) {
        const oxp_model *model = d->pairs.models[side];
        files[side] = (str){model->file->data, model->file->size};
        declares[side] = model->graph->entries[ENTRY_VALUE_INFO].count > 0;
        list_unpaired_functions(d, side);
    }
    list_fields(d, MESSAGE_MODEL, files, FIELD_BIT(MODEL_GRAPH) | FIELD_BIT(MODEL_FUNCTIONS),
                &d->out->summary[ROW_MODEL_MISC]);
    count_pair(&d->out->summary[ROW_GRAPH_MISC], declares[SIDE_A], declares[SIDE_B],
               declares[SIDE_A] && declares[SIDE_B] && !d->declarations.count);
    /* A runtime believes these, and may optimise by them. */
    list_gathered(d, &d->declarations, "value_info", "declared types of inner tensors changed",
                  false);
    list_gathered(d, &d->order, "node order", "nodes reordered", true);
    list_gathered(d, &d->descriptions, "descriptions", "descriptions of nodes and tensors changed",
                  true);
}
