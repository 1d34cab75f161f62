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

static oxp_status keep_settings(setting_list *settings, arena *memory)
{
    setting_list given = *settings;
    *settings = (setting_list){0};
    for (size_t i = 0; i < given.count; i++) {
        engine_setting copy = {given.items[i].key, given.items[i].value};
        OXP_TRY(keep_text(&copy.key, memory));
        OXP_TRY(keep_text(&copy.value, memory));
        OXP_TRY(VEC_PUSH(memory, settings, copy));
    }
    return OXP_OK;
}

static oxp_status start(engine *e)
{
    OXP_TRY(keep_settings(&e->options.ort.config, &e->memory));
    OXP_TRY(keep_text(&e->options.ort.library, &e->memory));
    OXP_TRY(keep_text(&e->options.ort.provider, &e->memory));
    OXP_TRY(keep_text(&e->options.ort.plugin, &e->memory));
    OXP_TRY(keep_text(&e->options.ort.level, &e->memory));
    OXP_TRY(keep_settings(&e->options.settings, &e->memory));
    OXP_TRY(keep_text(&e->options.target, &e->memory));
    OXP_TRY(keep_text(&e->options.python, &e->memory));
    word_list given = e->options.ort.custom_ops, *kept = &e->options.ort.custom_ops;
    *kept = (word_list){0};
    for (size_t i = 0; i < given.count; i++) {
        OXP_TRY(VEC_PUSH(&e->memory, kept, given.items[i]));
        OXP_TRY(keep_text(&kept->items[i], &e->memory));
    }
    return e->backend->open(e);
}

oxp_status engine_start(engine **out, const engine_options *options)
{
    *out = NULL;
    engine_options chosen = *options;
    if (!chosen.kind)
        OXP_TRY(engine_choose(&chosen, NULL));
    engine_kind backend = chosen.kind;
    engine *e = calloc(1, backend->engine_size);
    if (!e)
        return error_memory();
    e->backend = backend;
    e->options = chosen;
    e->can = backend->can;
    e->arithmetic = arithmetic_of_runtime();
    oxp_status status = start(e);
    if (status)
        engine_close(e);
    else
        *out = e;
    return status;
}

oxp_status engine_await(engine *e)
{
    if (!e || !e->backend->await || e->name)
        return OXP_OK;
    return e->backend->await(e);
}

oxp_status engine_open(engine **out, const engine_options *options)
{
    OXP_TRY(engine_start(out, options));
    oxp_status status = engine_await(*out);
    if (status) {
        engine_close(*out);
        *out = NULL;
    }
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

struct device *engine_device(const engine *e)
{
    return e->device;
}

arithmetic engine_arithmetic(const engine *e)
{
    return e->arithmetic;
}

engine_capabilities engine_can(const engine *e)
{
    return e->can;
}

double engine_timeout(const engine *e)
{
    return e->options.timeout;
}

engine_request engine_request_deployed(const oxp_model *model)
{
    return (engine_request){
        .window = window_of_graph(model->graph),
        .wanted = model->graph->outputs.items,
        .wanted_count = model->graph->outputs.count,
        .optimised = true,
        .annotations = true,
    };
}

/* The OOM killer or an administrator may end a worker whatever it runs, so a crash is tried again.
 * Not one that is known to repeat, of which a search may bring dozens. */
static bool worth_retrying(const engine *e, const oxp_error *status)
{
    const char *message = error_is(status, OXP_E_CRASH) ? oxp_error_message(status) : NULL;
    return message && !(e->repeated_crash && strcmp(message, e->repeated_crash) == 0);
}

/* A crash or a hang may be that of another plan, which was being made meanwhile. It then does not
 * count, and this frees it. From the first on, plans are made one at a time. */
static bool may_be_anothers(engine *e, oxp_status status)
{
    if (!error_is(status, OXP_E_CRASH) && !error_is(status, OXP_E_TIMEOUT))
        return false;
    bool others = e->plans_ahead > 0;
    e->can.prepares_ahead = false;
    e->plans_ahead = 0;
    if (others) {
        monitor_warn(e->options.watcher,
                     "%s; it was making another session too, so each is tried alone",
                     oxp_error_message(status));
        oxp_error_free(status);
    }
    return others;
}

static void count_as_made(engine_plan *plan)
{
    plan->engine->plans_ahead -= plan->request.ahead && plan->engine->plans_ahead;
    plan->request.ahead = false;
}

/* Takes both, and returns the second. */
static oxp_status after_retry(engine *e, oxp_status first, oxp_status second)
{
    const char *message = oxp_error_message(first);
    if (!error_is(second, OXP_E_CRASH))
        monitor_warn(e->options.watcher, "%s; it did not a second time", message);
    else if (!strstr(message, "SIGKILL") && !strstr(message, "SIGTERM"))
        e->repeated_crash = arena_printf(&e->memory, "%s", message);
    oxp_error_free(first);
    return second;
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
    plan->request.ahead &= e->can.prepares_ahead;
    oxp_status status = e->backend->prepare ? e->backend->prepare(plan, example) : OXP_OK;
    if (e->backend->prepare && may_be_anothers(e, status)) {
        plan->request.ahead = false;
        status = e->backend->prepare(plan, example);
    }
    plan->request.ahead &= e->can.prepares_ahead;
    e->plans_ahead += plan->request.ahead;
    if (e->backend->prepare && worth_retrying(e, status))
        status = after_retry(e, status, e->backend->prepare(plan, example));
    if (status)
        engine_plan_free(plan);
    else
        *out = plan;
    return status;
}

typedef struct watched_sink {
    tensor_sink inner;
    bool used;
} watched_sink;

static oxp_status take_watched(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    watched_sink *sink = context;
    sink->used = true;
    return sink->inner.take(sink->inner.context, value, tensor);
}

oxp_status engine_plan_run(engine_plan *plan, const frame *inputs, tensor_sink sink)
{
    engine *e = plan->engine;
    plan->seconds = 0;
    /* A sink may use the engine, and a crash that it passes on has had its second try. */
    watched_sink watched = {sink};
    count_as_made(plan);
    oxp_status status = e->backend->run(plan, inputs, (tensor_sink){take_watched, &watched});
    if (!watched.used && may_be_anothers(e, status))
        status = e->backend->run(plan, inputs, (tensor_sink){take_watched, &watched});
    if (!watched.used && worth_retrying(e, status))
        status = after_retry(e, status, e->backend->run(plan, inputs, sink));
    return status;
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

oxp_status engine_passes(pass_list *out, arena *memory, engine *e)
{
    return e->can.names_passes ? e->backend->passes(out, memory, e) : OXP_OK;
}

oxp_status engine_without_passes(engine_setting *out, arena *memory, const engine *e,
                                 const pass_list *passes)
{
    return e->backend->without_passes(out, memory, passes);
}

const engine_setting *engine_unsaturated(const engine *e)
{
    return e->backend->unsaturated;
}

oxp_status engine_workarounds(setting_list *out, arena *memory, const engine *e)
{
    return e->backend->workarounds ? e->backend->workarounds(out, memory, e) : OXP_OK;
}
