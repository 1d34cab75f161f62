/* Where a tensor is wrong, in a few kilobytes: a heat map, a histogram and the worst elements. */
#ifndef OXP_CHECK_EXPLAIN_PICTURE_H
#define OXP_CHECK_EXPLAIN_PICTURE_H

#include "check/findings.h"
#include "check/limits/envelope.h"

/* A level is an error as a share of its limit, in half decades. Level 0 is no error at all, those
 * up to PICTURE_LIMIT_LEVEL are within the limit, and the last is an infinite share. */
enum {
    PICTURE_LIMIT_LEVEL = 8,
    PICTURE_LEVELS = 26,
    PICTURE_SIDE = 64,
    PICTURE_STRIPS = 4,
    PICTURE_WORST = 8,
};

/* An axis cut into at most PICTURE_SIDE cells. */
typedef struct picture_axis {
    int axis;      /* -1 where the tensor has none to give */
    size_t stride; /* elements between neighbours along it */
    size_t size;
    size_t step; /* indices a cell */
    size_t cells;
} picture_axis;

/* The highest level at each place along one axis. */
typedef struct picture_strip {
    picture_axis along;
    unsigned char levels[PICTURE_SIDE];
} picture_strip;

typedef struct picture_element {
    size_t index;
    double got, right, error, limit, share;
} picture_element;

struct tensor_picture {
    dtype type;
    int rank;
    int64_t dims[MAX_RANK];
    size_t count, wrong;
    const oxp_value *value; /* an overflow shows in a tensor after its node's own */
    /* The last two axes that are longer than 1. A single one is wrapped into rows, so both have
     * its number. */
    picture_axis rows, columns;
    size_t cell_count; /* the last row of a wrapped axis may be short */
    unsigned char map[PICTURE_SIDE * PICTURE_SIDE];
    picture_strip strips[PICTURE_STRIPS]; /* the axes before those two */
    size_t strip_count;
    size_t histogram[PICTURE_LEVELS];
    picture_element worst[PICTURE_WORST]; /* the worst first */
    size_t worst_count;
};

/* A judgement, with what was judged. All is borrowed. */
typedef struct picture_subject {
    const oxp_tensor *tested, *right;
    expectation expected; /* gives the limits; nothing is drawn without its `value` */
    const judgement *judgement;
    const oxp_value *value;
} picture_subject;

picture_subject picture_subject_in(const envelope *e, const oxp_value *value,
                                   const oxp_tensor *tested, const oxp_tensor *right,
                                   const judgement *j);

/* Only a tensor of real numbers, of the right shape, gets a picture, and a finding keeps its first.
 * Accepts a NULL `f`. */
OXP_CHECKED oxp_status picture_fault(check_findings *found, finding *f, picture_subject subject);
/* Does nothing unless the findings want pictures, or for a NULL `layer`. Only the layers that come
 * nearest to their limits keep theirs. */
OXP_CHECKED oxp_status picture_layer(check_findings *found, layer_finding *layer,
                                     picture_subject subject);

#endif
