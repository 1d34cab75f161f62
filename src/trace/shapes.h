/* The types and shapes that values really have, with a symbol for each size that varies. */
#ifndef OXP_TRACE_SHAPES_H
#define OXP_TRACE_SHAPES_H

#include "inputs/inputs.h"
#include "trace/walk.h"

/* Start from {0}, and free `memory` even after a failure. */
typedef struct measured_shapes {
    const value_type **types; /* by value id; NULL for one that was not wanted, or never ran */
    arena memory;
} measured_shapes;

/* Runs the model on `inputs`, and again with other sizes for each dimension that its inputs leave
 * open. `wanted` are results of nodes, in any graph. A size that follows an input's dimension gets
 * its symbol; any other that varies, or may vary with the data, gets a symbol of its own. */
OXP_CHECKED oxp_status shapes_measure(measured_shapes *out, const walk_options *options,
                                      const oxp_model *model, const input_options *inputs,
                                      const value_list *wanted);

#endif
