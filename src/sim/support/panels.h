/* A product with a weight that is unpacked a few rows at a time, and so never held whole. */
#ifndef OXP_SIM_SUPPORT_PANELS_H
#define OXP_SIM_SUPPORT_PANELS_H

#include "sim/support/linear.h"

/* `n` rows of `k` values, both at least 1. Any thread may call `read_row`. */
typedef struct packed_rows {
    size_t n, k;
    void (*read_row)(double *row, const void *context, size_t index);
    const void *context;
} packed_rows;

/* y = a * transpose(weight) + bias, where `a` has `m` rows. */
typedef struct panel_product {
    size_t m;
    const double *a;
    const double *a_variances; /* NULL, or the squares of the scales that `a` comes with */
    packed_rows weight;
    const double *bias; /* or NULL */
    double *y, *scale;  /* `scale` may be NULL */
    double *room;       /* panel_room doubles */
} panel_product;

size_t panel_room(size_t m, const packed_rows *weight);
/* The errors of `a` are independent, so they reach the scale as the root of a sum of squares. */
OXP_CHECKED oxp_status multiply_in_panels(op_call *call, const panel_product *p);

#endif
