#include "check/padding.h"

#include "check/limits/similarity.h"
#include <math.h>

/* Ten times what two right float32 networks drift apart by, or a few roundings of 16 bits. */
#define APART 2e-4
#define ROUNDOFFS_APART 16

static bool is_generated_mask(const checker *c, const oxp_value *input)
{
    const oxp_tensor *mask = frame_own(&c->sample.inputs, input);
    return mask && c->domains[input->id].kind == DOMAIN_MASK && mask->count &&
           (c->sample.witness || (c->sample.made_up && c->sample.made_up[input->id]));
}

/* An output's element is padding if its position is, or if all of its row is. */
static bool is_padding(const oxp_tensor *mask, double dropped, const oxp_tensor *output, size_t at)
{
    size_t width = (size_t)mask->dims[mask->rank - 1], rows = mask->count / width;
    if (!output->rank || (size_t)output->dims[0] != rows)
        return false;
    size_t row = at / (output->count / rows), kept = 0;
    /* Positions lie along the second axis, or along the third behind the heads. */
    for (int axis = 1; axis <= 2 && axis < output->rank; axis++)
        if ((size_t)output->dims[axis] == width && (axis == 1 || output->rank == 4))
            return tensor_double_at(mask,
                                    row * width + at / shape_span(output, axis + 1, output->rank) %
                                                      width) == dropped;
    for (size_t i = 0; i < width; i++)
        kept += tensor_double_at(mask, row * width + i) != dropped;
    return !kept;
}

static bool differs_elsewhere(const oxp_tensor *mask, double dropped, const oxp_tensor *a,
                              const oxp_tensor *b)
{
    if (!a || !b)
        return false;
    if (!tensor_holds_numbers(a) || !same_structure(a, b))
        return !tensor_equal(a, b);
    double share = fmax(APART, ROUNDOFFS_APART * dtype_roundoff(a->type)),
           small = fingerprint_of(b).small;
    for (size_t i = 0; i < a->count; i++) {
        double x = tensor_double_at(a, i), y = tensor_double_at(b, i);
        if (x != y && !(fabs(x - y) <= share * (fabs(y) + small)) &&
            !is_padding(mask, dropped, a, i))
            return true;
    }
    return false;
}

static bool confines(const checker *c, const oxp_value *input)
{
    const check_sample *sample = &c->sample;
    const oxp_tensor *mask = frame_own(&sample->inputs, input);
    double dropped = c->domains[input->id].low;
    bool pads = false, compared = false;
    for (size_t i = 0; mask->rank && i < mask->count; i++)
        pads |= tensor_double_at(mask, i) == dropped;
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; pads && i < outputs->count; i++) {
        const oxp_value *output = outputs->items[i];
        const oxp_tensor *deployed =
                             sample->simulated ? frame_own(&sample->candidate, output) : NULL,
                         *ours = frame_own(&sample->unrounded[0], output);
        compared |= deployed || ours;
        if (differs_elsewhere(mask, dropped, ours, frame_own(&sample->unrounded[1], output)) ||
            differs_elsewhere(mask, dropped, deployed,
                              envelope_find(&sample->whole, output)->right))
            return false;
    }
    return compared && !sample->stopped;
}

bool padding_confines(const checker *c)
{
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        if (is_generated_mask(c, inputs->items[i]) && confines(c, inputs->items[i]))
            return true;
    return false;
}

oxp_status padding_remove(frame *out, const checker *c)
{
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *given = frame_own(&c->sample.inputs, inputs->items[i]);
        if (!is_generated_mask(c, inputs->items[i])) {
            OXP_TRY(given ? frame_put(out, inputs->items[i], given) : OXP_OK);
            continue;
        }
        oxp_tensor *full;
        OXP_TRY(tensor_new(&full, NULL, given->type, FORM_WIDE, given->rank, given->dims));
        for (size_t k = 0; k < full->count; k++) {
            if (dtype_is_float(full->type))
                full->f[k] = c->domains[inputs->items[i]->id].high;
            else
                full->i[k] = (int64_t)c->domains[inputs->items[i]->id].high;
        }
        oxp_status status = frame_put(out, inputs->items[i], full);
        tensor_unref(full);
        OXP_TRY(status);
    }
    return OXP_OK;
}
