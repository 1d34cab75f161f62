/* The state of a check, and the links that it is made of. */
#ifndef OXP_CHECK_CHECKER_H
#define OXP_CHECK_CHECKER_H

#include "check/check.h"
#include "check/envelope.h"

typedef struct checker {
    const oxp_model *model;
    const check_options *options;
    check_findings *found;
    referee referee;
    rounding_model rounding; /* of the runtime */
    oxp_status refusal;      /* the runtime's, of the whole model */
    pointer_map stale;       /* by value: how its declared shape is wrong */
    pointer_map deviates;    /* nodes that the runtime, with or without reason, runs otherwise */
    value_list stale_values;
    size_t tolerance_failures;
    bool outputs_in_doubt; /* no deployed run gave them, and one might give others */
    size_t samples;
    double search_spent; /* seconds */

    /* The rest belongs to the present sample. */
    size_t sample;
    bool shown; /* its outputs and layers are the ones to report */
    frame inputs;
    size_t generated;
    bool *made_up;              /* by value id: the inputs that were generated */
    envelope whole;             /* of the outputs, from the inputs */
    bool simulated;             /* whether `whole` has its right values */
    const oxp_node *stopped;    /* a node that nothing could run */
    frame candidate;            /* the outputs under test */
    frame expected;             /* what they are reported against */
    bool vouched;               /* the deployed run was right region by region */
    bool incomplete_run;        /* the runtime could not run every node */
    const oxp_error *failure;   /* of the deployed session, while its cause is sought */
    pointer_map suspect_bodies; /* nodes whose result is not what their bodies' trips give */
    pointer_map body_plan_of;
    VEC(engine_plan *) body_plans;
    pointer_map layer_of;
    pointer_map disagrees; /* by output: why */
    arena memory;
} checker;

/* The runtime against the simulator: each node alone, then the run that is deployed. */
OXP_CHECKED oxp_status link_runtime(checker *c);
/* Another runtime's or a chip's tensors against the simulator. */
OXP_CHECKED oxp_status link_recording(checker *c);
/* The file against a framework's values. */
OXP_CHECKED oxp_status link_framework(checker *c);
/* The file against another model. */
OXP_CHECKED oxp_status link_reference(checker *c);

/* Whether the weights are too large for one session under --max-memory. */
bool checker_exceeds_memory(const checker *c);
/* Gives `whole` its right values, unless a node stops the simulation. */
OXP_CHECKED oxp_status checker_simulate(checker *c);
/* Deals with an error of the simulator on `node`, which it takes: an invalid node is a culprit, and
 * one that is not implemented is unchecked. `ran` tells that a runtime has run the node; if none
 * has, the check stops there. */
OXP_CHECKED oxp_status checker_declined(checker *c, const oxp_node *node, const frame *scope,
                                        oxp_status error, bool ran);

/* Accuses the producer of a value whose tensor has another type than the file declares. */
OXP_CHECKED oxp_status checker_declared_type(checker *c, const oxp_value *value,
                                             const oxp_tensor *tensor);

/* Draws once for each random node, so that every later simulation repeats that draw. */
OXP_CHECKED oxp_status checker_fix_draws(checker *c);
/* The error for saved values that do not match inputs which we made up. */
OXP_CHECKED oxp_status checker_needs_inputs(const checker *c, const char *name);
/* Judges an output under test against the whole simulation, for the report of the outputs. */
OXP_CHECKED oxp_status checker_judge_candidate(checker *c, const oxp_value *output);

/* A new finding about the working nodes of `w`, which shows in `value`. */
OXP_CHECKED oxp_status checker_finding(finding **out, checker *c, const window *w, blame whose,
                                       const oxp_value *value);
/* The same, with the error's description and the evidence of a failed judgement. */
OXP_CHECKED oxp_status checker_fault(finding **out, checker *c, const envelope *e, blame whose,
                                     oxp_value *value, const oxp_tensor *wrong,
                                     const oxp_tensor *right, const judgement *j);
/* Gives a finding its evidence from a simulation of the model up to `w`, which makes `value`. With
 * no `right` tensor, that is what `w` gives in float32. Does nothing for nodes inside a body. */
OXP_CHECKED oxp_status checker_isolate(checker *c, finding *f, const window *w, oxp_value *value,
                                       const oxp_tensor *right);
/* Adds "; <text>" to a finding's detail. */
OXP_CHECKED PRINTF_LIKE(3, 4) oxp_status
    checker_append(checker *c, finding *f, const char *format, ...);
/* Names the node that first left a coarse type's range. */
OXP_CHECKED oxp_status checker_overflow(checker *c, const envelope *e);

/* Records how a tensor fared. *out is NULL when this sample is not shown. */
OXP_CHECKED oxp_status checker_layer(layer_finding **out, checker *c, const char *link,
                                     const oxp_value *value, const judgement *j);
/* Records that an output failed a judgement. */
OXP_CHECKED oxp_status checker_disagrees(checker *c, const oxp_value *output,
                                         const oxp_tensor *candidate, const oxp_tensor *right,
                                         const judgement *j);

#endif
