/* An engine runs a window of a graph on given inputs and hands over the tensors asked for. */
#ifndef OXP_ENGINE_ENGINE_H
#define OXP_ENGINE_ENGINE_H

#include "model/window.h"

typedef struct engine engine;
typedef struct engine_plan engine_plan;

typedef enum engine_kind {
    ENGINE_ORT,
    ENGINE_SIM,
} engine_kind;

typedef enum ort_level {
    LEVEL_NONE,
    LEVEL_BASIC,
    LEVEL_EXTENDED,
    LEVEL_ALL,
} ort_level;

typedef struct engine_options {
    engine_kind kind;
    size_t threads; /* 0: all CPUs */
    uint64_t seed;
    const char *ort_library;  /* NULL: search for it */
    const char *ort_provider; /* NAME[:key=value,...]; NULL: the CPU */
    double timeout;           /* seconds for one request to the runtime; 0: no limit */
    const monitor *watcher;
    const char *device; /* the simulator's, as in sim_options */
} engine_options;

/* What to run. The arrays must outlive the plan. The simulator ignores the fields after `wanted`.
 */
typedef struct engine_request {
    window window;
    /* A value that the window does not produce is handed over as it was fed. */
    oxp_value *const *wanted;
    size_t wanted_count;
    ort_level level;
    const char *disabled_passes; /* separated by semicolons, or NULL */
    /* Keep what the file declares: the types and shapes of inputs and outputs, and value_info. A
     * deployed session sees them. Without this only element types and ranks are declared. */
    bool annotations;
    /* Optimise for `wanted`, then run the optimised graph with everything exposed, and also hand
     * over each value whose name survived. */
    bool look_inside;
    /* Declare the example's sizes for the inputs whose shapes are not kept from the file, as
     * fusions that need static shapes want. The sizes may then not change from run to run. */
    bool fixed_shapes;
    /* The runs are many or timed, so the session has threads of its own that spin while it runs. */
    bool timed;
} engine_request;

/* The whole model for its own outputs, as its user would run it. */
engine_request engine_request_deployed(const oxp_model *model, ort_level level);

/* For ONNX Runtime this starts the worker; OXP_E_NO_RUNTIME says how to get the library. */
OXP_CHECKED oxp_status engine_open(engine **out, const engine_options *options);
void engine_close(engine *e);
/* "ONNX Runtime 1.24.2", or "the float64 simulator". */
const char *engine_name(const engine *e);
/* The file that ONNX Runtime was loaded from; NULL for the simulator. */
const char *engine_library(const engine *e);
/* The provider that really ran: the one asked for once it has taken a node of some plan, and
 * "CPUExecutionProvider" until then. NULL for the simulator. */
const char *engine_provider(const engine *e);
/* Whether that provider may round the operands of float32 products to TF32's 10 bits. */
bool engine_uses_tf32(const engine *e);
/* The seconds that one request may take; 0 when there is no limit. */
double engine_timeout(const engine *e);

/* A window's inputs are constants where the model has them and the frame does not override them;
 * the others come from the frame. `example` gives their types and ranks; sizes may change from run
 * to run. A refusal is OXP_E_RUNTIME. After OXP_E_CRASH or OXP_E_TIMEOUT the engine and its plans
 * still work: they start a new worker. */
OXP_CHECKED oxp_status engine_prepare(engine_plan **out, engine *e, const engine_request *request,
                                      const frame *example);
/* The tensors are in either form, and a sink may keep them past the plan and the engine. */
OXP_CHECKED oxp_status engine_plan_run(engine_plan *plan, const frame *inputs, tensor_sink sink);
/* The time that the last run spent computing, without moving tensors. */
double engine_plan_seconds(const engine_plan *plan);
void engine_plan_free(engine_plan *plan);

/* Prepares, runs once and frees. */
OXP_CHECKED oxp_status engine_run(engine *e, const engine_request *request, const frame *inputs,
                                  tensor_sink sink);

/* The optimiser passes that `disabled_passes` may name for this request, the rules inside
 * rule-based passes too. Names that this runtime does not know may be among them. */
typedef VEC(const char *) pass_list;
OXP_CHECKED oxp_status engine_passes(pass_list *out, arena *memory, engine *e,
                                     const engine_request *request, const frame *example);

#endif
