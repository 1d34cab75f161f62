/* One case on the runtime, with the simulator as referee. */
#ifndef OXP_CONFORM_TRIAL_H
#define OXP_CONFORM_TRIAL_H

#include "check/check.h"
#include "conform/draft.h"

typedef enum case_outcome {
    CASE_RIGHT,
    CASE_WRONG,
    CASE_INEXACT, /* past the limits of its arithmetic, but close */
    CASE_CRASHED, /* or hung */
    CASE_REFUSED,
    CASE_VOID, /* nothing could be learnt from it, so it does not count */
} case_outcome;

typedef struct trial_result {
    case_outcome outcome;
    uint64_t digest;    /* of the runtime's outputs */
    double error;       /* the largest, as a share of the largest right value */
    const char *detail; /* for a failure */
} trial_result;

typedef struct trial_bench {
    engine *runtime;
    const arithmetic *declared; /* or NULL */
    simulator *sim;
    const monitor *watcher;
    arena *memory; /* for the details */
} trial_bench;

arithmetic bench_arithmetic(const trial_bench *bench);
OXP_CHECKED oxp_status trial_run(trial_result *out, const trial_bench *bench, const draft *d);
/* Puts a wrong result before `check`, which runs it again. Its account replaces the detail, and if
 * it sees no fault the case becomes void. */
OXP_CHECKED oxp_status trial_confirm(trial_result *result, const trial_bench *bench,
                                     const draft *d);
/* In ONNX's test-data layout. */
OXP_CHECKED oxp_status trial_write(const char *folder, const trial_bench *bench, const draft *d);

#endif
