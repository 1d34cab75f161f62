/* The samples that a mixed model is tried on, with the float32 model's results for them. */
#ifndef OXP_FIX_MIXED_TRIAL_H
#define OXP_FIX_MIXED_TRIAL_H

#include "engine/engine.h"
#include "fix/mixed/survey.h"
#include "inputs/inputs.h"

typedef struct trial_sample {
    frame inputs;
    bool unusual; /* such as a row of zeros: the results need only stay finite */
    bool has_truth;
    frame outputs;
    frame choices; /* what the nodes that choose or draw read and gave */
} trial_sample;

/* Start from {model, sim}. */
typedef struct trial_set {
    const oxp_model *model;
    simulator *sim;
    VEC(trial_sample *) samples;
    oxp_node **nodes; /* by id */
    bool chooses;     /* some node of the main graph chooses or draws */
    arena memory;
} trial_set;

void trials_free(trial_set *t);
OXP_CHECKED oxp_status trials_add(trial_set *t, const input_options *how, size_t sample,
                                  bool unusual);
/* Adds a row of zeros, and inputs that take the branches which `seen` has not. */
OXP_CHECKED oxp_status trials_add_unusual(trial_set *t, const input_options *how,
                                          const survey *seen);

/* Surveys the samples from `first` on. A survey without clamps gives them their truth. One with
 * clamps comes after it, and *error is what the clamps cost. */
OXP_CHECKED oxp_status trials_survey(double *error, trial_set *t, survey *s, size_t first);

/* The relative error of a retyped copy, which has the model's ids: the worst of all samples and
 * outputs. A choice is judged by what it is made from, and the true one is carried on. */
OXP_CHECKED oxp_status trials_simulate(double *error, const trial_set *t, const oxp_model *copy);
/* The same as it is deployed, where a choice is the runtime's own. */
OXP_CHECKED oxp_status trials_deploy(double *error, const trial_set *t, const oxp_model *copy,
                                     engine *runtime);

#endif
