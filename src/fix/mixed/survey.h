/* The type and the range of each tensor of a model, from simulations of it. */
#ifndef OXP_FIX_MIXED_SURVEY_H
#define OXP_FIX_MIXED_SURVEY_H

#include "sim/sim.h"

typedef struct value_survey {
    dtype type; /* DT_UNKNOWN until a run has shown it */
    bool is_container;
    bool flushes;   /* some element that is not 0 would become 0 */
    bool clamped;   /* a constant that stands for infinity, or for a little more than 0 */
    double largest; /* finite magnitude */
    double loss;    /* what rounding takes, as a share of the norm; the worst of the samples */
} value_survey;

/* Which constants are moved into the narrow type's range. */
typedef enum clamp_policy {
    CLAMP_NOTHING = 0,
    CLAMP_MASKS = 1,
    CLAMP_EPSILONS = 2,
} clamp_policy;

/* Start from {model, narrow, clamps}. Free it after a failure too. */
typedef struct survey {
    const oxp_model *model;
    dtype narrow; /* DT_UNKNOWN asks for the types alone */
    unsigned clamps;
    value_survey *values; /* by id */
    bool *ran;            /* by node id */
    bool unusual;         /* the present sample is no ordinary one, so its losses do not count */
    frame weights;        /* those that were clamped */
    arena memory;
} survey;

OXP_CHECKED oxp_status survey_begin(survey *s);
void survey_free(survey *s);

/* Simulates the model with its constants clamped, and notes what it sees. `stand_in` may be NULL.
 */
OXP_CHECKED oxp_status survey_run(frame *outputs, survey *s, simulator *sim, const frame *inputs,
                                  const sim_hooks *stand_in);

/* DT_UNKNOWN for NULL, a container, and a value that is newer than the survey. */
dtype survey_type(const survey *s, const oxp_value *value);
/* The clamps that would change some constant. */
unsigned survey_possible_clamps(const oxp_model *model, dtype narrow);
/* The tensor of a constant, or the fill of a ConstantOfShape; else NULL. */
const oxp_tensor *value_literal(const oxp_value *value);
/* A new reference to the value's literal, or to `tensor` which is filled with it, after the clamps.
 */
OXP_CHECKED oxp_status survey_clamp(oxp_tensor **out, const survey *s, const oxp_value *value,
                                    const oxp_tensor *tensor);
/* A single number that is only added, or is a lower bound. */
bool value_is_epsilon(const oxp_value *value);
/* The smallest positive number of a floating type. */
double dtype_tiniest(dtype type);

/* Where a mask lands in float16. exp(-1e4) is 0, a score can still be added to it, and it is what
 * BERT and the common converters use. */
#define HALF_MASK 1e4

#endif
