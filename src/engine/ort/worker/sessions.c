#include "engine/ort/worker/sessions.h"

#include "os/memory.h"
#include <stdlib.h>

typedef struct session_maker {
    runtime *rt;
    buffer request, model, reply;
    os_thread thread;
    atomic_bool done;
    OrtSession *session;
    oxp_status status;
} session_maker;

static void *make(void *context)
{
    session_maker *m = context;
    m->status = session_create(&m->session, m->rt, &m->reply, buffer_str(&m->request),
                               buffer_str(&m->model));
    atomic_store(&m->done, true);
    return NULL;
}

static void maker_free(session_maker *m)
{
    buffer_free(&m->request);
    buffer_free(&m->model);
    buffer_free(&m->reply);
    free(m);
}

/* NULL without the memory or the thread. The next request overwrites both texts. */
static session_maker *maker_start(runtime *rt, str request, str model)
{
    session_maker *m = calloc(1, sizeof *m);
    if (!m)
        return NULL;
    m->rt = rt;
    buffer_add(&m->request, request.data, request.size);
    buffer_add(&m->model, model.data, model.size);
    if (!m->request.failed && !m->model.failed && os_thread_start(&m->thread, make, m))
        return m;
    maker_free(m);
    return NULL;
}

oxp_status sessions_await(session_slot *slot)
{
    if (!slot->maker)
        return OXP_OK;
    os_thread_join(slot->maker->thread);
    oxp_status status = slot->maker->status;
    slot->session = slot->maker->session;
    maker_free(slot->maker);
    slot->maker = NULL;
    return status;
}

void sessions_close(session_table *table, session_slot *slot)
{
    slot->closed = true;
    if (slot->maker && !atomic_load(&slot->maker->done))
        return;
    oxp_error_free(sessions_await(slot));
    runtime *rt = table->rt;
    size_t before = rt->heap.private_bytes;
    if (slot->session)
        rt->api.ReleaseSession(slot->session);
    *slot = (session_slot){0};
    if (before > rt->heap.private_bytes + KEPT_MEMORY)
        os_return_freed_memory();
}

static oxp_status find_free_slot(size_t *out, session_table *table)
{
    *out = table->slots.count;
    for (size_t i = table->slots.count; i-- > 0;) {
        session_slot *slot = &table->slots.items[i];
        if (slot->closed)
            sessions_close(table, slot);
        if (!slot->session && !slot->maker)
            *out = i;
    }
    return *out < table->slots.count
               ? OXP_OK
               : VEC_PUSH(&table->rt->memory, &table->slots, (session_slot){0});
}

oxp_status sessions_add(session_table *table, buffer *reply, str request, str model, bool meanwhile)
{
    size_t number;
    OXP_TRY(find_free_slot(&number, table));
    session_slot *slot = &table->slots.items[number];
    slot->maker = meanwhile ? maker_start(table->rt, request, model) : NULL;
    if (!slot->maker)
        OXP_TRY(session_create(&slot->session, table->rt, reply, request, model));
    wire_put_int(reply, REPLY_SESSION, (int64_t)number);
    return OXP_OK;
}

session_slot *sessions_find(const session_table *table, int64_t number)
{
    session_slot *slot = (uint64_t)number < table->slots.count ? &table->slots.items[number] : NULL;
    return slot && !slot->closed && (slot->session || slot->maker) ? slot : NULL;
}
