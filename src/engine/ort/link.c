#include "engine/ort/link.h"
#include "base/spill.h"
#include "engine/ort/locate.h"
#include <string.h>

#define SYSTEM_LIBRARY "libonnxruntime.so.1"
/* Before this release, optimising a model from bytes fails when it has external data. */
#define FIRST_WITH_DATA_FOLDER "ONNX Runtime 1.21"

oxp_status ort_link_ask(ort_engine *e, buffer *reply, buffer *request)
{
    const engine_options *options = &e->common.options;
    return process_ask(&e->process, reply, request, options->timeout, options->watcher);
}

static oxp_status start_worker(ort_engine *e, buffer *reply, const char *library)
{
    const engine_options *options = &e->common.options;
    const char *arguments[] = {e->program, NULL};
    OXP_TRY(process_start(&e->process, &(worker_program){"ONNX Runtime", arguments}));
    buffer request = {0};
    wire_put_int(&request, REQUEST_KIND, ASK_OPEN);
    wire_put_int(&request, REQUEST_PROTOCOL, PROTOCOL_VERSION);
    wire_put_bytes(&request, REQUEST_LIBRARY, str_of(library));
    wire_put_int(&request, REQUEST_THREADS, (int64_t)options->threads);
    if (spill_keeps_budget())
        wire_put_int(&request, REQUEST_ALLOWANCE, (int64_t)spill_worker_allowance());
    if (options->ort.provider)
        wire_put_bytes(&request, REQUEST_PROVIDER, str_of(options->ort.provider));
    /* Loading the library is no part of the work that the timeout is for. */
    oxp_status status = process_ask(&e->process, reply, &request, 0, options->watcher);
    buffer_free(&request);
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
    e->needs_weights_inside = strverscmp(common->name, FIRST_WITH_DATA_FOLDER) < 0;
    return OXP_OK;
}

/* Takes `status`. The worker's OXP_E_IO is a library that did not load. */
static oxp_status explain_failed_start(oxp_status status, const char *library)
{
    if (!error_is(status, OXP_E_IO) && !error_is(status, OXP_E_CRASH))
        return status;
    oxp_status explained =
        library
            ? error_new(OXP_E_NO_RUNTIME,
                        "ONNX Runtime could not be loaded (%s); " HOW_TO_GET_THE_RUNTIME,
                        oxp_error_message(status))
            : error_new(OXP_E_NO_RUNTIME, "ONNX Runtime was not found; " HOW_TO_GET_THE_RUNTIME);
    oxp_error_free(status);
    return explained;
}

oxp_status ort_link_open(ort_engine *e)
{
    const char *library;
    OXP_TRY(ort_review_config(&e->common));
    OXP_TRY(locate_runtime(&library, &e->common.memory, e->common.options.ort.library));
    OXP_TRY(locate_worker(&e->program, &e->common.memory));
    buffer reply = {0};
    oxp_status status = start_worker(e, &reply, library ? library : SYSTEM_LIBRARY);
    if (!status)
        status = keep_greeting(e, buffer_str(&reply));
    buffer_free(&reply);
    return e->process.generation > 0 ? explain_failed_start(status, library) : status;
}

oxp_status ort_link_begin(ort_engine *e, buffer *request, request_kind kind)
{
    if (!process_is_running(&e->process)) {
        buffer reply = {0};
        oxp_status status = start_worker(e, &reply, e->common.library);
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
