/* A step that the export left out has no node to blame, and shows at the next node that reads it.
 * That node is right if it is given what the framework gave it. */
#include "check/pairing/sweep.h"

enum {
    NEAREST = 4 /* steps of an input's size, before the one that differs */
};

static oxp_status is_right_on(bool *out, const sweep *s, const region_verdict *verdict,
                              oxp_value *value, const oxp_value *input, const catalog_entry *step)
{
    frame given = {.outer = &s->paired};
    envelope e = {&s->c->referee, s->policy->model, verdict->envelope.window, &given};
    oxp_tensor *adopted;
    OXP_TRY(sweep_adopt(&adopted, s, input, step, true));
    oxp_status status = frame_put(&given, input, adopted);
    tensor_unref(adopted);
    if (!status)
        status = envelope_add_targets(&e, &value, 1);
    if (!status)
        status = envelope_simulate(&e);
    if (!status)
        status = envelope_accepts(out, &e, value, verdict->theirs, NULL);
    envelope_free(&e);
    frame_clear(&given);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status sweep_find_missing_step(const catalog_entry **out, const sweep *s,
                                   region_verdict *verdict, oxp_value *value,
                                   const catalog_entry *entry)
{
    value_list inputs = {0};
    *out = NULL;
    if (s->policy->lists_steps)
        OXP_TRY(window_inputs(&inputs, &verdict->envelope.memory, &verdict->envelope.window));
    for (size_t i = 0; i < inputs.count && !*out; i++) {
        const sweep_pair *read = sweep_pair_of(s, inputs.items[i]);
        const catalog_list *alike =
            read ? catalog_of_count(s->policy->catalog, read->entry->tensor->count) : NULL;
        size_t end = alike ? entries_after(alike, entry->order - 1) : 0;
        for (size_t k = end; k-- > end - MIN(end, NEAREST) && !*out;) {
            const catalog_entry *step = alike->items[k];
            bool right = false;
            if (step->order > read->entry->order && !step->paired &&
                tensor_gap(step->tensor, entry->tensor) > 0)
                OXP_TRY(is_right_on(&right, s, verdict, value, inputs.items[i], step));
            *out = right ? step : NULL;
        }
    }
    return OXP_OK;
}
