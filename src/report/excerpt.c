#include "report/excerpt.h"

#include <stdlib.h>
#include <string.h>

enum {
    RADIUS = 2,
    FAN = 4,
    MOST_CENTRES = 200,
    MOST_WHOLE = 20000,
    MOST_EDGES = 16, /* into one node, and out of it */
};

static void absorb(excerpt *part, oxp_status status)
{
    part->failed |= status != OXP_OK;
    oxp_error_free(status);
}

void excerpt_centre_on(excerpt *part, const oxp_node *node)
{
    if (node && part->centres.count < MOST_CENTRES)
        absorb(part, VEC_PUSH(&part->memory, &part->centres, (oxp_node *)node));
}

void excerpt_give_type(excerpt *part, const oxp_value *value, const value_type *type)
{
    if (type)
        absorb(part, pointer_put(&part->memory, &part->types, value, type));
}

typedef struct excerpt_writer {
    excerpt *part;
    node_set set;
    json_at tensors;
    pointer_map number_of; /* by value */
    buffer text;
} excerpt_writer;

/* Names are unique only within one graph, so nodes refer to tensors by position. */
static oxp_status put_tensor(excerpt_writer *w, json_at list, const oxp_value *value)
{
    size_t *number = pointer_get(&w->number_of, value);
    if (!number) {
        OXP_TRY(ARENA_NEW(&number, &w->part->memory, 1));
        OXP_TRY(pointer_put(&w->part->memory, &w->number_of, value, number));
        *number = json_array_size(w->tensors.value);
        const value_type *measured = pointer_get(&w->part->types, value);
        json_at at = put_object(w->tensors, NULL);
        put_name(at, "name", value->name);
        buffer_clear(&w->text);
        drawing_type(&w->text, measured ? measured : &value->type);
        put_buffer(at, "type", &w->text);
        if (value->is_input)
            put_bool(at, "input", true);
        if (value->is_output)
            put_bool(at, "output", true);
        put_int(at, "readers", (int64_t)value->uses.count);
    }
    put_int(list, NULL, (int64_t)*number);
    return OXP_OK;
}

/* A weight that comes through a hidden Identity goes by both names. */
static void put_weight_names(json_at list, const oxp_value *value)
{
    put_name(list, NULL, value->name);
    if (value->producer && node_is(value->producer, "Identity"))
        put_name(list, NULL, node_input(value->producer, 0)->name);
}

static oxp_status put_drawn_node(excerpt_writer *w, json_at at, const oxp_node *node)
{
    put_node(at, "name", node);
    put_name(at, "op", node->op_type);
    buffer_clear(&w->text);
    drawing_caption(&w->text, node);
    put_buffer(at, "caption", &w->text);
    json_at inputs = put_array(at, "inputs"), outputs = put_array(at, "outputs");
    json_at weights = put_array(at, "weights");
    for (size_t i = 0; i < MIN(drawing_read_count(node), (size_t)MOST_EDGES); i++) {
        const oxp_value *value = drawing_read(node, i);
        if (value && (value->initializer || drawing_constant(value)))
            put_weight_names(weights, value);
        else if (value)
            OXP_TRY(put_tensor(w, inputs, value));
    }
    for (size_t i = 0; i < MIN(node->outputs.count, (size_t)MOST_EDGES); i++)
        if (node->outputs.items[i])
            OXP_TRY(put_tensor(w, outputs, node->outputs.items[i]));
    return OXP_OK;
}

static oxp_status take_node(void *context, oxp_node *node)
{
    excerpt_writer *w = context;
    return drawing_hides(node) ? OXP_OK : node_set_add(&w->set, &w->part->memory, node);
}

static oxp_status write_excerpt(excerpt_writer *w, json_at at, const char *key)
{
    excerpt *part = w->part;
    if (part->whole && part->whole->node_count <= MOST_WHOLE)
        OXP_TRY(graph_walk(part->whole->graph, take_node, w));
    OXP_TRY(node_set_add_around(&w->set, &part->memory, &part->centres, RADIUS, FAN));
    if (!w->set.nodes.count)
        return OXP_OK;
    at = put_object(at, key);
    json_at nodes = put_array(at, "nodes");
    w->tensors = put_array(at, "tensors");
    for (size_t i = 0; i < w->set.nodes.count; i++)
        OXP_TRY(put_drawn_node(w, put_object(nodes, NULL), w->set.nodes.items[i]));
    return OXP_OK;
}

void put_excerpt(json_at at, const char *key, excerpt *part)
{
    excerpt_writer w = {part};
    absorb(part, write_excerpt(&w, at, key));
    at.doc->failed |= part->failed;
    buffer_free(&w.text);
    arena_free(&part->memory);
    *part = (excerpt){0};
}

typedef struct label_index {
    str_map nodes;
    arena *memory;
} label_index;

static oxp_status index_node(void *context, oxp_node *node)
{
    label_index *index = context;
    return map_put(index->memory, &index->nodes, node_label(node), node);
}

static const oxp_node *first_reader(const oxp_value *value)
{
    return value && value->uses.count ? value->uses.items[0].node : NULL;
}

/* A weight, an input or an output is shown by a node that touches it. */
static const oxp_node *place_of(const json_t *change, const char *side, const label_index *index,
                                const oxp_model *model)
{
    const char *what = get_text(change, "what");
    str name = str_of(get_text(change, side));
    if (!name.size || strcmp(what, "metadata") == 0)
        return NULL;
    if (strcmp(what, "node") == 0)
        return map_get(&index->nodes, name);
    const oxp_value *value = graph_find_value(model->graph, name);
    if (value && value->producer && !drawing_hides(value->producer))
        return value->producer;
    const oxp_node *reader = first_reader(value);
    return reader && drawing_hides(reader) ? first_reader(node_output(reader, 0)) : reader;
}

static void put_changed_side(json_at graphs, const json_t *root, const char *side,
                             const oxp_model *model)
{
    excerpt part = {.whole = model};
    label_index index = {.memory = &part.memory};
    absorb(&part, graph_walk(model->graph, index_node, &index));
    /* New names may be many, and matter least. */
    for (int renamed = 0; renamed < 2; renamed++) {
        for (size_t i = 0; i < get_count(root, "changes"); i++) {
            const json_t *change = get_item(root, "changes", i);
            if (renamed == (strcmp(get_text(change, "kind"), "renamed") == 0))
                excerpt_centre_on(&part, place_of(change, side, &index, model));
        }
    }
    put_excerpt(graphs, side, &part);
}

oxp_status report_add_change_graphs(oxp_report *report, const oxp_model *a, const oxp_model *b)
{
    if (!get_count(report->root, "changes"))
        return OXP_OK;
    json_doc doc;
    json_at graphs = doc_start(&doc);
    put_changed_side(graphs, report->root, "a", a);
    put_changed_side(graphs, report->root, "b", b);
    return json_object_set_new(report->root, "graphs", doc_finish(&doc)) ? error_memory() : OXP_OK;
}
