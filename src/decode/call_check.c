/* `check` on one call of a decoder. */
#include "check/check.h"
#include "decode/decoding.h"
#include <string.h>

#define SEARCH_SECONDS 10.0

static oxp_status give_inputs(oxp_tensors *given, const decoder_call *call)
{
    const value_list *inputs = &call->file->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *t = frame_own(&call->inputs, inputs->items[i]);
        if (t && !tensor_set_find(given, inputs->items[i]->name))
            OXP_TRY(tensor_set_add(given, inputs->items[i]->name, t));
    }
    return OXP_OK;
}

static oxp_status keep_text(const char **text, arena *memory)
{
    bool present = *text != NULL;
    *text = present ? arena_copy(memory, *text, strlen(*text)) : NULL;
    return *text || !present ? OXP_OK : error_memory();
}

static oxp_status copy_nodes(node_list *out, arena *memory, const node_list *nodes)
{
    for (size_t i = 0; i < nodes->count; i++)
        OXP_TRY(VEC_PUSH(memory, out, nodes->items[i]));
    return OXP_OK;
}

static oxp_status adopt(decoding *d, const finding *theirs, culprit_place place)
{
    arena *memory = &d->out->found.memory;
    finding *f;
    OXP_TRY(decoding_culprit(&f, d, theirs->blame, "%s", theirs->detail));
    OXP_TRY(copy_nodes(&f->nodes, memory, &theirs->nodes));
    OXP_TRY(copy_nodes(&f->reference_nodes, memory, &theirs->reference_nodes));
    f->fix = theirs->fix;
    f->cause = theirs->cause;
    OXP_TRY(keep_text(&f->fix, memory));
    OXP_TRY(keep_text(&f->cause, memory));
    return decoding_accuse(d, f, place);
}

static oxp_status take_verdict(call_verdict *out, decoding *d, const check_findings *found,
                               culprit_place place)
{
    out->verdict = found->verdict;
    for (size_t i = 0; i < found->culprits.count && found->verdict == VERDICT_MISMATCH; i++)
        OXP_TRY(adopt(d, found->culprits.items[i], place));
    for (blame whose = 0; !found->culprits.count && whose < BLAME_COUNT; whose++)
        if (found->blamed[whose])
            findings_blame(&d->out->found, whose);
    out->why = "an output could not be compared";
    for (size_t id = found->model->node_count; id-- > 0;)
        if (found->coverage[id].state == NODE_UNCHECKED)
            out->why =
                arena_printf(&d->memory, "%.*s: %s", STR_ARG(node_label(found->coverage[id].node)),
                             found->coverage[id].why);
    return out->why ? OXP_OK : error_memory();
}

oxp_status call_check(call_verdict *out, decoding *d, const decoder_call *call, bool on_engine,
                      const decoder_call *reference, culprit_place place)
{
    const decode_options *o = d->options;
    oxp_tensors *given;
    OXP_TRY(tensor_set_new(&given));
    input_options inputs = {given, .seed = o->inputs->seed, .wishes = o->inputs->wishes,
                            .simulator = o->simulator};
    check_options how = {on_engine && !o->on_simulator ? o->engine : NULL,
                         o->simulator,
                         &inputs,
                         .samples = 1,
                         .max_memory = o->max_memory,
                         .search_seconds = SEARCH_SECONDS};
    monitor quiet = o->watcher ? *o->watcher : (monitor){0};
    quiet.warning = NULL; /* of inputs that the user did not choose */
    how.watcher = &quiet;
    how.reference = reference ? reference->file->model : NULL;
    how.against_name = reference ? how.reference->path : NULL;
    place.file = call->file->model->path;
    check_findings found = {0};
    oxp_status status = give_inputs(given, call);
    if (!status)
        status = check_model(&found, call->file->model, &how);
    if (!status)
        status = take_verdict(out, d, &found, place);
    findings_free(&found);
    tensor_set_free(given);
    if (!runtime_failed(status) && !simulator_declined(status) && !error_is(status, OXP_E_ARGUMENT))
        return status;
    *out = (call_verdict){VERDICT_INCOMPLETE,
                          arena_printf(&d->memory, "%s", oxp_error_message(status))};
    oxp_error_free(status);
    return out->why ? OXP_OK : error_memory();
}
