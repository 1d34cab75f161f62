/* Whether two regions that agreed on one input compute the same function. */
#ifndef OXP_CHECK_PAIRING_PROBE_H
#define OXP_CHECK_PAIRING_PROBE_H

#include "check/limits/intervals.h"
#include "check/pairing/region_pair.h"

typedef enum probe_outcome {
    PROBES_AGREE,
    PROBES_DIFFER,
    PROBES_DIFFER_BY_MASK, /* only under masks or conditions other than those seen */
    PROBES_FALL_SHORT,     /* a branch, or some rows of a table, could not be reached */
} probe_outcome;

/* Fill in the first two, and clear the frame afterwards. */
typedef struct probing {
    const region_pair *regions;
    interval_analysis *ranges; /* of the other model */
    probe_outcome outcome;
    frame failing; /* our ports in the probe that showed a difference */
} probing;

/* Sets `differed` in each pair inside the regions that differed while their results agreed. */
OXP_CHECKED oxp_status probe_regions(probing *p);
/* Whether our result changes when `inside` takes the other side's tensor. */
OXP_CHECKED oxp_status probe_sensitivity(bool *out, const region_pair *r, const sweep_pair *inside);

#endif
