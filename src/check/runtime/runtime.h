/* The runtime against the simulator. */
#ifndef OXP_CHECK_RUNTIME_RUNTIME_H
#define OXP_CHECK_RUNTIME_RUNTIME_H

#include "check/checker.h"

OXP_CHECKED oxp_status runtime_open(checker *c);
void runtime_close(checker *c);
/* Judges the present sample: each node alone, then the run that is deployed. */
OXP_CHECKED oxp_status link_runtime(checker *c);
/* After the last sample: notes what the file declares wrongly, if that broke nothing. */
OXP_CHECKED oxp_status runtime_conclude(checker *c);

#endif
