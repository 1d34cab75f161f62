/* The worker's sessions, by number. Some are still being made, each by a thread of its own. */
#ifndef OXP_ENGINE_ORT_WORKER_SESSIONS_H
#define OXP_ENGINE_ORT_WORKER_SESSIONS_H

#include "engine/ort/worker/runtime.h"

typedef struct session_slot {
    OrtSession *session;
    struct session_maker *maker;
    bool closed; /* but its maker has yet to end */
} session_slot;

typedef struct session_table {
    runtime *rt;
    VEC(session_slot) slots;
} session_table;

/* Serves ASK_PREPARE, or with `meanwhile` ASK_BEGIN. */
OXP_CHECKED oxp_status sessions_add(session_table *table, buffer *reply, str request, str model,
                                    bool meanwhile);
/* NULL for a number that is not open. */
session_slot *sessions_find(const session_table *table, int64_t number);
/* The slot then has its session, or else is free. */
OXP_CHECKED oxp_status sessions_await(session_slot *slot);
/* Never waits for a maker. */
void sessions_close(session_table *table, session_slot *slot);

#endif
