/* How each output of a sample fared. */
#ifndef OXP_CHECK_OUTPUTS_H
#define OXP_CHECK_OUTPUTS_H

#include "check/checker.h"

/* After the links: holds the outputs under test against those expected, for the report. */
OXP_CHECKED oxp_status outputs_report(checker *c);

#endif
