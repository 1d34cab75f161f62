#include "check/sources/saved.h"

#include "check/interface.h"
#include "io/tensor_file.h"

#define NO_OUTPUT "this saved tensor is no output of the model"

static bool differ_only_in_ones(const oxp_tensor *a, const oxp_tensor *b)
{
    int i = 0, k = 0;
    for (;; i++, k++) {
        while (i < a->rank && a->dims[i] == 1)
            i++;
        while (k < b->rank && b->dims[k] == 1)
            k++;
        if (i == a->rank || k == b->rank || a->dims[i] != b->dims[k])
            return i == a->rank && k == b->rank;
    }
}

/* The column of each of a map's keys: its place among the labels of the ZipMap. */
static size_t column_of(const oxp_node *zip, const oxp_tensor *keys, size_t at)
{
    bool named = keys->type == DT_STRING;
    const oxp_attr *labels = named ? node_typed_attr(zip, "classlabels_strings", ATTR_STRINGS)
                                   : node_typed_attr(zip, "classlabels_int64s", ATTR_INTS);
    for (size_t i = 0; labels && i < MIN(labels->count, keys->count); i++)
        if (named ? str_equal(labels->strings[i], keys->s[at])
                  : labels->ints[i] == tensor_int_at(keys, at))
            return i;
    return at;
}

static oxp_status row_as_map(oxp_tensor **out, const oxp_tensor *table, size_t row,
                             const oxp_tensor *like, const size_t *columns)
{
    const oxp_tensor *keys = like->items[0];
    oxp_tensor *values;
    OXP_TRY(tensor_new(&values, NULL, table->type, FORM_WIDE, keys->rank, keys->dims));
    for (size_t i = 0; i < keys->count; i++)
        values->f[i] = tensor_double_at(table, row * keys->count + columns[i]);
    oxp_status status =
        tensor_container(out, KIND_MAP, like->type, (const oxp_tensor *[]){keys, values}, 2);
    tensor_unref(values);
    return status;
}

/* A ZipMap gives a map from label to probability for each row, where a framework gives a table. */
static bool is_table_for(const oxp_tensor *saved, const oxp_tensor *own)
{
    return tensor_holds_numbers(saved) && dtype_is_float(saved->type) && saved->rank &&
           own->kind == KIND_SEQUENCE && own->count && own->items[0]->kind == KIND_MAP &&
           (size_t)saved->dims[saved->rank - 1] == own->items[0]->items[0]->count &&
           saved->count == own->count * own->items[0]->items[0]->count;
}

static oxp_status expect_maps(checker *c, const oxp_value *output, const oxp_tensor *table,
                              const oxp_tensor *own)
{
    const oxp_node *zip = output->producer;
    while (node_is(zip, "Identity"))
        zip = node_input(zip, 0)->producer;
    const oxp_tensor *keys = own->items[0]->items[0];
    oxp_tensor **maps, *sequence = NULL;
    size_t *columns;
    OXP_TRY(ARENA_NEW(&maps, &c->sample.memory, own->count));
    OXP_TRY(ARENA_NEW(&columns, &c->sample.memory, keys->count));
    for (size_t i = 0; i < keys->count; i++)
        columns[i] = zip ? column_of(zip, keys, i) : i;
    oxp_status status = OXP_OK;
    for (size_t row = 0; !status && row < own->count; row++)
        status = row_as_map(&maps[row], table, row, own->items[0], columns);
    if (!status)
        status = tensor_container(&sequence, KIND_SEQUENCE, own->type,
                                  (const oxp_tensor *const *)maps, own->count);
    if (!status)
        status = frame_put(&c->sample.expected, output, sequence);
    tensor_unref(sequence);
    for (size_t row = 0; row < own->count; row++)
        tensor_unref(maps[row]);
    return status;
}

static oxp_status expect(checker *c, const oxp_value *output, const oxp_tensor *saved)
{
    const oxp_tensor *own = envelope_find(&c->sample.whole, output)->right;
    if (is_table_for(saved, own))
        return expect_maps(c, output, saved, own);
    bool tensors = saved->kind == KIND_TENSOR && own->kind == KIND_TENSOR;
    if (!tensors || saved->type != DT_UNKNOWN) {
        if (tensors && c->options->interface != INTERFACE_LOOSE && !shape_equal(saved, own) &&
            differ_only_in_ones(saved, own))
            OXP_TRY(findings_note(
                c->found, NULL,
                "if the axes of size 1 were dropped when \"%.*s\" "
                "was saved, save it as the framework gave it, or add --interface loose",
                STR_ARG(output->name)));
        if (tensors && saved->type != own->type &&
            !(dtype_is_float(saved->type) && dtype_is_float(own->type)))
            OXP_TRY(interface_changed(c, output->name, "this output is %s, and was saved as %s",
                                      dtype_name(own->type), dtype_name(saved->type)));
        oxp_tensor *fitted;
        OXP_TRY(interface_fit(&fitted, c, output, own, saved));
        oxp_status status = frame_put(&c->sample.expected, output, fitted);
        tensor_unref(fitted);
        return status;
    }
    oxp_tensor *typed;
    OXP_TRY(error_context(tensor_from_raw(&typed, saved, own->type, own->rank, own->dims), "%s",
                          c->options->against_name));
    oxp_status status = frame_put(&c->sample.expected, output, typed);
    tensor_unref(typed);
    return status;
}

static oxp_status refuse(const checker *c)
{
    const value_list *outputs = &c->model->graph->outputs;
    const oxp_tensors *saved = c->options->saved;
    buffer text = {0};
    buffer_printf(&text, "%s holds none of the model's outputs (", c->options->against_name);
    for (size_t i = 0; i < MIN(outputs->count, 8); i++)
        buffer_printf(&text, "%s%.*s", i ? ", " : "", STR_ARG(outputs->items[i]->name));
    buffer_printf(&text, "), and its %zu tensor%s cannot be paired by position or shape",
                  saved->entries.count, saved->entries.count == 1 ? "" : "s");
    oxp_status error = error_new(OXP_E_ARGUMENT, "%s", buffer_text(&text));
    buffer_free(&text);
    return error;
}

typedef VEC(const named_tensor *) saved_list;

/* The one tensor of `spare` that has the output's shape, if no other open output has it too. */
static const named_tensor *only_fit(const checker *c, const saved_list *spare,
                                    const value_list *open, const oxp_value *output)
{
    const oxp_tensor *own = envelope_find(&c->sample.whole, output)->right;
    const named_tensor *fit = NULL;
    size_t alike = 0;
    for (size_t i = 0; i < open->count; i++)
        alike += same_structure(envelope_find(&c->sample.whole, open->items[i])->right, own);
    for (size_t i = 0; i < spare->count; i++) {
        if (same_structure(spare->items[i]->tensor, own) ||
            is_table_for(spare->items[i]->tensor, own)) {
            alike += fit != NULL;
            fit = spare->items[i];
        }
    }
    return alike == 1 ? fit : NULL;
}

oxp_status saved_pair_outputs(checker *c)
{
    const oxp_graph *graph = c->model->graph;
    const oxp_tensors *saved = c->options->saved;
    value_list open = {0};
    saved_list spare = {0};
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const oxp_tensor *named = tensor_set_find(saved, graph->outputs.items[i]->name);
        OXP_TRY(named ? expect(c, graph->outputs.items[i], named)
                      : VEC_PUSH(&c->sample.memory, &open, graph->outputs.items[i]));
    }
    for (size_t i = 0; i < saved->entries.count; i++) {
        const named_tensor *entry = &saved->entries.items[i];
        const oxp_value *named = entry->name.size ? graph_find_value(graph, entry->name) : NULL;
        if (!named)
            OXP_TRY(VEC_PUSH(&c->sample.memory, &spare, entry));
        else if (named->producer && !named->is_output && !named->uses.count)
            OXP_TRY(interface_changed(c, entry->name, NO_OUTPUT));
    }
    bool renamed = false;
    pointer_map used = {0};
    size_t unused = spare.count;
    for (size_t i = 0; i < open.count; i++) {
        const named_tensor *entry =
            open.count == spare.count ? spare.items[i] : only_fit(c, &spare, &open, open.items[i]);
        if (entry) {
            OXP_TRY(expect(c, open.items[i], entry->tensor));
            OXP_TRY(pointer_put(&c->sample.memory, &used, entry, entry));
        }
        unused -= entry && unused;
        renamed |= entry && (entry->name.size || open.count != spare.count);
    }
    for (size_t i = 0; i < spare.count; i++)
        if (!pointer_get(&used, spare.items[i]))
            OXP_TRY(interface_changed(c, spare.items[i]->name, NO_OUTPUT));
    if (renamed)
        OXP_TRY(findings_note(
            c->found, NULL, "the outputs have other names in %s, and were paired by %s",
            c->options->against_name, open.count == spare.count ? "position" : "shape"));
    if (unused)
        OXP_TRY(findings_note(c->found, NULL, "%zu of the tensors in %s are no output of the model",
                              unused, c->options->against_name));
    return c->sample.expected.count ? OXP_OK : refuse(c);
}

/* A saved tensor that bears the name of one inside the model. */
static oxp_value *inner_value(const checker *c, const named_tensor *entry)
{
    oxp_value *value = entry->name.size ? graph_find_value(c->model->graph, entry->name) : NULL;
    return value && value->producer && !value->is_output && entry->tensor->type != DT_UNKNOWN
               ? value
               : NULL;
}

bool saved_has_steps(const checker *c)
{
    for (size_t i = 0; i < c->options->saved->entries.count; i++)
        if (inner_value(c, &c->options->saved->entries.items[i]))
            return true;
    return c->options->steps != NULL;
}

oxp_status saved_fill_catalog(const pairing_policy *policy, const frame *wanted)
{
    const checker *c = policy->c;
    const oxp_tensors *steps = c->options->steps, *saved = c->options->saved;
    tensor_catalog *catalog = policy->catalog;
    catalog_entry *entry;
    for (size_t i = 0; steps && i < steps->entries.count; i++)
        OXP_TRY(catalog_add(&entry, catalog, steps->entries.items[i].name,
                            steps->entries.items[i].tensor));
    for (size_t i = 0; i < saved->entries.count; i++) {
        const oxp_value *value = inner_value(c, &saved->entries.items[i]);
        if (!value)
            continue;
        OXP_TRY(catalog_add(&entry, catalog, value->name, saved->entries.items[i].tensor));
        OXP_TRY(catalog_tie(catalog, value, entry));
    }
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_tensor *tensor = frame_own(wanted, outputs->items[i]);
        if (!tensor)
            continue;
        /* The step that gave an output knows more of it than the output's own name does. */
        entry = catalog_find_equal(catalog, tensor);
        if (!entry)
            OXP_TRY(catalog_add(&entry, catalog, outputs->items[i]->name, tensor));
        OXP_TRY(catalog_tie(catalog, outputs->items[i], entry));
    }
    return OXP_OK;
}
