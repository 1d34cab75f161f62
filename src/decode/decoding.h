/* The state of a test of one decoder, and what its parts share. */
#ifndef OXP_DECODE_DECODING_H
#define OXP_DECODE_DECODING_H

#include "decode/decode.h"
#include "decode/exact.h"
#include "decode/line_up.h"
#include "decode/script.h"
#include "decode/staged.h"
#include "engine/decoder_session.h"
#include "inputs/variations.h"

/* Of the logits' norm. On ONNX Runtime, two ways through SmolLM2, distilgpt2, flan-t5-small or
 * Whisper in float32 lie at most 1e-5 apart. A larger difference is no fault yet: the simulator is
 * asked. */
#define LOGITS_LIMIT 0x1p-13

typedef struct decoder_side {
    const decoder_files *files;
    decoder_session session;
    staged_run staged;
    decoder_runner runner;
    bool lowered;
    double work; /* multiply-adds for one token */
    variation_list lengths;
} decoder_side;

typedef struct decoding {
    const decode_options *options;
    decode_findings *out;
    decoder_side ours, reference;
    exact_decoder exact, unrounded;
    script usual;                  /* the prompt, then each token in a step of its own */
    playback stepped;              /* ours, of that */
    decoder_state reference_state; /* after the same */
    double rounding;               /* the largest difference that was shown to be rounding */
    bool is_first;                 /* of its folder: its steps are reported */
    VEC(oxp_tensor *) held;
    arena memory;
} decoding;

/* decoding.c */

/* Takes `tensor`, which then lives as long as `d`. */
OXP_CHECKED oxp_status decoding_hold(decoding *d, oxp_tensor *tensor);
/* Rows of drawn tokens that `d` holds. Each `seed` has others. */
OXP_CHECKED oxp_status decoding_draw(oxp_tensor **out, decoding *d, const decoder_ports *file,
                                     int64_t rows, int64_t length, uint64_t seed);
OXP_CHECKED oxp_status decoding_play(playback *out, const decoding *d, const decoder_side *side,
                                     const script *s);
/* A graver state replaces what was known of the property, and the same state adds to it. */
OXP_CHECKED PRINTF_LIKE(4, 5) oxp_status
    property_say(decoding *d, property_kind property, property_state state, const char *format,
                 ...);
bool property_is_broken(const decoding *d, property_kind property);
/* A new culprit; add it with decoding_accuse. */
OXP_CHECKED PRINTF_LIKE(4, 5) oxp_status
    decoding_culprit(finding **out, decoding *d, blame whose, const char *format, ...);
OXP_CHECKED oxp_status decoding_accuse(decoding *d, finding *f, culprit_place place);
/* Keeps the largest distance of the usual steps' logits from `theirs`, for the report. */
OXP_CHECKED oxp_status decoding_record_output(decoding *d, const playback *theirs);
/* "the prefill", "step 3" */
short_text step_text(int64_t step);
/* The size of the shortest table that `length` tokens overrun and that the config does not
 * contradict, or NULL. */
const input_variation *table_overrun(const decoder_side *side, int64_t length);

/* call_check.c */

typedef struct call_verdict {
    check_verdict verdict;
    const char *why; /* if it is incomplete */
} call_verdict;

/* Runs `check` on one call: on the engine, and against `reference`, either of which may be NULL.
 * Its culprits become ours. */
OXP_CHECKED oxp_status call_check(call_verdict *out, decoding *d, const decoder_call *call,
                                  bool on_engine, const decoder_call *reference,
                                  culprit_place place);

/* trial.c */

/* Two ways to the same logits. */
typedef struct trial {
    property_kind property;
    const char *what, *yardstick; /* "step by step", "one pass" */
    script ours, plain;
    corner at;
    bool against_pass; /* `plain` is one call, and not the same calls */
} trial;

typedef struct trial_result {
    property_state state; /* the property is told unless it holds */
    double difference;
    bool by_analogy; /* it was taken for rounding since it is no larger than what was shown to be */
} trial_result;

/* The playbacks are those of the scripts on the engine. */
OXP_CHECKED oxp_status trial_judge(trial_result *out, decoding *d, const trial *t,
                                   const playback *ours, const playback *plain);
OXP_CHECKED oxp_status trial_play(trial_result *out, decoding *d, const trial *t);
/* Finds out why a playback failed, and tells the property. */
OXP_CHECKED oxp_status failure_explain(decoding *d, property_kind property, const char *what,
                                       const playback *failed);
/* ", to 2e-07", or that with its cause. */
short_text difference_text(double difference);

/* properties.c, long.c, reference.c */

OXP_CHECKED oxp_status test_cache(decoding *d);
OXP_CHECKED oxp_status test_batch(decoding *d);
OXP_CHECKED oxp_status test_padding(decoding *d);
/* The trial of `alone` with padding on the left. */
OXP_CHECKED oxp_status padding_trial(trial *out, decoding *d, const script *alone);
OXP_CHECKED oxp_status test_long(decoding *d);
/* `theirs` is the reference's playback of the usual script. */
OXP_CHECKED oxp_status test_reference(decoding *d, const playback *theirs);
/* Both sides on one script. */
OXP_CHECKED oxp_status reference_compare(decoding *d, const playback *ours, const playback *theirs,
                                         const char *where);

#endif
