/* How much an agreement is worth: how wide its limits were, and which decisions flipped. */
#ifndef OXP_CHECK_SHARPNESS_H
#define OXP_CHECK_SHARPNESS_H

#include "check/checker.h"

/* Takes in a judgement of `value` that the verdict rests on. Too many flips are a culprit. */
OXP_CHECKED oxp_status sharpness_record(checker *c, const oxp_value *value, const judgement *j);
/* A relative fault of `value` below `sensitivity` would not have shown. */
void sharpness_limit(checker *c, const oxp_value *value, double sensitivity);
/* After outputs_report: gives each output that agrees the cause of its error. */
void sharpness_explain_outputs(checker *c);
OXP_CHECKED oxp_status sharpness_count_flips(check_findings *found, const flip_count *flips);

#endif
