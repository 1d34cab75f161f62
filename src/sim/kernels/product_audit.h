/* Proving that somebody else's float32 product is right, without making it in float64.
 *
 * A draft in float32 errs by a known share of each element's scale (see draft_tile), and the
 * absolute sums of its runs are no more than that scale. An element that lies near enough to the
 * draft is thus proved, and any other is computed exactly. */
#ifndef OXP_SIM_KERNELS_PRODUCT_AUDIT_H
#define OXP_SIM_KERNELS_PRODUCT_AUDIT_H

#include "sim/audit.h"
#include "sim/kernels/gemm.h"

/* Whether an audit is possible, and faster than the product with its magnitude. */
bool audit_applies(const audit *a, const product *p);
/* Leaves p->c and p->magnitude alone, and a->exact at NULL if too many elements are in doubt. */
OXP_CHECKED oxp_status audit_product(audit *a, const cpu *on, const product *p);

#endif
