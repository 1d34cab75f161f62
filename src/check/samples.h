/* Where the inputs of a check come from, one sample after another. */
#ifndef OXP_CHECK_SAMPLES_H
#define OXP_CHECK_SAMPLES_H

#include "check/checker.h"

typedef struct sample_source {
    /* Fills in the inputs of `out`, whose number is set, or sets *done. `c` still holds the last
     * sample with its outputs, and the coverage so far. */
    oxp_status (*next)(bool *done, check_sample *out, void *context, const checker *c);
    void *context;
} sample_source;

/* The inputs that the user gave, with the rest drawn. Start from {0}. */
typedef struct drawn_samples {
    size_t count;
} drawn_samples;

sample_source samples_drawn(drawn_samples *state);

/* Leaves it empty. */
void sample_free(check_sample *sample);

#endif
