#include "decode/decoding.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

oxp_status decoding_hold(decoding *d, oxp_tensor *tensor)
{
    oxp_status status = VEC_PUSH(&d->memory, &d->held, tensor);
    if (status)
        tensor_unref(tensor);
    return status;
}

oxp_status decoding_draw(oxp_tensor **out, decoding *d, const decoder_ports *file, int64_t rows,
                         int64_t length, uint64_t seed)
{
    OXP_TRY(token_rows_new(out, rows, length));
    int64_t ids = d->usual.ids;
    for (size_t at = 0; at < (*out)->count; at++) {
        int64_t id = token_drawn(file, d->options->inputs->seed + seed, at % (size_t)length);
        (*out)->i[at] = ids ? id % ids : id;
    }
    return decoding_hold(d, *out);
}

oxp_status decoding_play(playback *out, const decoding *d, const decoder_side *side,
                         const script *s)
{
    return script_play(out, s, side->files, side->runner, d->options->watcher);
}

oxp_status property_say(decoding *d, property_kind property, property_state state,
                        const char *format, ...)
{
    property_finding *p = &d->out->properties[property];
    /* A second decoder of the folder only adds what is graver. */
    if (state < p->state || (state == p->state && state < PROPERTY_UNDECIDED && !d->is_first))
        return OXP_OK;
    buffer text = {0};
    if (state == p->state)
        buffer_printf(&text, "%s; ", p->detail);
    p->state = state;
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    return finding_text(&p->detail, &d->out->found, &text);
}

bool property_is_broken(const decoding *d, property_kind property)
{
    return d->out->properties[property].state == PROPERTY_BROKEN;
}

oxp_status decoding_culprit(finding **out, decoding *d, blame whose, const char *format, ...)
{
    OXP_TRY(finding_new(out, &d->out->found, NULL, 0));
    (*out)->blame = whose;
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    return finding_text(&(*out)->detail, &d->out->found, &text);
}

oxp_status decoding_accuse(decoding *d, finding *f, culprit_place place)
{
    check_findings *found = &d->out->found;
    if (!property_is_broken(d, place.property))
        d->out->properties[place.property].step = place.step;
    if (f->nodes.count)
        place.file = f->nodes.items[0]->graph->model->path;
    culprit_place *kept = arena_copy(&found->memory, &place, sizeof place);
    OXP_TRY(kept ? pointer_put(&found->memory, &d->out->place_of, f, kept) : error_memory());
    return findings_add_culprit(found, f);
}

oxp_status decoding_record_output(decoding *d, const playback *theirs)
{
    check_findings *found = &d->out->found;
    output_finding logits = {d->ours.files->of[FILE_LATER]->of[PORT_LOGITS], .compared = true,
                             .distance = {.max_rel = NAN, .cosine = 1}};
    OXP_TRY(found->outputs.count ? OXP_OK : VEC_PUSH(&found->memory, &found->outputs, logits));
    tensor_distance *most = &found->outputs.items[0].distance;
    for (int64_t position = 0; position < d->stepped.positions; position++) {
        logit_distance here = playback_distance(&d->stepped, theirs, position);
        most->max_abs = fmax(most->max_abs, here.max_abs);
        most->cosine = fmin(most->cosine, here.cosine);
    }
    return OXP_OK;
}

short_text step_text(int64_t step)
{
    short_text out;
    snprintf(out.text, sizeof out.text, step ? "step %lld" : "the prefill", (long long)step);
    return out;
}

const input_variation *table_overrun(const decoder_side *side, int64_t length)
{
    int64_t context = side->files->of[FILE_FIRST]->config.context;
    for (size_t i = 0; i < side->lengths.count; i++) {
        const input_variation *v = &side->lengths.items[i];
        if (v->table && v->length < length && context < length)
            return v;
    }
    return NULL;
}
