/* Judging one node of the runtime. */
#include "check/runtime/replay.h"

#include "check/explain/cure.h"
#include "check/explain/describe.h"
#include "check/explain/picture.h"
#include "check/explain/saturation.h"
#include "check/limits/audited.h"
#include "check/limits/emulation.h"
#include "check/runtime/long_loop.h"
#include "check/runtime/minimise.h"
#include "check/runtime/opaque.h"

static const char LINK[] = "runtime";

typedef struct replayed_node {
    checker *c;
    const oxp_node *node;
    frame *seen;
    replay_result *result;
    node_result simulated;
    envelope around; /* made only when the node's own bound is not enough */
    frame alone;     /* the runtime's outputs when it runs nothing else */
    bool mended;     /* it is wrong only unoptimised, for a known reason */
} replayed_node;

static oxp_status mark_deviant(checker *c, const oxp_node *node)
{
    for (; node; node = node->graph->parent)
        OXP_TRY(pointer_put(&c->referee.memory, &c->runtime->deviates, node, node));
    return OXP_OK;
}

static expectation expected_of(const replayed_node *t, size_t slot)
{
    return (expectation){
        .value = t->simulated.outputs[slot],
        .model = t->c->rounding,
        .origin = &t->simulated,
        .slot = slot,
        .node = t->node,
    };
}

static picture_subject judged_output(const replayed_node *t, size_t slot, const frame *got,
                                     const judgement *j)
{
    return (picture_subject){frame_own(got, node_output(t->node, slot)), t->simulated.outputs[slot],
                             expected_of(t, slot), j, node_output(t->node, slot)};
}

static oxp_status judge_output(judgement *out, const replayed_node *t, size_t slot,
                               const frame *got)
{
    expectation expected = expected_of(t, slot);
    thread_pool *pool = sim_pool(t->c->referee.sim);
    oxp_value *value = node_output(t->node, slot);
    OXP_TRY(judge(out, pool, frame_own(got, value), &expected));
    const envelope alone = {&t->c->referee, t->c->rounding, window_of_node(t->node), t->seen};
    const emulation *ways;
    size_t count =
        node_has_body(t->node) ? 0 : emulations_of_weights(&ways, t->c->rounding.weights);
    for (size_t i = 0; i < count && !judgement_passes(out) && !out->misshapen; i++) {
        oxp_tensor *emulated;
        judgement other = {0};
        OXP_TRY(emulate(&emulated, &alone, value, ways[i]));
        expected.value = emulated;
        oxp_status status = judge(&other, pool, frame_own(got, value), &expected);
        tensor_unref(emulated);
        OXP_TRY(status);
        judgement_take_if_it_passes(out, &other);
    }
    return OXP_OK;
}

/* The coarse type of an input that the runtime may have handed on in float32. */
static dtype coarse_input(const replayed_node *t)
{
    for (size_t i = 0; t->c->rounding.keeps_float32 && i < t->node->inputs.count; i++) {
        const oxp_value *value = t->node->inputs.items[i];
        const oxp_tensor *input = frame_get(t->seen, value);
        if (input && value->producer && dtype_is_coarse(input->type))
            return input->type;
    }
    return DT_UNKNOWN;
}

/* A body's own nodes were judged on their trips. What is left is whether the runtime strung the
 * trips together as it should, which rounding inside them may blur. */
static oxp_status judge_with_spread(judgement *out, replayed_node *t, size_t slot)
{
    if (!t->around.referee) {
        t->around = (envelope){&t->c->referee, t->c->rounding, window_of_node(t->node), t->seen};
        OXP_TRY(envelope_add_targets(&t->around, t->node->outputs.items, t->node->outputs.count));
        OXP_TRY(envelope_simulate(&t->around));
    }
    const oxp_value *value = node_output(t->node, slot);
    return envelope_judge(out, &t->around, value, frame_own(t->seen, value),
                          t->simulated.outputs[slot]);
}

/* The deployed session may have a setting under which the optimiser mends the node. The replay then
 * goes on from the right value. */
static oxp_status review_saturation(bool *mended, replayed_node *t, size_t slot, finding *f)
{
    OXP_TRY(saturation_describe(t->c, f));
    OXP_TRY(workaround_for_saturation(mended, t->c, t->node, t->seen, f));
    t->result->cut |= *mended;
    return *mended ? frame_put(t->seen, node_output(t->node, slot), t->simulated.outputs[slot])
                   : OXP_OK;
}

static oxp_status accuse(replayed_node *t, size_t slot, const frame *got, const judgement *j)
{
    checker *c = t->c;
    if (findings_accuse(c->found, t->node)) {
        t->result->faults++;
        findings_recur(c->found);
        return mark_deviant(c, t->node);
    }
    oxp_value *value = node_output(t->node, slot);
    const oxp_tensor *wrong = frame_own(got, value), *right = t->simulated.outputs[slot];
    envelope alone = {&c->referee, c->rounding, window_of_node(t->node), t->seen};
    finding *f;
    bool saturates;
    OXP_TRY(checker_fault(&f, c, &alone, BLAME_RUNTIME, value, wrong, right, j));
    OXP_TRY(picture_fault(c->found, f, judged_output(t, slot, got, j)));
    OXP_TRY(saturation_explains(&saturates, &alone, value, wrong, right, j));
    OXP_TRY(saturates ? review_saturation(&t->mended, t, slot, f)
                      : cure_explain_runtime(c, f, &alone, value, wrong));
    if (t->mended)
        return OXP_OK;
    t->result->faults++;
    OXP_TRY(mark_deviant(c, t->node));
    return findings_add_culprit(c->found, f);
}

/* Even unoptimised, the runtime rewrites some neighbours together. Only a node that is wrong with
 * nothing beside it is a kernel's fault. */
static oxp_status confirm_alone(bool *cut, replayed_node *t, size_t slot,
                                const judgement *in_company)
{
    if (t->c->runtime->trial == TRIAL_ACCUSES)
        return accuse(t, slot, t->seen, in_company);
    window alone = window_of_node(t->node);
    oxp_status status = run_exposed(&t->alone, t->c->referee.runtime, &alone, t->seen);
    if (runtime_failed(status)) {
        oxp_error_free(status);
        return accuse(t, slot, t->seen, in_company);
    }
    OXP_TRY(status);
    judgement j;
    OXP_TRY(judge_output(&j, t, slot, &t->alone));
    if (judgement_passes(&j)) {
        const oxp_value *value = node_output(t->node, slot);
        *cut = true;
        status = frame_put(t->seen, value, frame_own(&t->alone, value));
    } else {
        status = accuse(t, slot, &t->alone, &j);
    }
    judgement_free(&j);
    return status;
}

static oxp_status note_excuse(replayed_node *t, const judgement *j)
{
    if (!j->excused || t->simulated.rounding == ROUNDING_RANDOM)
        return OXP_OK;
    OXP_TRY(mark_deviant(t->c, t->node));
    if (!j->count)
        return findings_note(t->c->found, t->node, "%s", j->excuse);
    return findings_note(t->c->found, t->node,
                         "%zu of %zu elements differ from the simulator's: %s", j->excused,
                         j->count, j->excuse);
}

static oxp_status settle_output(bool *cut, replayed_node *t, size_t slot, judgement *j)
{
    checker *c = t->c;
    const oxp_value *value = node_output(t->node, slot);
    bool has_body = node_has_body(t->node);
    if (!judgement_passes(j) && has_body) {
        judgement_free(j);
        OXP_TRY(judge_with_spread(j, t, slot));
    }
    if (!judgement_passes(j) && has_body) {
        /* If the body was rewritten, or has a culprit of its own, the fault is told there. */
        OXP_TRY(pointer_put(&c->sample.memory, &c->runtime->suspect_bodies, t->node, t->node));
        *cut = true;
        return frame_put(t->seen, value, t->simulated.outputs[slot]);
    }
    c->runtime->misshapen |= j->misshapen && !judgement_passes(j);
    if (!judgement_passes(j) && c->runtime->trial == TRIAL_SUSPECTS) {
        c->runtime->suspected = true;
        return OXP_OK;
    }
    if (!judgement_passes(j)) {
        bool replaced = false;
        OXP_TRY(confirm_alone(&replaced, t, slot, j));
        if (replaced || t->mended) {
            judgement_free(j);
            OXP_TRY(judge_output(j, t, slot, t->seen));
        }
        *cut |= replaced;
    }
    layer_finding *layer;
    OXP_TRY(checker_layer(&layer, c, LINK, value, j));
    OXP_TRY(picture_layer(c->found, layer, judged_output(t, slot, t->seen, j)));
    return judgement_passes(j) ? note_excuse(t, j) : OXP_OK;
}

/* Whether the error is no more than rounding the inputs once more would give. */
static oxp_status blurred_by_inputs(bool *out, replayed_node *t, size_t slot)
{
    arithmetic model = t->c->rounding;
    model = arithmetic_with(model, &(arithmetic){.coarsest = coarse_input(t)});
    *out = false;
    if (!(model.coarsest || model.weights || model.int8) || node_has_body(t->node))
        return OXP_OK;
    oxp_value *value = node_output(t->node, slot);
    envelope e = {&t->c->referee, model, window_of_node(t->node), t->seen};
    oxp_status status = envelope_add_targets(&e, &value, 1);
    if (!status)
        status = envelope_simulate(&e);
    judgement j = {0};
    if (!status)
        status = envelope_judge(&j, &e, value, frame_own(t->seen, value), NULL);
    *out = !status && judgement_passes(&j) && !envelope_is_void(&e, value);
    layer_finding *layer;
    if (*out)
        status = checker_layer(&layer, t->c, LINK, value, &j);
    judgement_free(&j);
    envelope_free(&e);
    return status;
}

static oxp_status judge_outputs(bool *cut, replayed_node *t)
{
    /* A body's draws cannot be repeated, so its trips were all there is to judge. */
    if (node_has_body(t->node) && node_is_random(t->node))
        return OXP_OK;
    for (size_t slot = 0; slot < t->node->outputs.count; slot++) {
        if (!frame_own(t->seen, node_output(t->node, slot)))
            continue;
        judgement j;
        OXP_TRY(judge_output(&j, t, slot, t->seen));
        bool blurred = false;
        oxp_status status = judgement_passes(&j) ? OXP_OK : blurred_by_inputs(&blurred, t, slot);
        if (!status && !blurred)
            status = settle_output(cut, t, slot, &j);
        judgement_free(&j);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_status simulate(node_result *out, replay_result *result, checker *c,
                           const oxp_node *node, const frame *seen, audit *claim)
{
    body_replay bodies = {c};
    sim_hooks hooks = {.bounds = true, .run_body = replay_body, .context = &bodies, .audit = claim};
    if (runtime_is_opaque(c))
        hooks.run_body = NULL; /* each trip would need a conversion of its own */
    oxp_status status = sim_run_node(out, c->referee.sim, node, seen, &hooks);
    result->faults += bodies.faults;
    return status;
}

/* Leaves t->simulated empty if an audit has shown the node right. A picture needs every element. */
static oxp_status simulate_or_audit(replayed_node *t)
{
    checker *c = t->c;
    const oxp_value *value = node_output(t->node, 0);
    audited a;
    audit *claim = audited_start(&a, c->found->wants_pictures ? NULL : frame_own(t->seen, value),
                                 &c->rounding);
    oxp_status status = simulate(&t->simulated, t->result, c, t->node, t->seen, claim);
    if (!a.audit.exact)
        return status;
    bool passes = false;
    judgement j;
    if (!status) {
        expectation expected = expected_of(t, 0);
        status = audited_judge(&passes, &j, &a, &expected);
    }
    audited_free(&a);
    node_result_free(&t->simulated);
    OXP_TRY(status);
    layer_finding *layer;
    return passes ? checker_layer(&layer, c, LINK, value, &j)
                  : simulate(&t->simulated, t->result, c, t->node, t->seen, NULL);
}

oxp_status replay_node(replay_result *out, checker *c, const oxp_node *node, frame *seen)
{
    /* A Constant is judged through the nodes that read it. */
    if (node_output(node, 0) && value_constant(node_output(node, 0))) {
        coverage_checked(c->found, node);
        return OXP_OK;
    }
    replayed_node t = {.c = c, .node = node, .seen = seen, .result = out};
    oxp_status status = simulate_or_audit(&t);
    if (status && c->sample.stopped && simulator_declined(status)) {
        oxp_error_free(status);
        return OXP_OK;
    }
    if (status)
        return checker_declined(c, node, seen, status, true);
    status = t.simulated.count ? judge_outputs(&out->cut, &t) : OXP_OK;
    coverage_checked(c->found, node);
    node_result_free(&t.simulated);
    envelope_free(&t.around);
    frame_clear(&t.alone);
    return status;
}

static oxp_status accuse_failure(checker *c, const oxp_node *node, const frame *seen,
                                 const oxp_error *failure, const node_result *right)
{
    finding *f;
    window alone = window_of_node(node);
    coverage_checked(c->found, node);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_RUNTIME, NULL));
    OXP_TRY(checker_append(c, f, "%s", bare_message(failure, node)));
    OXP_TRY(finding_show(f, c->found, &alone, seen));
    for (size_t i = 0; i < right->count; i++) {
        oxp_value *value = node_output(node, i);
        if (value)
            OXP_TRY(finding_expect(f, c->found, value, right->outputs[i], NULL));
    }
    return findings_add_culprit(c->found, f);
}

static oxp_status settle_failure(replay_result *out, checker *c, const oxp_node *node, frame *seen,
                                 const oxp_error *failure, node_result *right)
{
    bool is_long = false;
    if (error_is(failure, OXP_E_TIMEOUT) && node_has_body(node))
        OXP_TRY(long_loop_settle(&is_long, c, node, seen));
    if (is_long)
        return OXP_OK;
    replay_result inside = {0};
    double started = clock_seconds();
    oxp_status declined = simulate(right, &inside, c, node, seen, NULL);
    out->faults += inside.faults;
    if (c->sample.stopped && simulator_declined(declined)) {
        oxp_error_free(declined);
        return OXP_OK;
    }
    if (error_is(failure, OXP_E_TIMEOUT) && !error_is(declined, OXP_E_CANCELLED) &&
        !timeout_is_hang(&c->referee, clock_seconds() - started)) {
        oxp_error_free(declined);
        return error_new(OXP_E_TIMEOUT, "%s, which is too short to tell whether %.*s hangs",
                         oxp_error_message(failure), STR_ARG(node_label(node)));
    }
    bool refused = error_is(failure, OXP_E_RUNTIME);
    if (!refused && !inside.faults && !error_is(declined, OXP_E_CANCELLED)) {
        out->faults++;
        oxp_status status = accuse_failure(c, node, seen, failure, right);
        if (status) {
            oxp_error_free(declined);
            return status;
        }
    }
    if (declined)
        return checker_declined(c, node, seen, declined, false);
    c->runtime->incomplete_run = true;
    if (refused)
        OXP_TRY(coverage_unchecked(c->found, node, "%s", bare_message(failure, node)));
    coverage_checked(c->found, node);
    for (size_t i = 0; i < right->count; i++)
        if (node_output(node, i))
            OXP_TRY(frame_put(seen, node_output(node, i), right->outputs[i]));
    return OXP_OK;
}

oxp_status replay_failed_node(replay_result *out, checker *c, const oxp_node *node, frame *seen,
                              oxp_status failure)
{
    node_result right = {0};
    oxp_status status = settle_failure(out, c, node, seen, failure, &right);
    node_result_free(&right);
    oxp_error_free(failure);
    return status;
}
