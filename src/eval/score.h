/* One sample's outputs, reduced to its record. */
#ifndef OXP_EVAL_SCORE_H
#define OXP_EVAL_SCORE_H

#include "eval/eval.h"

/* A choice between two classes is a tie when the reference prefers one by at most this share of its
 * usual lead. Scores in float16 move by about 1% of that lead, and in int8 by ten times more. */
#define TIE_SHARE 0.02

/* Of a tensor that holds one image, or maps over one. There are no channels if it does not. */
typedef struct image_axes {
    int64_t channels, height, width;
    bool channels_last;
} image_axes;

/* A map has the proportions of the `input` that it was made from, which may be NULL. */
image_axes image_axes_of(const oxp_tensor *t, const image_axes *input);

/* What a task found in a sample, for a picture. It may lie in the scratch memory. */
typedef struct drawing {
    box_list boxes[SIDES + 1]; /* the last are the labels; in pixels of the image */
    const uint16_t *masks[SIDES];
    int64_t mask_height, mask_width;
} drawing;

typedef struct scoring {
    eval_job *job;
    eval_part *part;
    size_t place; /* in the part */
    const sample *sample;
    eval_record *record;
    oxp_tensor **outputs[SIDES];   /* the sample's share of each */
    const oxp_tensor *input;       /* the reference's first */
    const image_placement *places; /* by side; NULL for arrays */

    /* The rest starts from zero. */
    image_axes image; /* of `input` */
    double *errors;   /* relative, by output */
    VEC(int64_t) details;
    bool wants_slices; /* even of outputs that differ by more than --max-error */
    drawing drawn;
    arena scratch;
} scoring;

OXP_CHECKED oxp_status eval_score(scoring *s);

/* For the tasks. */
OXP_CHECKED oxp_status score_add_detail(scoring *s, int64_t word);
void score_leave_unjudged(rest_record *rest, size_t output, double error);
/* Leaves all other outputs unjudged. */
void score_only_output(scoring *s, rest_record *rest, size_t output);

#endif
