/* Tensors to feed two regions at their own boundary, across the range that they can take there. */
#ifndef OXP_CHECK_PAIRING_PROBE_VALUES_H
#define OXP_CHECK_PAIRING_PROBE_VALUES_H

#include "check/limits/intervals.h"
#include "check/pairing/region_pair.h"

/* The first is enough for regions that only add and multiply, and the first three cover the range.
 */
typedef enum probe_style {
    PROBE_ORDINARY,
    PROBE_SPIKES, /* a few elements reach past every threshold that the regions hold */
    PROBE_LARGE,
    PROBE_SMALL, /* where an epsilon counts */
    PROBE_HUGE,
    PROBE_RAISED, /* all of one sign, which moves sums and means */
    PROBE_LOWERED,
    PROBE_STYLES
} probe_style;

typedef struct probe_recipe {
    probe_style style;
    uint64_t seed;
    bool other_masks;    /* masks, conditions and labels are drawn too, and not left as they were */
    double threshold;    /* the largest that the regions hold */
    const int64_t *rows; /* unless NULL, whole numbers are taken from here, in turn */
    size_t row_count;
} probe_recipe;

/* A tensor like `seen`, within `range`. */
OXP_CHECKED oxp_status probe_draw(oxp_tensor **out, const oxp_tensor *seen, interval range,
                                  const probe_recipe *recipe);
/* The largest constant that either region clips at or compares with. */
double probe_threshold(const region_pair *r);

typedef VEC(int64_t) row_list;
/* The rows that `port`, an index in `range`, must reach: none where both regions have the same
 * tables, those that differ where they have one of the same shape, and else all. */
OXP_CHECKED oxp_status probe_rows(row_list *out, arena *memory, const region_pair *r,
                                  interval range);

#endif
