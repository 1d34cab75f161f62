#include "sim/support/panels.h"

#include <math.h>

#define PANEL_ELEMENTS ((size_t)1 << 18)

static size_t panel_rows(const packed_rows *weight)
{
    return MIN(weight->n, MAX(64, PANEL_ELEMENTS / weight->k));
}

size_t panel_room(size_t m, const packed_rows *weight)
{
    return panel_rows(weight) * (weight->k + m);
}

typedef struct unpacking {
    const packed_rows *weight;
    size_t first;
    double *panel;
} unpacking;

static void unpack_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const unpacking *job = context;
    const packed_rows *weight = job->weight;
    for (size_t row = begin; row < end; row++)
        weight->read_row(job->panel + row * weight->k, weight->context, job->first + row);
}

/* It uses up the panel. */
static oxp_status carry_errors(op_call *call, const panel_product *whole, const product *part)
{
    size_t m = part->m, n = part->n, k = part->k;
    double *panel = whole->room, *variances = panel + n * k;
    for (size_t i = 0; i < n * k; i++)
        panel[i] *= panel[i];
    product p = {1, m, n, k, matrix_of_doubles(whole->a_variances, m, k), part->b, variances};
    p.c_at = layout_dense(m, n);
    OXP_TRY(op_product(call, &p));
    for (size_t i = 0; i < m * n; i++)
        whole->scale[part->c_at.first + i / n * whole->weight.n + i % n] += sqrt(variances[i]);
    return OXP_OK;
}

oxp_status multiply_in_panels(op_call *call, const panel_product *p)
{
    size_t k = p->weight.k, most = panel_rows(&p->weight);
    for (size_t first = 0; p->m > 0 && first < p->weight.n; first += most) {
        size_t n = MIN(most, p->weight.n - first);
        pool_for(call->pool, n, 8, unpack_rows, &(unpacking){&p->weight, first, p->room});
        product part = {
            .batches = 1,
            .m = p->m,
            .n = n,
            .k = k,
            .a = matrix_of_doubles(p->a, p->m, k),
            .b = matrix_transposed(matrix_of_doubles(p->room, n, k)),
            .c = p->y,
            .magnitude = p->scale,
            .c_at = layout_dense(p->m, p->weight.n),
            .column_bias = p->bias ? p->bias + first : NULL,
        };
        part.c_at.first = first;
        OXP_TRY(op_product(call, &part));
        if (p->scale && p->a_variances)
            OXP_TRY(carry_errors(call, p, &part));
    }
    return OXP_OK;
}
