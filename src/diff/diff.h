/* What changed between two models (docs/internals/diff.md). The result borrows from both. */
#ifndef OXP_DIFF_DIFF_H
#define OXP_DIFF_DIFF_H

#include "align/align.h"
#include "diff/weights.h"

typedef enum diff_scope {
    SCOPE_ALL,
    SCOPE_WEIGHTS_ONLY,
    SCOPE_IGNORE_WEIGHTS,
} diff_scope;

typedef struct diff_options {
    diff_scope scope;
    double threshold; /* weights' values that differ by no more count as equal */
    size_t threads;
    const monitor *watcher;
} diff_options;

typedef enum change_kind {
    CHANGE_ADDED,
    CHANGE_REMOVED,
    CHANGE_CHANGED,
    CHANGE_RENAMED,
} change_kind;

/* In the order in which they are listed. */
typedef enum change_subject {
    ABOUT_INPUT,
    ABOUT_OUTPUT,
    ABOUT_NODE,
    ABOUT_WEIGHT,
    ABOUT_METADATA,
} change_subject;

typedef struct diff_value {
    enum {
        VALUE_NONE,
        VALUE_TEXT,
        VALUE_INT,
        VALUE_ATTR
    } form;
    union {
        str text;
        int64_t number;
        const oxp_attr *attr;
    };
} diff_value;

typedef enum field_role {
    FIELD_OTHER,
    FIELD_ATTRIBUTE,
    FIELD_WIRING,
    FIELD_DESCRIPTION, /* for people: no runtime computes with it */
} field_role;

typedef struct diff_field {
    str name;
    field_role role;
    diff_value of[SIDES];
} diff_field;

typedef VEC(diff_field) field_list;

typedef struct diff_change {
    change_kind kind;
    change_subject what;
    str names[SIDES];
    str op;           /* of a node; the old one where it changed */
    str inside;       /* the node or function whose graph holds it; empty for the main graph */
    str texts[SIDES]; /* the whole node, or a value's type, for a person */
    str context;      /* for nodes that came or went: what now reads the result */
    field_list fields;
    size_t count; /* of the fields, where an entry gathers more than it lists; else 0 */
    const weight_comparison *weights;
    bool cosmetic;              /* it cannot alter what the graph computes */
    bool of_weights;            /* it is within SCOPE_WEIGHTS_ONLY */
    const char *title;          /* of its group, where its fields do not give one */
    size_t graph, place, index; /* its position in the list */
    struct diff_change *joined; /* towards the entry that stands for its hunk */
} diff_change;

/* The entries that make one edit, such as the nodes that went and those that took their place. */
typedef struct diff_hunk {
    VEC(const diff_change *) changes;
} diff_hunk;

/* The hunks that have one title. */
typedef struct diff_group {
    str title;
    VEC(diff_hunk *) hunks;
} diff_group;

typedef enum summary_row {
    ROW_INITIALIZERS,
    ROW_INPUTS,
    ROW_OUTPUTS,
    ROW_NODES,
    ROW_GRAPH_MISC,
    ROW_MODEL_MISC,
    SUMMARY_ROWS
} summary_row;

typedef struct tally {
    size_t same, of[SIDES];
} tally;

typedef struct unchecked_part {
    str name;
    const char *why;
} unchecked_part;

typedef struct model_diff {
    diff_options options;
    VEC(diff_change *) changes;
    VEC(diff_group *) groups;
    VEC(unchecked_part) unchecked;
    tally summary[SUMMARY_ROWS];
    size_t within_threshold; /* weights that differ, but by no more than it */
    double similarity;
    bool identical;  /* no entry, and nothing unchecked */
    bool equivalent; /* only cosmetic entries, and nothing unchecked */
} model_diff;

OXP_CHECKED oxp_status diff_models(model_diff *out, arena *memory, const oxp_model *a,
                                   const oxp_model *b, const diff_options *options);

/* The figures of the onnx-diff package. */
typedef struct classic_diff {
    bool exact_match;
    double score;
    bool valid[SIDES];
    tally summary[SUMMARY_ROWS];
} classic_diff;

OXP_CHECKED oxp_status diff_classic(classic_diff *out, arena *memory, const oxp_model *a,
                                    const oxp_model *b, const monitor *watcher);

#endif
