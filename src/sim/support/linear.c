/* The seam between the operators and the kernels. */
#include "sim/support/linear.h"

#include "sim/kernels/gemm.h"

oxp_status sums_make(sums *out, op_call *call, int rank, const int64_t *dims)
{
    out->scale = NULL;
    if (out->slot == SUMS_TEMPORARY) {
        OXP_TRY(op_temporary(&out->values, call, out->type, rank, dims));
    } else {
        OXP_TRY(op_output(&out->values, call, out->slot, out->type, rank, dims));
        OXP_TRY(op_scale(&out->scale, call, out->slot));
    }
    if (!out->scale && call->bounds && dtype_is_float(out->type))
        OXP_TRY(op_doubles(&out->scale, call, out->values->count));
    return OXP_OK;
}

oxp_status op_product(op_call *call, const product *p)
{
    call->terms = MAX(call->terms, p->k + (p->row_bias || p->column_bias));
    return cpu_product(&(cpu){kernels_active(), call->pool, call->cache}, p);
}

oxp_status sums_fill(sums *out, op_call *call, product p)
{
    p.c = out->values->f;
    p.magnitude = out->scale;
    p.c_at = layout_dense(p.m, p.n);
    p.round_float32 = out->final && out->type == DT_FLOAT32;
    call->rounded |= p.round_float32;
    return op_product(call, &p);
}

oxp_status op_as_doubles(const double **out, op_call *call, const oxp_tensor *t)
{
    if (!t || (t->form == FORM_WIDE && dtype_is_float(t->type))) {
        *out = t ? t->f : NULL;
        return OXP_OK;
    }
    double *doubles;
    OXP_TRY(op_doubles(&doubles, call, t->count));
    tensor_read_doubles(doubles, t, 0, t->count);
    *out = doubles;
    return OXP_OK;
}
