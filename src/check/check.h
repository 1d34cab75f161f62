/* Checking a model: which links to compare, and the findings (docs/internals/method.md). */
#ifndef OXP_CHECK_CHECK_H
#define OXP_CHECK_CHECK_H

#include "check/findings.h"
#include "inputs/inputs.h"
#include "sim/sim.h"

/* NumPy's assert_allclose, and its assert_almost_equal for `decimal`. */
typedef struct fixed_tolerance {
    bool close, decimal;
    double atol, rtol;
    int decimals;
} fixed_tolerance;

typedef enum interface_rule {
    INTERFACE_USUAL, /* of all changes, only an output of another shape is a fault */
    INTERFACE_STRICT,
    INTERFACE_LOOSE,
} interface_rule;

typedef struct check_options {
    engine *runtime; /* NULL leaves its link out */
    sim_options simulator;
    const input_options *inputs;
    size_t samples;                 /* 0: one, or a few if the inputs are tiny */
    const oxp_tensors *saved;       /* a framework's outputs, or NULL */
    const oxp_tensors *steps;       /* its tensors on the way there, in their order, or NULL */
    const oxp_tensors *varied_from; /* the user's inputs, if the adapter made up `inputs` */
    const oxp_model *reference;     /* or NULL */
    const oxp_tensors *recording;   /* or NULL */
    const char *against_name, *recording_name;
    /* As declared, or NULL: of the recording or the framework, and of the runtime. */
    const arithmetic *arithmetic, *engine_arithmetic;
    const str_map *scales; /* by the name of a recorded tensor: its quant_grid; or NULL */
    fixed_tolerance tolerance;
    bool specialised; /* the model is meant only for inputs that take the branches that these do */
    interface_rule interface;
    bool keep_evidence;    /* for reproducers, also where that costs a simulation */
    size_t max_memory;     /* 0: no limit */
    double search_seconds; /* for trying cures and ranking layers */
    const monitor *watcher;
    bool pictures; /* of the layers too, not only of the culprits */
} check_options;

/* The caller frees `out`, after a failure too. */
OXP_CHECKED oxp_status check_model(check_findings *out, const oxp_model *model,
                                   const check_options *options);

#endif
