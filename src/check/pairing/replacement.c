#include "check/pairing/replacement.h"

#include <string.h>

static region_port_pair port_of(const oxp_value *ours, const oxp_value *theirs,
                                const oxp_tensor *given, const oxp_tensor *taken)
{
    region_port_pair port = {ours, theirs, -1};
    if (given && taken && given->count == taken->count && !shape_equal(given, taken)) {
        port.rank = taken->rank;
        memcpy(port.dims, taken->dims, (size_t)taken->rank * sizeof *port.dims);
    }
    return port;
}

static region_port_pair result_of(const sweep *s, const oxp_value *ours, const catalog_entry *entry)
{
    return port_of(ours, entry->value, ours->is_output ? NULL : entry->tensor,
                   frame_get(&s->current, ours));
}

/* The earliest, since a later one may lie behind the culprit. */
static const sweep_pair *pair_with(const sweep *s, const oxp_value *theirs)
{
    for (size_t i = 0; i < s->pairs.count; i++)
        if (s->pairs.items[i]->entry->value == theirs)
            return s->pairs.items[i];
    return NULL;
}

oxp_status replacement_find(finding *f, const sweep *s, const window *theirs,
                            const catalog_entry *entry)
{
    check_findings *found = s->c->found;
    if (!theirs->count || !f->tensor || s->graph->parent || theirs->graph->parent ||
        found->origins[0] || found->origins[1])
        return OXP_OK;
    reference_region region = {*theirs};
    value_list inputs = {0};
    OXP_TRY(window_inputs(&inputs, &found->memory, theirs));
    for (size_t i = 0; i < inputs.count; i++) {
        const sweep_pair *pair = pair_with(s, inputs.items[i]);
        if (!pair && !inputs.items[i]->initializer)
            return OXP_OK;
        if (pair)
            OXP_TRY(VEC_PUSH(
                &found->memory, &region.inputs,
                port_of(pair->value, inputs.items[i], pair->adopted, pair->entry->tensor)));
    }
    region.result = entry->value ? result_of(s, f->tensor, entry)
                                 : (region_port_pair){.theirs = node_output(entry->node, 0)};
    region.nodes.nodes =
        arena_copy(&found->memory, theirs->nodes, theirs->count * sizeof *theirs->nodes);
    f->replacement = region;
    return region.nodes.nodes ? OXP_OK : error_memory();
}

void replacement_complete(finding *f, const sweep *s)
{
    reference_region *region = &f->replacement;
    if (!region->nodes.count || region->result.ours)
        return;
    const sweep_pair *pair = pair_with(s, region->result.theirs);
    if (pair)
        region->result = result_of(s, pair->value, pair->entry);
    else
        region->nodes.count = 0;
}
