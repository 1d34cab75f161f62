/* The culprits as they are reported: one for each cause, and the gravest first. */
#ifndef OXP_CHECK_RANKING_H
#define OXP_CHECK_RANKING_H

#include "check/checker.h"

/* After the last sample. */
OXP_CHECKED oxp_status culprits_rank(checker *c);

#endif
