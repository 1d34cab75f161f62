/* Narrowing nodes that are wrong together down to a culprit. */
#ifndef OXP_CHECK_RUNTIME_FEWEST_H
#define OXP_CHECK_RUNTIME_FEWEST_H

#include "check/runtime/minimise.h"

/* Shrinks wrong `nodes`, first from both ends and then one by one. */
OXP_CHECKED oxp_status fewest_find(const fault_search *h, node_list *nodes);
/* Judges `t`, which was opened on `nodes`, and accuses them or what is wrong in their bodies. */
OXP_CHECKED oxp_status fewest_report(subgraph_run *t, const node_list *nodes);

#endif
