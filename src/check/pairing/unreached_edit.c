#include "check/pairing/unreached_edit.h"

#include "check/pairing/twins.h"
#include "model/schema.h"
#include <math.h>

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

/* A factor that was folded into the leaves is on every one of them, so any probe tests it. */
static bool are_proportional(const oxp_attr *a, const oxp_attr *b)
{
    if (a->type != ATTR_FLOATS || b->type != ATTR_FLOATS || a->count != b->count)
        return attr_equal(a, b);
    size_t top = 0;
    for (size_t i = 0; i < a->count; i++)
        top = fabs(a->floats[i]) > fabs(a->floats[top]) ? i : top;
    for (size_t i = 0; i < a->count; i++) {
        double x = a->floats[i] * b->floats[top], y = b->floats[i] * a->floats[top];
        /* Each of the four numbers was rounded once. */
        if (fabs(x - y) > 4 * dtype_roundoff(DT_FLOAT32) * fabs(x))
            return false;
    }
    return true;
}

static bool same_trees(const oxp_node *ours, const oxp_node *theirs)
{
    for (size_t i = 0; i < ours->attrs.count; i++) {
        const oxp_attr *own = &ours->attrs.items[i];
        for (size_t k = 0; k < theirs->attrs.count; k++) {
            const oxp_attr *other = &theirs->attrs.items[k];
            if (!str_equal(own->name, other->name))
                continue;
            if (str_has_suffix(own->name, "_weights")
                    ? !are_proportional(own, other)
                    : str_starts_with(own->name, "nodes_") && !attr_equal(own, other))
                return false;
        }
    }
    return true;
}

/* Trees have more ways than probes can take, whatever else the regions hold. */
static bool has_edited_trees(const region_side *sides)
{
    for (size_t n = 0; n < sides[OURS].nodes->count; n++) {
        const oxp_node *ours = sides[OURS].nodes->nodes[n];
        bool met = false, same = false;
        for (size_t k = 0;
             str_starts_with(ours->op_type, "TreeEnsemble") && k < sides[THEIRS].nodes->count;
             k++) {
            const oxp_node *theirs = sides[THEIRS].nodes->nodes[k];
            bool alike = str_equal(ours->op_type, theirs->op_type);
            met |= alike;
            same |= alike && same_trees(ours, theirs);
        }
        if (met && !same)
            return true;
    }
    return false;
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
    return decides_otherwise(sides) || has_edited_trees(sides) ||
           (selects(&sides[OURS]) && has_edited_constant(sides));
}
