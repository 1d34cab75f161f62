/* The steps inside an operator that other files spell as several nodes. */
#ifndef OXP_CHECK_PAIRING_DECOMPOSE_H
#define OXP_CHECK_PAIRING_DECOMPOSE_H

#include "check/pairing/catalog.h"
#include "sim/sim.h"

bool node_decomposes(const oxp_node *node);
/* Adds to the catalog what the usual spellings of `node` compute on the way to its result. */
OXP_CHECKED oxp_status decompose_into_catalog(tensor_catalog *catalog, simulator *sim,
                                              oxp_node *node, const frame *scope);

#endif
