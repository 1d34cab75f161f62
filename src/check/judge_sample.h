/* Taking one sample through the links of a check. */
#ifndef OXP_CHECK_JUDGE_SAMPLE_H
#define OXP_CHECK_JUDGE_SAMPLE_H

#include "check/checker.h"

/* Judges c->sample. A witness is rehearsed first, with findings of its own, and counts only if that
 * shows a fault: so one that a model refuses, or that only overflows, loses no earlier result. */
OXP_CHECKED oxp_status sample_judge(checker *c);

#endif
