/* COCO's mean average precision, for objects of all sizes and 100 detections of a class an image.
 */
#ifndef OXP_EVAL_AVERAGE_PRECISION_H
#define OXP_EVAL_AVERAGE_PRECISION_H

#include "eval/tasks.h"

/* Adds to a sample's details all that the mean needs of it: a word for each label and detection. */
OXP_CHECKED oxp_status precision_record(scoring *s, const image_labels *truth,
                                        const detections found[SIDES]);
/* Sets the mAPs of the summary, and its count of labelled boxes. */
OXP_CHECKED oxp_status precision_add_up(const tally *t);

#endif
