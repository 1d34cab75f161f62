/* Differences at padded positions, which no caller reads. */
#ifndef OXP_CHECK_PADDING_H
#define OXP_CHECK_PADDING_H

#include "check/checker.h"

/* Whether a mask that was generated pads some positions, and the outputs differ nowhere else. */
bool padding_confines(const checker *c);
/* The sample's inputs, with no position padded. */
OXP_CHECKED oxp_status padding_remove(frame *out, const checker *c);

typedef struct padded_mask {
    const oxp_tensor *values;
    double dropped; /* the value of a padded position */
} padded_mask;

typedef VEC(padded_mask) mask_list;

/* The sample's masks that hold padding. The inputs that it was varied from tell what they mean. */
OXP_CHECKED oxp_status padding_find(mask_list *out, checker *c);
/* `theirs`, with the elements of `ours` at padded positions and in rows that are all padding. */
OXP_CHECKED oxp_status padding_overlay(oxp_tensor **out, const mask_list *masks,
                                       const oxp_tensor *theirs, const oxp_tensor *ours);

#endif
