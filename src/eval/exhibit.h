/* The few worst samples, kept for the page with their picture, boxes and masks. */
#ifndef OXP_EVAL_EXHIBIT_H
#define OXP_EVAL_EXHIBIT_H

#include "eval/score.h"

#define EXHIBIT_SIDE 384
#define EXHIBIT_PIXELS (EXHIBIT_SIDE * EXHIBIT_SIDE)
#define MOST_DRAWN_BOXES 100

typedef struct drawn_box {
    float edges[4]; /* left, top, right and bottom, as fractions of the picture */
    float score;
    int32_t class;
    int32_t missing;
} drawn_box;

/* Without pointers, so that it crosses between processes as it is. */
typedef struct exhibit {
    int64_t index;
    double harm, error;
    int64_t height, width; /* of the picture, which is the reference's input; 0 without one */
    int64_t mask_height, mask_width;
    int64_t box_counts[SIDES + 1]; /* the last are the labels */
    drawn_box boxes[SIDES + 1][MOST_DRAWN_BOXES];
    uint8_t pixels[3 * EXHIBIT_PIXELS];
    uint16_t masks[SIDES][EXHIBIT_PIXELS];
} exhibit;

/* Keeps the sample if it is among the part's worst. */
OXP_CHECKED oxp_status exhibit_offer(scoring *s);
/* Room for one more, after those that are kept. Fill it in, then rank it. */
OXP_CHECKED oxp_status exhibit_spare(exhibit **out, eval_part *part, arena *memory);
void exhibit_rank_spare(eval_part *part);
/* For one that came from elsewhere, of a part with this many samples. */
bool exhibit_is_sound(const exhibit *e, size_t samples);

#endif
