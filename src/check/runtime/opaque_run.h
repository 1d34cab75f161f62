/* Getting as many tensors as it will show from a runtime that always optimises, in few runs. */
#ifndef OXP_CHECK_RUNTIME_OPAQUE_RUN_H
#define OXP_CHECK_RUNTIME_OPAQUE_RUN_H

#include "check/runtime/opaque.h"

/* Whether a run should show it. */
bool opaque_wants(const checker *c, const oxp_value *value);
/* Whether it is an output of the graph, or a node after `w` reads it. */
bool value_leaves(const oxp_value *value, const window *w);
/* Whether `w` has it under another name too. Some converters take no two such outputs. */
bool value_is_alias(const oxp_value *value, const window *w);

/* Shortens `part` until it runs, and puts what was shown in `shown`. *failure is set, and is the
 * caller's, when `part` is down to one node that fails. */
OXP_CHECKED oxp_status opaque_run_first(frame *shown, oxp_status *failure, checker *c, window *part,
                                        const frame *seen);
/* Runs `w` for its leaving tensors alone. Returns the runtime's failure too. */
OXP_CHECKED oxp_status opaque_run_closed(frame *shown, checker *c, const window *w,
                                         const frame *scope);

#endif
