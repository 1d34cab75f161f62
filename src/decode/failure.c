/* A call that was refused: by the file's own operators, by the next file, or by the runtime. */
#include "decode/decoding.h"

static oxp_status blame_hand_over(decoding *d, const playback *failed, culprit_place place)
{
    const decoder_call *call = playback_failed_call(failed);
    const decoder_files *files = d->ours.files;
    const cache_link *link = decoder_link_of(call->file, call->misfit);
    const decoder_ports *maker =
        files->of[place.step > 1 && link && !link->cross ? FILE_LATER : FILE_FIRST];
    const cache_link *made = link && place.step ? decoder_link_named(maker, link->key) : NULL;
    const oxp_value *output = made ? made->present : NULL;
    if (call->misfit == call->file->of[PORT_SOURCE] && files->of[FILE_ENCODER])
        output = files->of[FILE_ENCODER]->model->graph->outputs.items[0];
    finding *f;
    OXP_TRY(decoding_culprit(&f, d, BLAME_MODEL, "%s%s",
                             output ? "its result does not fit where it goes; " : "",
                             oxp_error_message(failed->failure)));
    arena *memory = &d->out->found.memory;
    OXP_TRY(output && output->producer ? VEC_PUSH(memory, &f->nodes, output->producer) : OXP_OK);
    OXP_TRY(call->misfit->uses.count ? VEC_PUSH(memory, &f->nodes, call->misfit->uses.items[0].node)
                                     : OXP_OK);
    return decoding_accuse(d, f, place);
}

static oxp_status blame_node(decoding *d, const oxp_node *node, const char *why,
                             culprit_place place)
{
    finding *f;
    OXP_TRY(
        decoding_culprit(&f, d, BLAME_MODEL, "invalid in %s: %s", step_text(place.step).text, why));
    f->invalid = true;
    OXP_TRY(node ? VEC_PUSH(&d->out->found.memory, &f->nodes, (oxp_node *)node) : OXP_OK);
    return decoding_accuse(d, f, place);
}

/* The file is right, so the runtime is not. One that cannot run the file at all is an error. */
static oxp_status blame_runtime(decoding *d, const playback *failed, culprit_place place)
{
    call_verdict checked;
    OXP_TRY(call_check(&checked, d, playback_failed_call(failed), true, NULL, place));
    if (checked.verdict == VERDICT_MISMATCH)
        return OXP_OK;
    if ((failed == &d->stepped && !place.step) || !runtime_failed(failed->failure))
        return error_new(oxp_error_code(failed->failure), "%s", oxp_error_message(failed->failure));
    finding *f;
    OXP_TRY(decoding_culprit(&f, d, BLAME_RUNTIME, "%s", oxp_error_message(failed->failure)));
    return decoding_accuse(d, f, place);
}

static oxp_status find_cause(decoding *d, const playback *failed, culprit_place place)
{
    const decoder_call *call = playback_failed_call(failed);
    if (call->misfit)
        return blame_hand_over(d, failed, place);
    const oxp_value *logits = call->file->of[PORT_LOGITS];
    if (logits && frame_own(&call->outputs, logits) && error_is(failed->failure, OXP_E_INVALID))
        return blame_node(d, logits->producer, oxp_error_message(failed->failure), place);
    decoder_call again = {call->file, {.outer = &call->inputs}};
    decoder_runner exact = exact_runner(&d->exact);
    oxp_status refusal = exact.run(exact.context, &again), status;
    decoder_call_free(&again);
    if (error_is(refusal, OXP_E_INVALID))
        status = blame_node(d, d->exact.running, bare_message(refusal, d->exact.running), place);
    else if (refusal && !simulator_declined(refusal))
        return refusal;
    else
        status = blame_runtime(d, failed, place);
    oxp_error_free(refusal);
    return status;
}

oxp_status failure_explain(decoding *d, property_kind property, const char *what,
                           const playback *failed)
{
    const script *s = &failed->script;
    culprit_place place = {property, script_step(s, failed->last_column - s->padding),
                           playback_failed_call(failed)->file->model->path};
    OXP_TRY(find_cause(d, failed, place));
    return property_say(d, property, PROPERTY_BROKEN, "%s cannot be run: %s fails", what,
                        failed->last.file ? step_text(place.step).text : "the encoder");
}
