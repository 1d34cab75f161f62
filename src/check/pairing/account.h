/* Accounting for every difference between two models, once a sweep has paired their tensors.
 *
 * Twins are the same by their spelling. Any other two regions must agree on probes at their own
 * boundary. Where they do not, the pair may have been an accident, so the regions after it are
 * probed with it inside them; if that does not settle it, it is a suspect. */
#ifndef OXP_CHECK_PAIRING_ACCOUNT_H
#define OXP_CHECK_PAIRING_ACCOUNT_H

#include "check/pairing/sweep.h"

/* Also withdraws the culprits whose differences cancel, as a scale that was moved does. */
OXP_CHECKED oxp_status sweep_account(sweep *s);

#endif
