/* The seam between the operators and the kernels. */
#include "sim/support/linear.h"

#include "sim/device/device.h"
#include "sim/kernels/product_audit.h"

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

static bool is_constant_input(const op_call *call, const oxp_tensor *t)
{
    for (size_t i = 0; t && i < call->input_count; i++)
        if (node_input(call->node, i) && value_constant(node_input(call->node, i)) == t)
            return true;
    return false;
}

static cpu start_product(op_call *call, const product *p)
{
    call->terms = MAX(call->terms, p->k + (p->row_bias || p->column_bias));
    return (cpu){kernels_active(), call->pool, call->cache, op_watcher(call)};
}

oxp_status op_product(op_call *call, const product *p)
{
    cpu host = start_product(call, p);
    if (!call->device)
        return cpu_product(&host, p);
    product marked = *p;
    marked.on_device = call->on_device;
    marked.a.constant = is_constant_input(call, p->a.source);
    marked.b.constant = is_constant_input(call, p->b.source);
    return device_product(call->device, &host, &marked);
}

oxp_status sums_fill(sums *out, op_call *call, product p)
{
    p.c = out->values->f;
    p.magnitude = out->scale;
    p.c_at = layout_dense(p.m, p.n);
    p.round_float32 = out->final && out->type == DT_FLOAT32;
    call->rounded |= p.round_float32;
    audit *claim = p.round_float32 ? call->audit : NULL;
    if (claim && shape_equal(claim->claimed, out->values) && audit_applies(claim, &p)) {
        cpu host = start_product(call, &p);
        OXP_TRY(audit_product(claim, &host, &p));
        if (claim->exact)
            return OXP_OK;
    }
    if (p.patches) {
        const double *image;
        OXP_TRY(op_as_doubles(&image, call, p.b.source));
        p.b = (matrix){image, DT_FLOAT64, FORM_WIDE, p.b.at};
    }
    return op_product(call, &p);
}

oxp_status op_as_doubles(const double **out, op_call *call, const oxp_tensor *t)
{
    if (!t || dtype_is_float(t->type)) {
        OXP_TRY(op_widen(&t, call, t));
        *out = t ? t->f : NULL;
        return OXP_OK;
    }
    double *doubles;
    OXP_TRY(op_doubles(&doubles, call, t->count));
    tensor_read_doubles(doubles, t, 0, t->count);
    *out = doubles;
    return OXP_OK;
}
