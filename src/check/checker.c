/* What all links do with what they find. */
#include "check/checker.h"

#include "check/explain/describe.h"
#include "check/explain/picture.h"
#include "check/limits/similarity.h"
#include "check/sharpness.h"
#include "check/tolerance.h"
#include <math.h>

bool checker_keeps_to_samples(const checker *c)
{
    return c->options->specialised || tolerance_given(&c->options->tolerance);
}

oxp_status checker_finding(finding **out, checker *c, const window *w, blame whose,
                           const oxp_value *value)
{
    window working;
    OXP_TRY(roles_working_nodes(&working, &c->sample.memory, &c->referee.roles, w));
    OXP_TRY(finding_new(out, c->found, &working, c->sample.number));
    (*out)->blame = whose;
    (*out)->witness = c->sample.witness;
    (*out)->tensor = value;
    return OXP_OK;
}

oxp_status checker_fault(finding **out, checker *c, const envelope *e, blame whose,
                         oxp_value *value, const oxp_tensor *wrong, const oxp_tensor *right,
                         const judgement *j)
{
    OXP_TRY(checker_finding(out, c, &e->window, whose, value));
    buffer text = {0};
    describe_error(&text, wrong, right, j);
    OXP_TRY(finding_text(&(*out)->detail, c->found, &text));
    if (!j->misshapen && tensor_holds_numbers(wrong) && tensor_holds_numbers(right))
        (*out)->gravity = tensor_distance_between(wrong, right).relative_rms;
    OXP_TRY(picture_fault(c->found, *out, picture_subject_in(e, value, wrong, right, j)));
    OXP_TRY(finding_show(*out, c->found, &e->window, e->scope));
    (*out)->shown->file_is_wrong = whose == BLAME_MODEL;
    return finding_expect(*out, c->found, value, right, wrong);
}

static oxp_status run_in_float32(frame *finer, checker *c, const window *w)
{
    value_list inputs = {0};
    OXP_TRY(window_inputs(&inputs, &c->sample.memory, w));
    for (size_t i = 0; i < inputs.count; i++) {
        const oxp_tensor *input = frame_get(finer, inputs.items[i]);
        oxp_tensor *converted;
        if (!input || input->kind != KIND_TENSOR || !dtype_is_coarse(input->type))
            continue;
        OXP_TRY(tensor_convert(&converted, input, DT_FLOAT32));
        oxp_status status = frame_put(finer, inputs.items[i], converted);
        tensor_unref(converted);
        OXP_TRY(status);
    }
    return referee_simulate_all(finer, &c->referee, w);
}

static oxp_status isolate(frame *values, frame *finer, checker *c, finding *f, const window *w,
                          oxp_value *value, const oxp_tensor *right)
{
    window behind;
    OXP_TRY(window_behind(&behind, &c->sample.memory, w->graph, &value, 1, NULL, NULL));
    OXP_TRY(referee_simulate_all(values, &c->referee, &behind));
    if (!right && node_is(value->producer, "Cast"))
        right = frame_get(values, node_input(value->producer, 0));
    if (!right) {
        OXP_TRY(run_in_float32(finer, c, w));
        right = frame_get(finer, value);
    }
    OXP_TRY(finding_show(f, c->found, w, values));
    f->shown->file_is_wrong = true;
    return finding_expect(f, c->found, value, right, frame_get(values, value));
}

oxp_status checker_isolate(checker *c, finding *f, const window *w, oxp_value *value,
                           const oxp_tensor *right)
{
    frame values = {.outer = &c->sample.inputs}, finer = {.outer = &values};
    bool wanted = c->options->keep_evidence && !w->graph->parent;
    oxp_status status = wanted ? isolate(&values, &finer, c, f, w, value, right) : OXP_OK;
    frame_clear(&values);
    frame_clear(&finer);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status checker_append(checker *c, finding *f, const char *format, ...)
{
    buffer text = {0};
    if (*f->detail)
        buffer_printf(&text, "%s; ", f->detail);
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    return finding_text(&f->detail, c->found, &text);
}

oxp_status checker_overflow(checker *c, const envelope *e)
{
    finding *f;
    window alone = window_of_node(e->overflowed);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_PRECISION, node_output(e->overflowed, 0)));
    if (!findings_accuse(c->found, e->overflowed))
        OXP_TRY(checker_isolate(c, f, &alone, node_output(e->overflowed, 0), NULL));
    f->first_inf = true;
    const char *type = dtype_name(e->overflowed_type);
    if (e->overflow_is_nan)
        OXP_TRY(checker_append(c, f, "the first NaN arises here, in %s", type));
    else
        OXP_TRY(checker_append(c, f,
                               "the first overflow: its result leaves the range of %s, whose "
                               "largest value is %.5g, and becomes inf",
                               type, dtype_largest(e->overflowed_type)));
    f->fix = e->overflowed_type == DT_FLOAT32
                 ? "scale its input down, or compute it in float64"
                 : "keep this node, and those that bring its result back into range, in float32";
    return findings_add_culprit(c->found, f);
}

oxp_status checker_layer(layer_finding **out, checker *c, const char *link, const oxp_value *value,
                         const judgement *j)
{
    *out = NULL;
    OXP_TRY(sharpness_record(c, value, j));
    if (!c->sample.shown)
        return OXP_OK;
    check_findings *found = c->found;
    value = findings_origin(found, value);
    layer_finding *layer = pointer_get(&c->sample.layer_of, value);
    if (!layer || layer->link != link) {
        OXP_TRY(ARENA_NEW(&layer, &found->memory, 1));
        *layer = (layer_finding){value, link, 0, NAN, NAN, NAN};
        OXP_TRY(VEC_PUSH(&found->memory, &found->layers, layer));
        OXP_TRY(pointer_put(&c->sample.memory, &c->sample.layer_of, value, layer));
    }
    layer->own = fmax(layer->own, j->ratio);
    *out = layer;
    return OXP_OK;
}

oxp_status checker_disagrees(checker *c, const oxp_value *output, const oxp_tensor *candidate,
                             const oxp_tensor *right, const judgement *j)
{
    if (!output->is_output || pointer_get(&c->sample.disagrees, output))
        return OXP_OK;
    buffer text = {0};
    describe_briefly(&text, candidate, right, j);
    const char *why;
    OXP_TRY(finding_text(&why, c->found, &text));
    return pointer_put(&c->sample.memory, &c->sample.disagrees, output, why);
}

/* Made-up sizes and indices may be ones that the model was never meant for. */
static bool inputs_are_guessed(const checker *c)
{
    if (!c->sample.generated || (c->sample.number > 0 && c->options->samples) ||
        c->sample.witness || c->options->reference)
        return false;
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const value_type *type = &inputs->items[i]->type;
        if (inputs->items[i]->initializer)
            continue;
        if (type->rank < 0 || !dtype_is_float(type->dtype))
            return true;
        for (int axis = 0; axis < type->rank; axis++)
            if (type->dims[axis].size < 0)
                return true;
    }
    return false;
}

static oxp_status accuse_invalid(checker *c, const oxp_node *node, const frame *scope,
                                 const char *message, bool ran)
{
    coverage_checked(c->found, node);
    if (findings_accuse(c->found, node))
        return OXP_OK;
    finding *f;
    window alone = window_of_node(node);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_MODEL, NULL));
    OXP_TRY(
        checker_append(c, f, "invalid%s: %s", ran ? ", though the runtime runs it" : "", message));
    if ((c->sample.number > 0 && c->options->samples) || c->sample.witness)
        OXP_TRY(checker_append(c, f, "it ran at other sizes, so tracing may have frozen a size"));
    OXP_TRY(finding_show(f, c->found, &alone, scope));
    return findings_add_culprit(c->found, f);
}

oxp_status checker_declined(checker *c, const oxp_node *node, const frame *scope, oxp_status error,
                            bool ran)
{
    if (!simulator_declined(error))
        return error;
    bool invalid = error_is(error, OXP_E_INVALID);
    if (invalid && !ran && !findings_accuse(c->found, node) && inputs_are_guessed(c)) {
        oxp_status advice = error_new(OXP_E_ARGUMENT,
                                      "%s; the inputs were generated, so give real "
                                      "ones with -i, or steer them with --shape, --dim and --range",
                                      oxp_error_message(error));
        oxp_error_free(error);
        return advice;
    }
    const char *message = bare_message(error, node);
    oxp_status status = invalid ? accuse_invalid(c, node, scope, message, ran)
                                : coverage_unchecked(c->found, node, "%s", message);
    oxp_error_free(error);
    if (!ran && !c->sample.stopped)
        c->sample.stopped = node;
    return status || !ran ? status : referee_hand_over(&c->referee, node);
}

oxp_status checker_declared_type(checker *c, const oxp_value *value, const oxp_tensor *tensor)
{
    const value_type *declared = &value->type;
    if (!tensor || !value->producer || tensor->kind != KIND_TENSOR ||
        declared->kind != KIND_TENSOR || !declared->dtype || declared->dtype == tensor->type ||
        findings_accuse(c->found, value->producer))
        return OXP_OK;
    finding *f;
    window alone = window_of_node(value->producer);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_MODEL, NULL));
    f->invalid = true;
    OXP_TRY(checker_append(c, f, "invalid: the file declares \"%.*s\" as %s, but it is %s",
                           STR_ARG(value->name), dtype_name(declared->dtype),
                           dtype_name(tensor->type)));
    return findings_add_culprit(c->found, f);
}

static void note_executed(void *context, const oxp_node *node)
{
    coverage_executed(context, node);
}

oxp_status checker_simulate(checker *c)
{
    if (c->sample.simulated || c->sample.stopped)
        return OXP_OK;
    c->sample.whole.executed = note_executed;
    c->sample.whole.executed_context = c->found;
    oxp_status status = envelope_simulate(&c->sample.whole);
    c->sample.simulated = !status;
    return status && c->sample.whole.running
               ? checker_declined(c, c->sample.whole.running, &c->sample.inputs, status, false)
               : status;
}

oxp_status checker_judge_candidate(checker *c, const oxp_value *output)
{
    const oxp_tensor *candidate = frame_own(&c->sample.candidate, output);
    if (!candidate)
        return OXP_OK;
    judgement j;
    OXP_TRY(envelope_judge(&j, &c->sample.whole, output, candidate, NULL));
    oxp_status status = OXP_OK;
    if (!judgement_passes(&j))
        status = checker_disagrees(c, output, candidate,
                                   envelope_find(&c->sample.whole, output)->right, &j);
    judgement_free(&j);
    return status;
}

oxp_status checker_needs_inputs(const checker *c, const char *name)
{
    return error_new(OXP_E_ARGUMENT,
                     "%s does not match, but %s generated: give the inputs that it was "
                     "made from with -i",
                     name, c->sample.generated == 1 ? "an input was" : "inputs were");
}

oxp_status checker_take_engine_arithmetic(checker *c)
{
    const arithmetic *declared = c->options->engine_arithmetic;
    c->rounding = declared ? *declared : engine_arithmetic(c->referee.runtime);
    if (c->rounding.int8)
        c->rounding.weights = DT_INT8;
    return findings_judged_at(c->found, &c->rounding, declared ? "declared" : "engine");
}

static oxp_status keep_draws(void *context, const oxp_node *node, node_result *result)
{
    for (size_t i = 0; !node->graph->parent && node_is_random(node) && i < result->count; i++)
        if (node_output(node, i))
            OXP_TRY(frame_put(context, node_output(node, i), result->outputs[i]));
    return OXP_OK;
}

oxp_status checker_fix_draws(checker *c)
{
    sim_hooks hooks = {.after_node = keep_draws, .context = &c->referee.draws};
    return sim_run_window(c->referee.sim, &c->sample.whole.window, &c->sample.inputs, NULL, 0,
                          (tensor_sink){0}, &hooks);
}
