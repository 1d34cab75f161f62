/* ONNX Runtime's CDist, which skl2onnx writes for nearest neighbours and Gaussian processes.
 *
 * Its only kernel takes |a|^2 + |b|^2 - 2ab, as scikit-learn does, so those terms are the scale. */
#include "sim/support/leeway.h"
#include "sim/support/linear.h"
#include "sim/support/netop.h"
#include "sim/support/operands.h"

#include <math.h>

typedef struct distance_job {
    const oxp_tensor *a, *b;
    sums y;
    bool rooted;
    double bound_width; /* BOUND_WIDTH, for the type of the operands */
} distance_job;

static void measure_pairs(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const distance_job *job = context;
    size_t length = (size_t)job->a->dims[1], columns = (size_t)job->b->dims[0];
    for (size_t at = begin; at < end; at++) {
        const double *a = job->a->f + at / columns * length, *b = job->b->f + at % columns * length;
        double squares = 0, terms = 0;
        for (size_t i = 0; i < length; i++) {
            squares += (a[i] - b[i]) * (a[i] - b[i]);
            terms += (fabs(a[i]) + fabs(b[i])) * (fabs(a[i]) + fabs(b[i]));
        }
        job->y.values->f[at] = job->rooted ? sqrt(squares) : squares;
        /* The root's slope is endless at 0, so take what it moves by over the whole bound. */
        if (job->rooted && terms > 0)
            terms /= sqrt(squares) + sqrt(fabs(squares - job->bound_width * terms));
        if (job->y.scale)
            job->y.scale[at] = terms;
    }
}

static oxp_status cdist(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FF", 1, "metric"}));
    const oxp_tensor *a = op_input(call, 0), *b = op_input(call, 1);
    OXP_TRY(require_same_type(a, b));
    OXP_TRY(CHECK_SHAPE(a, "A", -1, -1));
    OXP_TRY(CHECK_SHAPE(b, "B", -1, a->dims[1]));
    str metric = node_string(call->node, "metric", "sqeuclidean");
    distance_job job = {a, b, {0, a->type}, str_is(metric, "euclidean")};
    if (!job.rooted && !str_is(metric, "sqeuclidean"))
        return op_unsupported("the metric %.*s is not implemented", STR_ARG(metric));
    job.bound_width =
        BOUND_WIDTH * dtype_roundoff(working_type(a->type)) / dtype_roundoff(DT_FLOAT32);
    OXP_TRY(sums_make(&job.y, call, 2, (int64_t[]){a->dims[0], b->dims[0]}));
    call->terms = (size_t)a->dims[1];
    pool_for(call->pool, job.y.values->count, 1 + 8192 / (1 + call->terms), measure_pairs, &job);
    return OXP_OK;
}

const op_def distance_ops[] = {
    {"CDist", cdist, ROUNDING_SCALED, .domain = DOMAIN_MICROSOFT},
    {0},
};
