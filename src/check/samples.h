/* Where the inputs of a check come from, one sample after another. */
#ifndef OXP_CHECK_SAMPLES_H
#define OXP_CHECK_SAMPLES_H

#include "check/checker.h"
#include "inputs/variations.h"

typedef struct sample_source {
    /* Fills in the inputs of `out`, whose number is set, or sets *done. `c` still holds the last
     * sample with its outputs, and the coverage so far. */
    oxp_status (*next)(bool *done, check_sample *out, void *context, checker *c);
    void *context;
} sample_source;

/* The inputs that the user gave, with the rest drawn. Start from {0}. */
typedef struct drawn_samples {
    size_t count;
} drawn_samples;

sample_source samples_drawn(drawn_samples *state);

/* Makes `out` a witness with these inputs, which are drawn `number` seeds away from the user's. */
OXP_CHECKED oxp_status sample_vary(check_sample *out, checker *c, const input_variation *variation,
                                   size_t number);
/* The simulator's work on such inputs, from that on the `usual` ones. */
double sample_estimate_work(const checker *c, const frame *inputs, const frame *usual,
                            double usual_work, int64_t length);
/* Those of `values` that `from` itself holds. */
OXP_CHECKED oxp_status frame_copy(frame *to, const frame *from, const value_list *values);
/* Leaves it empty. */
void sample_free(check_sample *sample);

#endif
