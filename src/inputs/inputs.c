#include "inputs/slot.h"
#include "inputs/variations.h"

static oxp_status make_slots(input_job *job)
{
    const value_list *inputs = &job->model->graph->inputs;
    OXP_TRY(ARENA_NEW(&job->slots, &job->memory, inputs->count));
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_value *value = inputs->items[i];
        if (map_get(&job->by_name, value->name))
            continue;
        input_slot *slot = &job->slots[job->count++];
        slot->value = value;
        slot->type = &value->type;
        slot->link = decoder_link_of(&job->decoder, value);
        if (value->type.kind == KIND_SEQUENCE && value->type.element)
            slot->type = value->type.element;
        slot->rank = slot->type->rank <= MAX_RANK ? slot->type->rank : -1;
        for (int axis = 0; axis < slot->rank; axis++)
            slot->dims[axis] = slot->type->dims[axis].size;
        OXP_TRY(map_put(&job->memory, &job->by_name, value->name, slot));
    }
    return OXP_OK;
}

static oxp_status make_input(oxp_tensor **out, input_job *job, input_slot *slot)
{
    const input_options *options = job->options;
    input_domain domain = {DOMAIN_FIXED};
    if (options->variation || options->domains)
        OXP_TRY(input_domain_of(&domain, job, slot));
    if (options->domains)
        options->domains[slot->value->id] = domain;
    if (options->variation && options->variation->kind == VARY_VALUES &&
        domain.kind != DOMAIN_FIXED && !slot->value->initializer)
        slot->given = NULL;
    OXP_TRY(slot->given ? input_convert_given(out, job, slot) : input_generate(out, job, slot));
    return options->variation ? input_vary(out, job, slot, domain) : OXP_OK;
}

static void record_origins(const input_job *job, const frame *made)
{
    input_origins *origins = job->options->origins;
    if (!origins || origins->known || origins->model != job->model)
        return;
    origins->known = true;
    origins->prefilled = job->prefilled;
    for (size_t i = 0; i < job->count; i++) {
        const input_slot *slot = &job->slots[i];
        origins->of[slot->value->id] = !frame_own(made, slot->value)             ? ORIGIN_NONE
                                       : frame_own(&job->from_text, slot->value) ? ORIGIN_TEXT
                                       : slot->given                             ? ORIGIN_GIVEN
                                       : slot->prefilled && job->prefilled       ? ORIGIN_PREFILL
                                                                                 : ORIGIN_GENERATED;
    }
}

static oxp_status fill_frame(frame *out, size_t *generated, input_job *job)
{
    OXP_TRY(decoder_recognise(&job->decoder, &job->memory, job->model, &job->options->wishes,
                              job->watcher));
    OXP_TRY(make_slots(job));
    OXP_TRY(input_pair_given(job));
    OXP_TRY(input_take_text(job));
    input_release_sizes(job);
    input_plan_cache(job);
    OXP_TRY(input_choose_sizes(job));
    for (size_t i = 0; i < job->count; i++) {
        input_slot *slot = &job->slots[i];
        if (!slot->given && !slot_is_generated(slot))
            continue;
        oxp_tensor *tensor = NULL;
        oxp_status status = make_input(&tensor, job, slot);
        if (!status)
            status = frame_put(out, slot->value, tensor);
        tensor_unref(tensor);
        if (status)
            return error_context(status, "input \"%.*s\"", STR_ARG(slot->value->name));
        *generated += !slot->given;
        if (job->options->made_up)
            job->options->made_up[slot->value->id] = !slot->given;
    }
    OXP_TRY(input_prefill(out, job));
    record_origins(job, out);
    return OXP_OK;
}

oxp_status inputs_make(frame *out, size_t *generated, const oxp_model *model,
                       const input_options *options, size_t sample)
{
    input_job job = {
        .model = model,
        .options = options,
        .sample = sample,
        .watcher = sample == 0 ? options->watcher : NULL,
    };
    size_t made = 0;
    oxp_status status = fill_frame(out, &made, &job);
    frame_clear(&job.from_text);
    arena_free(&job.memory);
    if (generated)
        *generated = made;
    return error_context(status, "%s", model->path);
}

const oxp_value *inputs_at(const oxp_model *model, size_t position)
{
    const value_list *inputs = &model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        if (!inputs->items[i]->initializer && position-- == 0)
            return inputs->items[i];
    return NULL;
}
