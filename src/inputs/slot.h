/* What the parts of inputs_make share: one slot for each input of the main graph. */
#ifndef OXP_INPUTS_SLOT_H
#define OXP_INPUTS_SLOT_H

#include "inputs/decoder/ports.h"
#include "inputs/inputs.h"
#include "inputs/names.h"

typedef struct input_slot {
    const oxp_value *value;
    const value_type *type; /* of its tensors: a sequence's items, else its own */
    const oxp_tensor *given;
    const oxp_tensor *example; /* what was given, also where a variation has dropped it */
    const input_range *range;
    int rank;               /* -1 until it is known */
    int64_t dims[MAX_RANK]; /* likewise */
    bool batch_guessed;     /* from the size of a raw file */
    const cache_link *link; /* if it is a decoder's past */
    bool prefilled;
} input_slot;

typedef struct input_job {
    const oxp_model *model;
    const input_options *options;
    size_t sample;
    const monitor *watcher; /* NULL past the first sample, which has said it all */
    input_slot *slots;
    size_t count;
    str_map by_name;
    /* The sizes that were settled on, for inputs whose values are sizes or positions. */
    int64_t sequence_length, past_length, image_side;
    decoder_ports decoder;
    frame from_text;
    int64_t text_before;  /* the text's tokens that go into the cache */
    int64_t implied_past; /* the past's length, unless the user has set it; or -1 */
    int64_t prefilled;
    arena memory;
} input_job;

/* Whether a tensor has to be made up for it. */
static inline bool slot_is_generated(const input_slot *slot)
{
    return !slot->given && !slot->value->initializer;
}

/* A raw file, which has neither type nor shape yet. */
static inline bool slot_is_raw(const input_slot *slot)
{
    return slot->given && slot->given->kind == KIND_TENSOR && slot->given->type == DT_UNKNOWN;
}

/* given.c */

/* Pairs the given tensors, the shapes and the ranges with their slots, and checks the shapes. */
OXP_CHECKED oxp_status input_pair_given(input_job *job);
/* The given tensor in the declared type, once the sizes are settled. */
OXP_CHECKED oxp_status input_convert_given(oxp_tensor **out, const input_job *job,
                                           const input_slot *slot);

/* text.c */

/* Gives the slots that hold the text their tensors. */
OXP_CHECKED oxp_status input_take_text(input_job *job);
/* The size that the file, --shape or --dim gives an axis, or -1. */
int64_t slot_steered_size(const input_job *job, const input_slot *slot, int axis);

/* prefill.c */

/* Whether the file is only for the steps after the prompt. */
bool input_needs_past(const input_job *job);
/* Settles those sizes of a cache that are not ours to choose. */
void input_plan_cache(input_job *job);
/* Replaces a decoder's generated past, mask and positions. */
OXP_CHECKED oxp_status input_prefill(frame *inputs, input_job *job);

/* sizes.c: settles every dimension that is still open. */
OXP_CHECKED oxp_status input_choose_sizes(input_job *job);

/* vary.c */
/* Lets go of the given tensors whose sizes the variation changes. */
void input_release_sizes(input_job *job);
OXP_CHECKED oxp_status input_domain_of(input_domain *out, const input_job *job,
                                       const input_slot *slot);
/* Replaces *tensor if the variation concerns it. */
OXP_CHECKED oxp_status input_vary(oxp_tensor **tensor, const input_job *job, const input_slot *slot,
                                  input_domain domain);

/* values.c */
OXP_CHECKED oxp_status input_generate(oxp_tensor **out, input_job *job, const input_slot *slot);

#endif
