/* Running a model that is larger than the memory: a few nodes at a time, each in a new session. */
#ifndef OXP_DECODE_STAGED_H
#define OXP_DECODE_STAGED_H

#include "engine/engine.h"
#include "inputs/decoder/feed.h"

typedef struct staged_run {
    engine *engine;
    size_t room; /* for the weights of one stage, unless one node has more */
} staged_run;

decoder_runner staged_runner(staged_run *run_state);

#endif
