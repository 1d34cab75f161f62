/* ONNX Runtime's optimisation levels and session settings, and how its users spell them. */
#ifndef OXP_ENGINE_ORT_SETTINGS_H
#define OXP_ENGINE_ORT_SETTINGS_H

#include "engine/backend.h"

/* In the order of ORT_LEVELS. */
typedef enum ort_level {
    LEVEL_NONE,
    LEVEL_BASIC,
    LEVEL_EXTENDED,
    LEVEL_ALL,
} ort_level;

/* Refuses an entry of --ort-config that cannot be meant. */
OXP_CHECKED oxp_status ort_review_config(const engine *e);
ort_level ort_deployed_level(const engine *e);
/* Adds to a request for a session its level and its config entries. */
void ort_put_optimisation(buffer *message, const engine *e, const engine_request *request);

OXP_CHECKED oxp_status ort_without_passes(engine_setting *out, arena *memory,
                                          const pass_list *passes);
OXP_CHECKED oxp_status ort_workarounds(setting_list *out, arena *memory, const engine *e);
/* The optimiser then makes int8 weights unsigned, for kernels that widen their operands. */
extern const engine_setting ort_unsaturated;

#endif
