/* Proving that somebody else's float32 product is right, without making it in float64.
 *
 * A draft in float32 errs by a known share of each element's scale (see draft_tile), and the
 * absolute sums of its runs are no more than that scale. An element that lies near enough to the
 * draft is thus proved, and any other is computed exactly. */
#ifndef OXP_SIM_KERNELS_AUDIT_H
#define OXP_SIM_KERNELS_AUDIT_H

#include "sim/kernels/gemm.h"

typedef struct exact_element {
    size_t at;
    double value; /* rounded to float32 */
    double scale;
} exact_element;

typedef struct audit {
    const oxp_tensor *claimed; /* the whole result, in stored float32 */
    double units;         /* of float32's roundoff times the scale, that an element may err by */
    const size_t *places; /* elements that are wanted exactly */
    size_t place_count;
    /* NULL if too many elements were in doubt. Else each element is within `units`, or is among
     * these. They are the places, and then in any order those in doubt and those that seem worst.
     * The caller frees them. */
    exact_element *exact;
    size_t exact_count;
} audit;

/* Whether an audit is possible, and faster than the product with its magnitude. */
bool audit_applies(const audit *a, const product *p);
/* p->c and p->magnitude are left alone. */
OXP_CHECKED oxp_status audit_product(audit *a, const cpu *on, const product *p);

#endif
