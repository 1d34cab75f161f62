#include "check/outputs.h"

#include "check/limits/similarity.h"
#include "check/tolerance.h"
#include "engine/outputs.h"

static bool is_all_nan(const oxp_tensor *t)
{
    return tensor_holds_numbers(t) && t->count && !tensor_is_finite(t) &&
           tensor_statistics(t).nan == t->count;
}

/* What an output's agreement with the other side's leaves open. */
static oxp_status qualify_output(checker *c, const oxp_value *output, const oxp_tensor *ours,
                                 const oxp_tensor *theirs)
{
    if (output->producer && is_all_nan(ours) && is_all_nan(theirs))
        return coverage_unchecked(c->found, output->producer,
                                  "\"%.*s\" is NaN throughout on both sides, which proves nothing: "
                                  "give other inputs, with -i or --range",
                                  STR_ARG(output->name));
    if (!c->options->reference || !tensor_holds_numbers(ours) || !tensor_holds_numbers(theirs) ||
        ours->type == theirs->type || (dtype_is_float(ours->type) && dtype_is_float(theirs->type)))
        return OXP_OK;
    return findings_note(c->found, NULL, "the output \"%.*s\" is %s, and the reference's is %s",
                         STR_ARG(output->name), dtype_name(ours->type), dtype_name(theirs->type));
}

/* Says whether an output that has another shape at least holds the right values. */
static oxp_status compare_values_too(checker *c, output_finding *output, const oxp_tensor *expected)
{
    const oxp_tensor *own = envelope_find(&c->sample.whole, output->value)->right;
    if (output->agrees || !c->sample.simulated || !tensor_holds_numbers(own) ||
        !tensor_holds_numbers(expected) || own->count != expected->count ||
        shape_equal(own, expected))
        return OXP_OK;
    oxp_tensor *fitted;
    bool agrees;
    OXP_TRY(tensor_reshaped(&fitted, expected, own->rank, own->dims));
    oxp_status status = envelope_accepts(&agrees, &c->sample.whole, output->value, fitted, NULL);
    tensor_unref(fitted);
    OXP_TRY(status);
    output->detail = arena_printf(&c->found->memory, "%s; %s", output->detail,
                                  agrees ? "the values agree, so --interface loose passes it"
                                         : "the values differ too");
    return output->detail ? OXP_OK : error_memory();
}

oxp_status outputs_report(checker *c)
{
    check_findings *found = c->found;
    const value_list *outputs = &c->model->graph->outputs;
    bool tested = c->options->recording || c->options->runtime;
    bool against = c->options->saved || c->options->reference;
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *value = outputs->items[i];
        const oxp_tensor *simulated =
            c->sample.simulated ? envelope_find(&c->sample.whole, value)->right : NULL;
        OXP_TRY(checker_declared_type(c, value, simulated));
        const oxp_tensor *own = frame_own(&c->sample.candidate, value);
        const oxp_tensor *candidate = own || (tested && !against) ? own : simulated;
        const oxp_tensor *expected = against ? frame_own(&c->sample.expected, value)
                                     : own   ? simulated
                                             : NULL;
        output_finding output = {value, (oxp_tensor *)candidate, candidate && expected};
        output.detail = pointer_get(&c->sample.disagrees, value);
        output.agrees = output.compared && !output.detail;
        if (output.compared) {
            output.distance = tensor_distance_between(candidate, expected);
            OXP_TRY(tolerance_apply(c, &output, expected));
            OXP_TRY(against ? compare_values_too(c, &output, expected) : OXP_OK);
            OXP_TRY(against ? qualify_output(c, value, candidate, expected) : OXP_OK);
        }
        if (!c->sample.shown)
            continue;
        OXP_TRY(VEC_PUSH(&found->memory, &found->outputs, output));
        tensor_ref(candidate);
        if (candidate)
            OXP_TRY(frame_put(&c->sample.candidate, value, candidate));
    }
    if (c->sample.number == 0)
        outputs_warn_if_degenerate(c->options->watcher, c->model->graph, &c->sample.candidate,
                                   c->sample.generated > 0);
    return OXP_OK;
}
