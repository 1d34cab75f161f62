/* Second chances for the elements that a judgement has marked as wrong. */
#ifndef OXP_CHECK_LIMITS_EXCUSES_H
#define OXP_CHECK_LIMITS_EXCUSES_H

#include "check/limits/element.h"

/* Roundoffs of the stored type that a result may lose besides what its scale allows: one for
 * storing it, and three for a kernel that stores on the way, as Gelu and the normalisations do. */
#define STORED_UNITS 4.0

/* What the specification, or a tie, leaves open. */
void excuse_by_leeway(judgement *out, const oxp_tensor *got, const expectation *expected);
/* That, and what right kernels of other kinds lose. `wanted` holds the expected numbers. */
void excuse_numbers(judgement *out, const oxp_tensor *got, const oxp_tensor *wanted,
                    const expectation *expected);

#endif
