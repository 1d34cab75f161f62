/* The same elements pair in any shape, so a Reshape to a frozen size shows only further on. A
 * framework's steps tell what shape it should have given. */
#include "check/pairing/sweep.h"

enum {
    FARTHEST = 32, /* nodes between the Reshape and where it shows */
    NEARBY = 8,    /* entries of its size, before and after its pair */
};

/* The step with this result's elements and rank in other sizes, unless one has its very shape. */
static catalog_entry *true_shape(const sweep *s, const sweep_pair *pair)
{
    const oxp_tensor *own = frame_get(&s->current, pair->value);
    const catalog_list *alike = catalog_of_count(s->policy->catalog, own->count);
    size_t at = alike ? entries_after(alike, pair->entry->order) : 0;
    catalog_entry *found = NULL;
    for (size_t i = at - MIN(at, NEARBY); alike && i < MIN(at + NEARBY, alike->count); i++) {
        catalog_entry *entry = alike->items[i];
        if (entry->tensor->rank != own->rank || tensor_gap(own, entry->tensor) != 0)
            continue;
        if (shape_equal(own, entry->tensor))
            return NULL;
        found = entry;
    }
    return found;
}

static oxp_value *first_data_input(const sweep *s, const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++)
        if (roles_have(&s->c->referee.roles, node->inputs.items[i], ROLE_DATA))
            return node->inputs.items[i];
    return NULL;
}

oxp_status sweep_find_wrong_reshape(bool *found, sweep *s, const oxp_node *node)
{
    sweep_pair *path[FARTHEST], *joined;
    size_t count = 0;
    *found = false;
    for (size_t n = 0; s->policy->lists_steps && n < FARTHEST; n++) {
        const oxp_value *value = first_data_input(s, node);
        if (!value || !value->producer || value->graph != s->graph)
            break;
        node = value->producer;
        sweep_pair *pair = sweep_pair_of(s, value);
        if (!pair)
            continue;
        const oxp_tensor *own = frame_get(&s->current, value);
        catalog_entry *theirs = node_is(node, "Reshape") ? true_shape(s, pair) : NULL;
        if (theirs && !pair->culprit) {
            *found = true;
            for (size_t i = 0; i < count; i++)
                OXP_TRY(sweep_join(&joined, s, path[i]->value, path[i]->entry, false));
            return sweep_accuse_view(s, pair, theirs);
        }
        if (pair->culprit || shape_equal(own, pair->entry->tensor))
            break;
        path[count++] = pair;
    }
    return OXP_OK;
}
