/* Detected boxes: their overlap, non-maximum suppression, and matching two sets of them. */
#ifndef OXP_DETECT_BOXES_H
#define OXP_DETECT_BOXES_H

#include "base/arena.h"

/* PASCAL VOC's overlap, from which two boxes are the same object. */
#define SAME_OBJECT_IOU 0.5

typedef struct box {
    double left, top, right, bottom;
    float score;
    int32_t class;
    size_t row;   /* of the output that it came from */
    bool spare;   /* it lost to a better box, so a deployed detector would not report it */
    bool missing; /* set by boxes_agree: the other side has nothing like it */
} box;

typedef VEC(box) box_list;

typedef struct detections {
    box_list boxes;  /* the highest score first */
    bool suppressed; /* they went through boxes_suppress */
    /* For a model that cuts its own list: how many rows it gave, and their lowest score. */
    size_t rows;
    double lowest_score;
} detections;

double box_area(const box *b);
double box_intersection(const box *a, const box *b);
double box_iou(const box *a, const box *b);

/* By falling score, then by row and class. */
void boxes_sort(box_list *boxes);
/* Of sorted boxes, leaves at most `most` that are not spare: with `iou` below 1, none of them
 * overlaps a better one of its class by more. */
OXP_CHECKED oxp_status boxes_suppress(box_list *boxes, arena *scratch, double iou, size_t most);

typedef struct box_agreement {
    size_t boxes, matched;    /* the reference's, and those of them that the candidate has too */
    size_t extra;             /* the candidate's that the reference lacks */
    double iou, score_change; /* summed over the matched; the change is absolute */
} box_agreement;

/* Looks for each box that scores `least_score` or more among all boxes of the other side, spare
 * ones too, since rounding may decide a threshold or a suppression either way. */
OXP_CHECKED oxp_status boxes_agree(box_agreement *out, arena *scratch, detections *candidate,
                                   detections *reference, double least_score);

#endif
