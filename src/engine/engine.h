/* An engine runs a window of a graph on given inputs and hands over the tensors asked for. */
#ifndef OXP_ENGINE_ENGINE_H
#define OXP_ENGINE_ENGINE_H

#include "base/shell.h"
#include "engine/arithmetic.h"
#include "model/window.h"

typedef struct engine engine;
typedef struct engine_plan engine_plan;

/* A back end in the registry. */
typedef const struct engine_backend *engine_kind;
extern const struct engine_backend sim_backend;
#define ENGINE_SIM (&sim_backend)

/* What a back end can do besides running a window. */
typedef struct engine_capabilities {
    bool runs_unoptimised;    /* it heeds `optimised` in a request */
    bool shows_inner;         /* any tensor of a window can be asked for */
    bool shows_optimised;     /* it heeds `look_inside` */
    bool names_passes;        /* see engine_passes */
    bool prepares_ahead;      /* it heeds `ahead` */
    bool runs_are_costly;     /* each takes a second or more: a board, a converter. Spend few */
    bool needs_static_shapes; /* it may turn out to, at a run; it is then given them */
    bool whole_model_only;    /* it runs a model of its own, so only the deployed request means
                                 anything */
} engine_capabilities;

/* A setting of the runtime that a user can make too. */
typedef struct engine_setting {
    const char *key, *value;
    const char *advice; /* the same, in the runtime's own words */
} engine_setting;

typedef VEC(engine_setting) setting_list;

/* What the --ort-* flags say. Only src/engine/ort/ reads it. */
typedef struct ort_options {
    const char *library;  /* NULL: search for it */
    const char *provider; /* NAME[:key=value,...]; NULL: the CPU */
    const char *level;    /* one of ORT_LEVELS; NULL: the last */
    setting_list config;  /* session entries; of two with one key, the later counts */
    word_list custom_ops; /* libraries */
    const char *plugin;   /* a provider's library, or NULL */
} ort_options;

#define ORT_LEVELS "none basic extended all"

typedef struct engine_options {
    engine_kind kind;      /* NULL: the default */
    const char *target;    /* what follows the colon in --engine, or NULL */
    setting_list settings; /* --engine-option */
    const char *python;    /* that runs an adapter; NULL: search for it */
    size_t threads;        /* 0: all CPUs */
    uint64_t seed;
    ort_options ort;
    double timeout; /* seconds for one request to the runtime; 0: no limit */
    const monitor *watcher;
    const char *device; /* the simulator's, as in sim_options */
} engine_options;

/* Sets the kind and the target from what --engine takes; NULL is the default. The error lists the
 * names. */
OXP_CHECKED oxp_status engine_choose(engine_options *out, const char *wish);
/* Refuses options that the chosen engine would ignore. */
OXP_CHECKED oxp_status engine_review_options(const engine_options *options);

/* What to run. The arrays must outlive the plan. Of the fields after `wanted`, the simulator heeds
 * only the last. */
typedef struct engine_request {
    window window;
    /* A value that the window does not produce is handed over as it was fed. */
    oxp_value *const *wanted;
    size_t wanted_count;
    bool optimised;                /* as it is deployed, and not node by node */
    const engine_setting *setting; /* as --ort-config takes it, over the engine's own; or NULL */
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
    /* A wanted tensor that the runtime does not show is left out, and is no error. */
    bool best_effort;
    /* Results that lie on engine_device are handed over there. */
    bool leaves_on_device;
    /* The caller has other work before the first run. engine_prepare may then return at once and
     * leave a refusal to that run. */
    bool ahead;
} engine_request;

/* The whole model for its own outputs, as its user would run it. */
engine_request engine_request_deployed(const oxp_model *model);

/* For ONNX Runtime this starts the worker; OXP_E_NO_RUNTIME says how to get the library. */
OXP_CHECKED oxp_status engine_open(engine **out, const engine_options *options);
/* The same in two halves, for a caller that works while the runtime loads. Until the second has
 * succeeded, the engine has no name, and can only tell what it can do or be closed. It may be
 * repeated, and takes NULL. */
OXP_CHECKED oxp_status engine_start(engine **out, const engine_options *options);
OXP_CHECKED oxp_status engine_await(engine *e);
void engine_close(engine *e);
/* "ONNX Runtime 1.24.2", or "the float64 simulator". */
const char *engine_name(const engine *e);
/* The file that ONNX Runtime was loaded from; NULL for the simulator. */
const char *engine_library(const engine *e);
/* The provider that really ran: the one asked for once it has taken a node of some plan, and
 * "CPUExecutionProvider" until then. NULL for the simulator. */
const char *engine_provider(const engine *e);
/* The simulator's GPU, on which inputs may lie too; else NULL. */
struct device *engine_device(const engine *e);
/* How it computes. That may depend on the provider, so ask after the first plan. */
arithmetic engine_arithmetic(const engine *e);
engine_capabilities engine_can(const engine *e);
/* The seconds that one request may take; 0 when there is no limit. */
double engine_timeout(const engine *e);

/* A window's inputs are constants where the model has them and the frame does not override them;
 * the others come from the frame. `example` gives their types and ranks; sizes may change from run
 * to run. A refusal is OXP_E_RUNTIME. After OXP_E_CRASH or OXP_E_TIMEOUT the engine and its plans
 * still work: they start a new worker. A crash is reported only if it repeats. */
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

/* The optimiser's passes that can be switched off. Names that this runtime does not know may be
 * among them. */
typedef VEC(const char *) pass_list;
OXP_CHECKED oxp_status engine_passes(pass_list *out, arena *memory, engine *e);
/* The setting that switches these off. NULL entries are left on. */
OXP_CHECKED oxp_status engine_without_passes(engine_setting *out, arena *memory, const engine *e,
                                             const pass_list *passes);
/* Settings that may avoid a fault of the optimiser, from the cheapest to the most drastic. */
OXP_CHECKED oxp_status engine_workarounds(setting_list *out, arena *memory, const engine *e);
/* A setting under which its 8-bit kernels should not saturate, or NULL. */
const engine_setting *engine_unsaturated(const engine *e);

#endif
