/* A file in lower precision against outputs that a framework computed in float32.
 *
 * The rounding of its activations is taken out, and measured. That of its weights cannot be, with
 * no originals at hand, so it is repeated: each weight moves by up to half a step once more. */
#ifndef OXP_CHECK_SOURCES_SAVED_LOWERED_H
#define OXP_CHECK_SOURCES_SAVED_LOWERED_H

#include "check/checker.h"
#include "check/limits/row_sets.h"
#include "check/precision/unrounded.h"

/* Of one measure of an error, over such draws. */
typedef struct draw_statistics {
    size_t count;
    double sum, squares;
} draw_statistics;

void draw_statistics_add(draw_statistics *s, double error);
/* How large the error of one more draw may be. */
double draw_statistics_limit(const draw_statistics *s);

/* Start from {0}. */
typedef struct saved_lowered {
    checker *c;
    const row_layout *rows; /* the outputs that saved_rows.h judges */
    unrounded_model *u;     /* NULL where this way of judging does not apply */
    referee plain;
    frame truth;                 /* every tensor of the copy */
    struct output_drift *drifts; /* by output */
    size_t draws;
    double apart; /* the file's outputs from the saved ones, at most */
} saved_lowered;

/* After saved_pair_outputs. The caller frees `out`, after a failure too. */
OXP_CHECKED oxp_status saved_lowered_open(saved_lowered *out, checker *c, const row_layout *rows);
/* The outputs of the copy, with its weights rounded once more. */
OXP_CHECKED oxp_status saved_lowered_draw(frame *results, saved_lowered *s, uint64_t seed);
/* Judges output number `at`. *excess says what is wrong with it, or is NULL. */
OXP_CHECKED oxp_status saved_lowered_judge(const char **excess, saved_lowered *s, size_t at);
/* Once every output agrees: what the rounding costs. */
OXP_CHECKED oxp_status saved_lowered_cost(saved_lowered *s);
void saved_lowered_free(saved_lowered *s);

#endif
