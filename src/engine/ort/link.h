/* The ONNX Runtime engine's line to its worker, which it starts again whenever that has died. */
#ifndef OXP_ENGINE_ORT_LINK_H
#define OXP_ENGINE_ORT_LINK_H

#include "engine/ort/locate.h"
#include "engine/ort/settings.h"
#include "engine/remote/process.h"

typedef struct ort_engine {
    engine common;
    const char *program;
    runtime_places places;
    worker_process process;
    const char *accelerator; /* the provider that was asked for; NULL for the CPU */
    bool accelerator_tf32;
    arithmetic accelerator_arithmetic; /* as its options say */
    /* What this runtime turned out not to take. */
    bool needs_weights_inside;
    int64_t newest_ir_version;
    bool told_placement;
} ort_engine;

/* link.c */

/* The first starts the worker, and the second waits until it has loaded the runtime. */
OXP_CHECKED oxp_status ort_link_open(ort_engine *e);
OXP_CHECKED oxp_status ort_link_await(ort_engine *e);
/* Makes sure that a worker runs, and that its outbox is empty. Call it before each request. */
OXP_CHECKED oxp_status ort_link_begin(ort_engine *e, buffer *request, request_kind kind);
OXP_CHECKED oxp_status ort_link_ask(ort_engine *e, buffer *reply, buffer *request);
/* Makes a session of `model`, with the settings that are in `request` already. */
OXP_CHECKED oxp_status ort_link_prepare(ort_engine *e, buffer *reply, buffer *request, str model);
void ort_link_close_session(ort_engine *e, int64_t session);

/* log.c: what the runtime's log tells */

OXP_CHECKED oxp_status ort_list_passes(pass_list *out, arena *memory, engine *e);
/* Learns from a session's reply which provider took its nodes. `whole` warns of those that the CPU
 * took instead. */
void ort_note_placement(ort_engine *e, str reply, bool whole);

#endif
