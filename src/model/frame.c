#include "model/frame.h"

#include <stdlib.h>

/* A dropped value keeps its slot, with no tensor, until the table is rebuilt. */
struct frame_slot {
    const oxp_value *value;
    oxp_tensor *tensor;
};

static struct frame_slot *slot_for(const frame *f, const oxp_value *value)
{
    for (size_t at = (value->id * 0x9e3779b97f4a7c15U) >> 32;; at++) {
        struct frame_slot *slot = &f->slots[at & (f->capacity - 1)];
        if (!slot->value || slot->value == value)
            return slot;
    }
}

oxp_tensor *frame_own(const frame *f, const oxp_value *value)
{
    return f && value && f->capacity ? slot_for(f, value)->tensor : NULL;
}

oxp_tensor *frame_get(const frame *f, const oxp_value *value)
{
    for (; f; f = f->outer) {
        oxp_tensor *tensor = frame_own(f, value);
        if (tensor)
            return tensor;
    }
    return value ? value_constant(value) : NULL;
}

static oxp_status rebuild(frame *f)
{
    size_t live = 0;
    for (size_t i = 0; i < f->capacity; i++)
        live += f->slots[i].tensor != NULL;
    frame rebuilt = {.outer = f->outer, .count = live, .capacity = 16};
    while (rebuilt.capacity < 4 * live)
        rebuilt.capacity *= 2;
    rebuilt.slots = calloc(rebuilt.capacity, sizeof *rebuilt.slots);
    if (!rebuilt.slots)
        return error_memory();
    for (size_t i = 0; i < f->capacity; i++)
        if (f->slots[i].tensor)
            *slot_for(&rebuilt, f->slots[i].value) = f->slots[i];
    free(f->slots);
    *f = rebuilt;
    return OXP_OK;
}

oxp_status frame_put(frame *f, const oxp_value *value, const oxp_tensor *tensor)
{
    if ((f->count + 1) * 2 > f->capacity)
        OXP_TRY(rebuild(f));
    struct frame_slot *slot = slot_for(f, value);
    oxp_tensor *old = slot->tensor;
    f->count += !slot->value;
    *slot = (struct frame_slot){value, tensor_ref(tensor)};
    tensor_unref(old);
    return OXP_OK;
}

oxp_status frame_put_stored(frame *f, const oxp_value *value, const oxp_tensor *tensor)
{
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, NULL, tensor, FORM_STORED));
    oxp_status status = frame_put(f, value, stored);
    tensor_unref(stored);
    return status;
}

void frame_drop(frame *f, const oxp_value *value)
{
    if (!value || !f->capacity)
        return;
    struct frame_slot *slot = slot_for(f, value);
    tensor_unref(slot->tensor);
    slot->tensor = NULL;
}

void frame_clear(frame *f)
{
    for (size_t i = 0; i < f->capacity; i++)
        tensor_unref(f->slots[i].tensor);
    free(f->slots);
    *f = (frame){.outer = f->outer};
}

static oxp_status put_in_frame(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    return frame_put(context, value, tensor);
}

tensor_sink frame_sink(frame *f)
{
    return (tensor_sink){put_in_frame, f};
}
