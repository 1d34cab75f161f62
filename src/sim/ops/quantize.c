/* To and from linearly quantised types. */
#include "sim/support/netop.h"
#include "sim/support/quantization.h"

#include <math.h>

typedef struct quantizing {
    const oxp_tensor *x;
    oxp_tensor *y;
    quantization q;
    step_range range;
    dtype precision; /* of the division */
    double doubt;    /* relative, in the quotient */
} quantizing;

static void quantize_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const quantizing *job = context;
    double steps[QUANTIZATION_CHUNK], scales[QUANTIZATION_CHUNK], zeros[QUANTIZATION_CHUNK];
    for (size_t first = begin; first < end; first += QUANTIZATION_CHUNK) {
        size_t count = MIN(QUANTIZATION_CHUNK, end - first);
        quantization_read(scales, zeros, &job->q, first, count);
        tensor_read_doubles(steps, job->x, first, count);
        if (job->x->type != job->precision)
            dtype_round_all(job->precision, steps, count);
        dtype_round_all(job->precision, scales, count);
        for (size_t i = 0; i < count; i++)
            steps[i] /= scales[i];
        dtype_round_all(job->precision, steps, count);
        for (size_t i = 0; i < count; i++) {
            double step = steps[i], zero = zeros[i], doubt = fabs(step) * job->doubt;
            if (job->range.floating)
                job->y->f[first + i] = round_to_small_float(
                    &job->range, first + i, job->q.zero ? step + zero : step, doubt);
            else
                job->y->i[first + i] = round_to_step(&job->range, first + i, step, doubt, zero);
        }
    }
}

static oxp_status run_quantizing(op_call *call, quantizing *job, dtype type)
{
    OXP_TRY(step_range_of(&job->range, call, type));
    OXP_TRY(op_output(&job->y, call, 0, type, job->x->rank, job->x->dims));
    /* Runtimes multiply by the reciprocal, and divide 16-bit types in float32. */
    double roundings = job->x->type == job->precision ? 1 : 3;
    job->doubt = TIE_WIDTH + roundings * dtype_roundoff(job->precision);
    pool_for(call->pool, job->x->count, 32 * QUANTIZATION_CHUNK, quantize_range, job);
    return OXP_OK;
}

/* An attribute that names a type, where 0 leaves `*type` as it is. */
static oxp_status type_attribute(dtype *type, const op_call *call, const char *name)
{
    int64_t number = node_int(call->node, name, 0);
    if (number != 0)
        *type = dtype_from_number(number);
    if (!is_numeric(*type))
        return op_invalid("%s is %lld, which is no numeric type", name, (long long)number);
    return OXP_OK;
}

static oxp_status node_quantization(quantization *q, const op_call *call)
{
    const char *attributes = call->node->schema ? NULL : "axis";
    OXP_TRY(check_signature(call, (signature){"NNn", 1, attributes}));
    return quantization_of(q, op_input(call, 0), op_input(call, 1), op_input(call, 2),
                           node_int(call->node, "axis", 1), node_int(call->node, "block_size", 0));
}

static oxp_status quantize_linear(op_call *call)
{
    quantizing job = {op_input(call, 0)};
    OXP_TRY(node_quantization(&job.q, call));

    dtype type = job.q.zero ? job.q.zero->type : DT_UINT8;
    OXP_TRY(type_attribute(&type, call, "output_dtype"));
    if (job.q.zero && type != job.q.zero->type)
        return op_invalid("output_dtype is %s but the zero point is %s", dtype_name(type),
                          dtype_name(job.q.zero->type));

    /* Nothing divides in float8e8m0, and an integer quotient would leave nothing to round. */
    dtype scale_type = op_input(call, 1)->type;
    job.precision = !dtype_is_float(scale_type)   ? DT_FLOAT64
                    : dtype_bits(scale_type) < 16 ? DT_FLOAT32
                                                  : scale_type;
    OXP_TRY(type_attribute(&job.precision, call, "precision"));
    if (!dtype_is_float(job.precision))
        job.precision = DT_FLOAT64;
    return run_quantizing(call, &job, type);
}

static oxp_status dequantize_linear(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    quantization q;
    OXP_TRY(node_quantization(&q, call));
    dtype type = op_input(call, 1)->type;
    OXP_TRY(type_attribute(&type, call, "output_dtype"));
    if (!dtype_is_float(type) || dtype_bits(type) < 16)
        return op_invalid("it cannot dequantise to %s; set output_dtype", dtype_name(type));

    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, type, x->rank, x->dims));
    dequantize_into(y->f, call->pool, x, &q);
    return OXP_OK;
}

static oxp_status dynamic_quantize_linear(op_call *call)
{
    quantizing job = {op_input(call, 0), .precision = DT_FLOAT32};
    if (!dtype_is_float(job.x->type))
        return op_invalid("the input is %s, not float32", dtype_name(job.x->type));
    oxp_tensor *scale, *zero;
    OXP_TRY(op_output(&scale, call, 1, DT_FLOAT32, 0, NULL));
    OXP_TRY(op_output(&zero, call, 2, DT_UINT8, 0, NULL));
    dynamic_range range = dynamic_range_of(job.x->f, job.x->count);
    scale->f[0] = range.scale;
    zero->i[0] = (int64_t)range.zero;
    if (range.other_zero != range.zero)
        op_allow(call, (leeway){2, 0, 1, fmin(range.zero, range.other_zero),
                                fmax(range.zero, range.other_zero),
                                "the zero point lies between two steps, to within rounding"});
    OXP_TRY(quantization_of(&job.q, job.x, scale, zero, 0, 0));
    OXP_TRY(run_quantizing(call, &job, DT_UINT8));
    for (size_t i = 0; call->bounds && range.other_zero != range.zero && i < job.y->count; i++) {
        double value = (double)job.y->i[i], other = value + range.other_zero - range.zero;
        op_allow(call, (leeway){0, i, 1, fmin(value, other), fmax(value, other),
                                "the zero point lies between two steps, to within rounding"});
    }
    return OXP_OK;
}

const op_def quantize_ops[] = {
    {"QuantizeLinear", quantize_linear, ROUNDING_EXACT, .unwidened = OP_ALL_INPUTS},
    {"DequantizeLinear", dequantize_linear, .unwidened = OP_ALL_INPUTS},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"QuantizeLinear", quantize_linear, ROUNDING_EXACT, .unwidened = OP_ALL_INPUTS, .required = 2,
     .domain = DOMAIN_MICROSOFT},
    {"DequantizeLinear", dequantize_linear, .unwidened = OP_ALL_INPUTS, .required = 2,
     .domain = DOMAIN_MICROSOFT},
    {0},
};
