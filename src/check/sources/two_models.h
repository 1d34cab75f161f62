/* What the comparison of two models keeps from sample to sample. */
#ifndef OXP_CHECK_SOURCES_TWO_MODELS_H
#define OXP_CHECK_SOURCES_TWO_MODELS_H

#include "check/interface.h"
#include "check/pairing/region_pair.h"
#include "check/precision/inexact.h"
#include "check/sources/sources.h"
#include "inputs/variations.h"

/* One of the two files, and what is compared in its place. */
typedef struct compared_model {
    const oxp_model *file;
    referee *file_referee;
    unrounded_model *unrounded; /* NULL for a file in full precision, which is compared as it is */
    referee copy_referee;
    pointer_map domains; /* an input_domain for each input of what is compared */
} compared_model;

typedef struct reference_state {
    compared_model sides[2];
    referee referee; /* of the reference's file */
    port_pairs ports;
    inexact_models inexact;
    comparison_record known;
    variation_list cuts[2]; /* by side; in the memory of `known` */
    double work;            /* of one simulation of the first sample */
    struct steering *steering;
    arena memory;
} reference_state;

static inline const oxp_model *compared(const compared_model *side)
{
    return side->unrounded ? side->unrounded->model : side->file;
}

static inline referee *compared_referee(compared_model *side)
{
    return side->unrounded ? &side->copy_referee : side->file_referee;
}

/* What stands for one of the file's inputs; NULL if nothing does. */
static inline oxp_value *compared_input(const compared_model *side, oxp_value *input)
{
    return side->unrounded ? side->unrounded->values[input->id].copy : input;
}

/* two_models.c: with the first sample in `c`. */
OXP_CHECKED oxp_status two_models_open(checker *c);
/* One side's inputs for ours, `given`: for what is compared, or else for the file. */
OXP_CHECKED oxp_status two_models_feed(frame *out, const reference_state *state, int side,
                                       const frame *given, bool for_file);

/* reference_run.c */

/* Simulates the other model on what `values` holds, into that frame and into a catalog. */
OXP_CHECKED oxp_status reference_simulate(tensor_catalog *catalog, frame *values, referee *other,
                                          checker *c);

/* steering.c */
void steering_free(struct steering *s);

#endif
