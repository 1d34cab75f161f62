#include "diff/differ.h"

typedef void (*graph_pass)(differ *d, graph_pair graphs);

static oxp_status prepare(differ *d)
{
    for (int side = 0; side < SIDES; side++) {
        const oxp_model *model = d->pairs.models[side];
        d->digesters[side].model = model;
        OXP_TRY(ARENA_NEW(&d->listings[side], d->memory, model->value_count));
        OXP_TRY(ARENA_NEW(&d->copied_reads[side], d->memory, model->value_count));
        OXP_TRY(ARENA_NEW(&d->node_changes[side], d->memory, model->node_count));
        OXP_TRY(ARENA_NEW(&d->visits[side], d->memory, model->node_count));
    }
    OXP_TRY(ARENA_NEW(&d->weights, d->memory, d->pairs.models[SIDE_A]->value_count));
    return ARENA_NEW(&d->likenesses, d->memory, d->pairs.models[SIDE_A]->node_count);
}

static void index_listings(differ *d, graph_pair graphs)
{
    for (int side = 0; side < SIDES; side++) {
        for (entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
            const entry_list *list = &graphs.of[side]->entries[kind];
            for (size_t i = 0; i < list->count; i++)
                if (list->items[i].value)
                    d->listings[side][list->items[i].value->id].sources[kind] =
                        list->items[i].source;
        }
    }
}

static void keep_only_weights(model_diff *out)
{
    size_t kept = 0;
    for (size_t i = 0; i < out->changes.count; i++) {
        diff_change *change = out->changes.items[i];
        change->joined = NULL;
        if (change->of_weights)
            out->changes.items[kept++] = change;
    }
    out->changes.count = kept;
}

static oxp_status compare(differ *d)
{
    static const graph_pass passes[] = {
        index_listings, list_unpaired_nodes,  compare_nodes, compare_interface,
        compare_stored, compare_declarations, compare_order, compare_graph_fields,
    };
    model_diff *out = d->out;
    OXP_TRY(prepare(d));
    OXP_TRY(measure_weights(d));
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        OXP_TRY(monitor_tick(out->options.watcher, "comparing", i, COUNT_OF(passes)));
        for (d->graph = 0; d->graph < d->pairs.graphs.count && !d->failed; d->graph++)
            passes[i](d, d->pairs.graphs.items[d->graph]);
    }
    d->graph = 0;
    compare_model_fields(d);
    if (d->digesters[SIDE_A].lacked_data || d->digesters[SIDE_B].lacked_data)
        add_unchecked(d, str_of("training_info or a function's default"),
                      "it holds a tensor whose external data was not read");
    measure_similarity(d);
    if (out->options.scope == SCOPE_WEIGHTS_ONLY)
        keep_only_weights(out);
    fold_changes(d);

    out->equivalent = !out->unchecked.count;
    for (size_t i = 0; i < out->changes.count; i++)
        out->equivalent &= out->changes.items[i]->cosmetic;
    out->identical = out->equivalent && !out->changes.count;
    return d->failed ? error_memory() : OXP_OK;
}

oxp_status diff_models(model_diff *out, arena *memory, const oxp_model *a, const oxp_model *b,
                       const diff_options *options)
{
    *out = (model_diff){.options = *options};
    differ d = {.out = out, .memory = memory};
    oxp_status status = align_models(&d.pairs, memory, a, b, options->watcher);
    if (!status)
        status = compare(&d);
    buffer_free(&d.text);
    return status;
}
