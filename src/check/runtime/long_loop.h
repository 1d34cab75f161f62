/* A Loop or a Scan on which the runtime ran out of time may be valid, and only long. */
#ifndef OXP_CHECK_RUNTIME_LONG_LOOP_H
#define OXP_CHECK_RUNTIME_LONG_LOOP_H

#include "check/runtime/state.h"

/* For a node with a body that outlasted --timeout. Unless the simulator shows that it should not
 * have, sets *is_long and leaves it unchecked: its outputs go to `seen`, or the check stops. */
OXP_CHECKED oxp_status long_loop_settle(bool *is_long, checker *c, const oxp_node *node,
                                        frame *seen);

#endif
