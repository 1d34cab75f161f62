/* What a check found, as plain data. It points into the models, which must outlive it. */
#ifndef OXP_CHECK_FINDINGS_H
#define OXP_CHECK_FINDINGS_H

#include "base/pointer_map.h"
#include "engine/engine.h"
#include "tensor/stats.h"

typedef enum blame {
    BLAME_RUNTIME,
    BLAME_OPTIMIZER,
    BLAME_MODEL,
    BLAME_PRECISION,
    BLAME_COUNT
} blame;

typedef enum check_verdict {
    VERDICT_MATCH,
    VERDICT_MISMATCH,
    VERDICT_INCOMPLETE,
} check_verdict;

typedef struct tensor_picture tensor_picture; /* see picture.h */

/* Enough to show a fault apart from the rest of the model. */
typedef struct evidence {
    window window;
    frame inputs;
    value_list outputs;
    frame right; /* the values that `outputs` should have, where they are known */
    frame wrong; /* and those that they had */
    bool file_is_wrong;
    bool annotations; /* the fault may need the shapes that the file declares */
} evidence;

/* A cure that has been tried, as data. */
typedef struct remedy {
    VEC(const char *) edit; /* words for `onnxprobe edit`: a flag, then its value */
    setting_list config;    /* of the runtime */
    node_list keep_float;
} remedy;

typedef struct region_port_pair {
    const oxp_value *ours, *theirs;
    int rank; /* of the shape that the reader takes; -1 if it is given that one */
    int64_t dims[MAX_RANK];
} region_port_pair;

/* The reference's nodes that could take a culprit's place. */
typedef struct reference_region {
    window nodes; /* none if that is not known */
    VEC(region_port_pair) inputs;
    region_port_pair result;
} reference_region;

/* A culprit, or a note. */
typedef struct finding {
    node_list nodes;
    node_list reference_nodes;
    blame blame;
    bool invalid;   /* the node breaks the specification, whatever its inputs */
    bool first_inf; /* it is only where an inf or a NaN first shows, for want of true values */
    const char *detail;
    /* Or NULL. Culprits with the same words here are reported as one, which starts with them. */
    const char *cause;
    double gravity; /* its error, as a share of the norm; infinite unless that was measured */
    pass_list passes;
    const char *fix; /* in words */
    remedy remedy;
    reference_region replacement;
    size_t sample;
    const struct witness_finding *witness; /* that showed it, if no sample did */
    const oxp_value *tensor;               /* where it shows, or NULL */
    /* The reference's names for that tensor, and for those that the nodes started from. */
    str reference_tensor;
    VEC(str) reference_inputs;
    evidence *shown;        /* or NULL */
    const char *reproducer; /* the folder that it was written to, or NULL */
    bool reproduces;
    tensor_picture *picture; /* or NULL */
} finding;

typedef struct output_finding {
    const oxp_value *value;
    oxp_tensor *candidate; /* NULL when the model could not be run that far */
    bool compared;
    bool agrees;
    tensor_distance distance;
    const char *detail; /* why it does not agree */
    const char *cause;  /* of its error, if it agrees */
} output_finding;

/* One tensor of the model, as one link saw it. */
typedef struct layer_finding {
    const oxp_value *value;
    const char *link;   /* "runtime", "recording" or "reference" */
    double own;         /* the error that the layer adds alone, as a share of its limit */
    double own_error;   /* the same as relative rms, or NaN */
    double accumulated; /* relative rms against a whole simulation, or NaN */
    double effect;      /* relative rms of the outputs when only this layer errs, or NaN */
    const oxp_node *reference_node; /* of a layer in lower precision; or NULL */
    double clipped;                 /* the share of its elements that lie outside its range */
    bool lower_precision;
    /* Only when pictures are wanted, and then either may be NULL. */
    tensor_picture *picture;
    value_type *type;
    str reference_tensor; /* the other side's name for it, where it was paired */
} layer_finding;

typedef enum node_state {
    NODE_NOT_EXECUTED,
    NODE_EXECUTED,
    NODE_CHECKED,
    NODE_UNCHECKED,
} node_state;

typedef struct node_coverage {
    const oxp_node *node;
    node_state state;
    const char *why; /* for NODE_UNCHECKED */
} node_coverage;

typedef struct failed_sample {
    size_t number;
    const char *shapes; /* of its inputs */
} failed_sample;

/* Decisions of one node that the other side took otherwise, within rounding. */
typedef struct flip_finding {
    const oxp_node *node;
    size_t flipped, decisions;
} flip_finding;

/* An input or an output that is not what the other side has. */
typedef struct interface_change {
    str name;
    const char *detail;
} interface_change;

/* An input that was tried besides the samples. */
typedef struct witness_finding {
    const char *why, *shapes;
    const char *skipped; /* why it could not be judged, or NULL */
    node_list
        reached;  /* nodes that it was the first to take another way through, or to show wrong */
    frame inputs; /* only if it showed a fault */
} witness_finding;

typedef struct held_object {
    void (*release)(void *object);
    void *object;
} held_object;

typedef struct check_findings {
    const oxp_model *model;
    check_verdict verdict;
    size_t blamed[BLAME_COUNT];
    const char *tested;     /* the runtime or the recording, or NULL */
    const char *against;    /* the reference's name, or NULL */
    const char *arithmetic; /* that the other side was judged at; NULL for the file's own types */
    const char *arithmetic_source; /* "declared", "inferred" or "engine" */
    /* The smallest relative fault that would have shown, where that is largest; 0 if not known. */
    double sensitivity;
    const oxp_value *bluntest;
    VEC(flip_finding) flips;
    VEC(output_finding) outputs;
    VEC(finding *) culprits;
    VEC(finding *) notes;
    VEC(layer_finding *) layers;
    bool wants_pictures;           /* of layers; culprits always get theirs */
    VEC(layer_finding *) pictured; /* the layers that have one */
    node_coverage *coverage;       /* by node id; `node` is NULL for ids that no call reaches */
    size_t samples;
    VEC(failed_sample) failed_samples;
    VEC(witness_finding *) witnesses;
    VEC(interface_change) interface;
    size_t suspects; /* differences between two files that no input has shown or settled */
    /* From the nodes and values of unrounded copies to those of the files, which findings name. */
    const pointer_map *origins[2];
    VEC(held_object) held;
    VEC(str) unpaired;      /* tensors of a recording that belong to nothing */
    pointer_map culprit_of; /* by node */
    pointer_map note_of;
    size_t faults;        /* counts repeats too */
    size_t sample_faults; /* those of them that the present sample showed */
    VEC(evidence *) kept;
    arena memory;
} check_findings;

OXP_CHECKED oxp_status findings_init(check_findings *out, const oxp_model *model);
void findings_free(check_findings *found);
/* Releases the object along with the findings, or at once if that fails. */
OXP_CHECKED oxp_status findings_hold(check_findings *found, void (*release)(void *), void *object);
/* The file's node or value that this one stands for, which may be itself. */
void *findings_origin(const check_findings *found, const void *node_or_value);
/* "x [1,3], mask [1,16]" */
OXP_CHECKED oxp_status findings_shapes(const char **out, check_findings *found,
                                       const oxp_graph *graph, const frame *inputs);
/* Drops the outputs and the layers, to make room for those of another sample. */
void findings_forget_sample(check_findings *found);
OXP_CHECKED oxp_status findings_sample_failed(check_findings *found, size_t sample,
                                              const oxp_graph *graph, const frame *inputs);

/* Says which arithmetic a link was judged at, unless that is float32. */
OXP_CHECKED oxp_status findings_judged_at(check_findings *found, const arithmetic *model,
                                          const char *source);

/* A new finding about the nodes of `w`; fill it in, then add it. */
OXP_CHECKED oxp_status finding_new(finding **out, check_findings *found, const window *w,
                                   size_t sample);
/* Sets a text of a finding. Takes the buffer. */
OXP_CHECKED oxp_status finding_text(const char **out, check_findings *found, buffer *text);
/* Keeps the inputs of `w` from `scope`, for a reproducer. The caller adds the outputs. */
OXP_CHECKED oxp_status finding_show(finding *f, check_findings *found, const window *w,
                                    const frame *scope);

/* Adds an output to the evidence. `wrong` is NULL where there was no result at all. */
OXP_CHECKED oxp_status finding_expect(finding *f, check_findings *found, oxp_value *value,
                                      const oxp_tensor *right, const oxp_tensor *wrong);

/* Each drops a finding whose nodes all have one of that kind already. */
OXP_CHECKED oxp_status findings_add_culprit(check_findings *found, finding *f);
OXP_CHECKED oxp_status findings_add_note(check_findings *found, finding *f);
/* A note about one node, or about none. The same note is kept once. */
OXP_CHECKED PRINTF_LIKE(3, 4) oxp_status
    findings_note(check_findings *found, const oxp_node *node, const char *format, ...);
/* Makes a culprit a note. */
OXP_CHECKED oxp_status findings_pardon(check_findings *found, finding *f);
/* Drops a culprit that another one explains. */
OXP_CHECKED oxp_status findings_withdraw(check_findings *found, finding *f);
/* A mismatch that has no culprit. */
void findings_blame(check_findings *found, blame whose);
/* A culprit that is known already has shown again. */
void findings_recur(check_findings *found);
bool findings_accuse(const check_findings *found, const oxp_node *node);

/* A node that any link left unchecked stays so. */
void coverage_executed(check_findings *found, const oxp_node *node);
void coverage_checked(check_findings *found, const oxp_node *node);
OXP_CHECKED PRINTF_LIKE(3, 4) oxp_status
    coverage_unchecked(check_findings *found, const oxp_node *node, const char *format, ...);

#endif
