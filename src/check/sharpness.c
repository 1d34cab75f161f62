#include "check/sharpness.h"

#include "check/limits/similarity.h"
#include <math.h>

/* Data that has nothing to do with a threshold lies within float32's rounding of it once in some
 * 100,000 decisions. One in a hundred, and more than a stray pair, is data that sits on it. */
enum {
    DECISIONS_A_FLIP = 100,
    FEWEST_FLIPS = 3,
};
/* Of an output's largest value: more than float32 networks drift by, a hundred times over. */
#define LARGE_ERROR 1e-3

void sharpness_limit(checker *c, const oxp_value *value, double sensitivity)
{
    /* Values that are equal can still differ by what their type does not hold. */
    sensitivity = fmax(sensitivity, dtype_roundoff(DT_FLOAT32));
    if (sensitivity > c->found->sensitivity && value->producer) {
        c->found->sensitivity = sensitivity;
        c->found->bluntest = findings_origin(c->found, value);
    }
}

/* Several tensors may show the same flips, so a node keeps the most that any of them shows. */
oxp_status sharpness_count_flips(check_findings *found, const flip_count *flips)
{
    flip_finding counted = {findings_origin(found, flips->node), flips->flipped, flips->decisions};
    for (size_t i = 0; i < found->flips.count; i++) {
        flip_finding *known = &found->flips.items[i];
        if (known->node == counted.node) {
            *known = counted.flipped > known->flipped ? counted : *known;
            return OXP_OK;
        }
    }
    return VEC_PUSH(&found->memory, &found->flips, counted);
}

static oxp_status accuse_flips(checker *c, const oxp_value *value, const flip_count *flips)
{
    finding *f;
    window alone = window_of_node(flips->node);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_PRECISION, value));
    OXP_TRY(checker_append(c, f,
                           "%zu of its %zu decisions fall the other way: its inputs lie on its "
                           "thresholds, to within the rounding of float32",
                           flips->flipped, flips->decisions));
    f->fix = "compute this node and those before it in float64, or move the thresholds off the "
             "values that the data takes";
    if (value->is_output)
        OXP_TRY(pointer_put(&c->sample.memory, &c->sample.disagrees, value,
                            "rounding makes too many decisions fall the other way"));
    return findings_add_culprit(c->found, f);
}

oxp_status sharpness_record(checker *c, const oxp_value *value, const judgement *j)
{
    if (!judgement_passes(j))
        return OXP_OK;
    sharpness_limit(c, value, j->sensitivity);
    const flip_count *flips = &j->flips;
    if (!flips->flipped || flips->node->graph->model != c->model)
        return OXP_OK;
    OXP_TRY(sharpness_count_flips(c->found, flips));
    bool too_many = flips->in_float32 >= FEWEST_FLIPS &&
                    flips->in_float32 * DECISIONS_A_FLIP > flips->decisions;
    return too_many && !c->sample.generated ? accuse_flips(c, value, flips) : OXP_OK;
}

static const char *cause_of(const checker *c, const output_finding *output)
{
    tensor_stats stats = tensor_statistics(output->candidate);
    double error = output->distance.max_abs, largest = fmax(fabs(stats.min), fabs(stats.max));
    bool large = error > LARGE_ERROR * largest || isinf(error);
    if (large && c->found->flips.count)
        return "decisions that fell the other way";
    if (c->found->arithmetic)
        return "the rounding of that arithmetic";
    if (c->sample.whole.coarse || c->referee.roles.quantised)
        return "the rounding of the file's lower precision";
    if (!large)
        return "rounding";
    return c->found->notes.count
               ? "the cause in the notes"
               : "rounding that this input magnifies: a fault as large would hide";
}

void sharpness_explain_outputs(checker *c)
{
    const fixed_tolerance *tolerance = &c->options->tolerance;
    if (!c->sample.shown || tolerance->close || tolerance->decimal)
        return;
    for (size_t i = 0; i < c->found->outputs.count; i++) {
        output_finding *output = &c->found->outputs.items[i];
        if (output->agrees && output->distance.max_abs > 0)
            output->cause = cause_of(c, output);
    }
}
