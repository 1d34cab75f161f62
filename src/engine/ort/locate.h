/* Finding the worker and ONNX Runtime's library (docs/runtime.md). */
#ifndef OXP_ENGINE_ORT_LOCATE_H
#define OXP_ENGINE_ORT_LOCATE_H

#include "base/arena.h"

#define HOW_TO_GET_THE_RUNTIME                                                       \
    "get it with `pip install onnxruntime`, name its library with --ort-library or " \
    "ONNXPROBE_ORT_LIBRARY, or use --engine sim"

OXP_CHECKED oxp_status locate_worker(const char **out, arena *memory);
/* `given` is a file or a folder that holds it, or NULL. *out is NULL when no place has one; the
 * dynamic loader may still know of one. */
OXP_CHECKED oxp_status locate_runtime(const char **out, arena *memory, const char *given);

#endif
