#include "check/tolerance.h"

#include <math.h>
#include <string.h>

bool tolerance_given(const fixed_tolerance *tolerance)
{
    return tolerance->close || tolerance->decimal;
}

static bool tolerates(const fixed_tolerance *tolerance, double got, double wanted)
{
    if (!isfinite(got) || !isfinite(wanted))
        return got == wanted || (isnan(got) && isnan(wanted));
    double error = fabs(got - wanted);
    return (!tolerance->close || error <= tolerance->atol + tolerance->rtol * fabs(wanted)) &&
           (!tolerance->decimal || error < 1.5 * pow(10, -tolerance->decimals));
}

static size_t count_outside(const fixed_tolerance *tolerance, const oxp_tensor *got,
                            const oxp_tensor *wanted)
{
    size_t outside = 0;
    if (got->kind != KIND_TENSOR) {
        for (size_t i = 0; i < got->count; i++)
            outside += count_outside(tolerance, got->items[i], wanted->items[i]);
        return outside;
    }
    for (size_t i = 0; i < got->count; i++) {
        if (got->type == DT_STRING) {
            outside += !str_equal(got->s[i], wanted->s[i]);
        } else if (dtype_class_of(got->type) == CLASS_COMPLEX) {
            double x[2], y[2];
            tensor_read(x, got, i, 1);
            tensor_read(y, wanted, i, 1);
            outside += !tolerates(tolerance, x[0], y[0]) || !tolerates(tolerance, x[1], y[1]);
        } else {
            double x = tensor_double_at(got, i), y = tensor_double_at(wanted, i);
            /* Large integers that differ may be one double. */
            if (x == y && dtype_is_integer(got->type) && dtype_is_integer(wanted->type))
                x = nextafter(x, tensor_int_at(got, i) == tensor_int_at(wanted, i) ? x : 0);
            outside += !tolerates(tolerance, x, y);
        }
    }
    return outside;
}

oxp_status tolerance_apply(checker *c, output_finding *output, const oxp_tensor *expected)
{
    const fixed_tolerance *tolerance = &c->options->tolerance;
    if (!tolerance_given(tolerance))
        return OXP_OK;
    bool comparable = same_structure(output->candidate, expected);
    size_t outside = comparable ? count_outside(tolerance, output->candidate, expected) : 1;
    output->agrees = outside == 0;
    c->sample.outside_tolerance += outside > 0;
    if (output->agrees || !comparable) {
        output->detail = output->agrees   ? NULL
                         : output->detail ? output->detail
                                          : "the shapes differ";
        return OXP_OK;
    }
    output->detail = arena_printf(
        &c->found->memory, "%zu element%s outside the tolerance, by an error of up to %.3g",
        outside, outside == 1 ? " is" : "s are", output->distance.max_abs);
    return output->detail ? OXP_OK : error_memory();
}

/* What the user's tolerance lets pass is still worth knowing. */
static oxp_status demote_culprits(checker *c)
{
    check_findings *found = c->found;
    size_t kept = 0;
    memset(found->blamed, 0, sizeof found->blamed);
    found->faults = 0;
    for (size_t i = 0; i < found->culprits.count; i++) {
        finding *f = found->culprits.items[i];
        if (f->invalid || !f->tensor) {
            found->culprits.items[kept++] = f;
            findings_blame(found, f->blame);
            continue;
        }
        OXP_TRY(checker_append(
            c, f, "this is more than rounding, but the outputs are within the tolerance"));
        OXP_TRY(VEC_PUSH(&found->memory, &found->notes, f));
    }
    found->culprits.count = kept;
    return OXP_OK;
}

oxp_status tolerance_decide(checker *c, bool *complete)
{
    check_findings *found = c->found;
    bool failed = found->failed_samples.count > 0;
    if (c->deployment.outputs_in_doubt && !failed)
        return OXP_OK;
    /* A framework's outputs owe nothing to the nodes that the simulator could not run. */
    *complete |= c->options->saved != NULL;
    bool all_compared = true;
    for (size_t i = 0; i < found->outputs.count; i++)
        all_compared &= found->outputs.items[i].compared;
    if (!failed)
        return all_compared ? demote_culprits(c) : OXP_OK;
    if (found->faults)
        return OXP_OK;
    bool all_checked = true;
    for (size_t id = 0; id < c->model->node_count; id++)
        all_checked &= found->coverage[id].state != NODE_UNCHECKED;
    findings_blame(found, all_checked ? BLAME_PRECISION : BLAME_MODEL);
    return findings_note(found, NULL, "%s",
                         all_checked
                             ? "the tolerance fails on rounding alone: every node is right, and "
                               "the outputs differ by no more than rounding explains"
                             : "the tolerance fails, and the cause may lie in an unchecked node");
}
