/* A model's inputs: those that the user gave, checked, and sensible ones for the rest. */
#ifndef OXP_INPUTS_INPUTS_H
#define OXP_INPUTS_INPUTS_H

#include "inputs/decoder/config.h"
#include "model/frame.h"
#include "sim/sim.h"
#include "tensor/set.h"

typedef struct input_shape {
    str name;
    int rank;
    int64_t dims[MAX_RANK];
} input_shape;

typedef struct input_dim {
    str symbol;
    int64_t size;
} input_dim;

typedef struct input_range {
    str name;
    double low, high;
} input_range;

typedef enum domain_kind {
    DOMAIN_FIXED,    /* sizes, axes, lengths, text: other values may well be refused */
    DOMAIN_FREE,     /* any number of its type */
    DOMAIN_INTERVAL, /* from `low` to `high` */
    DOMAIN_INDEX,    /* the same, as rows of a table */
    DOMAIN_MASK,     /* `high` where a position counts, and `low` where it is padding */
} domain_kind;

/* The values that an input is meant for. */
typedef struct input_domain {
    domain_kind kind;
    double low, high;
} input_domain;

/* A text as one row of wide int64. */
typedef struct input_text {
    oxp_tensor *ids;   /* NULL when there is no text */
    oxp_tensor *types; /* or NULL */
    size_t leading;    /* the special tokens that the tokenizer put first */
} input_text;

void input_text_free(input_text *text);

typedef enum input_origin {
    ORIGIN_NONE, /* it keeps its default */
    ORIGIN_GIVEN,
    ORIGIN_TEXT,
    ORIGIN_GENERATED,
    ORIGIN_PREFILL,
    INPUT_ORIGINS
} input_origin;

/* Of a model's first sample. */
typedef struct input_origins {
    const oxp_model *model;
    input_origin *of;  /* by value id */
    int64_t prefilled; /* tokens */
    bool known;
} input_origins;

typedef struct input_options {
    const oxp_tensors *given; /* or NULL; tensors with no name pair by position */
    VEC(input_shape) shapes;
    VEC(input_dim) dims;
    VEC(input_range) ranges;
    uint64_t seed;
    bool given_only; /* an input that is not given is an error */
    const monitor *watcher;
    const oxp_model *partner; /* or NULL; gets the same inputs, so its fixed sizes are taken */
    const struct input_variation *variation; /* or NULL; see variations.h */
    input_domain *domains;                   /* or NULL; by value id, filled in for each input */
    bool *made_up; /* or NULL; by value id, set for each input that was generated */
    input_text text;
    port_wishes wishes;
    sim_options simulator;  /* for a decoder's prefill */
    input_origins *origins; /* or NULL; filled in once */
} input_options;

/* Puts a tensor of the declared type in `out` for each input of the main graph that needs one.
 * Each `sample` has other values, and past 0 other sizes for the symbolic dimensions left free.
 * `generated` (which may be NULL) tells how many inputs were made up. */
OXP_CHECKED oxp_status inputs_make(frame *out, size_t *generated, const oxp_model *model,
                                   const input_options *options, size_t sample);

/* The input of the main graph that a tensor called `name` is meant for. The error lists those that
 * the model has. */
OXP_CHECKED oxp_status inputs_find(const oxp_value **out, const oxp_model *model, str name);
/* The input at `position` among those that have no default, or NULL. */
const oxp_value *inputs_at(const oxp_model *model, size_t position);
/* False for what exporters write for "unknown", which does not tie two axes together. */
bool symbol_is_named(str symbol);

#endif
