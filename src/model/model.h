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
    str source;    /* the AttributeProto; empty for one that was made or changed here */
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
     * Its inputs and outputs line up with the node's; inside it an omitted input is NULL. */
    oxp_graph *body;
    str source; /* the NodeProto */
};

struct oxp_graph {
    str name;
    oxp_model *model;
    oxp_node *parent; /* the node that holds or calls it; NULL for the main graph */
    node_list nodes;  /* producers before consumers, and otherwise in the file's order */
    value_list inputs;
    value_list outputs;
    value_list initializers;
    str_map values; /* those defined in this graph, by name */
    str source;     /* the GraphProto or FunctionProto */
};

typedef struct opset_import {
    str domain;
    int version;
} opset_import;

typedef struct oxp_function {
    str domain, name, overload;
    oxp_graph *graph; /* the definition, with attribute references unbound */
    str source;
} oxp_function;

struct oxp_model {
    const char *path; /* as it was given; for a model from bytes, a name for messages */
    block *file;
    oxp_graph *graph;
    int64_t ir_version;
    str producer_name, producer_version;
    VEC(opset_import) opsets;
    VEC(oxp_function) functions;
    size_t value_count; /* with subgraphs and function bodies */
    size_t node_count;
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

#endif
