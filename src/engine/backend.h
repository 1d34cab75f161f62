/* What a kind of engine implements. Its own structs start with `engine` and `engine_plan`. */
#ifndef OXP_ENGINE_BACKEND_H
#define OXP_ENGINE_BACKEND_H

#include "engine/engine.h"

typedef struct engine_backend {
    const char *name;   /* for --engine */
    const char *target; /* what may follow a colon there, for the help; or NULL */
    bool needs_target, takes_settings;
    engine_capabilities can;
    size_t engine_size, plan_size;
    /* Each gets zeroed memory with the common part filled in. `close` and `release` follow even
     * when `open` and `prepare` fail. Only `open`, `close` and `run` are required. */
    oxp_status (*open)(engine *e);
    oxp_status (*await)(engine *e); /* for what `open` has only begun; it sets the name */
    void (*close)(engine *e);
    oxp_status (*prepare)(engine_plan *plan, const frame *example);
    oxp_status (*run)(engine_plan *plan, const frame *inputs, tensor_sink sink);
    void (*release)(engine_plan *plan);
    oxp_status (*passes)(pass_list *out, arena *memory, engine *e);
    oxp_status (*without_passes)(engine_setting *out, arena *memory, const pass_list *passes);
    oxp_status (*workarounds)(setting_list *out, arena *memory, const engine *e);
    const engine_setting *unsaturated;
} engine_backend;

struct engine {
    const engine_backend *backend;
    engine_options options;
    const char *name, *library, *provider;
    struct device *device;
    /* `open` may change these two. */
    engine_capabilities can;
    arithmetic arithmetic;
    const char *repeated_crash; /* the message of the last crash that came twice, or NULL */
    size_t plans_ahead;         /* that may still be in the making */
    arena memory;
};

struct engine_plan {
    engine *engine;
    engine_request request;
    double seconds;
};

#endif
