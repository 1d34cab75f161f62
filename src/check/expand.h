/* The steps inside an operator that other files spell as several nodes. */
#ifndef OXP_CHECK_EXPAND_H
#define OXP_CHECK_EXPAND_H

#include "check/catalog.h"
#include "sim/sim.h"

bool node_expands(const oxp_node *node);
/* Adds to the catalog what the usual spellings of `node` compute on the way to its result. */
OXP_CHECKED oxp_status expand_into_catalog(tensor_catalog *catalog, simulator *sim, oxp_node *node,
                                           const frame *scope);

#endif
