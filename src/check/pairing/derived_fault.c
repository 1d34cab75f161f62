/* Faults in what a model computes from sizes alone: causal masks, positions, scales. These are no
 * data, so the sweep pairs none of them, and a wrong one shows only at the node that reads it. */
#include "check/explain/contrast.h"
#include "check/explain/cure.h"
#include "check/pairing/twins.h"

enum {
    LONGEST_CHAIN = 64
};

static bool differs(const sweep *s, const oxp_value *ours, const oxp_value *theirs)
{
    const oxp_tensor *own = frame_get(&s->current, ours),
                     *other = frame_get(s->policy->other_values, theirs);
    return roles_have(&s->c->referee.roles, ours, ROLE_SIZED) && ours->graph == s->graph &&
           !roles_have(&s->policy->other->roles, theirs, ROLE_DATA) && own && other &&
           !node_has_trait(ours->producer, TRAIT_READS_SHAPE) && own->rank == other->rank &&
           tensor_gap(own, other) > sweep_same_gap(s);
}

/* Goes back through both models as long as the operators are the same and an input differs too. */
static void find_start(oxp_value **ours, const oxp_value **theirs, const sweep *s)
{
    for (size_t step = 0; step < LONGEST_CHAIN; step++) {
        const oxp_node *a = (*ours)->producer, *b = (*theirs)->producer;
        size_t slot = 0, count = b && str_equal(a->op_type, b->op_type)
                                     ? MIN(a->inputs.count, b->inputs.count)
                                     : 0;
        while (slot < count && !differs(s, a->inputs.items[slot], b->inputs.items[slot]))
            slot++;
        if (slot == count)
            return;
        *ours = (oxp_value *)value_behind_no_ops(a->inputs.items[slot], &s->current);
        *theirs = value_behind_no_ops(b->inputs.items[slot], s->policy->other_values);
    }
}

static oxp_status accuse(sweep *s, envelope *e, oxp_value *value, const oxp_value *theirs,
                         const judgement *j)
{
    checker *c = s->c;
    finding *f;
    frame wanted = {0};
    const oxp_tensor *right = frame_get(s->policy->other_values, theirs);
    window other = window_of_node(theirs->producer);
    OXP_TRY(
        checker_fault(&f, c, e, s->policy->blame, value, envelope_find(e, value)->right, right, j));
    f->reference_tensor = theirs->name;
    OXP_TRY(VEC_PUSH(&c->found->memory, &f->reference_nodes, theirs->producer));
    buffer text = {0};
    contrast_regions(&text, &(contrast_side){&e->window, &s->current, &c->referee.roles},
                     &(contrast_side){&other, s->policy->other_values, &s->policy->other->roles});
    cure found = {0};
    oxp_status status = text.size ? checker_append(c, f, "%s", buffer_text(&text)) : OXP_OK;
    buffer_free(&text);
    if (!status)
        status = frame_put(&wanted, value, right);
    if (!status)
        status = cure_search(&found, c, &(cure_goal){e, &wanted, &other});
    frame_clear(&wanted);
    OXP_TRY(status || !found.nodes.count ? status : cure_prescribe(c, f, &found));
    return findings_add_culprit(c->found, f);
}

oxp_status sweep_blame_sizes(bool *blamed, sweep *s, oxp_value *value, const oxp_value *theirs)
{
    if (!differs(s, value, theirs))
        return OXP_OK;
    value = (oxp_value *)value_behind_no_ops(value, &s->current);
    theirs = value_behind_no_ops(theirs, s->policy->other_values);
    find_start(&value, &theirs, s);
    /* Sizes for a Reshape may be spelled in many ways, and other nodes may share the work out
     * otherwise. So only a like node that gives the same shape is held to the same values. */
    const oxp_tensor *right = frame_get(s->policy->other_values, theirs);
    if (!theirs->producer || !str_equal(value->producer->op_type, theirs->producer->op_type) ||
        node_is(value->producer, "Concat") ||
        !same_structure(frame_get(&s->current, value), right) || pointer_get(&s->twin_of, value))
        return OXP_OK;
    envelope e = {&s->c->referee, s->policy->model, window_of_node(value->producer), &s->current};
    judgement j = {0};
    oxp_status status = envelope_add_targets(&e, &value, 1);
    if (!status)
        status = envelope_simulate(&e);
    if (!status)
        status = envelope_judge(&j, &e, value, right, NULL);
    bool wrong = !status && !judgement_passes(&j);
    if (wrong)
        status = accuse(s, &e, value, theirs, &j);
    judgement_free(&j);
    envelope_free(&e);
    if (status || !wrong)
        return status;
    *blamed = true;
    s->faults++;
    OXP_TRY(sweep_store(s, value, right));
    frame_drop(&s->current, value);
    OXP_TRY(frame_put(&s->paired, value, right));
    return pointer_put(&s->memory, &s->twin_of, value, theirs);
}
