/* Differences between two regions that agreement on probes does not settle. */
#ifndef OXP_CHECK_PAIRING_UNREACHED_EDIT_H
#define OXP_CHECK_PAIRING_UNREACHED_EDIT_H

#include "check/pairing/region_pair.h"

/* Whether one region has the other's operator that decides, with other settings; its trees, with
 * other splits or leaves; or its constant with a few elements changed, where the data select which
 * elements count. */
bool regions_hide_an_edit(const region_pair *r);

#endif
