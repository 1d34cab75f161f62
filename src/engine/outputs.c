#include "engine/outputs.h"
#include "tensor/stats.h"

#define MOST_WARNINGS 5

static bool warn_of(const monitor *watcher, str name, const oxp_tensor *t, const char *advice)
{
    if (!t || t->kind != KIND_TENSOR)
        return false;
    if (t->count == 0) {
        monitor_warn(watcher, "output \"%.*s\" is empty, which proves little%s", STR_ARG(name),
                     advice);
        return true;
    }
    tensor_stats stats = tensor_statistics(t);
    if (stats.nan + stats.inf > 0) {
        monitor_warn(watcher,
                     "output \"%.*s\" is not finite (%zu NaN and %zu infinite of %zu elements), "
                     "which proves little%s",
                     STR_ARG(name), stats.nan, stats.inf, t->count, advice);
        return true;
    }
    /* A few equal integers, such as a shape or the labels of a batch, are nothing odd. */
    size_t telling = dtype_is_float(t->type) ? 2 : 16;
    if (t->count >= telling && stats.min == stats.max) {
        monitor_warn(watcher,
                     "output \"%.*s\" is constant (every element is %g), which proves little%s",
                     STR_ARG(name), stats.min, advice);
        return true;
    }
    return false;
}

void outputs_warn_if_degenerate(const monitor *watcher, const oxp_graph *graph,
                                const frame *results, bool generated)
{
    const char *advice = generated ? "; give real inputs with -i, or a --range" : "";
    size_t found = 0;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const oxp_value *output = graph->outputs.items[i];
        found += warn_of(found < MOST_WARNINGS ? watcher : NULL, output->name,
                         frame_get(results, output), advice);
    }
    if (found > MOST_WARNINGS)
        monitor_warn(watcher, "%zu more outputs are empty, constant or not finite",
                     found - MOST_WARNINGS);
}
