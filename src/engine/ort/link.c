#include "engine/ort/link.h"
#include "base/spill.h"
#include "os/path.h"
#include "os/thread.h"
#include <string.h>

#define SYSTEM_LIBRARY "libonnxruntime.so.1"
/* Before this release, optimising a model from bytes fails when it has external data. */
#define FIRST_WITH_DATA_FOLDER "ONNX Runtime 1.21"

oxp_status ort_link_ask(ort_engine *e, buffer *reply, buffer *request)
{
    const engine_options *options = &e->common.options;
    return process_ask(&e->process, reply, request, options->timeout, options->watcher);
}

static oxp_status start_worker(ort_engine *e, const char *library)
{
    const engine_options *options = &e->common.options;
    const char *arguments[] = {e->program, NULL};
    worker_program program = {"ONNX Runtime", arguments};
    if (options->ort.provider || options->ort.plugin)
        OXP_TRY(locate_gpu_libraries(&program.variable, &e->common.memory, library,
                                     options->ort.plugin));
    OXP_TRY(process_start(&e->process, &program));
    buffer request = {0};
    wire_put_int(&request, REQUEST_KIND, ASK_OPEN);
    wire_put_int(&request, REQUEST_PROTOCOL, PROTOCOL_VERSION);
    wire_put_bytes(&request, REQUEST_LIBRARY, str_of(library));
    wire_put_int(&request, REQUEST_THREADS, (int64_t)options->threads);
    if (spill_keeps_budget())
        wire_put_int(&request, REQUEST_ALLOWANCE, (int64_t)spill_worker_allowance());
    if (options->ort.provider)
        wire_put_bytes(&request, REQUEST_PROVIDER, str_of(options->ort.provider));
    if (options->ort.plugin)
        wire_put_bytes(&request, REQUEST_PLUGIN, str_of(options->ort.plugin));
    for (size_t i = 0; i < options->ort.custom_ops.count; i++)
        wire_put_bytes(&request, REQUEST_CUSTOM_OPS, str_of(options->ort.custom_ops.items[i]));
    oxp_status status = process_post(&e->process, &request, 0, options->watcher);
    buffer_free(&request);
    return status;
}

static oxp_status await_worker(ort_engine *e, buffer *reply)
{
    /* Loading the library is no part of the work that the timeout is for. */
    oxp_status status = process_collect(&e->process, reply, 0, e->common.options.watcher);
    if (status)
        process_stop(&e->process);
    return status;
}

static oxp_status keep_greeting(ort_engine *e, str reply)
{
    engine *common = &e->common;
    str version = message_bytes(reply, REPLY_VERSION),
        library = message_bytes(reply, REPLY_LIBRARY);
    str provider = message_bytes(reply, REPLY_PROVIDER);
    common->name = arena_printf(&common->memory, "ONNX Runtime %.*s", STR_ARG(version));
    common->library = arena_copy(&common->memory, library.data, library.size);
    common->provider = "CPUExecutionProvider";
    e->accelerator =
        provider.size ? arena_copy(&common->memory, provider.data, provider.size) : NULL;
    if (!common->name || !common->library || (provider.size && !e->accelerator))
        return error_memory();
    e->accelerator_tf32 = message_int(reply, REPLY_TF32, 0);
    str type = message_bytes(reply, REPLY_ARITHMETIC);
    const char *spec =
        arena_printf(&common->memory, "%.*s", STR_ARG(type.size ? type : str_of("float32")));
    OXP_TRY(spec ? arithmetic_of_converter(&e->accelerator_arithmetic, spec) : error_memory());
    e->accelerator_arithmetic.tf32 = e->accelerator_tf32;
    e->needs_weights_inside = strverscmp(common->name, FIRST_WITH_DATA_FOLDER) < 0;
    return OXP_OK;
}

/* Takes `status`. The worker's OXP_E_IO is a library that did not load. */
static oxp_status explain_failed_start(oxp_status status, const char *library)
{
    if (!error_is(status, OXP_E_IO) && !error_is(status, OXP_E_CRASH))
        return status;
    oxp_status explained =
        library || error_is(status, OXP_E_CRASH)
            ? error_new(OXP_E_NO_RUNTIME,
                        "ONNX Runtime could not be loaded (%s); " HOW_TO_GET_THE_RUNTIME,
                        oxp_error_message(status))
            : error_new(OXP_E_NO_RUNTIME, "ONNX Runtime was not found; " HOW_TO_GET_THE_RUNTIME);
    oxp_error_free(status);
    return explained;
}

/* The runtime takes a relative path from its own folder, and the worker may start again after the
 * caller has left this one. */
static oxp_status make_absolute(const char **path, arena *memory, const char *flag)
{
    os_path real;
    if (!os_real_path(&real, *path))
        return error_errno("--%s %s", flag, *path);
    *path = arena_printf(memory, "%s", real.text);
    return *path ? OXP_OK : error_memory();
}

static oxp_status greet(ort_engine *e)
{
    buffer reply = {0};
    oxp_status status = await_worker(e, &reply);
    if (!status)
        status = keep_greeting(e, buffer_str(&reply));
    buffer_free(&reply);
    return status;
}

oxp_status ort_link_open(ort_engine *e)
{
    ort_options *options = &e->common.options.ort;
    arena *memory = &e->common.memory;
    OXP_TRY(ort_review_config(&e->common));
    if (options->plugin)
        OXP_TRY(make_absolute(&options->plugin, memory, "ort-plugin"));
    for (size_t i = 0; i < options->custom_ops.count; i++)
        OXP_TRY(make_absolute(&options->custom_ops.items[i], memory, "ort-custom-ops"));
    OXP_TRY(locate_runtime(&e->places, memory, options->library));
    OXP_TRY(locate_worker(&e->program, memory));
    /* Only the runtime's own CPU code is known to bear several sessions being made at once. */
    size_t threads = e->common.options.threads;
    e->common.can.prepares_ahead = (threads ? threads : cpu_count()) > 1 && !options->provider &&
                                   !options->plugin && !options->custom_ops.count &&
                                   !spill_keeps_budget();
    oxp_status status = start_worker(e, e->places.library ? e->places.library : SYSTEM_LIBRARY);
    return e->process.generation > 0 ? explain_failed_start(status, e->places.library) : status;
}

oxp_status ort_link_await(ort_engine *e)
{
    if (!process_is_running(&e->process))
        return error_new(OXP_E_CANCELLED, "cancelled"); /* as an earlier wait was */
    runtime_places found = e->places;
    oxp_status status = greet(e);
    if (error_is(status, OXP_E_IO) && found.bundled) {
        if (found.library)
            monitor_warn(e->common.options.watcher,
                         "%s; the ONNX Runtime that came with onnxprobe runs in its place",
                         oxp_error_message(status));
        else if (found.bare_package)
            monitor_warn(e->common.options.watcher,
                         "%s has no libonnxruntime.so; the ONNX Runtime that came with onnxprobe "
                         "runs in its place",
                         found.bare_package);
        oxp_error_free(status);
        found.library = found.bundled;
        status = start_worker(e, found.library);
        status = status ? status : greet(e);
    }
    return explain_failed_start(status, found.library);
}

oxp_status ort_link_begin(ort_engine *e, buffer *request, request_kind kind)
{
    if (!process_is_running(&e->process)) {
        OXP_TRY(start_worker(e, e->common.library));
        buffer reply = {0};
        oxp_status status = await_worker(e, &reply);
        buffer_free(&reply);
        OXP_TRY(status);
    }
    shared_memory_rewind(e->process.shared);
    buffer_clear(request);
    wire_put_int(request, REQUEST_KIND, kind);
    return OXP_OK;
}

oxp_status ort_link_prepare(ort_engine *e, buffer *reply, buffer *request, str model)
{
    wire_put_int(request, REQUEST_MODEL_SIZE, (int64_t)model.size);
    OXP_TRY(shared_memory_post(e->process.shared, model));
    return ort_link_ask(e, reply, request);
}

void ort_link_close_session(ort_engine *e, int64_t session)
{
    buffer request = {0}, reply = {0};
    wire_put_int(&request, REQUEST_KIND, ASK_CLOSE);
    wire_put_int(&request, REQUEST_SESSION, session);
    /* No watcher: a cancellation that came here would be lost. */
    oxp_error_free(process_ask(&e->process, &reply, &request, e->common.options.timeout, NULL));
    buffer_free(&reply);
    buffer_free(&request);
}
