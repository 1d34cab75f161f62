/* What an error looks like, in words. */
#ifndef OXP_CHECK_EXPLAIN_DESCRIBE_H
#define OXP_CHECK_EXPLAIN_DESCRIBE_H

#include "check/limits/element.h"

/* `j` is a failed judgement of one of the two tensors against the other. */
void describe_error(buffer *out, const oxp_tensor *got, const oxp_tensor *right,
                    const judgement *j);
/* "max error 0.52, where rounding explains 3e-06" */
void describe_briefly(buffer *out, const oxp_tensor *got, const oxp_tensor *right,
                      const judgement *j);
/* "9%", but never 0% or 100% unless it is exactly so. */
short_text describe_share(size_t part, size_t whole);

#endif
