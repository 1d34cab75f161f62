/* One way to feed tokens to a decoder, and the logits that one row got from it. */
#ifndef OXP_DECODE_SCRIPT_H
#define OXP_DECODE_SCRIPT_H

#include "engine/logits.h"
#include "inputs/decoder/feed.h"

/* A position counts the watched row's own tokens, and a column its padding too. All is borrowed. */
typedef struct script {
    oxp_tensor *tokens;         /* rows */
    const oxp_tensor *source;   /* see decoder_encode; or NULL */
    const decoder_state *start; /* or NULL */
    int64_t first, stride, end; /* the columns of the first call, of each later one, and of all */
    int64_t row, padding;       /* the watched row, and the columns before its first token */
    int64_t kept_from;          /* the first position whose logits are kept */
    bool generates;             /* after the first call, each row goes on with the top token */
    int64_t ids;                /* from which it then chooses; 0 for all */
} script;

/* The columns up to the end of the call that holds `position`. */
script script_cut(script s, int64_t position);
/* The same with at most two calls after the first. */
script script_shortened(script s);
/* The number of that call. */
int64_t script_step(const script *s, int64_t position);

/* Start from {0}. */
typedef struct playback {
    script script;
    oxp_tensor **logits; /* by position; NULL where there are none */
    int64_t positions;
    decoder_call encoder, last;
    decoder_state state;
    oxp_status failure;  /* of the last call, which the model or the runtime refused */
    int64_t last_column; /* the first of that call */
    arena memory;
} playback;

OXP_CHECKED oxp_status script_play(playback *out, const script *s, const decoder_files *files,
                                   decoder_runner runner, const monitor *watcher);
void playback_free(playback *p);
/* The call that `failure` is of. */
const decoder_call *playback_failed_call(const playback *p);
const oxp_tensor *playback_logits(const playback *p, int64_t position);
/* Over the ids that both have. All NaN where either has no logits. */
logit_distance playback_distance(const playback *ours, const playback *theirs, int64_t position);

#endif
