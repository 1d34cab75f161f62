/* A model as a graph. Everything here belongs to the model and lives as long as it does. */
#ifndef OXP_MODEL_MODEL_H
#define OXP_MODEL_MODEL_H

#include "base/map.h"
#include "base/monitor.h"
#include "tensor/tensor.h"

typedef struct oxp_model oxp_model;
typedef struct oxp_graph oxp_graph;
typedef struct oxp_node oxp_node;
typedef struct oxp_value oxp_value;
typedef struct oxp_function oxp_function;
typedef struct op_schema op_schema;

typedef VEC(oxp_value *) value_list;
typedef VEC(oxp_node *) node_list;

typedef struct type_dim {
    int64_t size; /* -1 when symbolic, negative or not given */
    str symbol;
} type_dim;

/* What the file declares of a value, which may be nothing, or wrong. */
typedef struct value_type {
    tensor_kind kind; /* never KIND_NONE */
    bool optional;
    dtype dtype; /* of the elements, a sequence's too; of a map's keys */
    int rank;    /* -1 when not given */
    type_dim *dims;
    struct value_type *element; /* a sequence's items, a map's values */
    str source;                 /* the TypeProto */
} value_type;

typedef struct value_use {
    oxp_node *node; /* in the value's graph, or in one nested in it */
    size_t slot;
} value_use;

struct oxp_value {
    str name;
    size_t id;          /* unique in the model, below model->value_count */
    oxp_graph *graph;   /* where it is defined */
    oxp_node *producer; /* NULL for inputs, initializers, and names that nothing defines */
    size_t producer_slot;
    VEC(value_use) uses;
    value_type type;
    oxp_tensor *initializer; /* or NULL */
    bool is_input;           /* listed as an input of its graph, perhaps with an initializer */
    bool is_output;          /* listed as an output of any graph */
    bool retyped;            /* `type` was changed here, and replaces what the file declares */
    oxp_tensor *constant;    /* what its producer, a Constant node, holds */
    str replaced;       /* the TensorProto whose data an edit replaced; its other fields survive */
    const char *damage; /* why its initializer could not be read, or NULL */
};

/* The numbers are those of AttributeProto.AttributeType. */
typedef enum attr_type {
    ATTR_UNDEFINED = 0,
    ATTR_FLOAT = 1,
    ATTR_INT = 2,
    ATTR_STRING = 3,
    ATTR_TENSOR = 4,
    ATTR_GRAPH = 5,
    ATTR_FLOATS = 6,
    ATTR_INTS = 7,
    ATTR_STRINGS = 8,
    ATTR_TENSORS = 9,
    ATTR_GRAPHS = 10,
    ATTR_SPARSE_TENSOR = 11,
    ATTR_SPARSE_TENSORS = 12,
    ATTR_TYPE = 13,
    ATTR_TYPES = 14,
} attr_type;

/* A single value is a list of one. Sparse tensors are held dense. */
typedef struct oxp_attr {
    str name;
    attr_type type;
    size_t count;
    union {
        const double *floats;
        const int64_t *ints;
        const str *strings;
        oxp_tensor **tensors;
        oxp_graph **graphs;
        const value_type *types;
    };
    str reference; /* in a function's definition: the caller's attribute that it stands for */
    /* The AttributeProto, whose name differs for one that a function's caller gave. Empty for one
     * that was made or changed here. */
    str source;
    str replaced; /* the AttributeProto whose value an edit replaced; its other fields survive */
} oxp_attr;

struct oxp_node {
    str name;
    str op_type;
    str domain;              /* empty for the standard one, however the file spells it */
    int opset;               /* the version imported for that domain, or 0 */
    const op_schema *schema; /* NULL for an operator that is not in the table */
    size_t id;               /* unique in the model, below model->node_count */
    size_t index;            /* its position in the file's list of its graph's nodes */
    size_t order;            /* its position in graph->nodes */
    oxp_graph *graph;
    value_list inputs; /* an omitted one is NULL, in both lists */
    value_list outputs;
    value_list captures; /* values from outside that its subgraphs read or return, at any depth */
    VEC(oxp_attr) attrs;
    /* For a call of a local function: this call's own copy of the function, with attributes bound.
     * Its inputs and outputs line up with the node's and are never NULL; its nodes read NULL in
     * place of an input that the call omits. */
    oxp_graph *body;
    str overload;
    str label;          /* see node_label */
    const char *damage; /* why an attribute or the body could not be read, or NULL */
    bool removed;       /* by an edit */
    str source;         /* the NodeProto */
};

/* The lists of a GraphProto that speak of values. */
typedef enum entry_kind {
    ENTRY_INPUT,
    ENTRY_OUTPUT,
    ENTRY_VALUE_INFO,
    ENTRY_INITIALIZER,
    ENTRY_SPARSE_INITIALIZER,
    ENTRY_KINDS
} entry_kind;

typedef struct graph_entry {
    oxp_value *value; /* NULL for a value_info that names nothing */
    str source;       /* empty for one that was made or changed here */
} graph_entry;

typedef VEC(graph_entry) entry_list;

struct oxp_graph {
    str name;
    oxp_model *model;
    oxp_node *parent; /* the node that holds or calls it; NULL for the main graph */
    node_list nodes;  /* producers before consumers, and otherwise in the file's order */
    value_list inputs;
    value_list outputs;
    value_list initializers; /* those that could be read */
    str_map values;          /* those defined in this graph, by name */
    str_map former_names;    /* to the values that edits have renamed, from their first names */
    const oxp_function *function;    /* the one that it is, or lies in; else NULL */
    entry_list entries[ENTRY_KINDS]; /* as the file has them, for the writer */
    str source;                      /* the GraphProto or FunctionProto */
};

typedef struct opset_import {
    str domain;
    int version;
} opset_import;

typedef VEC(opset_import) opset_list;

struct oxp_function {
    str domain, name, overload;
    oxp_graph *graph; /* the definition, with attribute references unbound */
    opset_list opsets;
    str source;
};

/* A file of external data. */
typedef struct data_file {
    str location;
    block *file;
} data_file;

struct oxp_model {
    const char *path; /* as it was given; for a model from bytes, a name for messages */
    block *file;
    oxp_graph *graph;
    int64_t ir_version;
    str producer_name, producer_version;
    opset_list opsets;
    VEC(oxp_function) functions;
    size_t value_count; /* with subgraphs and function bodies */
    size_t node_count;
    const char *folder; /* where external data is looked for, or NULL */
    bool edited;        /* nodes are then written in their sorted order, whatever their `index` */
    VEC(data_file) data_files;
    VEC(oxp_tensor *) tensors; /* a reference to each that it holds */
    op_schema **schemas;       /* made on first use, by row of the operator table */
    arena memory;
};

/* A model that breaks the rules still loads; see model/validate.h. `watcher` gets the warnings. */
OXP_CHECKED oxp_status model_load(oxp_model **out, const char *path, const monitor *watcher);
/* Takes a reference to `bytes`. External data is looked for in `folder`, which may be NULL. */
OXP_CHECKED oxp_status model_parse(oxp_model **out, block *bytes, const char *name,
                                   const char *folder, const monitor *watcher);
void model_free(oxp_model *model);

/* Looks in `graph`, then in those around it. */
oxp_value *graph_find_value(const oxp_graph *graph, str name);
/* Calls `visit` on each node, before those of its subgraphs and its body. Stops at an error. */
OXP_CHECKED oxp_status graph_walk(const oxp_graph *graph,
                                  oxp_status (*visit)(void *context, oxp_node *node),
                                  void *context);

/* The node's subgraphs in the order of its attributes, without its body:
 * for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);) use(at.graph); */
typedef struct subgraph_cursor {
    oxp_graph *graph;
    const oxp_attr *attr;
    size_t attr_index, next;
} subgraph_cursor;
bool node_next_subgraph(subgraph_cursor *at, const oxp_node *node);
/* The version of `domain` that nodes of `graph` use, or 0. */
int graph_opset(const oxp_graph *graph, str domain);

/* Whether an input, an initializer or a node gives it. */
bool value_is_defined(const oxp_value *value);
/* An initializer or the tensor of a Constant node, borrowed; else NULL. */
oxp_tensor *value_constant(const oxp_value *value);

/* NULL when omitted or past the end. */
oxp_value *node_input(const oxp_node *node, size_t slot);
oxp_value *node_output(const oxp_node *node, size_t slot);
/* Whether it is this operator of the standard domain. */
bool node_is(const oxp_node *node, const char *op_type);
/* Its name, or "#INDEX" where that is empty or not unique. Unique in the model. */
str node_label(const oxp_node *node);
/* error_context with `model.onnx: Conv "conv1"`. */
oxp_status node_error_context(oxp_status error, const oxp_node *node);

/* The attribute as the node spells it, else the operator table's default, else NULL. */
const oxp_attr *node_attr(const oxp_node *node, const char *name);
/* `fallback` stands in when node_attr has none of that type. */
int64_t node_int(const oxp_node *node, const char *name, int64_t fallback);
double node_float(const oxp_node *node, const char *name, double fallback);
str node_string(const oxp_node *node, const char *name, const char *fallback);
/* NULL when node_attr has none of that type. */
const oxp_attr *node_typed_attr(const oxp_node *node, const char *name, attr_type type);

bool attr_equal(const oxp_attr *a, const oxp_attr *b); /* by value; graphs by their bytes */
/* The value for a person: `3`, `[1,1]`, `linear`. Long lists and tensors are summarised. */
void attr_format(buffer *out, const oxp_attr *attr);

/* "ints", "float", ... */
const char *attr_type_name(attr_type type);
bool attr_is_list(attr_type type);
/* float32, int64 or string for an attribute of numbers or strings; else DT_UNKNOWN. */
dtype attr_element_type(attr_type type);
/* Such an attribute as a new scalar or vector. */
OXP_CHECKED oxp_status attr_to_tensor(oxp_tensor **out, const oxp_attr *attr);

/* The element type and shape of `t`, with the sizes kept in `memory`. */
OXP_CHECKED oxp_status type_of_tensor(value_type *out, arena *memory, const oxp_tensor *t);
/* From a TypeProto. */
OXP_CHECKED oxp_status parse_type(value_type *out, arena *memory, str message);
/* For a person: `float32[batch,3,?,?]`, `sequence of int64`. */
void type_format(buffer *out, const value_type *type);

#endif
