/* The tensors that values hold in one run. Start from {0}, or {.outer = another}. */
#ifndef OXP_MODEL_FRAME_H
#define OXP_MODEL_FRAME_H

#include "model/model.h"

typedef struct frame {
    const struct frame *outer;
    struct frame_slot *slots;
    size_t count;
    size_t capacity;
} frame;

/* Looks here, then in the outer frames, then at value_constant. Borrowed, or NULL. */
oxp_tensor *frame_get(const frame *f, const oxp_value *value);
/* Looks here only. */
oxp_tensor *frame_own(const frame *f, const oxp_value *value);
/* Takes a reference, and drops the one that was there. */
OXP_CHECKED oxp_status frame_put(frame *f, const oxp_value *value, const oxp_tensor *tensor);
/* The same in the stored form, which is the smaller one. */
OXP_CHECKED oxp_status frame_put_stored(frame *f, const oxp_value *value, const oxp_tensor *tensor);
void frame_drop(frame *f, const oxp_value *value);
/* Drops everything; the frame can be used again. */
void frame_clear(frame *f);

/* Where a run delivers its tensors, borrowed. */
typedef struct tensor_sink {
    oxp_status (*take)(void *context, const oxp_value *value, const oxp_tensor *tensor);
    void *context;
} tensor_sink;

tensor_sink frame_sink(frame *f);

#endif
