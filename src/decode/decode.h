/* Testing what must hold for every decoder, across its calls (docs/internals/decoders.md). */
#ifndef OXP_DECODE_DECODE_H
#define OXP_DECODE_DECODE_H

#include "check/findings.h"
#include "inputs/decoder/feed.h"

typedef enum property_kind {
    PROPERTY_CACHE,
    PROPERTY_PADDING,
    PROPERTY_BATCH,
    PROPERTY_LONG,
    PROPERTY_REFERENCE,
    PROPERTY_FILES, /* each file of several is run rightly */
    PROPERTY_KINDS
} property_kind;

/* Of several findings about one property, the later counts. */
typedef enum property_state {
    PROPERTY_ABSENT,
    PROPERTY_MOOT, /* the model has nothing of the kind, or another property failed before it */
    PROPERTY_HOLDS,
    PROPERTY_LIMITED, /* an operator documents that it does not hold */
    PROPERTY_UNDECIDED,
    PROPERTY_BROKEN,
} property_state;

typedef struct property_finding {
    property_state state;
    const char *detail;
    int64_t step;      /* at which it broke; the prefill is 0 */
    double difference; /* the largest in the logits, as a share of their norm */
} property_finding;

typedef enum flip_cause {
    FLIP_NONE,
    FLIP_TIE,
    FLIP_QUANTISATION,
    FLIP_FAULT,
    FLIP_UNDECIDED,
} flip_cause;

typedef struct step_finding {
    int64_t token, reference_token; /* the top ones; -1 without a reference */
    double cache_difference;        /* from one pass; NaN where that has no logits */
    double difference, divergence;  /* from the reference */
    double margin;                  /* by which the reference prefers its token to ours */
    flip_cause flip;
} step_finding;

/* What a culprit of decode has beyond those of check. */
typedef struct culprit_place {
    property_kind property;
    int64_t step;
    const char *file;
} culprit_place;

typedef VEC(int64_t) token_list;

/* Start from {0}, and free it before the models. */
typedef struct decode_findings {
    check_findings found;
    property_finding properties[PROPERTY_KINDS];
    pointer_map place_of; /* by culprit */
    /* Of the first decoder that was tested. */
    const decoder_files *files;
    token_list source, prompt;
    token_list generated, reference_generated; /* each side left to itself */
    VEC(step_finding) steps;
    VEC(const char *) tested_files;
} decode_findings;

typedef struct decode_options {
    const decoder_files *files, *reference; /* the reference may be NULL */
    engine *engine;
    bool on_simulator; /* that is the engine */
    sim_options simulator;
    const input_options *inputs;
    int64_t steps;
    size_t max_memory; /* 0: no limit */
    const monitor *watcher;
} decode_options;

/* Adds to `out`, so that the decoders of one folder share a verdict. */
OXP_CHECKED oxp_status decode_model(decode_findings *out, const decode_options *options);
void decode_findings_free(decode_findings *found);

#endif
