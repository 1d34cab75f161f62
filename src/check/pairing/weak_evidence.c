/* Tensors whose agreement says little of the nodes before them: two classifiers may differ in every
 * layer and pick the same label, and a saturated Sigmoid gives 1 for anything. */
#include "check/pairing/sweep.h"

enum {
    ENOUGH_LABELS = 32 /* that vary, and all agree: no longer luck */
};

/* Whether both last nodes do the same to scores that are not the same. */
static bool hides_difference(const sweep *s, const oxp_node *ours, const oxp_node *theirs,
                             size_t slot)
{
    const oxp_value *input = node_input(ours, slot), *other = node_input(theirs, slot);
    const oxp_tensor *own = input ? frame_own(&s->current, input) : NULL;
    const catalog_entry *entry = other ? pointer_get(&s->policy->catalog->by_value, other) : NULL;
    return own && entry && !entry->paired && tensor_holds_numbers(own) &&
           !tensor_tells_little(own) && same_structure(own, entry->tensor) &&
           tensor_gap(own, entry->tensor) > sweep_widest_gap(s);
}

oxp_status sweep_doubt_weak_evidence(bool *resynced, sweep *s, oxp_value *value,
                                     const catalog_entry *entry)
{
    const oxp_node *ours = value->producer;
    const oxp_tensor *own = frame_get(&s->current, value);
    *resynced = false;
    if (s->depth[ours->order] < 2 || roles_have(&s->c->referee.roles, value, ROLE_QUANTISED) ||
        !tensor_tells_little(own))
        return OXP_OK;
    OXP_TRY(sweep_resync(resynced, s, value, true));
    if (*resynced || !entry->node || !str_equal(ours->op_type, entry->node->op_type) ||
        (own->count >= ENOUGH_LABELS && !tensor_is_uniform(own)))
        return OXP_OK;
    for (size_t i = 0; i < ours->inputs.count; i++)
        if (hides_difference(s, ours, entry->node, i))
            return coverage_unchecked(s->c->found, ours->inputs.items[i]->producer,
                                      "its result is not the reference's \"%.*s\", and \"%.*s\" "
                                      "after it agrees, but holds "
                                      "too little to tell by: compare the models cut before %.*s",
                                      STR_ARG(node_input(entry->node, i)->name),
                                      STR_ARG(value->name), STR_ARG(node_label(ours)));
    return OXP_OK;
}
