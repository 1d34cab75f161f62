/* Running a model, on ONNX Runtime or on the simulator (docs/runtime.md). */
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
OXP_API void oxp_session_free(oxp_session *session);

#ifdef __cplusplus
}
#endif
#endif
