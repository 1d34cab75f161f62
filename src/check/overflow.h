/* Overflows that leave no inf or NaN behind: x / sqrt(mean(x * x)) is then 0 on every engine. */
#ifndef OXP_CHECK_OVERFLOW_H
#define OXP_CHECK_OVERFLOW_H

#include "check/checker.h"

/* After the links: accuses the first node that overflows, if the outputs would be others without.
 */
OXP_CHECKED oxp_status overflow_review(checker *c);

#endif
