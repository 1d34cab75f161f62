/* Running a model, on ONNX Runtime or on the simulator (docs/reference/engines.md). */
#ifndef ONNXPROBE_RUN_H
#define ONNXPROBE_RUN_H

#include <onnxprobe/options.h>
#include <onnxprobe/report.h>
#include <onnxprobe/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Runs the model and reports its outputs. Options: those for the engine and the inputs, "output"
 * (a file or folder to write) and "repeat" (how many runs to time). */
OXP_API OXP_CHECKED oxp_status oxp_run(oxp_report **out, const struct oxp_model *model,
                                       const oxp_options *options);

/* A model that is made ready once and run many times. It serves one call at a time. */
typedef struct oxp_session oxp_session;

/* Options: those for the engine, and "seed" for random operators. The model and the options'
 * callbacks must outlive the session; the options themselves need not. */
OXP_API OXP_CHECKED oxp_status oxp_session_new(oxp_session **out, const struct oxp_model *model,
                                               const oxp_options *options);
/* Every input without a default must be given, by name or, with an empty name, by position. The
 * outputs come in the model's order and declared types; one that the model lists twice comes once.
 * The caller frees them, before or after the session. */
OXP_API OXP_CHECKED oxp_status oxp_session_run(oxp_tensors **out, oxp_session *session,
                                               const oxp_tensors *inputs);

/* A dense array of float16, bfloat16, float32, float64 or bool in the memory of a session's GPU. */
typedef struct oxp_gpu_array {
    const char *name; /* empty for an input that goes by its position */
    size_t name_size;
    size_t position; /* among all the inputs of the call; it rises from one array to the next */
    const char *type;
    int rank;
    const int64_t *dims;
    const void *address;
} oxp_gpu_array;

/* Gives room on that GPU for an output, or NULL if there is none. `position` is not set. */
typedef void *(*oxp_gpu_room_fn)(void *context, const oxp_gpu_array *output);

/* oxp_session_run for a session with the option "device", and a caller whose data lies on that GPU
 * (docs/internals/gpu.md). `arrays` are further inputs, whose elements must be complete. Each
 * output that is computed there goes to the room that `room` gives, and is complete on return;
 * `*out` has the rest.
 */
OXP_API OXP_CHECKED oxp_status oxp_session_run_on_gpu(oxp_tensors **out, oxp_session *session,
                                                      const oxp_tensors *inputs,
                                                      const oxp_gpu_array *arrays, size_t count,
                                                      oxp_gpu_room_fn room, void *context);
OXP_API void oxp_session_free(oxp_session *session);

#ifdef __cplusplus
}
#endif
#endif
