/* Setting two models up to be compared: their ports, and their copies without rounding. */
#include "check/sources/two_models.h"

#include "check/precision/ranges.h"
#include "check/precision/restore.h"
#include "check/sharpness.h"
#include "model/validate.h"

#define CORRECTED                                                                           \
    "the quantiser has corrected the biases, so those were not compared; `onnxprobe eval` " \
    "measures the accuracy"
#define TUNED                                                                                 \
    "the weights were retrained or tuned, not only rounded, so only the graph was compared; " \
    "`onnxprobe eval` measures the accuracy"

static oxp_status check_fit(const oxp_value *input, const oxp_tensor *ours)
{
    const value_type *declared = &input->type;
    bool fits = ours->kind != KIND_TENSOR || declared->rank < 0 || declared->rank == ours->rank;
    for (int axis = 0; fits && ours->kind == KIND_TENSOR && axis < declared->rank; axis++)
        fits = declared->dims[axis].size < 0 || declared->dims[axis].size == ours->dims[axis];
    if (fits)
        return OXP_OK;
    buffer text = {0};
    type_format(&text, declared);
    oxp_status error = error_new(OXP_E_ARGUMENT,
                                 "%s: its input \"%.*s\" is %s, but the model's is %s; set a size "
                                 "that both take with --shape or --dim",
                                 input->graph->model->path, STR_ARG(input->name),
                                 buffer_text(&text), SHAPE_OF(ours));
    buffer_free(&text);
    return error;
}

static oxp_status feed(frame *out, const oxp_value *input, const oxp_tensor *ours)
{
    oxp_tensor *typed = NULL;
    if (tensor_holds_numbers(ours) && input->type.dtype && input->type.dtype != ours->type)
        OXP_TRY(error_context(tensor_convert(&typed, ours, input->type.dtype), "%s",
                              input->graph->model->path));
    oxp_status status = frame_put(out, input, typed ? typed : ours);
    tensor_unref(typed);
    return status;
}

oxp_status two_models_feed(frame *out, const reference_state *state, int side, const frame *given,
                           bool for_file)
{
    const compared_model *to = &state->sides[side];
    const value_list *inputs = &to->file->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        oxp_value *input = inputs->items[i];
        const oxp_tensor *ours =
            frame_own(given, side == OURS ? input : pointer_get(&state->ports.inputs, input));
        if (!ours && !input->initializer && input->uses.count)
            return error_new(OXP_E_ARGUMENT, "%s needs an input \"%.*s\", which %s does not have",
                             to->file->path, STR_ARG(input->name), state->sides[OURS].file->path);
        if (!ours)
            continue;
        OXP_TRY(check_fit(input, ours));
        OXP_TRY(feed(out, for_file ? input : compared_input(to, input), ours));
    }
    return OXP_OK;
}

static oxp_status take_out_rounding(checker *c, int side)
{
    compared_model *m = &c->reference->sides[side];
    if (!model_is_lowered(&m->file_referee->roles))
        return OXP_OK;
    OXP_TRY(unrounded_build(&m->unrounded, c->found, m->file_referee, &c->sample.inputs));
    c->found->origins[side] = &m->unrounded->origins;
    c->reference->inexact.sides[side] = m->unrounded;
    return referee_init(&m->copy_referee, m->unrounded->model, c->referee.sim, c->referee.runtime);
}

/* Only a product's weights count: a bias that is off by a share of itself is no such fault of the
 * layer. */
static void count_blindness(checker *c, const rounded_weight *w, bool is_ours)
{
    const oxp_node *reader = w->value && w->value->uses.count ? w->value->uses.items[0].node : NULL;
    while (reader && (node_only_views(reader) || node_is(reader, "Transpose")) &&
           node_output(reader, 0)->uses.count)
        reader = node_output(reader, 0)->uses.items[0].node;
    if (node_has_trait(reader, TRAIT_PRODUCT) && (*w->place)->rank > 1)
        sharpness_limit(c, is_ours ? node_output(reader, 0) : c->model->graph->outputs.items[0],
                        w->blindness);
}

static oxp_status restore_weights(checker *c)
{
    reference_state *state = c->reference;
    unrounded_model *ours = state->sides[OURS].unrounded, *theirs = state->sides[THEIRS].unrounded;
    const monitor *watcher = c->options->watcher;
    OXP_TRY(
        theirs ? weights_restore(theirs, compared_referee(&state->sides[OURS]), ours, true, watcher)
               : OXP_OK);
    OXP_TRY(theirs ? weights_widen(theirs) : OXP_OK);
    OXP_TRY(ours ? weights_restore(ours, compared_referee(&state->sides[THEIRS]), theirs, false,
                                   watcher)
                 : OXP_OK);
    OXP_TRY(ours ? weights_widen(ours) : OXP_OK);
    if (ours && ours->clips.count && theirs)
        OXP_TRY(ranges_keep(theirs));
    state->inexact.tuned = ours ? weights_were_tuned(ours) : theirs && weights_were_tuned(theirs);
    const unrounded_model *lowered = ours ? ours : theirs;
    for (size_t i = 0; lowered && i < lowered->weights.count; i++)
        count_blindness(c, lowered->weights.items[i], lowered == ours);
    return OXP_OK;
}

static oxp_status share_domain(reference_state *state, int side, oxp_value *port,
                               const input_domain *domain)
{
    const oxp_value *input = port ? compared_input(&state->sides[side], port) : NULL;
    return input ? pointer_put(&state->memory, &state->sides[side].domains, input, domain) : OXP_OK;
}

static oxp_status share_domains(checker *c)
{
    reference_state *state = c->reference;
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        oxp_value *ours = inputs->items[i];
        const input_domain *domain = &c->domains[ours->id];
        for (int axis = 0; axis < ours->type.rank; axis++)
            state->known.sizes_vary |= ours->type.dims[axis].size < 0;
        OXP_TRY(share_domain(state, OURS, ours, domain));
        OXP_TRY(share_domain(state, THEIRS, pointer_get(&state->ports.inputs, ours), domain));
    }
    return OXP_OK;
}

oxp_status two_models_open(checker *c)
{
    const oxp_model *reference = c->options->reference;
    OXP_TRY(ARENA_NEW(&c->reference, &c->referee.memory, 1));
    reference_state *state = c->reference;
    state->sides[OURS] = (compared_model){c->model, &c->referee};
    state->sides[THEIRS] = (compared_model){reference, &state->referee};
    state->known.accounted = checker_keeps_to_samples(c);
    OXP_TRY(model_require_runnable(reference));
    OXP_TRY(referee_init(&state->referee, reference, c->referee.sim, c->referee.runtime));
    OXP_TRY(interface_pair(&state->ports, &state->memory, c, reference));
    if (!state->ports.outputs.count)
        return error_new(OXP_E_ARGUMENT,
                         "%s has %zu outputs and %s has %zu, and they share no name",
                         c->model->path, c->model->graph->outputs.count, reference->path,
                         reference->graph->outputs.count);
    OXP_TRY(take_out_rounding(c, OURS));
    OXP_TRY(take_out_rounding(c, THEIRS));
    OXP_TRY(restore_weights(c));
    return share_domains(c);
}

void reference_close(checker *c)
{
    reference_state *state = c->reference;
    if (!state)
        return;
    steering_free(state->steering);
    for (size_t i = 0; i < state->known.suspects.count; i++)
        frame_clear(&state->known.suspects.items[i]->probe);
    arena_free(&state->known.memory);
    referee_free(&state->sides[OURS].copy_referee);
    referee_free(&state->sides[THEIRS].copy_referee);
    referee_free(&state->referee);
    arena_free(&state->memory);
}

bool reference_differs(const checker *c)
{
    return c->reference && c->reference->known.differ;
}

const variation_list *reference_cuts(const checker *c, int side)
{
    return &c->reference->cuts[side];
}

double reference_work(const checker *c)
{
    return c->reference ? c->reference->work : 0;
}

/* For what was not compared in the reference, which has no node of ours to be listed under. */
static oxp_status leave_outputs(checker *c, const char *why)
{
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        OXP_TRY(outputs->items[i]->producer
                    ? coverage_unchecked(c->found, outputs->items[i]->producer, "%s", why)
                    : OXP_OK);
    return OXP_OK;
}

static oxp_status leave_corrected_biases(checker *c, const reference_state *state)
{
    const unrounded_model *ours = state->sides[OURS].unrounded,
                          *theirs = state->sides[THEIRS].unrounded;
    for (size_t i = 0; ours && i < ours->corrected.count; i++)
        OXP_TRY(coverage_unchecked(c->found, ours->corrected.items[i], CORRECTED));
    return theirs && theirs->corrected.count ? leave_outputs(c, CORRECTED) : OXP_OK;
}

oxp_status reference_conclude(checker *c)
{
    const reference_state *state = c->reference;
    for (size_t i = 0; state && i < state->known.suspects.count; i++) {
        const suspect *s = state->known.suspects.items[i];
        if (!s->is_open || !s->nodes.count)
            continue;
        c->found->suspects++;
        for (size_t n = 0; n < s->nodes.count; n++)
            OXP_TRY(coverage_unchecked(
                c->found, s->nodes.nodes[n],
                s->unreached ? "it is not the reference's %.*s, and no input was found that takes "
                               "every way through it"
                             : "on some tensors it does not give what the reference's %.*s does, "
                               "and no input was found that brings those about",
                STR_ARG(s->theirs->producer ? node_label(s->theirs->producer) : s->theirs->name)));
    }
    OXP_TRY(state ? leave_corrected_biases(c, state) : OXP_OK);
    const unrounded_model *tuned =
        !state || !state->inexact.tuned ? NULL : state->sides[OURS].unrounded;
    for (size_t i = 0; tuned && i < tuned->weights.count; i++) {
        const rounded_weight *w = tuned->weights.items[i];
        if (w->state == WEIGHT_TUNED && w->value && w->value->uses.count)
            OXP_TRY(coverage_unchecked(c->found, w->value->uses.items[0].node, TUNED));
    }
    return state && state->inexact.tuned && !tuned ? leave_outputs(c, TUNED) : OXP_OK;
}
