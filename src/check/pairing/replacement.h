/* The reference's region for a culprit, with the tensors of the model that it would read. */
#ifndef OXP_CHECK_PAIRING_REPLACEMENT_H
#define OXP_CHECK_PAIRING_REPLACEMENT_H

#include "check/pairing/sweep.h"

/* `theirs` makes `entry`, which f->tensor should equal. Leaves f->replacement empty inside a body,
 * and where either side is an unrounded copy. */
OXP_CHECKED oxp_status replacement_find(finding *f, const sweep *s, const window *theirs,
                                        const catalog_entry *entry);
/* Where the entry was a step inside an operator, the region ends at what the finished sweep has
 * paired with that operator's result. */
void replacement_complete(finding *f, const sweep *s);

#endif
