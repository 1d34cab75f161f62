/* A private copy of a model that is changed in place. The steps are in steps.h.
 *
 * A step keeps the wiring right and costs only as much as what it changes. The rest (order, dead
 * entries, stale annotations) waits for editor_settle. Nothing is freed before the editor is, so a
 * pointer to a removed node stays safe. */
#ifndef OXP_EDIT_EDITOR_H
#define OXP_EDIT_EDITOR_H

#include "model/build.h"
#include "model/validate.h"

typedef struct value_state {
    bool gone;
    bool changed;   /* since the last settle, so what follows it is stale */
    bool stale;     /* its declared type may be wrong, or it needs one */
    bool pinned;    /* the user declared its shape */
    bool unlisted;  /* its value_info is to go */
    bool rewritten; /* its initializer was replaced */
    bool added;     /* a new weight, which nothing has come to read */
    /* What runs showed since it last changed, or NULL: with a symbol for each size that varies, and
     * with the sizes of one run. */
    const value_type *measured, *seen;
} value_state;

typedef struct node_edits {
    bool changed;    /* since the last settle */
    bool touched;    /* ever, so it is validated */
    bool retargeted; /* its operator was chosen here */
    bool altered;    /* itself, not only what it reads */
    bool removed;
    problem_list before;
} node_edits;

typedef struct oxp_editor oxp_editor;
struct oxp_editor {
    oxp_model *model;
    VEC(value_state) values; /* by id */
    VEC(node_edits) nodes;
    str_map value_names, node_names; /* to how many have that name, in any graph */
    size_t serial;
    size_t loaded_nodes;    /* ids from here on are new */
    VEC(oxp_model *) parts; /* whose bytes grafted nodes point into */
    value_list frozen;      /* inputs that became weights, though these may be gone */
    node_list selection;
    node_list answer; /* what the last query returned */
    bool unsettled;
    bool spoiled; /* memory ran out halfway through a step */
    bool inputs_reshaped;
    bool types_may_differ; /* element types, not only shapes */
    bool functions_changed;
    bool specialised; /* a branch was taken whatever the data say */
};

#define EDITOR_MEMORY(e) (&(e)->model->memory)
/* These last only until the next node or value is made. */
#define VALUE_STATE(e, value) (&(e)->values.items[(value)->id])
#define NODE_STATE(e, node) (&(e)->nodes.items[(node)->id])
#define edit_refused(...) error_new(OXP_E_ARGUMENT, __VA_ARGS__)

OXP_CHECKED oxp_status editor_new(oxp_editor **out, const oxp_model *model);
void editor_free(oxp_editor *e);

/* Brings the whole model in order, and works out which declared types are stale. */
OXP_CHECKED oxp_status editor_settle(oxp_editor *e);

/* For changes that leave each declared type true: none of them will be dropped as stale. */
void editor_trust_annotations(oxp_editor *e);

typedef struct edit_policy {
    bool allow_unknown;
    /* Whether an operator outside the standard domains is known. May be NULL. */
    bool (*knows)(const oxp_node *node);
    const monitor *watcher;
} edit_policy;

/* Settles, and refuses what the steps have broken. What was wrong before only gets a warning. */
OXP_CHECKED oxp_status editor_validate(oxp_editor *e, const edit_policy *policy);
/* Fills in `measured` where that needs no run. */
OXP_CHECKED oxp_status editor_infer(oxp_editor *e);
/* The values of the main graph whose declarations editor_annotate would like measured. */
OXP_CHECKED oxp_status editor_doubtful_values(value_list *out, arena *memory, oxp_editor *e);
/* Keeps the stale declarations that measurements confirm. Of the others, a value_info goes, and an
 * output gets its measured type. */
OXP_CHECKED oxp_status editor_annotate(oxp_editor *e, const monitor *watcher);
/* The same for one value; `is_output` tells that it cannot do without a type. */
OXP_CHECKED oxp_status editor_declare(oxp_editor *e, oxp_value *value, bool is_output,
                                      const monitor *watcher);
/* Both copy into the editor, which keeps the result. */
OXP_CHECKED oxp_status editor_copy_type(const value_type **out, oxp_editor *e,
                                        const value_type *type);
OXP_CHECKED oxp_status editor_copy_tensor(oxp_tensor **out, oxp_editor *e,
                                          const oxp_tensor *tensor);

/* Of nodes, in any graph. */
typedef struct edit_changes {
    size_t added, changed, removed;
} edit_changes;

void editor_count_changes(edit_changes *out, const oxp_editor *e);

/* What the steps are built from. */

/* Calls `visit` for the main graph, each function's definition, and all their subgraphs. */
OXP_CHECKED oxp_status editor_each_graph(oxp_editor *e,
                                         oxp_status (*visit)(oxp_editor *e, oxp_graph *graph,
                                                             void *context),
                                         void *context);
OXP_CHECKED oxp_status editor_keep_text(str *out, oxp_editor *e, str text);
/* Comes before a change to the node or to what it reads. */
OXP_CHECKED oxp_status editor_touch(oxp_editor *e, oxp_node *node);
/* Comes before a change to a weight or an input. */
OXP_CHECKED oxp_status editor_touch_readers(oxp_editor *e, oxp_value *value);
void editor_note_change(oxp_editor *e, const oxp_graph *graph);

/* A live value that `name` means in `graph`, or NULL. */
oxp_value *editor_lookup(const oxp_editor *e, const oxp_graph *graph, str name);
/* The same, or an error with the nearest name. */
OXP_CHECKED oxp_status editor_find(oxp_value **out, const oxp_editor *e, const oxp_graph *graph,
                                   str name);
bool editor_name_is_free(const oxp_editor *e, str name);
/* Each is named `stem` followed by `suffix`, and by a number where that name is taken. */
OXP_CHECKED oxp_status editor_new_value(oxp_value **out, oxp_editor *e, oxp_graph *graph, str stem,
                                        const char *suffix);
OXP_CHECKED oxp_status editor_new_node(oxp_node **out, oxp_editor *e, oxp_graph *graph, str stem,
                                       const char *suffix);
/* An initializer, or in a function a Constant node. Takes its own reference to the tensor. */
OXP_CHECKED oxp_status editor_new_constant(oxp_value **out, oxp_editor *e, oxp_graph *graph,
                                           str stem, const char *suffix, const oxp_tensor *tensor);
/* Makes the value, which has none, an initializer of its graph. */
OXP_CHECKED oxp_status editor_store(oxp_editor *e, oxp_value *value, const oxp_tensor *tensor);
/* Makes `target`, which has no producer, a copy of `source`. */
OXP_CHECKED oxp_status editor_new_identity(oxp_editor *e, oxp_value *source, oxp_value *target);
OXP_CHECKED oxp_status editor_rename(oxp_editor *e, oxp_value *value, str name);
/* Makes sure that the graph's model or function imports the domain. */
OXP_CHECKED oxp_status editor_import(oxp_editor *e, const oxp_graph *graph, str domain,
                                     int version);

/* Lists of uses keep dead entries until they are read through this. One may come twice. */
size_t editor_count_uses(oxp_value *value);
/* `slot` exists already. `value` may be NULL. */
OXP_CHECKED oxp_status editor_connect(oxp_editor *e, oxp_node *node, size_t slot, oxp_value *value);
/* Makes every node but `except`, which may be NULL, read `to` in place of `from`. */
OXP_CHECKED oxp_status editor_redirect(oxp_editor *e, oxp_value *from, oxp_value *to,
                                       const oxp_node *except);
/* Makes `value` the node's output at `slot`, which exists already. */
void editor_produce(oxp_node *node, size_t slot, oxp_value *value);
void editor_drop_value(oxp_editor *e, oxp_value *value);
/* With its subgraphs, and with the outputs that it still produces. */
void editor_drop_node(oxp_editor *e, oxp_node *node);

#endif
