/* onnxprobe-worker holds ONNX Runtime, so that the runtime's crash or hang is not its caller's. */
#include "base/evictor.h"
#include "engine/ort/worker/sessions.h"
#include "os/clock.h"
#include "os/mapping.h"
#include "os/memory.h"
#include "os/process.h"
#include "os/socket.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct worker {
    runtime rt;
    session_table sessions;
    char *outbox;
    size_t outbox_size;
    evictor evictor;
} worker;

static oxp_status confused(void)
{
    return error_new(OXP_E_IO, "onnxprobe-worker did not understand a request");
}

static oxp_status map_outbox(worker *w, size_t size)
{
    if (size <= w->outbox_size)
        return OXP_OK;
    char *mapped = os_map(WORKER_OUTBOX, 0, size, OS_MAP_SHARED_WRITABLE);
    if (!mapped)
        return error_memory();
    if (w->outbox)
        os_unmap(w->outbox, w->outbox_size);
    w->outbox = mapped;
    w->outbox_size = size;
    return OXP_OK;
}

static oxp_status open_place(block **out, void *context, const shared_place *place, size_t size)
{
    worker *w = context;
    void *memory = NULL;
    if (place->region == IN_HEAP)
        memory = file_heap_at(&w->rt.heap.shared, place->offset, size);
    else if (place->offset < w->outbox_size && size <= w->outbox_size - place->offset)
        memory = w->outbox + place->offset;
    return memory ? block_wrap(out, memory, size, NULL, NULL) : confused();
}

/* A result that lies elsewhere, such as a folded constant, is copied to the heap first. */
static oxp_status lend(shared_place *out, void *context, const oxp_tensor *tensor)
{
    shared_heap *heap = context;
    if (heap_lend(out, heap, tensor->data))
        return OXP_OK;
    char *copy = heap_alloc(heap, tensor_bytes(tensor));
    if (copy && heap_lend(out, heap, copy))
        memcpy(copy, tensor->data, tensor_bytes(tensor));
    heap_free(heap, copy);
    return OXP_OK;
}

static oxp_status open_runtime(worker *w, buffer *reply, str request)
{
    size_t allowance = (size_t)message_int(request, REQUEST_ALLOWANCE, 0);
    w->rt.heap.shared.on_disk = allowance > 0;
    OXP_TRY(allowance ? evictor_start(&w->evictor, allowance) : OXP_OK);
    return runtime_open(&w->rt, reply, request);
}

typedef struct run_call {
    text_list feed_names, fetch_names;
    VEC(oxp_tensor *) tensors; /* whose elements the feeds borrow */
    VEC(OrtValue *) feeds;
    OrtValue **results;
    arena memory;
} run_call;

static oxp_status add_feed(run_call *call, worker *w, str name, str message)
{
    OXP_TRY(VEC_PUSH(&call->memory, &call->tensors, NULL));
    OXP_TRY(VEC_PUSH(&call->memory, &call->feeds, NULL));
    oxp_tensor **tensor = &call->tensors.items[call->tensors.count - 1];
    OrtValue **feed = &call->feeds.items[call->feeds.count - 1];
    OXP_TRY(protocol_read_value(tensor, message, open_place, w));
    OXP_TRY(error_context(value_to_ort(feed, &w->rt, *tensor), "input \"%.*s\"", STR_ARG(name)));
    /* An optional is empty by not being fed. */
    call->feeds.count -= *feed == NULL;
    return *feed ? text_list_add(&call->feed_names, &call->memory, name) : OXP_OK;
}

static oxp_status perform(run_call *call, worker *w, buffer *reply, str request,
                          OrtSession *session)
{
    str name = {0};
    wire_reader r = wire_read(request);
    for (wire_field f; wire_next(&f, &r);) {
        if (f.number == REQUEST_FEED_NAME)
            name = f.bytes;
        else if (f.number == REQUEST_FEED)
            OXP_TRY(add_feed(call, w, name, f.bytes));
        else if (f.number == REQUEST_FETCH)
            OXP_TRY(text_list_add(&call->fetch_names, &call->memory, f.bytes));
    }
    OXP_TRY(ARENA_NEW(&call->results, &call->memory, call->fetch_names.count));
    int64_t start = clock_nanoseconds();
    ORT_TRY(&w->rt, Run, session, NULL, call->feed_names.items,
            (const OrtValue *const *)call->feeds.items, call->feeds.count, call->fetch_names.items,
            call->fetch_names.count, call->results);
    wire_put_int(reply, REPLY_NANOSECONDS, clock_nanoseconds() - start);
    for (size_t i = 0; i < call->fetch_names.count; i++) {
        oxp_tensor *tensor;
        oxp_status status = value_from_ort(&tensor, &w->rt, call->results[i]);
        call->results[i] = NULL;
        if (!status)
            status = protocol_put_value(reply, REPLY_VALUE, tensor, lend, &w->rt.heap);
        tensor_unref(tensor);
        OXP_TRY(error_context(status, "\"%s\"", call->fetch_names.items[i]));
    }
    return OXP_OK;
}

static oxp_status run(worker *w, buffer *reply, str request, OrtSession *session)
{
    run_call call = {0};
    heap_share(true);
    oxp_status status = perform(&call, w, reply, request, session);
    heap_share(false);
    for (size_t i = 0; call.results && i < call.fetch_names.count; i++)
        if (call.results[i])
            w->rt.api.ReleaseValue(call.results[i]);
    for (size_t i = 0; i < call.feeds.count; i++)
        if (call.feeds.items[i])
            w->rt.api.ReleaseValue(call.feeds.items[i]);
    for (size_t i = 0; i < call.tensors.count; i++)
        tensor_unref(call.tensors.items[i]);
    arena_free(&call.memory);
    return status;
}

static oxp_status serve(worker *w, buffer *reply, str request)
{
    wire_reader r = wire_read(request);
    for (wire_field f; wire_next(&f, &r);)
        if (f.number == REQUEST_RETURNED)
            heap_take_back(&w->rt.heap, f.value);
    OXP_TRY(map_outbox(w, (size_t)message_int(request, REQUEST_OUTBOX_SIZE, 0)));

    int64_t kind = message_int(request, REQUEST_KIND, 0);
    if (kind == ASK_OPEN)
        return open_runtime(w, reply, request);
    if (!w->rt.env)
        return confused();
    size_t size = (size_t)message_int(request, REQUEST_MODEL_SIZE, 0);
    if ((kind == ASK_PREPARE || kind == ASK_BEGIN) && size <= w->outbox_size)
        return sessions_add(&w->sessions, reply, request, (str){w->outbox, size},
                            kind == ASK_BEGIN);
    session_slot *slot = sessions_find(&w->sessions, message_int(request, REQUEST_SESSION, -1));
    if (!slot || (kind == ASK_RUN && !slot->session))
        return confused();
    if (kind == ASK_RUN)
        return run(w, reply, request, slot->session);
    if (kind == ASK_AWAIT)
        return sessions_await(slot);
    sessions_close(&w->sessions, slot);
    return OXP_OK;
}

/* When the library is gone, there is nobody left to tell. */
static void transfer(void *bytes, size_t size, bool sending)
{
    for (size_t done = 0; done < size;) {
        ptrdiff_t moved =
            os_socket_move(WORKER_SOCKET, (char *)bytes + done, size - done, sending, -1);
        if (moved < 0)
            _Exit(0);
        done += (size_t)moved;
    }
}

static void answer_one(worker *w, buffer *request, buffer *reply)
{
    uint64_t size;
    transfer(&size, sizeof size, false);
    buffer_clear(request);
    if (!buffer_extend(request, size))
        exit_starved(size);
    transfer(request->data, size, false);

    buffer_clear(reply);
    oxp_status status = serve(w, reply, buffer_str(request));
    if (status) {
        buffer_clear(reply);
        wire_put_int(reply, REPLY_ERROR_CODE, oxp_error_code(status));
        wire_put_bytes(reply, REPLY_ERROR, str_of(oxp_error_message(status)));
        oxp_error_free(status);
    }
    if (reply->failed)
        exit_starved(reply->size);
    size = reply->size;
    transfer(&size, sizeof size, true);
    transfer(reply->data, size, true);
}

int main(void)
{
    if (os_file_facts(WORKER_SOCKET).kind != OS_SOCKET) {
        fputs("onnxprobe-worker is started by onnxprobe, and does nothing alone\n", stderr);
        return 2;
    }
    /* No core is dumped: a crash is a finding here, and a search for its cause may bring dozens. */
    os_become_helper(WORKER_DESCRIPTORS);
    os_set_variable("ORT_DISABLE_TELEMETRY", "1");
    os_set_variable("ORT_TELEMETRY_DISABLED", "1");
    os_keep_freed_memory(KEPT_MEMORY);
    if (!os_end_with_parent(WORKER_SOCKET)) {
        fputs("no thread could be started\n", stderr);
        return WORKER_STARVED;
    }
    worker w = {.rt.heap.shared.file = WORKER_HEAP, .sessions.rt = &w.rt};
    buffer request = {0}, reply = {0};
    for (;;)
        answer_one(&w, &request, &reply);
}
