/* Cures for a file that computes something else than it should. */
#include "fix/attempt.h"

#include "edit/steps.h"
#include "fix/respell.h"
#include "model/traits.h"

static oxp_status apply_edit(attempt *a)
{
    const finding *f = a->culprit;
    if (!(a->made = f->remedy.edit.count > 0))
        return OXP_OK;
    OXP_TRY(a->edit(a->surgery->e, &f->remedy));
    return changes_add(a->log, &f->nodes, "%s", f->fix ? f->fix : f->detail);
}

/* The reference's constant for an input, if its elements are others. */
static const oxp_tensor *other_weight(const oxp_node *ours, const oxp_node *theirs, size_t slot)
{
    const oxp_value *x = node_input(ours, slot), *y = node_input(theirs, slot);
    const oxp_tensor *own = x ? value_constant(x) : NULL, *other = y ? value_constant(y) : NULL;
    bool alike = own && other && shape_equal(own, other) && dtype_is_float(own->type) &&
                 dtype_is_float(other->type);
    return alike && tensor_distance_between(own, other).max_abs != 0 ? other : NULL;
}

static oxp_status take_weight(attempt *a, const oxp_node *ours, size_t slot,
                              const oxp_tensor *other)
{
    oxp_editor *e = a->surgery->e;
    oxp_node *node = surgery_node(a->surgery, ours);
    oxp_value *old = node_input(node, slot);
    oxp_tensor *typed;
    OXP_TRY(tensor_convert(&typed, other, value_constant(old)->type));
    composer c = {e, node->graph, old->name};
    if (editor_count_uses(old) == 1) {
        c.status = edit_set_constant(e, old, typed);
    } else {
        oxp_value *own = compose_constant(&c, typed);
        c.status = c.status ? c.status : editor_connect(e, node, slot, own);
    }
    tensor_unref(typed);
    OXP_TRY(c.status);
    a->made = true;
    return changes_add(a->log, &(node_list){(oxp_node **)&ours, 1},
                       "took the reference's values for \"%.*s\"", STR_ARG(old->name));
}

static oxp_status take_weights(attempt *a)
{
    const node_list *ours = &a->culprit->nodes, *theirs = &a->culprit->reference_nodes;
    for (size_t n = 0; ours->count == theirs->count && n < ours->count; n++) {
        const oxp_node *node = ours->items[n];
        if (node->graph->function || !str_equal(node->op_type, theirs->items[n]->op_type))
            continue;
        for (size_t slot = 0; slot < node->inputs.count; slot++) {
            const oxp_tensor *other = other_weight(node, theirs->items[n], slot);
            OXP_TRY(other ? take_weight(a, node, slot, other) : OXP_OK);
        }
    }
    return OXP_OK;
}

static oxp_value *in_shape(composer *c, oxp_value *value, const region_port_pair *port)
{
    return port->rank < 0
               ? value
               : compose(c, "Reshape", value, compose_ints(c, port->dims, (size_t)port->rank));
}

static oxp_status take_region(attempt *a)
{
    const reference_region *region = &a->culprit->replacement;
    surgery *s = a->surgery;
    if (!region->nodes.count)
        return OXP_OK;
    oxp_value **copies, *result = surgery_value(s, region->result.ours);
    OXP_TRY(ARENA_NEW(&copies, EDITOR_MEMORY(s->e), region->nodes.graph->model->value_count));
    composer c = {s->e, s->e->model->graph, result->name};
    for (const region_port_pair *port = region->inputs.items;
         port && port < region->inputs.items + region->inputs.count; port++)
        copies[port->theirs->id] = in_shape(&c, surgery_value(s, port->ours), port);
    OXP_TRY(c.status);
    OXP_TRY(edit_graft(copies, s->e, &region->nodes));
    oxp_value *made = in_shape(&c, copies[region->result.theirs->id], &region->result);
    OXP_TRY(c.status);
    OXP_TRY(surgery_replace(s, result, made));
    a->made = true;
    return changes_add(a->log, &a->culprit->nodes, "took the reference's nodes for \"%.*s\"",
                       STR_ARG(result->name));
}

/* The runtime may refuse what the edit gives, as ONNX Runtime does SAME with dilations. */
static oxp_status edit_and_respell(attempt *a, size_t rewrite_number)
{
    const node_list *nodes = &a->culprit->nodes;
    if (nodes->count != 1 || !node_among(nodes->items[0], rewrites[rewrite_number].operators))
        return OXP_OK;
    OXP_TRY(apply_edit(a));
    return a->made ? attempt_rewrite(a, rewrite_number, true) : OXP_OK;
}

oxp_status attempt_file_cure(attempt *a)
{
    static oxp_status (*const ways[])(attempt *) = {apply_edit, take_weights, take_region};
    for (; a->way < COUNT_OF(ways) + rewrite_count; a->way++) {
        OXP_TRY(a->way < COUNT_OF(ways) ? ways[a->way](a)
                                        : edit_and_respell(a, a->way - COUNT_OF(ways)));
        if (a->made)
            break;
    }
    return OXP_OK;
}
