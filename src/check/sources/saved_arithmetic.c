#include "check/sources/saved_arithmetic.h"

#include "check/limits/storage.h"
#include "check/sources/profile.h"

arithmetic saved_model(const checker *c)
{
    arithmetic model = profile_declared(c);
    model.converted = c->referee.roles.quantised || c->sample.whole.coarse;
    model.weights = model.int8 ? DT_INT8 : model.weights;
    model.in_order = true;
    return model;
}

static oxp_status simulate_outputs(envelope *out, checker *c, arithmetic model,
                                   const value_list *outputs)
{
    *out = (envelope){&c->referee, model, c->sample.whole.window, &c->sample.inputs};
    OXP_TRY(envelope_add_targets(out, outputs->items, outputs->count));
    return envelope_simulate(out);
}

/* The 16-bit type that an output was computed in, to judge by how it was saved; or DT_UNKNOWN. */
static dtype saved_type(const checker *c, const oxp_value *output)
{
    const oxp_tensor *saved = frame_own(&c->sample.expected, output);
    const oxp_tensor *right = envelope_find(&c->sample.whole, output)->right;
    if (!saved || dtype_is_coarse(right->type))
        return DT_UNKNOWN;
    if (dtype_is_coarse(saved->type))
        return saved->type;
    dtype type = !c->options->arithmetic && storage_shows(saved) ? storage_type(saved) : DT_UNKNOWN;
    /* One float16 number in eight fits bfloat16 too. */
    if (type == DT_BFLOAT16 && saved->count < 4 && storage_fits(saved, DT_FLOAT16))
        type = tensor_gap(saved, right) > dtype_roundoff(DT_BFLOAT16) / 4 ? type : DT_FLOAT16;
    return type && !storage_fits(right, type) ? type : DT_UNKNOWN;
}

/* An output in another type was computed in 16 bits too if it shares a product with one that was.
 */
static oxp_status find_lowered(value_list *out, dtype *type, checker *c)
{
    const oxp_graph *graph = c->model->graph;
    arena *memory = &c->sample.memory;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        dtype own = saved_type(c, graph->outputs.items[i]);
        if (own)
            OXP_TRY(VEC_PUSH(memory, out, graph->outputs.items[i]));
        *type = dtype_roundoff(own) > dtype_roundoff(*type) ? own : *type;
    }
    window lowered, behind;
    OXP_TRY(window_behind(&lowered, memory, graph, out->items, out->count, NULL, NULL));
    for (size_t i = 0; *type && i < graph->outputs.count; i++) {
        OXP_TRY(window_behind(&behind, memory, graph, &graph->outputs.items[i], 1, NULL, NULL));
        bool shares = false;
        for (size_t n = 0; !shares && n < behind.count; n++)
            shares = node_multiplies(behind.nodes[n]) && window_has(&lowered, behind.nodes[n]);
        if (shares)
            OXP_TRY(VEC_PUSH(memory, out, graph->outputs.items[i]));
    }
    return OXP_OK;
}

oxp_status saved_envelopes_open(saved_envelopes *out, checker *c, arithmetic model)
{
    const value_list *outputs = &c->model->graph->outputs;
    value_list lowered = {0};
    dtype type = DT_UNKNOWN;
    OXP_TRY(find_lowered(&lowered, &type, c));
    arithmetic coarser = arithmetic_with(model, &(arithmetic){.coarsest = type});
    OXP_TRY(
        findings_judged_at(c->found, &coarser, c->options->arithmetic ? "declared" : "inferred"));
    if (type)
        OXP_TRY(simulate_outputs(&out->lowered, c, coarser, &lowered));
    if (out->lowered.targets.count == outputs->count)
        return OXP_OK;
    if (model.converted || !arithmetic_is_float32(&model) || !arithmetic_is_float32(&c->rounding)) {
        out->plain = &out->own;
        return simulate_outputs(&out->own, c, model, outputs);
    }
    out->plain = &c->sample.whole;
    out->plain->model.in_order = true;
    return OXP_OK;
}

envelope *saved_envelope_for(saved_envelopes *limits, const oxp_value *output)
{
    return envelope_find(&limits->lowered, output) ? &limits->lowered : limits->plain;
}

void saved_envelopes_free(saved_envelopes *limits)
{
    envelope_free(&limits->own);
    envelope_free(&limits->lowered);
}

static oxp_status explains_output(bool *out, envelope *e, const habit *h, const oxp_value *output,
                                  const oxp_tensor *saved, bool must_need_it)
{
    judgement j;
    OXP_TRY(envelope_judge(&j, e, output, saved, NULL));
    *out = judgement_passes(&j) && !envelope_is_void(e, output);
    oxp_status status = OXP_OK;
    if (*out && must_need_it)
        status = habit_resembles(out, h, e, output, saved, &j);
    judgement_free(&j);
    return status;
}

static oxp_status explains_all(bool *out, checker *c, envelope *e, const habit *h,
                               const frame *wanted)
{
    *out = true;
    for (size_t i = 0; *out && i < e->values.count; i++) {
        const oxp_value *output = e->values.items[i];
        if (frame_own(wanted, output))
            OXP_TRY(explains_output(out, e, h, output, frame_own(wanted, output),
                                    pointer_get(&c->sample.disagrees, output) != NULL));
    }
    return OXP_OK;
}

static oxp_status is_suspected(bool *out, const habit *h, const envelope *e, oxp_value *wrong,
                               const oxp_tensor *saved)
{
    double gap = tensor_gap(saved, envelope_find(e, wrong)->right);
    *out = h->kind != HABIT_STORAGE && h->adds.weights != DT_INT8 && habit_applies(h, e, gap);
    if (!*out || !(h->needs_sign || h->adds.coarsest))
        return OXP_OK;
    habit_evidence sign;
    judgement j;
    oxp_status status = habit_emulate(&sign, &j, h, e, wrong, saved);
    judgement_free(&j);
    *out = sign != HABIT_UNLIKELY;
    return status;
}

oxp_status saved_blame_arithmetic(bool *blamed, checker *c, const envelope *e, const frame *wanted,
                                  oxp_value *wrong)
{
    *blamed = false;
    for (size_t i = 0;
         !*blamed && !c->options->arithmetic && !e->model.converted && i < habit_count; i++) {
        bool suspected;
        OXP_TRY(is_suspected(&suspected, &habits[i], e, wrong, frame_own(wanted, wrong)));
        if (!suspected)
            continue;
        envelope cheap;
        arithmetic guess = arithmetic_with(e->model, &habits[i].adds);
        oxp_status status = simulate_outputs(&cheap, c, guess, &e->values);
        if (!status)
            status = explains_all(blamed, c, &cheap, &habits[i], wanted);
        envelope_free(&cheap);
        OXP_TRY(status);
        if (*blamed)
            OXP_TRY(profile_accuse(c, &(node_list){0}, wrong, &guess, false));
    }
    return OXP_OK;
}
