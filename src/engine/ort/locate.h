/* Finding the worker and ONNX Runtime's library (docs/reference/engines.md). */
#ifndef OXP_ENGINE_ORT_LOCATE_H
#define OXP_ENGINE_ORT_LOCATE_H

#include "base/arena.h"

#define HOW_TO_GET_THE_RUNTIME                                                       \
    "get it with `pip install onnxruntime`, name its library with --ort-library or " \
    "ONNXPROBE_ORT_LIBRARY, or use --engine sim"

OXP_CHECKED oxp_status locate_worker(const char **out, arena *memory);

/* Each may be NULL. */
typedef struct runtime_places {
    const char *library;      /* the user's; without it the dynamic loader may still know of one */
    const char *bundled;      /* the wheel's own, for a user who has none and has named none */
    const char *bare_package; /* the user's Python package, which may hold no library */
} runtime_places;

/* `given` is a file or a folder that holds it, or NULL. */
OXP_CHECKED oxp_status locate_runtime(runtime_places *out, arena *memory, const char *given);
/* An LD_LIBRARY_PATH that goes on to the CUDA and TensorRT libraries which pip has put beside the
 * runtime's package or the plugin's; NULL where there are none. `plugin` may be NULL. */
OXP_CHECKED oxp_status locate_gpu_libraries(const char **out, arena *memory, const char *library,
                                            const char *plugin);

#endif
