/* The other sides that a file can be held against. Each judges the present sample. */
#ifndef OXP_CHECK_SOURCES_SOURCES_H
#define OXP_CHECK_SOURCES_SOURCES_H

#include "check/checker.h"
#include "inputs/variations.h"

/* Another runtime's or a chip's tensors against the simulator. */
OXP_CHECKED oxp_status link_recording(checker *c);
/* The file against a framework's values. */
OXP_CHECKED oxp_status link_framework(checker *c);
/* The file against another model. */
OXP_CHECKED oxp_status link_reference(checker *c);

/* The rest is for after a first link_reference, and does nothing without one. */

/* Whether the two differ in more than their spelling, so that other inputs may tell them apart. */
bool reference_differs(const checker *c);
/* The lengths past which a Slice of our model (side 0) or of the reference would cut. */
const variation_list *reference_cuts(const checker *c, int side);
/* The simulator's work on the reference, for the first sample. */
double reference_work(const checker *c);
/* What a sample_source needs, for inputs that may show a suspect. `usual` holds the first sample.
 */
OXP_CHECKED oxp_status reference_next_witness(bool *done, check_sample *out, checker *c,
                                              const frame *usual);
/* After the last sample: lists the suspects that no input has shown. */
OXP_CHECKED oxp_status reference_conclude(checker *c);
void reference_close(checker *c);

#endif
