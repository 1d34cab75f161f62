/* Which trip of a Loop or a Scan two models are compared on: one of the reference's, with its
 * inputs for both bodies. */
#ifndef OXP_CHECK_PAIRING_TRIPS_H
#define OXP_CHECK_PAIRING_TRIPS_H

#include "model/frame.h"

/* Whether a float input of the body is all zeros, as a state is at first. It would hide a fault in
 * all that it multiplies, so the next trip is taken. */
bool trip_starts_from_zeros(const oxp_graph *body, const frame *scope);

/* Puts the other body's inputs in `scope`, for ours. *fits is false, and nothing is put, unless
 * they line up one for one with those that `scope` has. */
OXP_CHECKED oxp_status trip_adopt_inputs(bool *fits, frame *scope, const oxp_graph *ours,
                                         const oxp_graph *theirs, const frame *their_values);

#endif
