/* Better ranges for a quantised model's activations, from the values that they take in float. */
#ifndef OXP_FIX_QUANTISED_RANGES_H
#define OXP_FIX_QUANTISED_RANGES_H

#include "engine/engine.h"
#include "fix/quantised/layers.h"
#include "tensor/set.h"

typedef struct histogram histogram;

/* Start from {layers}. */
typedef struct range_study {
    const quant_layers *layers;
    histogram **counts; /* by layer; NULL for one that has no single range */
    oxp_editor *floated;
    value_list wanted;
    pointer_map count_of;
    engine_plan *plan;
    arena memory;
} range_study;

OXP_CHECKED oxp_status ranges_observe(range_study *study, engine *runtime,
                                      const oxp_tensors *given);
void ranges_free(range_study *study);

/* Changes each range that another would beat by far, and appends its quantiser to `changed`. With
 * `only_wider`, no range is narrowed. */
OXP_CHECKED oxp_status ranges_mend(node_list *changed, arena *memory, oxp_editor *e,
                                   const range_study *study, bool only_wider);

#endif
