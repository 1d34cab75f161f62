/* What differs between two regions that should compute the same, in words. */
#ifndef OXP_CHECK_EXPLAIN_CONTRAST_H
#define OXP_CHECK_EXPLAIN_CONTRAST_H

#include "check/limits/roles.h"

typedef struct contrast_side {
    const window *nodes;
    const frame *values;
    const value_roles *roles;
} contrast_side;

/* Adds nothing when it cannot tell. */
void contrast_regions(buffer *out, const contrast_side *ours, const contrast_side *theirs);

#endif
