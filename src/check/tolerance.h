/* A tolerance that the user has fixed. The outputs alone then decide. */
#ifndef OXP_CHECK_TOLERANCE_H
#define OXP_CHECK_TOLERANCE_H

#include "check/checker.h"

bool tolerance_given(const fixed_tolerance *tolerance);
/* Judges a compared output anew, if a tolerance was given. */
OXP_CHECKED oxp_status tolerance_apply(checker *c, output_finding *output,
                                       const oxp_tensor *expected);
/* Makes the findings say what the tolerance decided, and whether that decision is complete. */
OXP_CHECKED oxp_status tolerance_decide(checker *c, bool *complete);

#endif
