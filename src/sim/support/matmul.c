#include "sim/support/linear.h"

#include "sim/support/on_device.h"
#include <math.h>
#include <string.h>

/* A tensor seen as a stack of matrices. */
typedef struct stack {
    const oxp_tensor *tensor;
    int batch_rank;
    size_t rows, columns;
    bool transposed;
} stack;

static stack stack_of(const oxp_tensor *t, bool transposed, bool vector_is_row)
{
    size_t last = t->dims[t->rank - 1];
    if (t->rank == 1)
        return (stack){t, 0, vector_is_row ? 1 : last, vector_is_row ? last : 1, false};
    size_t before = t->dims[t->rank - 2];
    return (stack){t, t->rank - 2, transposed ? last : before, transposed ? before : last,
                   transposed};
}

static matrix matrices_of(const stack *s)
{
    return s->transposed ? matrix_transposed(matrix_of_tensor(s->tensor, s->columns, s->rows))
                         : matrix_of_tensor(s->tensor, s->rows, s->columns);
}

static oxp_status broadcast_matrices(matrix *m, op_call *call, const stack *s, walk *batches)
{
    size_t own = shape_span(s->tensor, 0, s->batch_rank), *starts;
    if (own == 1)
        m->at.batch_stride = 0;
    if (own == 1 || own == batches->count)
        return OXP_OK;
    OXP_TRY(walk_attach(batches, 0, s->batch_rank, s->tensor->dims));
    OXP_TRY(ARENA_NEW(&starts, call->scratch, batches->count));
    for (size_t i = 0; i < batches->count; i++)
        starts[i] = walk_offset(batches, 0, i) * m->at.batch_stride;
    m->at.starts = starts;
    return OXP_OK;
}

/* The operands are wide integers, and so are the dense results at `c`. */
static void multiply_integer_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const product *p = context;
    for (size_t row = begin; row < end; row++) {
        const uint64_t *a = (const uint64_t *)p->a.data + layout_start(&p->a.at, row / p->m) +
                            row % p->m * p->a.at.row_stride;
        const uint64_t *b = (const uint64_t *)p->b.data + layout_start(&p->b.at, row / p->m);
        uint64_t *c = (uint64_t *)p->c + row * p->n;
        memset(c, 0, p->n * sizeof *c);
        for (size_t at = 0; at < p->k; at++)
            for (size_t j = 0; j < p->n; j++)
                c[j] += a[at * p->a.at.column_stride] *
                        b[at * p->b.at.row_stride + j * p->b.at.column_stride];
    }
}

static oxp_status multiply_integers(sums *out, op_call *call, product p)
{
    const oxp_tensor *a, *b;
    if (!dtype_is_integer(p.a.type) || !dtype_is_integer(p.b.type))
        return op_invalid("its inputs are %s and %s, but must have one type", dtype_name(p.a.type),
                          dtype_name(p.b.type));
    OXP_TRY(op_widen(&a, call, p.a.source));
    OXP_TRY(op_widen(&b, call, p.b.source));
    p.a.data = a->data;
    p.b.data = b->data;
    p.c = out->values->data;
    pool_for(call->pool, p.batches * p.m, 1 + 16384 / p.n / (p.k + 1), multiply_integer_rows, &p);
    return OXP_OK;
}

static oxp_status multiply(sums *out, op_call *call, const oxp_tensor *a, const oxp_tensor *b,
                           unsigned transpose, const double *column_bias)
{
    if (a->rank == 0 || b->rank == 0)
        return op_invalid("it cannot multiply scalars");
    stack left = stack_of(a, transpose & TRANSPOSE_A, true);
    stack right = stack_of(b, transpose & TRANSPOSE_B, false);
    if (left.columns != right.rows)
        return op_invalid("it cannot multiply %s%s by %s%s: the inner sizes %zu and %zu differ",
                          SHAPE_OF(a), left.transposed ? " transposed" : "", SHAPE_OF(b),
                          right.transposed ? " transposed" : "", left.columns, right.rows);
    int batch_rank = 0;
    int64_t dims[MAX_RANK];
    OXP_TRY(broadcast_shape(&batch_rank, dims, left.batch_rank, a->dims));
    OXP_TRY(broadcast_shape(&batch_rank, dims, right.batch_rank, b->dims));
    int rank = batch_rank;
    if (a->rank > 1)
        dims[rank++] = (int64_t)left.rows;
    if (b->rank > 1)
        dims[rank++] = (int64_t)right.columns;
    OXP_TRY(sums_make(out, call, rank, dims));
    if (out->values->count == 0)
        return OXP_OK;

    walk batches;
    OXP_TRY(walk_over(&batches, batch_rank, dims));
    product p = {batches.count,
                 left.rows,
                 right.columns,
                 left.columns,
                 matrices_of(&left),
                 matrices_of(&right),
                 .column_bias = column_bias};
    OXP_TRY(broadcast_matrices(&p.a, call, &left, &batches));
    OXP_TRY(broadcast_matrices(&p.b, call, &right, &batches));
    /* One weight for all: the stack on the left is then one tall matrix. */
    if (shape_span(b, 0, right.batch_rank) == 1 && !left.transposed) {
        p.m *= p.batches;
        p.batches = 1;
    }
    return dtype_is_float(out->type) ? sums_fill(out, call, p) : multiply_integers(out, call, p);
}

oxp_status op_matmul(sums *out, op_call *call, const oxp_tensor *a, const oxp_tensor *b,
                     unsigned transpose)
{
    return multiply(out, call, a, b, transpose, NULL);
}

typedef struct gemm_job {
    const sums *y;
    const oxp_tensor *c; /* or NULL */
    double alpha, beta;
} gemm_job;

static void finish_floats(void *context, const stretch *s)
{
    const gemm_job *job = context;
    double *y = job->y->values->f + s->at, *scale = job->y->scale;
    for (ptrdiff_t i = 0; i < s->count; i++) {
        double added = job->c ? job->beta * job->c->f[s->from[0] + i * s->step[0]] : 0;
        y[i] = job->alpha * y[i] + added;
        if (scale)
            scale[s->at + i] = fabs(job->alpha) * scale[s->at + i] + fabs(added);
    }
}

static void finish_integers(void *context, const stretch *s)
{
    const gemm_job *job = context;
    int64_t *y = job->y->values->i + s->at;
    uint64_t alpha = double_to_int(job->alpha), beta = double_to_int(job->beta);
    for (ptrdiff_t i = 0; i < s->count; i++) {
        uint64_t added = job->c ? beta * job->c->i[s->from[0] + i * s->step[0]] : 0;
        y[i] = (int64_t)(alpha * y[i] + added);
    }
}

/* `w` walks C as its operand 0. */
static oxp_status finish_on_device(op_call *call, const gemm_job *job, walk *w)
{
    oxp_tensor *y = job->y->values;
    OXP_TRY(device_apply(call, y->f, DT_FLOAT64, FORMULA_Mul, y->f, y->count, job->alpha, 0));
    if (!job->c)
        return OXP_OK;
    OXP_TRY(walk_attach(w, 2, w->rank, w->dims));
    return device_map(call, y->f, DT_FLOAT64, FORMULA_multiply_add, w, (gpu_operand){job->c->f},
                      (gpu_operand){.number = job->beta}, (gpu_operand){y->f});
}

oxp_status op_gemm(sums *out, op_call *call, const oxp_tensor *a, const oxp_tensor *b,
                   const oxp_tensor *c)
{
    bool any_rank = call->opset >= 29;
    if (b->rank != 2 || (any_rank ? a->rank == 0 : a->rank != 2))
        return op_invalid("%s, but A has the shape %s and B %s",
                          any_rank ? "A needs an axis, and B two" : "it multiplies matrices",
                          SHAPE_OF(a), SHAPE_OF(b));
    unsigned transpose = (node_int(call->node, "transA", 0) ? TRANSPOSE_A : 0) |
                         (node_int(call->node, "transB", 0) ? TRANSPOSE_B : 0);
    gemm_job job = {out, NULL, node_float(call->node, "alpha", 1),
                    node_float(call->node, "beta", 1)};
    bool floating = dtype_is_float(out->type);
    if (!floating && (job.alpha != trunc(job.alpha) || job.beta != trunc(job.beta)))
        return op_unsupported("the specification does not say how integers round after a "
                              "fractional alpha or beta");
    int64_t dims[MAX_RANK], columns = b->dims[transpose & TRANSPOSE_B ? 0 : 1];
    memcpy(dims, a->dims, a->rank * sizeof *dims);
    if (a->rank > 1 && transpose & TRANSPOSE_A)
        dims[a->rank - 2] = dims[a->rank - 1];
    dims[a->rank - 1] = columns;
    walk w;
    OXP_TRY(walk_over(&w, a->rank, dims));
    if (c && dtype_class_of(c->type) != dtype_class_of(out->type))
        return op_invalid("C is %s, but the result is %s", dtype_name(c->type),
                          dtype_name(out->type));
    if (c)
        OXP_TRY(error_context(walk_attach(&w, 0, c->rank, c->dims), "C"));
    /* A beta of 0 leaves C out, even if it is not finite. */
    OXP_TRY(op_widen(&job.c, call, job.beta != 0 ? c : NULL));

    bool plain_bias = c && job.beta == 1 && c->rank > 0 && c->count == (size_t)columns &&
                      c->dims[c->rank - 1] == columns;
    if (floating && job.alpha == 1 && (!job.c || plain_bias))
        return multiply(out, call, a, b, transpose, job.c ? job.c->f : NULL);
    out->final = false;
    OXP_TRY(multiply(out, call, a, b, transpose, NULL));
    if (call->on_device)
        return finish_on_device(call, &job, &w);
    walk_each(call->pool, &w, floating ? finish_floats : finish_integers, &job);
    return OXP_OK;
}
