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

static bool holds_padding(const oxp_tensor *mask, double dropped)
{
    for (size_t i = 0; tensor_holds_numbers(mask) && mask->rank && i < mask->count; i++)
        if (tensor_double_at(mask, i) == dropped)
            return true;
    return false;
}

static bool confines(const checker *c, const oxp_value *input)
{
    const check_sample *sample = &c->sample;
    const oxp_tensor *mask = frame_own(&sample->inputs, input);
    double dropped = c->domains[input->id].low;
    bool pads = holds_padding(mask, dropped), compared = false;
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

oxp_status padding_find(mask_list *out, checker *c)
{
    input_options usual = {.given = c->options->varied_from};
    OXP_TRY(ARENA_NEW(&usual.domains, &c->sample.memory, c->model->value_count));
    frame made = {0};
    oxp_status status = inputs_make(&made, NULL, c->model, &usual, 0);
    frame_clear(&made);
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; !status && i < inputs->count; i++) {
        input_domain domain = usual.domains[inputs->items[i]->id];
        padded_mask mask = {frame_own(&c->sample.inputs, inputs->items[i]), domain.low};
        if (domain.kind == DOMAIN_MASK && holds_padding(mask.values, mask.dropped))
            status = VEC_PUSH(&c->sample.memory, out, mask);
    }
    return status;
}

oxp_status padding_overlay(oxp_tensor **out, const mask_list *masks, const oxp_tensor *theirs,
                           const oxp_tensor *ours)
{
    if (!tensor_holds_numbers(theirs) || !tensor_holds_numbers(ours) ||
        !shape_equal(theirs, ours)) {
        *out = tensor_ref(theirs);
        return OXP_OK;
    }
    OXP_TRY(tensor_new(out, NULL, theirs->type, FORM_WIDE, theirs->rank, theirs->dims));
    oxp_tensor *t = *out;
    tensor_read(t->data, theirs, 0, theirs->count);
    for (size_t m = 0; m < masks->count; m++) {
        for (size_t i = 0; i < t->count; i++) {
            if (!is_padding(masks->items[m].values, masks->items[m].dropped, t, i))
                continue;
            if (dtype_is_float(t->type))
                t->f[i] = tensor_double_at(ours, i);
            else
                t->i[i] = tensor_int_at(ours, i);
        }
    }
    return OXP_OK;
}
