/* A detector's saved outputs, whose rows count as a set. */
#ifndef OXP_CHECK_SOURCES_SAVED_ROWS_H
#define OXP_CHECK_SOURCES_SAVED_ROWS_H

#include "check/sources/saved_lowered.h"

/* After saved_pair_outputs: gives the expected rows the model's order, if they have another. */
OXP_CHECKED oxp_status saved_rows_reorder(checker *c, const row_layout *layout);
/* Whether the rounding of the weights explains the saved rows, and which of them were chosen. */
OXP_CHECKED oxp_status saved_rows_judge(bool *agree, saved_lowered *s);

#endif
