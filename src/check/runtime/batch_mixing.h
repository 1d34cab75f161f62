/* Dynamic quantisation takes one scale for a whole batch, so a row's result depends on the others.
 */
#ifndef OXP_CHECK_RUNTIME_BATCH_MIXING_H
#define OXP_CHECK_RUNTIME_BATCH_MIXING_H

#include "check/checker.h"

/* After the simulation of a sample with several rows: notes how far a row alone lies from it. */
OXP_CHECKED oxp_status batch_mixing_note(checker *c);

#endif
