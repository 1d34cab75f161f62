/* A Cast that still gives the type from before a conversion, so that the file does not load. */
#ifndef OXP_CHECK_EXPLAIN_RETYPE_H
#define OXP_CHECK_EXPLAIN_RETYPE_H

#include "check/checker.h"

/* If another `to` in some Casts makes an invalid model valid, they are the culprits, with that
 * cure, and not the nodes after them. */
OXP_CHECKED oxp_status retype_casts(checker *c);

#endif
