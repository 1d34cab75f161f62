/* Det, by LU factorisation with partial pivoting. */
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include "sim/support/rows.h"
#include <math.h>

static void swap_rows(double *a, double *b, size_t n)
{
    for (size_t j = 0; j < n; j++) {
        double held = a[j];
        a[j] = b[j];
        b[j] = held;
    }
}

/* Leaves L, without its unit diagonal, and U in `a`, and returns the determinant. */
static double factorise(double *a, size_t n)
{
    double determinant = 1;
    for (size_t k = 0; k < n; k++) {
        size_t pivot = k;
        for (size_t i = k + 1; i < n; i++)
            if (fabs(a[i * n + k]) > fabs(a[pivot * n + k]) || isnan(a[i * n + k]))
                pivot = i;
        swap_rows(a + k * n, a + pivot * n, n);
        determinant *= pivot == k ? a[k * n + k] : -a[k * n + k];
        for (size_t i = k + 1; a[k * n + k] != 0 && i < n; i++) {
            double factor = a[i * n + k] /= a[k * n + k];
            for (size_t j = k + 1; j < n; j++)
                a[i * n + j] -= factor * a[k * n + j];
        }
    }
    return determinant;
}

/* Column `i` of the inverse of LU. */
static void solve_unit(double *x, const double *lu, size_t n, size_t i)
{
    for (size_t row = 0; row < n; row++) {
        x[row] = row == i;
        for (size_t k = i; k < row; k++)
            x[row] -= lu[row * n + k] * x[k];
    }
    for (size_t row = n; row-- > 0;) {
        for (size_t k = row + 1; k < n; k++)
            x[row] -= lu[row * n + k] * x[k];
        x[row] /= lu[row * n + row];
    }
}

/* Elimination moves element (i, j) by about u * (|L||U|)(i, j), which moves the determinant by that
 * times the cofactor. This is the sum of those, relative to the determinant. */
static double sensitivity(const double *lu, size_t n, double *column)
{
    double total = 0;
    for (size_t i = 0; i < n; i++) {
        solve_unit(column, lu, n, i);
        for (size_t k = 0; k <= i; k++)
            for (size_t j = k; j < n; j++)
                total += fabs((k == i ? 1 : lu[i * n + k]) * lu[k * n + j] * column[j]);
    }
    return total;
}

/* Hadamard's bound, the product of the rows' norms, in two parts that bound any partial product. */
typedef struct extent {
    double growth, decay;
} extent;

static extent extent_of(const double *a, size_t n)
{
    extent e = {1, 1};
    for (size_t i = 0; i < n; i++) {
        double norm = sqrt(row_sum_squares(a + i * n, n, 0));
        e.growth *= max_or_nan(norm, 1);
        e.decay *= min_or_nan(norm, 1);
    }
    return e;
}

static oxp_status determinant(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_float(x, "the input"));
    if (x->rank < 2 || x->dims[x->rank - 1] != x->dims[x->rank - 2])
        return op_invalid("the input has shape %s, but must hold square matrices", SHAPE_OF(x));
    size_t n = x->dims[x->rank - 1];
    oxp_tensor *y;
    double *scale, *lu;
    OXP_TRY(op_output(&y, call, 0, x->type, x->rank - 2, x->dims));
    OXP_TRY(op_scale(&scale, call, 0));
    OXP_TRY(op_doubles(&lu, call, y->count ? n * n + n + 1 : 1));
    for (size_t m = 0; m < y->count; m++) {
        OXP_TRY(op_tick(call));
        tensor_read(lu, x, m * n * n, n * n);
        extent e = extent_of(lu, n);
        y->f[m] = factorise(lu, n);
        if (!scale)
            continue;
        double measured = fabs(y->f[m]) * sensitivity(lu, n, lu + n * n);
        bool singular = !isfinite(measured);
        scale[m] = singular ? e.growth * e.decay : measured;
        dtype working = working_type(x->type);
        if (!(e.growth <= dtype_largest(working)) ||
            (e.decay > 0 && e.decay < dtype_smallest_normal(working)))
            allow_any(call, 0, m, 1, WHY_PARTIAL);
    }
    return OXP_OK;
}

const op_def determinant_ops[] = {
    {"Det", determinant, ROUNDING_SCALED},
    {0},
};
