/* Whether a run's outputs can prove anything. */
#ifndef OXP_ENGINE_OUTPUTS_H
#define OXP_ENGINE_OUTPUTS_H

#include "model/frame.h"

/* Warns of each output of `graph` in `results` that is empty, constant or not finite, since a run
 * that gives such outputs proves little. `generated` tells that some inputs were made up. */
void outputs_warn_if_degenerate(const monitor *watcher, const oxp_graph *graph,
                                const frame *results, bool generated);

#endif
