/* Differences at padded positions, which no caller reads. */
#ifndef OXP_CHECK_PADDING_H
#define OXP_CHECK_PADDING_H

#include "check/checker.h"

/* Whether a mask that was generated pads some positions, and the outputs differ nowhere else. */
bool padding_confines(const checker *c);
/* The sample's inputs, with no position padded. */
OXP_CHECKED oxp_status padding_remove(frame *out, const checker *c);

#endif
