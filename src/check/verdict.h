/* From the findings and the coverage of all samples to the verdict. */
#ifndef OXP_CHECK_VERDICT_H
#define OXP_CHECK_VERDICT_H

#include "check/checker.h"

/* Fails with the runtime's refusal of the model, unless a fault explains that. */
OXP_CHECKED oxp_status verdict_decide(checker *c);

#endif
