/* What lowering the precision has cost, once each region is known to be an honest conversion. */
#ifndef OXP_CHECK_PRECISION_COST_H
#define OXP_CHECK_PRECISION_COST_H

#include "check/pairing/sweep.h"
#include "check/precision/unrounded.h"

typedef struct precision_job {
    checker *c;
    const referee *other;
    const frame *other_values;
    const pointer_map *output_of; /* the reference's output for each of ours */
    sweep_pair *const *pairs;
    size_t count;
} precision_job;

/* After a sweep of the unrounded model, runs the real one region by region for what each pair
 * loses. */
OXP_CHECKED oxp_status precision_measure(const precision_job *job,
                                         const unrounded_model *unrounded);
/* Ranks the layers, and names a range that saturates and a slice that was flattened. Does nothing
 * for a model of full precision. */
OXP_CHECKED oxp_status precision_review(const precision_job *job);

#endif
