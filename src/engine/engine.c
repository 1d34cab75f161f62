#include "engine/backend.h"
#include <stdlib.h>
#include <string.h>

static oxp_status keep_text(const char **text, arena *memory)
{
    if (!*text)
        return OXP_OK;
    *text = arena_copy(memory, *text, strlen(*text));
    return *text ? OXP_OK : error_memory();
}

static oxp_status start(engine *e)
{
    OXP_TRY(keep_text(&e->options.ort_library, &e->memory));
    OXP_TRY(keep_text(&e->options.ort_provider, &e->memory));
    return e->backend->open(e);
}

oxp_status engine_open(engine **out, const engine_options *options)
{
    *out = NULL;
    const engine_backend *backend = options->kind == ENGINE_SIM ? &sim_backend : &ort_backend;
    engine *e = calloc(1, backend->engine_size);
    if (!e)
        return error_memory();
    e->backend = backend;
    e->options = *options;
    oxp_status status = start(e);
    if (status)
        engine_close(e);
    else
        *out = e;
    return status;
}

void engine_close(engine *e)
{
    if (!e)
        return;
    e->backend->close(e);
    arena_free(&e->memory);
    free(e);
}

const char *engine_name(const engine *e)
{
    return e->name;
}

const char *engine_library(const engine *e)
{
    return e->library;
}

const char *engine_provider(const engine *e)
{
    return e->provider;
}

bool engine_uses_tf32(const engine *e)
{
    return e->tf32;
}

double engine_timeout(const engine *e)
{
    return e->options.timeout;
}

engine_request engine_request_deployed(const oxp_model *model, ort_level level)
{
    return (engine_request){
        .window = window_of_graph(model->graph),
        .wanted = model->graph->outputs.items,
        .wanted_count = model->graph->outputs.count,
        .level = level,
        .annotations = true,
    };
}

oxp_status engine_prepare(engine_plan **out, engine *e, const engine_request *request,
                          const frame *example)
{
    *out = NULL;
    engine_plan *plan = calloc(1, e->backend->plan_size);
    if (!plan)
        return error_memory();
    plan->engine = e;
    plan->request = *request;
    oxp_status status = e->backend->prepare ? e->backend->prepare(plan, example) : OXP_OK;
    if (status)
        engine_plan_free(plan);
    else
        *out = plan;
    return status;
}

oxp_status engine_plan_run(engine_plan *plan, const frame *inputs, tensor_sink sink)
{
    plan->seconds = 0;
    return plan->engine->backend->run(plan, inputs, sink);
}

double engine_plan_seconds(const engine_plan *plan)
{
    return plan->seconds;
}

void engine_plan_free(engine_plan *plan)
{
    if (!plan)
        return;
    if (plan->engine->backend->release)
        plan->engine->backend->release(plan);
    free(plan);
}

oxp_status engine_run(engine *e, const engine_request *request, const frame *inputs,
                      tensor_sink sink)
{
    engine_plan *plan;
    oxp_status status = engine_prepare(&plan, e, request, inputs);
    if (plan)
        status = engine_plan_run(plan, inputs, sink);
    engine_plan_free(plan);
    return status;
}

oxp_status engine_passes(pass_list *out, arena *memory, engine *e, const engine_request *request,
                         const frame *example)
{
    (void)example;
    return e->backend->passes ? e->backend->passes(out, memory, e, request->level) : OXP_OK;
}
