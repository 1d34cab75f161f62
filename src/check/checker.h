/* The state of a check, and the links that it is made of. */
#ifndef OXP_CHECK_CHECKER_H
#define OXP_CHECK_CHECKER_H

#include "check/check.h"
#include "check/limits/envelope.h"

/* What a sample is for. */
typedef enum sample_purpose {
    SAMPLE_ORDINARY,
    SAMPLE_ZEROS,  /* rounding may cost it anything but a NaN */
    SAMPLE_OTHER,  /* other sizes, masks or branches: it tests the computation, and measures no cost
                    */
    SAMPLE_STRESS, /* the same, and it may well overflow */
} sample_purpose;

/* One set of inputs, and what became of it. */
typedef struct check_sample {
    sample_purpose purpose;
    witness_finding *witness; /* NULL for an ordinary sample */
    bool skips_runtime, skips_reference;
    bool failed, is_padding; /* the latter: it differed, but only at padded positions */
    size_t number;
    frame inputs;
    size_t generated;
    bool *made_up;           /* by value id: the inputs that were generated */
    bool shown;              /* its outputs and layers are the ones to report */
    envelope whole;          /* of the outputs, from the inputs */
    bool simulated;          /* whether `whole` has its right values */
    const oxp_node *stopped; /* a node that nothing could run */
    frame candidate;         /* the outputs under test */
    frame expected;          /* what they are reported against */
    frame unrounded[2]; /* if two files differ: the outputs of each, with the rounding taken out */
    pointer_map layer_of;
    pointer_map disagrees;    /* by output: why */
    size_t outside_tolerance; /* outputs */
    arena memory;
} check_sample;

/* What the runtime's link leaves for the rest of the check to know. */
typedef struct deployment {
    oxp_status refusal;    /* the runtime's, of the whole model */
    bool outputs_in_doubt; /* no deployed run gave them, and one might give others */
    bool deviated;         /* it ran some node otherwise than the simulator, rightly or not */
} deployment;

typedef struct checker {
    const oxp_model *model;
    const check_options *options;
    check_findings *found;
    referee referee;
    arithmetic rounding;               /* of the runtime */
    double search_work;                /* see explain/budget.h */
    double search_spent;               /* seconds */
    check_sample sample;               /* the present one */
    struct runtime_state *runtime;     /* private to runtime/; NULL without a runtime */
    struct reference_state *reference; /* private to sources/ */
    input_domain *domains;             /* by value id */
    deployment deployment;
} checker;

/* A fixed tolerance belongs to the inputs that it was set for, and so does a specialised model. */
bool checker_keeps_to_samples(const checker *c);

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

/* Sets c->rounding: as declared, or else as the engine says. */
OXP_CHECKED oxp_status checker_take_engine_arithmetic(checker *c);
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
