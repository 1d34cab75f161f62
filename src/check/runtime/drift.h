/* Outputs that lie far from the simulator's, although every step of the runtime was right. */
#ifndef OXP_CHECK_RUNTIME_DRIFT_H
#define OXP_CHECK_RUNTIME_DRIFT_H

#include "check/runtime/state.h"

/* Names the node that magnifies rounding: in a note, or as a culprit if it ends in inf or NaN. */
OXP_CHECKED oxp_status drift_explain(checker *c);

#endif
