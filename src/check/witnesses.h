/* The inputs that a check tries after its samples, chosen by what they cover
 * (docs/internals/method.md). */
#ifndef OXP_CHECK_WITNESSES_H
#define OXP_CHECK_WITNESSES_H

#include "check/samples.h"

/* Start from {0}, and give it the first sample with witnesses_start. */
typedef struct witness_search {
    frame usual;
    double work;    /* of one simulation of those inputs */
    bool generated; /* all of them were */
    bool pursued;   /* the suspects */
    variation_list variations;
    size_t next;
    double spent;
    unsigned char *sides; /* by node id: the ways that data has taken through it */
    size_t untried;       /* lengths that would have cost too much */
    const input_variation *first_untried;
    arena memory;
} witness_search;

/* `work` is what the check of the present sample took. */
OXP_CHECKED oxp_status witnesses_start(witness_search *w, const checker *c, double work);
sample_source witnesses_source(witness_search *w);
void witnesses_free(witness_search *w);

#endif
