/* The boxes and edges that `plot` draws, and their DOT. */
#ifndef OXP_REPORT_DIAGRAM_H
#define OXP_REPORT_DIAGRAM_H

#include "report/scopes.h"

typedef struct diagram_options {
    node_list around; /* empty for the whole graph */
    size_t radius;
    size_t depth; /* of the scopes that are folded; 0 chooses, and SIZE_MAX folds none */
} diagram_options;

/* The letters begin the identifiers in DOT. */
typedef enum box_kind {
    BOX_NODE = 'n',
    BOX_SCOPE = 's',
    BOX_SOURCE = 'i', /* an input, or a tensor from outside the drawing */
    BOX_SINK = 'o',   /* an output, or a tensor that is read outside it */
} box_kind;

typedef struct box {
    box_kind kind;
    size_t number;
} box;

typedef struct diagram_edge {
    box from, to;
    const oxp_value *value;
} diagram_edge;

typedef struct diagram_end {
    box box;
    const oxp_value *value;
} diagram_end;

/* Measured on chains with skip connections: dot takes about 5 s at the first size, and up to 20 s
 * at the second although it then draws straight edges and searches less. */
#define LARGEST_FINE_LAYOUT 5000
#define LARGEST_LAYOUT 20000

typedef struct diagram {
    node_set drawn, marked;
    scope_tree scopes;
    VEC(diagram_edge) edges;
    VEC(diagram_end) ends;
    size_t box_count, folded_count;
    size_t
        layout_size; /* the boxes, and for each edge the rows that it spans: what dot must place */
    const value_type **measured; /* by value id, for what the file does not declare; or NULL */
    str_map known;               /* the edges and the ends so far */
    arena memory;
} diagram;

/* The caller frees out->memory, after a failure too. */
OXP_CHECKED oxp_status diagram_make(diagram *out, const oxp_model *model,
                                    const diagram_options *options);
void diagram_write_dot(buffer *out, const diagram *d);

#endif
