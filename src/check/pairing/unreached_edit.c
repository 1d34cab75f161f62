#include "check/pairing/unreached_edit.h"

#include "check/pairing/twins.h"
#include "model/schema.h"

typedef struct region_side {
    const value_roles *roles;
    const window *nodes;
    const frame *values;
} region_side;

/* NULL for a value that depends on the inputs. */
static const oxp_tensor *constant_of(const region_side *side, const oxp_value *value)
{
    return roles_have(side->roles, value, ROLE_DATA | ROLE_SIZED) ? NULL
                                                                  : frame_get(side->values, value);
}

static bool same_constants(const region_side *sides, const oxp_node *ours, const oxp_node *theirs)
{
    for (size_t i = 0; i < ours->inputs.count; i++) {
        const oxp_tensor *own = constant_of(&sides[OURS], ours->inputs.items[i]),
                         *other = constant_of(&sides[THEIRS], theirs->inputs.items[i]);
        if (own && other && own->count == other->count && !tensors_close(own, other, 0))
            return false;
    }
    return true;
}

static const oxp_node *only_worker(const region_side *side)
{
    const oxp_node *found = NULL;
    for (size_t n = 0; n < side->nodes->count; n++) {
        const oxp_node *node = side->nodes->nodes[n];
        if (!roles_computes(side->roles, node) || node_only_views(node) ||
            value_behind_no_ops(node_output(node, 0), side->values) != node_output(node, 0))
            continue;
        if (found)
            return NULL;
        found = node;
    }
    return found;
}

/* Two thresholds differ only for what lies between them, which no number of draws need hit. */
static bool decides_otherwise(const region_side *sides)
{
    const oxp_node *ours = only_worker(&sides[OURS]), *theirs = only_worker(&sides[THEIRS]);
    return ours && theirs && ours->schema && theirs->schema &&
           ours->schema->row == theirs->schema->row && ours->inputs.count == theirs->inputs.count &&
           node_decides(ours, sides[OURS].values) && !node_is(ours, "Cast") &&
           !(nodes_spell_alike(ours, theirs) && same_constants(sides, ours, theirs));
}

static bool selects(const region_side *side)
{
    for (size_t n = 0; n < side->nodes->count; n++) {
        const oxp_node *node = side->nodes->nodes[n];
        bool gathers = node_among(node, "Gather GatherElements GatherND Compress") &&
                       roles_have(side->roles, node_input(node, 1), ROLE_DATA);
        if ((gathers || node_decides(node, side->values)) &&
            roles_have(side->roles, node_input(node, 0), ROLE_DATA))
            return true;
    }
    return false;
}

/* The fewest elements in which `own` differs from a constant of that side. */
static size_t fewest_changes(const region_side *side, const oxp_tensor *own)
{
    size_t fewest = own->count;
    for (size_t n = 0; n < side->nodes->count; n++) {
        const value_list *inputs = &side->nodes->nodes[n]->inputs;
        for (size_t i = 0; i < inputs->count; i++) {
            const oxp_tensor *other = constant_of(side, inputs->items[i]);
            if (tensor_holds_numbers(other) && other->count == own->count)
                fewest = MIN(fewest, tensor_distance_between(own, other).differing);
        }
    }
    return fewest;
}

static bool has_edited_constant(const region_side *sides)
{
    for (size_t n = 0; n < sides[OURS].nodes->count; n++) {
        const value_list *inputs = &sides[OURS].nodes->nodes[n]->inputs;
        for (size_t i = 0; i < inputs->count; i++) {
            const oxp_tensor *own = constant_of(&sides[OURS], inputs->items[i]);
            if (!tensor_holds_numbers(own) || !dtype_is_float(own->type))
                continue;
            size_t changes = fewest_changes(&sides[THEIRS], own);
            if (changes && 2 * changes < own->count)
                return true;
        }
    }
    return false;
}

bool regions_hide_an_edit(const region_pair *r)
{
    const pairing_policy *policy = r->s->policy;
    const region_side sides[] = {{&r->s->c->referee.roles, &r->nodes[OURS], &r->s->current},
                                 {&policy->other->roles, &r->nodes[THEIRS], policy->other_values}};
    return decides_otherwise(sides) || (selects(&sides[OURS]) && has_edited_constant(sides));
}
