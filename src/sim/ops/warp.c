/* Operators that read an image at computed points, or write patches back into one. */
#include "sim/support/linear.h"
#include "sim/support/netop.h"
#include "sim/support/sampling.h"
#include "sim/support/sliding.h"

#include <math.h>
#include <string.h>

/* GridSample */

typedef struct grid_sampling {
    op_call *call;
    sampler s;
    const double *x, *grid;
    const oxp_tensor *source;
    oxp_tensor *y;
    double *scale;
    size_t channels, plane, points;
} grid_sampling;

static bool locate_on_grid(sample_point *point, const grid_sampling *job, size_t index)
{
    const sampler *s = &job->s;
    bool finite = true;
    for (int d = 0; d < s->rank; d++) {
        double g = job->grid[(index + 1) * s->rank - 1 - d], length = (double)s->dims[d];
        double coordinate = (g * (length - s->align_corners) + length - 1) / 2;
        sample_locate(point, s, d, coordinate, fabs(coordinate) + length / 2);
        finite &= isfinite(as_float32(coordinate));
    }
    return finite;
}

/* Moves the element itself, which may be a string or an integer that a double cannot hold. */
static void pick_on_grid(const grid_sampling *job, const sample_point *point, size_t from,
                         size_t to)
{
    size_t at = 0, size = dtype_wide_size(job->y->type);
    bool inside = true;
    for (int d = 0; inside && d < job->s.rank; d++) {
        inside = point->taps[d].count > 0;
        at = inside ? at * job->s.dims[d] + point->taps[d].indices[0] : 0;
    }
    char *target = (char *)job->y->data + to * size;
    if (inside)
        memcpy(target, (const char *)job->source->data + (from + at) * size, size);
    else if (job->y->type != DT_STRING)
        memset(target, 0, size);
    if (job->scale)
        job->scale[to] = 0;
    if (!job->s.bounds)
        return;
    double low, high;
    sample_extremes(&low, &high, point, &job->s, job->x + from);
    if (low < high)
        op_allow(job->call, (leeway){0, to, 1, low, high,
                                     "the point lies between two pixels, to within rounding"});
}

static void interpolate_on_grid(const grid_sampling *job, const sample_point *point, size_t from,
                                size_t to)
{
    double value = sample_value(point, &job->s, job->x + from);
    double scale = job->s.bounds ? sample_scale(point, &job->s, job->x + from) : 0;
    if (dtype_is_float(job->y->type)) {
        job->y->f[to] = value;
        if (job->scale)
            job->scale[to] = scale;
        return;
    }
    job->y->i[to] = job->y->type == DT_BOOL ? value != 0 : double_to_int(value);
    double low = trunc(value - TIE_WIDTH * scale), high = trunc(value + TIE_WIDTH * scale);
    if (low < high)
        op_allow(job->call,
                 (leeway){0, to, 1, low, high, "the value is whole, to within rounding"});
}

static void sample_grid_points(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const grid_sampling *job = context;
    sample_point point;
    for (size_t index = begin; index < end; index++) {
        bool finite = locate_on_grid(&point, job, index);
        for (size_t c = 0; c < job->channels; c++) {
            size_t plane = index / job->points * job->channels + c;
            size_t to = plane * job->points + index % job->points;
            if (job->s.filter == FILTER_NEAREST)
                pick_on_grid(job, &point, plane * job->plane, to);
            else
                interpolate_on_grid(job, &point, plane * job->plane, to);
            if (!finite)
                allow_any(job->call, 0, to, 1, "the grid's point is not finite");
        }
    }
}

static oxp_status read_grid_sampler(sampler *s, const op_call *call, const oxp_tensor *x)
{
    static const char *const modes[] = {"linear", "cubic", "nearest", "bilinear", "bicubic", NULL};
    static const resample_filter filters[] = {FILTER_LINEAR, FILTER_CUBIC, FILTER_NEAREST,
                                              FILTER_LINEAR, FILTER_CUBIC};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    int mode, padding;
    OXP_TRY(attribute_choice(&mode, call, "mode", modes));
    OXP_TRY(attribute_choice(&padding, call, "padding_mode", paddings));
    if (filters[mode] != FILTER_NEAREST && !is_numeric(x->type))
        return op_unsupported("%s values can only be sampled by picking the nearest",
                              dtype_name(x->type));
    *s = (sampler){filters[mode],
                   padding,
                   node_int(call->node, "align_corners", 0) != 0,
                   call->bounds && is_numeric(x->type),
                   x->rank - 2,
                   x->dims + 2};
    return OXP_OK;
}

static oxp_status grid_sample(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *grid = op_input(call, 1);
    if (x->rank < 3 || grid->rank != x->rank || grid->dims[0] != x->dims[0] ||
        grid->dims[x->rank - 1] != x->rank - 2 || !dtype_is_float(grid->type))
        return op_invalid("a %s grid of shape %s does not fit an input of shape %s",
                          dtype_name(grid->type), SHAPE_OF(grid), SHAPE_OF(x));
    grid_sampling job = {call, .x = x->f, .grid = grid->f, .source = x, .channels = x->dims[1]};
    OXP_TRY(read_grid_sampler(&job.s, call, x));

    int64_t dims[MAX_RANK] = {x->dims[0], x->dims[1]};
    memcpy(dims + 2, grid->dims + 1, job.s.rank * sizeof *dims);
    OXP_TRY(op_output(&job.y, call, 0, x->type, x->rank, dims));
    OXP_TRY(op_scale(&job.scale, call, 0));
    if (job.y->count == 0)
        return OXP_OK;
    if (x->count == 0)
        return op_invalid("an empty input %s cannot be sampled", SHAPE_OF(x));
    if (dtype_is_integer(x->type)) {
        double *values;
        OXP_TRY(op_doubles(&values, call, x->count));
        tensor_read_doubles(values, x, 0, x->count);
        job.x = values;
    }
    job.plane = shape_span(x, 2, x->rank);
    job.points = shape_span(job.y, 2, x->rank);
    pool_for(call->pool, x->dims[0] * job.points, 64, sample_grid_points, &job);
    if (job.scale)
        allow_beside_infinities(call, 0, job.y, job.scale);
    return OXP_OK;
}

/* AffineGrid */

typedef struct affine_grid_job {
    op_call *call;
    const oxp_tensor *theta;
    oxp_tensor *y;
    double *scale;
    bool align_corners;
} affine_grid_job;

static void affine_element(const affine_grid_job *job, size_t index)
{
    int rank = job->y->rank - 2;
    size_t rest = index / rank, points = shape_span(job->y, 1, rank + 1);
    const double *row = job->theta->f + (rest / points * rank + index % rank) * (rank + 1);
    double value = row[rank], scale = fabs(value), open = 0;
    for (int k = 0; k < rank; k++) {
        int64_t length = job->y->dims[rank - k];
        double steps = (double)(length - job->align_corners);
        value +=
            steps > 0 ? row[k] * (2 * (double)(rest % length) + 1 - (double)length) / steps : 0;
        open += steps > 0 ? 0 : fabs(row[k]);
        scale += fabs(row[k]);
        rest /= length;
    }
    job->y->f[index] = value;
    if (job->scale)
        job->scale[index] = scale;
    double reach = open + BOUND_WIDTH * scale;
    if (open > 0)
        op_allow(job->call, (leeway){0, index, 1, value - reach, value + reach,
                                     "with align_corners, a single pixel is at both -1 and 1"});
}

static oxp_status affine_grid(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FI", 1}));
    const oxp_tensor *size = op_input(call, 1);
    if (size->count != 4 && size->count != 5)
        return op_invalid("size has %zu values, not 4 or 5", size->count);
    int rank = (int)size->count - 2;
    affine_grid_job job = {call, op_input(call, 0),
                           .align_corners = node_int(call->node, "align_corners", 0) != 0};
    OXP_TRY(CHECK_SHAPE(job.theta, "theta", size->i[0], rank, rank + 1));

    int64_t dims[5] = {size->i[0]};
    memcpy(dims + 1, size->i + 2, rank * sizeof *dims);
    dims[rank + 1] = rank;
    OXP_TRY(op_output(&job.y, call, 0, job.theta->type, rank + 2, dims));
    OXP_TRY(op_scale(&job.scale, call, 0));
    for (size_t i = 0; i < job.y->count; i++)
        affine_element(&job, i);
    return OXP_OK;
}

/* Where a tap of a window falls on each axis; both are numbered row by row. */
static void window_position(int64_t *position, const sliding *slide, size_t output, size_t tap)
{
    for (int d = slide->rank - 1; d >= 0; d--) {
        const sliding_axis *axis = &slide->axes[d];
        position[d] = sliding_position(axis, output % axis->output, tap % axis->kernel);
        output /= axis->output;
        tap /= axis->kernel;
    }
}

/* DeformConv */

/* One image, as a matrix with a row for each channel and tap, and a column for each window. */
typedef struct deforming {
    sliding slide;
    sampler s;
    size_t group_channels; /* that share their offsets */
    const double *x, *offsets, *mask;
    double *columns, *scales;
} deforming;

static void deform_points(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const deforming *job = context;
    size_t outputs = job->slide.output_count, taps = job->slide.kernel_count;
    sample_point point;
    for (size_t index = begin; index < end; index++) {
        size_t output = index % outputs, tap = index / outputs % taps;
        int64_t position[MAX_RANK] = {0};
        window_position(position, &job->slide, output, tap);
        for (int d = 0; d < job->s.rank; d++) {
            double offset = job->offsets[(index / outputs * job->s.rank + d) * outputs + output];
            double coordinate = (double)position[d] + offset;
            sample_locate(&point, &job->s, d, coordinate, fabs(coordinate));
        }
        double factor = job->mask ? job->mask[index] : 1;
        size_t first = index / outputs / taps * job->group_channels;
        for (size_t c = first; c < first + job->group_channels; c++) {
            const double *plane = job->x + c * job->slide.input_count;
            size_t to = (c * taps + tap) * outputs + output;
            job->columns[to] = factor * sample_value(&point, &job->s, plane);
            if (job->scales)
                job->scales[to] = fabs(factor) * sample_scale(&point, &job->s, plane);
        }
    }
}

static oxp_status check_deform_shapes(const op_call *call, const sliding *slide, int64_t groups,
                                      int64_t offset_groups)
{
    const oxp_tensor *x = op_input(call, 0), *w = op_input(call, 1);
    int64_t channels = x->dims[1], taps, dims[MAX_RANK];
    if (channels % groups || channels / groups != w->dims[1] || w->dims[0] % groups ||
        channels % offset_groups || !checked_mul(&taps, offset_groups, slide->kernel_count) ||
        taps > (int64_t)MAX_ELEMENTS)
        return op_invalid("an input %s and a weight %s do not fit group and offset_group",
                          SHAPE_OF(x), SHAPE_OF(w));
    int rank = sliding_output_dims(dims, slide, x->dims[0], taps);
    OXP_TRY(check_shape(op_input(call, 4), "the mask", rank, dims));
    dims[1] *= slide->rank;
    OXP_TRY(check_shape(op_input(call, 2), "the offset", rank, dims));
    return check_count(op_input(call, 3), "the bias", w->dims[0]);
}

/* The weights times the columns of one image, plus the bias. */
static oxp_status multiply_columns(sums *y, op_call *call, const deforming *job, size_t image,
                                   size_t groups, double *spare)
{
    const oxp_tensor *w = op_input(call, 1), *bias = op_input(call, 3);
    size_t m = w->dims[0] / groups, n = job->slide.output_count, k = shape_span(w, 1, w->rank);
    size_t first = image * groups * m * n;
    product p = {groups,
                 m,
                 n,
                 k,
                 matrix_of_tensor(w, m, k),
                 matrix_of_doubles(job->columns, k, n),
                 y->values->f + first,
                 .c_at = layout_dense(m, n)};
    OXP_TRY(op_product(call, &p));
    if (y->scale) {
        p.b.data = job->scales;
        p.c = spare;
        p.magnitude = y->scale + first;
        OXP_TRY(op_product(call, &p));
    }
    for (size_t i = 0; bias && i < groups * m * n; i++) {
        y->values->f[first + i] += bias->f[i / n];
        if (y->scale)
            y->scale[first + i] += fabs(bias->f[i / n]);
    }
    return OXP_OK;
}

static oxp_status deform_conv(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FFFff", 1}));
    const oxp_tensor *x = op_input(call, 0), *w = op_input(call, 1), *mask = op_input(call, 4);
    if (x->rank < 3 || w->rank != x->rank)
        return op_invalid("a weight %s does not fit an input %s", SHAPE_OF(w), SHAPE_OF(x));
    int64_t groups, offset_groups, dims[MAX_RANK];
    OXP_TRY(positive_attribute(&groups, call, "group", 1));
    OXP_TRY(positive_attribute(&offset_groups, call, "offset_group", 1));
    deforming job = {
        .s = {FILTER_LINEAR, PADDING_ZEROS, false, call->bounds, x->rank - 2, x->dims + 2},
        .group_channels = x->dims[1] / offset_groups};
    OXP_TRY(op_sliding(&job.slide, call, x, w->dims + 2));
    OXP_TRY(check_deform_shapes(call, &job.slide, groups, offset_groups));

    sums y = {0, x->type};
    OXP_TRY(
        sums_make(&y, call, sliding_output_dims(dims, &job.slide, x->dims[0], w->dims[0]), dims));
    if (y.values->count == 0)
        return OXP_OK;
    if (x->count == 0)
        return op_invalid("an empty input %s cannot be sampled", SHAPE_OF(x));
    size_t points = offset_groups * job.slide.kernel_count * job.slide.output_count, count;
    double *spare = NULL;
    if (!checked_size(&count, points, job.group_channels))
        return error_memory();
    OXP_TRY(op_doubles(&job.columns, call, count));
    if (y.scale) {
        OXP_TRY(op_doubles(&job.scales, call, count));
        OXP_TRY(op_doubles(&spare, call, y.values->count / x->dims[0]));
    }
    for (size_t image = 0; image < (size_t)x->dims[0]; image++) {
        job.x = x->f + image * shape_span(x, 1, x->rank);
        job.offsets = op_input(call, 2)->f + image * points * job.s.rank;
        job.mask = mask ? mask->f + image * points : NULL;
        pool_for(call->pool, points, 64, deform_points, &job);
        OXP_TRY(multiply_columns(&y, call, &job, image, groups, spare));
    }
    if (y.scale)
        allow_beside_infinities(call, 0, y.values, y.scale);
    return OXP_OK;
}

/* Col2Im */

/* Adds one tap of one window to each plane. */
static void fold_tap(const sums *y, const oxp_tensor *x, const sliding *slide, size_t output,
                     size_t tap)
{
    int64_t position[MAX_RANK];
    window_position(position, slide, output, tap);
    size_t to = 0;
    for (int d = 0; d < slide->rank; d++) {
        if (position[d] < 0 || position[d] >= slide->axes[d].input)
            return;
        to = to * slide->axes[d].input + position[d];
    }
    size_t step = slide->kernel_count * slide->output_count;
    bool floating = dtype_is_float(x->type);
    for (size_t from = tap * slide->output_count + output; from < x->count; from += step) {
        if (floating)
            y->values->f[to] += x->f[from];
        else
            y->values->i[to] = (int64_t)((uint64_t)y->values->i[to] + (uint64_t)x->i[from]);
        if (y->scale)
            y->scale[to] += fabs(x->f[from]);
        to += slide->input_count;
    }
}

static oxp_status col2im(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"NII", 1}));
    const oxp_tensor *x = op_input(call, 0), *image = op_input(call, 1), *patch = op_input(call, 2);
    OXP_TRY(CHECK_SHAPE(x, "the input", -1, -1, -1));
    OXP_TRY(check_count(patch, "block_shape", image->count));
    if (image->count < 1 || image->count > MAX_RANK - 2)
        return op_invalid("image_shape has %zu values", image->count);
    size_t taps;
    OXP_TRY(shape_count(&taps, (int)patch->count, patch->i));
    if (taps == 0 || x->dims[1] % taps != 0)
        return op_invalid("an input %s does not hold blocks of %zu values", SHAPE_OF(x), taps);

    int64_t dims[MAX_RANK] = {x->dims[0], x->dims[1] / taps};
    memcpy(dims + 2, image->i, image->count * sizeof *dims);
    sums y = {0, x->type};
    sliding slide;
    OXP_TRY(sums_make(&y, call, (int)image->count + 2, dims));
    OXP_TRY(op_sliding(&slide, call, y.values, patch->i));
    OXP_TRY(CHECK_SHAPE(x, "the input", -1, -1, slide.output_count));
    if (y.values->count == 0)
        return OXP_OK;
    memset(y.values->data, 0, tensor_bytes(y.values));
    if (y.scale)
        memset(y.scale, 0, y.values->count * sizeof *y.scale);
    for (size_t i = 0; i < taps * slide.output_count; i++)
        fold_tap(&y, x, &slide, i % slide.output_count, i / slide.output_count);
    call->terms = taps;
    return OXP_OK;
}

const op_def warp_ops[] = {
    {"GridSample", grid_sample, ROUNDING_SCALED, OP_STRINGS},
    {"AffineGrid", affine_grid, ROUNDING_SCALED},
    {"DeformConv", deform_conv, ROUNDING_SCALED, .unwidened = OP_INPUT(1)},
    {"Col2Im", col2im, ROUNDING_SCALED},
    {0},
};
