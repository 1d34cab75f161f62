/* Every layer's true shape and statistics, and the declarations that they contradict. */
#ifndef OXP_TRACE_TRACE_H
#define OXP_TRACE_TRACE_H

#include "trace/summary.h"
#include "trace/walk.h"

typedef struct trace_entry {
    const oxp_value *value;
    str name; /* the value's, after its holder's label where another graph has that name too */
    tensor_summary summary;
    const char *wrong; /* how the file's declaration is wrong, or NULL */
} trace_entry;

/* Start from {0}, and free `memory` even after a failure. */
typedef struct trace_result {
    VEC(trace_entry) entries;
    size_t not_executed; /* wanted values that never came */
    arena memory;
} trace_result;

/* Gets each tensor as it comes, borrowed. */
typedef struct trace_sink {
    oxp_status (*take)(void *context, const trace_entry *entry, const oxp_tensor *tensor);
    void *context;
} trace_sink;

OXP_CHECKED oxp_status trace_values(trace_result *out, const walk_options *options,
                                    const oxp_model *model, const frame *inputs,
                                    const value_list *wanted, trace_sink sink);

#endif
