/* A decoder on an engine, with one session for each of its files. */
#ifndef OXP_ENGINE_DECODER_SESSION_H
#define OXP_ENGINE_DECODER_SESSION_H

#include "engine/engine.h"
#include "inputs/decoder/feed.h"

/* Start from {files, engine}. */
typedef struct decoder_session {
    const decoder_files *files;
    engine *engine;
    engine_plan *plans[FILE_ROLES];
    double seconds; /* that the engine has computed */
} decoder_session;

decoder_runner decoder_session_runner(decoder_session *session);
void decoder_session_close(decoder_session *session);

/* The logits of a call as [rows, positions, vocabulary]. They are those of its last positions. */
typedef struct call_logits {
    const oxp_tensor *tensor;
    int64_t positions;
    size_t vocabulary;
} call_logits;

OXP_CHECKED oxp_status call_logits_of(call_logits *out, const decoder_call *call);
/* The column of the first that it has, for a call whose tokens go up to the column `end`. */
int64_t call_logits_first(const call_logits *l, const decoder_call *call, int64_t end);
/* `position` counts from that one. */
void call_logits_read(double *out, const call_logits *l, int64_t row, int64_t position);

#endif
