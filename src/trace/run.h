/* Running a whole model, and timing it. */
#ifndef OXP_TRACE_RUN_H
#define OXP_TRACE_RUN_H

#include "engine/engine.h"

typedef struct run_latency {
    size_t runs;                        /* 0 when nothing was timed */
    double min, median, mean, p90, max; /* seconds */
} run_latency;

/* Start from {0}. */
typedef struct run_result {
    frame outputs;
    double seconds; /* of the first run */
    run_latency latency;
} run_result;

/* Runs once for the outputs, which also warms the engine up, then `repeats` times for the clock. */
OXP_CHECKED oxp_status run_model(run_result *out, engine *e, const oxp_model *model,
                                 const frame *inputs, size_t repeats, const monitor *watcher);

#endif
