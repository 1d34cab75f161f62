/* The matrices come from the simulator: a node that is linear shows each column on a unit vector.
 */
#include "fix/respell.h"

#include <math.h>

/* Elements that are simulated for one matrix: a few seconds. */
#define MOST_WORK 4e9

/* The node's result for an input that has `line` along `axis`, and is constant along the others. */
static oxp_status respond(oxp_tensor **out, const respelling *r, int axis, const double *line)
{
    oxp_tensor *x;
    OXP_TRY(tensor_new(&x, NULL, DT_FLOAT32, FORM_WIDE, r->x->rank, r->x->dims));
    size_t inner = shape_span(x, axis + 1, x->rank), size = (size_t)x->dims[axis];
    for (size_t i = 0; i < x->count; i++)
        x->f[i] = line ? line[i / inner % size] : 1;
    frame scope = {.outer = r->inputs};
    node_result result = {0};
    oxp_status status = frame_put(&scope, node_input(r->original, 0), x);
    if (!status)
        status = sim_run_node(&result, r->sim, r->original, &scope, NULL);
    *out = status ? NULL : tensor_ref(result.outputs[0]);
    node_result_free(&result);
    frame_clear(&scope);
    tensor_unref(x);
    return status;
}

/* A line of the result along one axis, through the element that ones give most to. */
typedef struct result_line {
    size_t first, step, count;
    double gain; /* what ones give there */
} result_line;

static oxp_status read_response(double *out, const respelling *r, int axis, const double *line,
                                result_line along)
{
    oxp_tensor *y;
    OXP_TRY(respond(&y, r, axis, line));
    for (size_t i = 0; i < along.count; i++)
        out[i] = tensor_double_at(y, along.first + i * along.step) / along.gain;
    tensor_unref(y);
    return OXP_OK;
}

static oxp_status leaves_alone(bool *out, const respelling *r, int axis, result_line along,
                               double *line)
{
    double *response;
    if (!(*out = r->x->dims[axis] == r->y->dims[axis]))
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&response, EDITOR_MEMORY(r->c.e), along.count));
    for (size_t i = 0; i < along.count; i++)
        line[i] = (double)(i * i % 251 + 1);
    OXP_TRY(read_response(response, r, axis, line, along));
    for (size_t i = 0; i < along.count; i++)
        *out &= fabs(response[i] - line[i]) <= 1e-6 * line[i];
    return OXP_OK;
}

static oxp_value *with_axis_last(composer *c, oxp_value *x, int axis, int rank)
{
    int64_t order[MAX_RANK];
    if (axis == rank - 1)
        return x;
    for (int i = 0; i < rank; i++)
        order[i] = i == axis ? rank - 1 : i == rank - 1 ? axis : i;
    x = compose(c, "Transpose", x, NULL);
    compose_set_ints(c, "perm", 1, order, rank);
    return x;
}

/* The first matrix also takes the gain. */
static oxp_status apply_axis(oxp_value **value, respelling *r, int axis, result_line along,
                             double *gain)
{
    size_t size = (size_t)r->x->dims[axis];
    double *line;
    bool alone;
    OXP_TRY(ARENA_NEW(&line, EDITOR_MEMORY(r->c.e), size));
    OXP_TRY(leaves_alone(&alone, r, axis, along, line));
    if (alone)
        return OXP_OK;
    if ((double)size * (double)(r->x->count + r->y->count) > MOST_WORK)
        return edit_refused("its matrices would take too long to find");
    oxp_tensor *matrix = NULL;
    oxp_value *weight = compose_blank(&matrix, &r->c, r->x->type, 2,
                                      (int64_t[]){(int64_t)size, (int64_t)along.count});
    for (size_t k = 0; weight && k < size; k++) {
        for (size_t i = 0; i < size; i++)
            line[i] = i == k;
        double *row = matrix->f + k * along.count;
        OXP_TRY(read_response(row, r, axis, line, along));
        for (size_t i = 0; i < along.count; i++)
            row[i] = dtype_round(matrix->type, row[i] * *gain);
    }
    *gain = 1;
    *value = compose(&r->c, "MatMul", with_axis_last(&r->c, *value, axis, r->x->rank), weight);
    *value = with_axis_last(&r->c, *value, axis, r->x->rank);
    return OXP_OK;
}

static oxp_status spell(respelling *r)
{
    oxp_tensor *ones;
    OXP_TRY(respond(&ones, r, 0, NULL));
    size_t best = 0;
    for (size_t i = 0; i < ones->count; i++)
        best = tensor_double_at(ones, i) > tensor_double_at(ones, best) ? i : best;
    double whole = tensor_double_at(ones, best), gain = whole;
    tensor_unref(ones);
    oxp_value *value = node_input(r->node, 0);
    for (int axis = r->x->rank; whole > 0 && axis-- > 0;) {
        size_t step = shape_span(r->y, axis + 1, r->y->rank), count = (size_t)r->y->dims[axis];
        OXP_TRY(apply_axis(&value, r, axis,
                           (result_line){best - best / step % count * step, step, count, whole},
                           &gain));
    }
    r->results[0] = value == node_input(r->node, 0) ? NULL : value;
    return OXP_OK;
}

void spell_as_matmuls(respelling *r)
{
    if (!dtype_is_float(r->x->type) || !r->x->count || !r->y->count || r->x->rank != r->y->rank)
        return;
    oxp_status status = spell(r);
    if (r->c.status)
        oxp_error_free(status);
    else
        r->c.status = status;
}
