/* Telling which of a framework's saved tensors is which of the model's. */
#ifndef OXP_CHECK_SOURCES_SAVED_H
#define OXP_CHECK_SOURCES_SAVED_H

#include "check/pairing/sweep.h"

/* Fills c->sample.expected: by name, else by position or by shape, with a note. */
OXP_CHECKED oxp_status saved_pair_outputs(checker *c);
/* Whether the framework gave more than outputs. */
bool saved_has_steps(const checker *c);
/* Puts those tensors in the catalog, and ties the outputs to `wanted`. */
OXP_CHECKED oxp_status saved_fill_catalog(const pairing_policy *policy, const frame *wanted);

#endif
