/* The parts of the loader. Only src/model includes this. */
#ifndef OXP_MODEL_LOADER_H
#define OXP_MODEL_LOADER_H

#include "model/build.h"
#include "model/fields.h"
#include "tensor/proto.h"

/* One call of a local function, while its body is read. */
typedef struct call_scope {
    const oxp_node *caller;
    const oxp_function *function;
    str_map omitted; /* the inputs that the call leaves out */
} call_scope;

typedef struct loader {
    oxp_model *model;
    const oxp_model *original; /* whose data files are used again, or NULL */
    arena scratch;
    str_map functions;  /* by domain, name and overload */
    str_map tensors;    /* those in functions, by their place in the file, so calls share them */
    str_map data_files; /* by location */
    size_t *expansions; /* by function; see parse_function.c */
    size_t expanded_nodes, expanded_items; /* in all copies of local functions together */
    call_scope *call;                      /* NULL outside a function's body */
    bool in_definition;
    int depth;
} loader;

/* model_parse for bytes that were written from `original`. */
OXP_CHECKED oxp_status model_parse_like(oxp_model **out, block *bytes, const char *name,
                                        const oxp_model *original);
OXP_CHECKED oxp_status parse_graph(oxp_graph **out, loader *l, oxp_node *parent, str message);
/* Reads the nodes in field `number` of graph->source, once the graph's inputs are defined. */
OXP_CHECKED oxp_status parse_nodes(loader *l, oxp_graph *graph, uint32_t number);
OXP_CHECKED oxp_status parse_value_infos(oxp_graph *graph, uint32_t number);
/* The value that `name` means in `graph`; a new one that nothing defines if there is none. */
OXP_CHECKED oxp_status resolve_value(oxp_value **out, oxp_graph *graph, str name);
/* Adds the attribute to the node, unless it refers to one that the caller does not give. */
OXP_CHECKED oxp_status parse_attr(loader *l, oxp_node *node, str message);
/* A tensor that cannot be read is no error: *out is then NULL and *damage says why. */
OXP_CHECKED oxp_status parse_tensor(oxp_tensor **out, const char **damage, proto_header *header,
                                    loader *l, str message, bool sparse);
OXP_CHECKED oxp_status parse_opsets(opset_list *out, arena *memory, str message, uint32_t number);

OXP_CHECKED oxp_status parse_functions(loader *l, str model_message);
/* Gives the node its body if it calls a local function. */
OXP_CHECKED oxp_status expand_call(loader *l, oxp_node *node);
/* Counts work done inside a function's body against the limit. */
OXP_CHECKED oxp_status loader_spend(loader *l, size_t items);
/* Goes one level deeper; the caller lowers l->depth again. */
OXP_CHECKED oxp_status loader_descend(loader *l);

/* A proto_source's open_external, with the loader as its context. */
OXP_CHECKED oxp_status open_data_file(block **out, void *context, str location);
/* Makes the location mean this file, and takes a reference to it. */
OXP_CHECKED oxp_status adopt_data_file(loader *l, data_file data);
/* Whether a location, by its spelling alone, stays inside the model's folder. */
bool location_is_inside(str location);
bool path_lies_under(const char *real_path, const char *folder);
/* An error that says what the file is instead of an ONNX model; OXP_OK if it is not recognised. */
OXP_CHECKED oxp_status refuse_foreign_file(str bytes);

#endif
