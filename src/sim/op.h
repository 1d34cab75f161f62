/* What an operator is written against.
 *
 * Each file `ops/NAME.c` defines `const op_def NAME_ops[]`, ended by {0}; the build finds it.
 * Code that families share lives in `support/`, and code tuned for a CPU in `kernels/`.
 *
 * Before the call, the executor checks the node against the operator table and widens the inputs.
 * After it, it rounds or wraps each output to its type, and copies the bytes of strings. Shapes and
 * the values of inputs and attributes come from a file: the operator checks them. */
#ifndef OXP_SIM_OP_H
#define OXP_SIM_OP_H

#include "sim/sim.h"

typedef struct op_call {
    const oxp_node *node; /* attributes: node_int, node_float, node_string, node_typed_attr */
    int opset;
    size_t input_count;
    size_t output_count;
    thread_pool *pool;
    block_cache *cache;
    struct device *device; /* where op_product runs; NULL for the CPU */
    bool on_device; /* its outputs, its temporaries and the inputs of op_def.on_device lie there */
    arena *scratch; /* ends with the call */
    uint64_t seed;  /* differs from node to node and from call to call */
    bool bounds;    /* whether scales and leeway are wanted */
    audit *audit;   /* NULL without OP_AUDITS, and if the first input is not float32 */
    bool saturates_pairs; /* as in sim_hooks */
    bool rounded;         /* set it when the outputs are rounded already, to save a pass */
    size_t terms;         /* set it to the length of the longest sum */
    struct call_state *state;
} op_call;

enum {
    OP_STRINGS = 1,      /* inputs may be strings or complex: their wide elements have 16 bytes */
    OP_CONTAINERS = 2,   /* inputs may be sequences, maps or empty optionals */
    OP_IN_PLACE = 4,     /* it calls op_output_over */
    OP_DEVICE_BOOLS = 8, /* its inputs on the device may be bool, and not only floating */
    /* It leaves its one output to sums_fill, map_unary, map_binary or map_lanes, which heed
     * call->audit. With one, its float32 inputs are not widened. */
    OP_AUDITS = 16,
};

#define OP_INPUT(slot) (1U << (slot))
#define OP_ALL_INPUTS (~0U)
#define DOMAIN_ML "ai.onnx.ml"
#define DOMAIN_MICROSOFT "com.microsoft"
#define DOMAIN_NCHWC "com.microsoft.nchwc"

typedef struct op_def {
    const char *op_type;
    oxp_status (*run)(op_call *call);
    op_rounding rounding; /* ROUNDING_EXACT also promises that the outputs need no rounding */
    unsigned flags;
    unsigned unwidened; /* inputs that come in whichever form they have, such as weights */
    unsigned required;  /* leading inputs that must be there, if the table lacks the operator */
    const char *domain; /* NULL for the standard one */
    /* The inputs that it takes on a GPU, if it can run there (support/on_device.h). None of them is
     * then empty, and no bounds are wanted. */
    unsigned on_device;
    unsigned unread; /* inputs whose elements it never reads, so that they may lie anywhere */
    bool (*suits_device)(const op_call *call); /* NULL, or a further condition for the GPU */
} op_def;

/* OXP_E_INVALID and OXP_E_UNSUPPORTED. The executor adds the file and the node. */
#define op_invalid(...) error_new(OXP_E_INVALID, __VA_ARGS__)
#define op_unsupported(...) error_new(OXP_E_UNSUPPORTED, __VA_ARGS__)

/* NULL when omitted or past the end. */
const oxp_tensor *op_input(const op_call *call, size_t slot);
/* In a call that is on_device: one of its other inputs, as doubles there. */
OXP_CHECKED oxp_status op_input_on_device(const oxp_tensor **out, op_call *call, size_t slot);
/* Whether the node names this output. One that it does not may still be made, and is dropped. */
bool op_wants(const op_call *call, size_t slot);

/* Each makes an output, which the call owns. It is wide, and its elements are not set. */
OXP_CHECKED oxp_status op_output(oxp_tensor **out, op_call *call, size_t slot, dtype type, int rank,
                                 const int64_t *dims);
OXP_CHECKED oxp_status op_output_like(oxp_tensor **out, op_call *call, size_t slot,
                                      const oxp_tensor *like);
/* Like op_output_like, but over the elements of `input` when nothing else will read them. */
OXP_CHECKED oxp_status op_output_over(oxp_tensor **out, op_call *call, size_t slot,
                                      const oxp_tensor *input);
/* Passes on, as it is, a tensor that exists already; takes its own reference. */
OXP_CHECKED oxp_status op_forward(op_call *call, size_t slot, const oxp_tensor *tensor);
/* Gives an output that was made already, and its scale, another shape of as many elements. */
OXP_CHECKED oxp_status op_reshape_output(op_call *call, size_t slot, int rank, const int64_t *dims);

/* Hands the caller's reference to the call, which drops it at its end, or at once on failure. */
OXP_CHECKED oxp_status op_keep(op_call *call, oxp_tensor *tensor);
/* A wide tensor, and reused memory aligned to 64 bytes. Neither is zeroed; both end with the call.
 */
OXP_CHECKED oxp_status op_temporary(oxp_tensor **out, op_call *call, dtype type, int rank,
                                    const int64_t *dims);
OXP_CHECKED oxp_status op_doubles(double **out, op_call *call, size_t count);
/* The wide form of an input that came unwidened; NULL for NULL. It ends with the call. */
OXP_CHECKED oxp_status op_widen(const oxp_tensor **out, op_call *call, const oxp_tensor *tensor);

/* Counts a negative axis from the end, and checks that it lies in [0, rank). */
OXP_CHECKED oxp_status op_resolve_axis(int *out, int64_t axis, int rank);
OXP_CHECKED oxp_status op_axis(int *out, const op_call *call, const char *attribute,
                               int64_t fallback, int rank);

typedef struct int_list {
    const int64_t *items;
    size_t count;
    bool given;
} int_list;

/* A list that is an input in newer opsets and an attribute in older ones. SIZE_MAX or NULL leaves
 * one of the two out. */
OXP_CHECKED oxp_status op_int_list(int_list *out, op_call *call, size_t slot,
                                   const char *attribute);
/* An input of one element; `fallback` when it is omitted. */
OXP_CHECKED oxp_status op_scalar_int(int64_t *out, const op_call *call, size_t slot,
                                     int64_t fallback);
OXP_CHECKED oxp_status op_scalar_double(double *out, const op_call *call, size_t slot,
                                        double fallback);

/* For ROUNDING_SCALED: the scale of an output that was made already, one double an element, not
 * set. NULL when bounds are not wanted or the output is not floating. A stable algorithm with
 * roundoff u loses about u * scale there: the sum of the absolute terms of a sum, an absolute floor
 * for a saturating function, coordinate times slope for interpolation. Give that natural size, with
 * no safety factor: the check has its own. */
OXP_CHECKED oxp_status op_scale(double **out, op_call *call, size_t slot);
/* Records a leeway (see sim.h); a value in it is a note, not a fault. Use it where the result hangs
 * on a tie, or the specification is silent. Does nothing without bounds. Any thread may call it. */
void op_allow(op_call *call, leeway allowed);

/* Runs a subgraph or a function's body. `inputs` and `outputs` line up with the graph's own, and
 * the caller gets a reference to each output, in either form. */
OXP_CHECKED oxp_status op_run_graph(oxp_tensor **outputs, op_call *call, const oxp_graph *graph,
                                    const oxp_tensor *const *inputs);
/* Fails when the user has cancelled. For loops whose length comes from the data. */
OXP_CHECKED oxp_status op_tick(const op_call *call);
const monitor *op_watcher(const op_call *call);

#endif
