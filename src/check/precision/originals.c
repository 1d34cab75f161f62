#include "check/precision/originals.h"

#include <math.h>

static const oxp_tensor *weight_at(const referee *model, const frame *values, const oxp_node *node,
                                   size_t slot)
{
    const oxp_value *value = node_input(node, slot);
    const oxp_tensor *weight = frame_get(values, value);
    bool is_weight = tensor_holds_numbers(weight) && dtype_is_float(weight->type) &&
                     !roles_have(&model->roles, value, ROLE_DATA);
    return is_weight ? weight : NULL;
}

/* The normalisation's four parameters follow its input. */
static void fold(oxp_tensor *weight, oxp_tensor *bias, const oxp_tensor *old_bias,
                 const oxp_tensor *const *norm, double epsilon)
{
    size_t filter = weight->count / bias->count;
    for (size_t channel = 0; channel < bias->count; channel++) {
        double gain =
            tensor_double_at(norm[0], channel) / sqrt(tensor_double_at(norm[3], channel) + epsilon);
        double before = old_bias ? tensor_double_at(old_bias, channel) : 0;
        bias->f[channel] = (before - tensor_double_at(norm[2], channel)) * gain +
                           tensor_double_at(norm[1], channel);
        for (size_t i = channel * filter; i < (channel + 1) * filter; i++)
            weight->f[i] *= gain;
    }
    dtype_round_all(weight->type, weight->f, weight->count);
    dtype_round_all(bias->type, bias->f, bias->count);
}

static oxp_status add_folded(tensor_catalog *out, const referee *model, const frame *values,
                             const oxp_node *node)
{
    const oxp_value *input = node_is(node, "BatchNormalization") ? node_input(node, 0) : NULL;
    const oxp_node *conv = input && node_is(input->producer, "Conv") ? input->producer : NULL;
    const oxp_tensor *old = conv ? weight_at(model, values, conv, 1) : NULL, *norm[4];
    if (!old || !old->count)
        return OXP_OK;
    for (size_t i = 0; i < COUNT_OF(norm); i++) {
        norm[i] = weight_at(model, values, node, i + 1);
        if (!norm[i] || norm[i]->count != (size_t)old->dims[0])
            return OXP_OK;
    }
    oxp_tensor *weight = NULL, *bias = NULL;
    catalog_entry *entry;
    oxp_status status = tensor_new(&weight, NULL, old->type, FORM_WIDE, old->rank, old->dims);
    if (!status)
        status = tensor_new(&bias, NULL, old->type, FORM_WIDE, 1, old->dims);
    if (!status) {
        tensor_read_doubles(weight->f, old, 0, old->count);
        fold(weight, bias, weight_at(model, values, conv, 2), norm,
             node_float(node, "epsilon", 1e-5));
        status = catalog_add(&entry, out, node_label(node), weight);
    }
    if (!status)
        status = catalog_add(&entry, out, node_label(node), bias);
    tensor_unref(weight);
    tensor_unref(bias);
    return status;
}

oxp_status originals_collect(tensor_catalog *out, const referee *model, const frame *values)
{
    const node_list *nodes = &model->roles.model->graph->nodes;
    for (size_t n = 0; n < nodes->count; n++) {
        const oxp_node *node = nodes->items[n];
        OXP_TRY(add_folded(out, model, values, node));
        for (size_t i = 0; i < node->inputs.count; i++) {
            const oxp_tensor *weight = weight_at(model, values, node, i);
            oxp_value *value = node->inputs.items[i];
            if (!weight || pointer_get(&out->by_value, value))
                continue;
            catalog_entry *entry;
            OXP_TRY(catalog_add(&entry, out, value->name, weight));
            OXP_TRY(catalog_place(out, entry, NULL, value));
        }
    }
    return OXP_OK;
}

/* The sum of the squared distances, in steps; infinite if any is more than one step. */
static double distance_in_steps(const oxp_tensor *rounded, const oxp_tensor *steps,
                                const oxp_tensor *original, bool turned)
{
    double sum = 0, slack = 4 * dtype_roundoff(rounded->type);
    size_t rows = turned ? (size_t)rounded->dims[0] : 1, columns = rounded->count / rows;
    for (size_t row = 0, i = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column++, i++) {
            double weight = tensor_double_at(original, column * rows + row);
            double away = fabs(rounded->f[i] - weight) / (fabs(steps->f[i]) + slack * fabs(weight));
            if (!(away <= 1))
                return INFINITY;
            sum += away * away;
        }
    }
    return sum;
}

oxp_status originals_find(oxp_tensor **out, const tensor_catalog *originals,
                          const oxp_tensor *rounded, const oxp_tensor *steps)
{
    const catalog_list *alike = catalog_of_count(originals, rounded->count);
    const oxp_tensor *best = NULL;
    bool best_is_turned = false;
    double least = INFINITY;
    for (size_t i = 0; alike && i < 2 * alike->count; i++) {
        /* A Gemm's weight is turned when the node becomes a MatMul. */
        const oxp_tensor *original = alike->items[i / 2]->tensor;
        bool turned = i % 2;
        if (turned &&
            !(rounded->rank == 2 && original->rank == 2 && original->dims[0] == rounded->dims[1]))
            continue;
        double distance = distance_in_steps(rounded, steps, original, turned);
        if (distance < least) {
            least = distance;
            best = original;
            best_is_turned = turned;
        }
    }
    *out = NULL;
    if (!best)
        return OXP_OK;
    oxp_tensor *shaped;
    OXP_TRY(best_is_turned ? tensor_transposed(&shaped, best, (const int[]){1, 0})
                           : tensor_reshaped(&shaped, best, rounded->rank, rounded->dims));
    oxp_status status = tensor_convert(out, shaped, rounded->type);
    tensor_unref(shaped);
    return status;
}

typedef struct grid_list {
    const value_roles *roles;
    tensor_catalog constants;
} grid_list;

/* Zero points are left out: unrelated quantisations share them. */
static oxp_status add_grids(void *context, oxp_node *node)
{
    grid_list *list = context;
    bool quantised = node_has_trait(node, TRAIT_QUANTISES);
    for (size_t i = 0; i < node->inputs.count; i++)
        quantised |= roles_have(list->roles, node->inputs.items[i], ROLE_QUANTISED);
    for (size_t i = 0; quantised && i < node->inputs.count; i++) {
        oxp_value *value = node->inputs.items[i];
        const oxp_tensor *constant = value ? value_constant(value) : NULL;
        if (!constant || !tensor_holds_numbers(constant) ||
            pointer_get(&list->constants.by_value, value) ||
            !(dtype_is_float(constant->type) || roles_have(list->roles, value, ROLE_QUANTISED)))
            continue;
        catalog_entry *entry;
        OXP_TRY(catalog_add(&entry, &list->constants, value->name, constant));
        OXP_TRY(catalog_place(&list->constants, entry, NULL, value));
    }
    return OXP_OK;
}

static bool mostly_among(const tensor_catalog *some, const tensor_catalog *others)
{
    size_t found = 0;
    for (size_t i = 0; i < some->entries.count; i++)
        found += catalog_find_equal(others, some->entries.items[i]->tensor) != NULL;
    return found && 4 * found >= 3 * some->entries.count;
}

oxp_status originals_share_grids(bool *out, const referee *ours, const referee *theirs)
{
    *out = false;
    if (!ours->roles.quantised || !theirs->roles.quantised)
        return OXP_OK;
    grid_list a = {&ours->roles}, b = {&theirs->roles};
    oxp_status status = graph_walk(ours->roles.model->graph, add_grids, &a);
    if (!status)
        status = graph_walk(theirs->roles.model->graph, add_grids, &b);
    *out = !status && mostly_among(&a.constants, &b.constants) &&
           mostly_among(&b.constants, &a.constants);
    catalog_release(&a.constants);
    catalog_release(&b.constants);
    return status;
}
