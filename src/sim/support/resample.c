#include "sim/support/resample.h"

#include "sim/support/netop.h"

#include <math.h>
#include <string.h>

/* Coordinates */

static double scale_of(const resample_axis *axis)
{
    return axis->numerator / axis->denominator;
}

static bool crops(const resampling *how, const resample_axis *axis)
{
    return how->mapping == MAPPING_TF_CROP_AND_RESIZE && (axis->start != 0 || axis->end != 1);
}

static bool changes(const resampling *how, const resample_axis *axis)
{
    return axis->from != axis->to || scale_of(axis) != 1 || crops(how, axis);
}

/* One division of exact numbers, so a quotient that is whole comes out whole. Where it picks an
 * index from a float32 scale, it is a float32 too: 3 / 0.6 is 5. */
static double unscaled(const resampling *how, const resample_axis *axis, double position)
{
    double quotient = position * axis->denominator / axis->numerator;
    if (how->float_scales && how->filter == FILTER_NEAREST && quotient < 0x1p20)
        return as_float32(quotient);
    return quotient;
}

static double source_coordinate(const resampling *how, const resample_axis *axis, int64_t index)
{
    double x = (double)index;
    double last = (double)(axis->from - 1);
    double steps = (double)(axis->to - 1);
    switch (how->mapping) {
    case MAPPING_HALF_PIXEL:
        return unscaled(how, axis, x + 0.5) - 0.5;
    case MAPPING_HALF_PIXEL_SYMMETRIC:
        return last / 2 + (x - steps / 2) * axis->denominator / axis->numerator;
    case MAPPING_PYTORCH_HALF_PIXEL:
        return steps > 0 ? unscaled(how, axis, x + 0.5) - 0.5 : 0;
    case MAPPING_ALIGN_CORNERS:
        return steps > 0 ? x * last / steps : 0;
    case MAPPING_ASYMMETRIC:
        return unscaled(how, axis, x);
    case MAPPING_TF_HALF_PIXEL_FOR_NN:
        return unscaled(how, axis, x + 0.5);
    case MAPPING_TF_CROP_AND_RESIZE:
        break;
    }
    if (steps == 0)
        return 0.5 * (axis->start + axis->end) * last;
    return (axis->start * (steps - x) + axis->end * x) * last / steps;
}

static bool is_power_of_two(double value)
{
    int exponent;
    return frexp(value, &exponent) == 0.5;
}

/* What computing `coordinate` in floating point loses, in units of roundoff. */
static double coordinate_error(const resampling *how, const resample_axis *axis, double coordinate)
{
    double last = (double)(axis->from - 1);
    switch (how->mapping) {
    case MAPPING_TF_CROP_AND_RESIZE:
        return fabs(coordinate) + fabs(axis->start) * last;
    case MAPPING_ALIGN_CORNERS:
        return axis->to == 1 || is_power_of_two(last / (double)(axis->to - 1)) ? 0 : coordinate;
    case MAPPING_HALF_PIXEL_SYMMETRIC:
        return fabs(coordinate) + (double)axis->from / 2;
    default:
        return is_power_of_two(scale_of(axis)) && axis->to < 1 << 22 ? 0 : fabs(coordinate) + 0.5;
    }
}

static int64_t clamped_index(double position, int64_t length)
{
    return double_to_int(fmin(fmax(position, 0), (double)(length - 1)));
}

/* Passes: one axis at a time */

typedef struct pass {
    size_t from, to, inner;
    size_t width; /* taps for each position of the result */
    int64_t *indices;
    /* For interpolation. The last three are there when a scale is wanted. */
    double *weights;
    double *sizes;         /* what each tap adds to the sum of absolute terms */
    double *below, *above; /* the change in its weight for the coordinate's error either way */
    const double *x, *x_scale;
    double *y, *y_scale;
    /* For picking. */
    const char *source;
    char *target;
    size_t element_size;
} pass;

/* The axes that change, those that shrink first: no step is larger than both ends. */
static int pass_order(int *order, const resampling *how, int rank)
{
    int count = 0;
    for (int growing = 0; growing < 2; growing++)
        for (int d = 0; d < rank; d++)
            if (changes(how, &how->axes[d]) && (how->axes[d].to > how->axes[d].from) == growing)
                order[count++] = d;
    return count;
}

/* Sizes the pass along axis `d`, and moves `dims` on to the shape after it. */
static pass start_pass(size_t *count, int64_t *dims, int rank, const resampling *how, int d)
{
    pass p = {.from = dims[d], .to = how->axes[d].to, .inner = 1};
    dims[d] = how->axes[d].to;
    *count = 1;
    for (int k = 0; k < rank; k++) {
        *count *= dims[k];
        p.inner *= k > d ? dims[k] : 1;
    }
    return p;
}

static void run_pass(op_call *call, pass *p, size_t count, pool_task task)
{
    pool_for(call->pool, count / p->inner, MAX(1, 4096 / p->inner), task, p);
}

/* Nearest */

static int64_t nearest_index(nearest_rule rule, const resample_axis *axis, double coordinate)
{
    if (rule == NEAREST_UNSPECIFIED)
        rule = scale_of(axis) < 1 ? NEAREST_CEIL : NEAREST_FLOOR;
    double position = rule == NEAREST_PREFER_FLOOR  ? ceil(coordinate - 0.5)
                      : rule == NEAREST_PREFER_CEIL ? floor(coordinate + 0.5)
                      : rule == NEAREST_FLOOR       ? floor(coordinate)
                                                    : ceil(coordinate);
    return clamped_index(position, axis->from);
}

/* Three taps a position: the index, and the lowest and highest that can be defended. */
static oxp_status plan_nearest(pass *p, bool *tied, op_call *call, const resampling *how, int d)
{
    const resample_axis *axis = &how->axes[d];
    nearest_rule lowest = how->nearest == NEAREST_UNSPECIFIED ? NEAREST_FLOOR : how->nearest;
    p->width = 3;
    OXP_TRY(ARENA_NEW(&p->indices, call->scratch, 3 * p->to));
    for (size_t k = 0; k < p->to; k++) {
        double coordinate = source_coordinate(how, axis, k);
        double doubt = TIE_WIDTH * coordinate_error(how, axis, coordinate);
        int64_t *taps = &p->indices[3 * k];
        taps[0] = nearest_index(how->nearest, axis, coordinate);
        taps[1] = nearest_index(lowest, axis, coordinate - doubt);
        taps[2] = nearest_index(how->nearest, axis, coordinate + doubt);
        *tied |= taps[1] != taps[2];
    }
    return OXP_OK;
}

static void pick_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const pass *p = context;
    size_t bytes = p->inner * p->element_size;
    size_t base = begin / p->to * p->from;
    for (size_t row = begin, k = begin % p->to; row < end; row++) {
        const char *source = p->source + (base + p->indices[3 * k]) * bytes;
        if (bytes == sizeof(double))
            memcpy(p->target + row * bytes, source, sizeof(double));
        else
            memcpy(p->target + row * bytes, source, bytes);
        if (++k == p->to) {
            k = 0;
            base += p->from;
        }
    }
}

/* Replaces `*values` by the least or the greatest of what each position might pick. */
static oxp_status pick_extreme(double **values, op_call *call, const pass *p, size_t count,
                               double (*extreme)(double, double))
{
    double *picked;
    OXP_TRY(op_doubles(&picked, call, count));
    for (size_t row = 0; row < count / p->inner; row++) {
        const int64_t *taps = &p->indices[3 * (row % p->to)];
        const double *lane = *values + row / p->to * p->from * p->inner;
        for (size_t i = 0; i < p->inner; i++)
            picked[row * p->inner + i] =
                extreme(lane[taps[1] * p->inner + i], lane[taps[2] * p->inner + i]);
    }
    *values = picked;
    return OXP_OK;
}

static oxp_status allow_other_neighbours(op_call *call, const oxp_tensor *x, const pass *passes,
                                         const size_t *counts, int pass_count, const char *why)
{
    double *low;
    OXP_TRY(op_doubles(&low, call, x->count));
    tensor_read_doubles(low, x, 0, x->count);
    double *high = low;
    for (int k = 0; k < pass_count; k++) {
        OXP_TRY(pick_extreme(&low, call, &passes[k], counts[k], fmin));
        OXP_TRY(pick_extreme(&high, call, &passes[k], counts[k], fmax));
    }
    for (size_t i = 0; i < counts[pass_count - 1]; i++)
        if (low[i] < high[i])
            op_allow(call, (leeway){0, i, 1, low[i], high[i], why});
    return OXP_OK;
}

static oxp_status pick_nearest(oxp_tensor *y, op_call *call, const oxp_tensor *x,
                               const resampling *how, const int *order, int pass_count)
{
    int64_t dims[MAX_RANK];
    memcpy(dims, x->dims, x->rank * sizeof *dims);
    pass passes[MAX_RANK];
    size_t counts[MAX_RANK];
    bool tied = false;
    for (int k = 0; k < pass_count; k++) {
        pass *p = &passes[k];
        *p = start_pass(&counts[k], dims, x->rank, how, order[k]);
        OXP_TRY(plan_nearest(p, &tied, call, how, order[k]));
        oxp_tensor *step = y;
        if (k < pass_count - 1)
            OXP_TRY(op_temporary(&step, call, x->type, x->rank, dims));
        p->source = k ? passes[k - 1].target : x->data;
        p->target = step->data;
        p->element_size = dtype_wide_size(x->type);
        run_pass(call, p, counts[k], pick_rows);
    }
    double *scale;
    OXP_TRY(op_scale(&scale, call, 0));
    if (scale)
        memset(scale, 0, y->count * sizeof *scale);
    if (!tied || !call->bounds || !is_numeric(x->type))
        return OXP_OK;
    return allow_other_neighbours(
        call, x, passes, counts, pass_count,
        how->nearest == NEAREST_UNSPECIFIED
            ? "before opset 11 the specification does not say which pixel is the nearest"
            : "the source coordinate lies between two pixels, to within rounding");
}

/* Linear and cubic */

double cubic_weight(double distance, double a)
{
    double t = fabs(distance);
    if (t <= 1)
        return (1 - t) * (1 + t - (a + 2) * t * t);
    return t < 2 ? a * (t - 1) * (t - 2) * (t - 2) : 0;
}

/* The filter around one coordinate, over the taps from `first`. */
typedef struct footprint {
    const resampling *how;
    int64_t length, first;
    size_t width;
    double stretch;
} footprint;

static void weigh(double *weights, const footprint *f, double coordinate)
{
    double sum = 0;
    for (size_t t = 0; t < f->width; t++) {
        int64_t index = f->first + (int64_t)t;
        double distance = ((double)index - coordinate) / f->stretch;
        if (f->how->exclude_outside && (index < 0 || index >= f->length))
            weights[t] = 0;
        else if (f->how->filter == FILTER_CUBIC)
            weights[t] = cubic_weight(distance, f->how->cubic_a);
        else
            weights[t] = fmax(0, 1 - fabs(distance));
        sum += weights[t];
    }
    if (sum != 0 && (f->stretch > 1 || f->how->exclude_outside))
        for (size_t t = 0; t < f->width; t++)
            weights[t] /= sum;
}

/* The slope is taken to either side, because it jumps where a coordinate is whole. */
static void weigh_error(pass *p, size_t at, const footprint *f, double coordinate, double error)
{
    double shift = fmin(0.5, fmax(BOUND_WIDTH * error, 0x1p-30));
    /* Past the ends a line is level, but runtimes clamp the coordinate to just inside them. */
    bool level = f->how->filter == FILTER_LINEAR && f->stretch == 1;
    double last = (double)f->length - 1;
    bool after = level && coordinate > last && coordinate < last + 1;
    bool before = level && coordinate < 0 && coordinate > -1;
    weigh(&p->below[at], f, (after ? last : coordinate) - shift);
    weigh(&p->above[at], f, (before ? 0 : coordinate) + shift);
    for (size_t t = at; t < at + f->width; t++) {
        /* A weight is itself a difference of numbers near 1, however small it comes out. A tap
         * without one counts just enough to pass on an infinity. */
        p->sizes[t] = p->weights[t] != 0 ? fmax(fabs(p->weights[t]), 0.25 / f->stretch) : 0x1p-400;
        p->below[t] = (p->below[t] - p->weights[t]) / shift * error;
        p->above[t] = (p->above[t] - p->weights[t]) / shift * error;
    }
}

static oxp_status plan_weights(pass *p, op_call *call, const resampling *how, int d, bool scaled)
{
    const resample_axis *axis = &how->axes[d];
    double length = (double)axis->from;
    footprint f = {how, axis->from, .stretch = how->antialias ? fmax(1, 1 / scale_of(axis)) : 1};
    if (f.stretch > 4 * length)
        return op_invalid("the scale %g is too small to antialias an axis of length %.0f",
                          scale_of(axis), length);
    int64_t reach = (int64_t)ceil(f.stretch * (how->filter == FILTER_CUBIC ? 2 : 1)) + scaled;
    p->width = f.width = 2 * reach;

    size_t taps;
    if (!checked_size(&taps, p->to, p->width))
        return error_memory();
    OXP_TRY(ARENA_NEW(&p->indices, call->scratch, taps));
    OXP_TRY(op_doubles(&p->weights, call, taps));
    if (scaled) {
        OXP_TRY(op_doubles(&p->sizes, call, taps));
        OXP_TRY(op_doubles(&p->below, call, taps));
        OXP_TRY(op_doubles(&p->above, call, taps));
    }
    for (size_t k = 0; k < p->to; k++) {
        double coordinate = fmin(fmax(source_coordinate(how, axis, k), -length), 2 * length);
        f.first = (int64_t)floor(coordinate) - reach + 1;
        for (size_t t = 0; t < f.width; t++)
            p->indices[k * f.width + t] = MIN(MAX(f.first + (int64_t)t, 0), axis->from - 1);
        weigh(&p->weights[k * f.width], &f, coordinate);
        if (scaled)
            weigh_error(p, k * f.width, &f, coordinate, coordinate_error(how, axis, coordinate));
    }
    return OXP_OK;
}

/* A tap of weight zero is left out, so that an infinity beside it does not spread. */
static double tap_sum(const pass *p, const double *weights, size_t at, const double *lane)
{
    double sum = 0;
    for (size_t t = at; t < at + p->width; t++)
        if (weights[t] != 0)
            sum += weights[t] * lane[p->indices[t] * p->inner];
    return sum;
}

static void interpolate_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const pass *p = context;
    size_t base = begin / p->to * p->from * p->inner;
    for (size_t row = begin, k = begin % p->to; row < end; row++) {
        size_t at = k * p->width;
        for (size_t i = 0; i < p->inner; i++) {
            const double *lane = p->x + base + i;
            p->y[row * p->inner + i] = tap_sum(p, p->weights, at, lane);
            if (p->y_scale)
                p->y_scale[row * p->inner + i] = tap_sum(p, p->sizes, at, p->x_scale + base + i) +
                                                 fmax(fabs(tap_sum(p, p->below, at, lane)),
                                                      fabs(tap_sum(p, p->above, at, lane)));
        }
        if (++k == p->to) {
            k = 0;
            base += p->from * p->inner;
        }
    }
}

/* Runtimes truncate or round, and those for 8 bits keep their weights in fixed point. */
static void store_integers(oxp_tensor *y, op_call *call, const double *values, const double *scale)
{
    double least = (double)dtype_min(y->type);
    double most = y->type == DT_UINT64 ? 0x1.fffffffffffffp63 : (double)dtype_max(y->type);
    for (size_t i = 0; i < y->count; i++) {
        double value = fmin(fmax(nearbyint(values[i]), least), most);
        y->i[i] = y->type == DT_UINT64 ? (int64_t)(uint64_t)value : double_to_int(value);
        if (!scale)
            continue;
        double doubt = TIE_WIDTH * scale[i] + (dtype_bits(y->type) == 8 ? 0.5 : 0);
        op_allow(call, (leeway){0, i, 1, fmin(floor(values[i] - doubt), value),
                                fmax(ceil(values[i] + doubt), value),
                                "the specification does not say how interpolated integers round"});
    }
}

static oxp_status interpolate(oxp_tensor *y, op_call *call, const oxp_tensor *x,
                              const resampling *how, const int *order, int pass_count)
{
    bool floating = dtype_is_float(x->type);
    double *values = x->f, *scale = NULL, *y_scale;
    OXP_TRY(op_scale(&y_scale, call, 0));
    if (!floating) {
        OXP_TRY(op_doubles(&values, call, x->count));
        tensor_read_doubles(values, x, 0, x->count);
    }
    if (call->bounds)
        OXP_TRY(absolute_values(&scale, call, values, x->count));

    int64_t dims[MAX_RANK];
    memcpy(dims, x->dims, x->rank * sizeof *dims);
    for (int k = 0; k < pass_count; k++) {
        size_t count;
        pass p = start_pass(&count, dims, x->rank, how, order[k]);
        OXP_TRY(plan_weights(&p, call, how, order[k], call->bounds));
        p.x = values;
        p.x_scale = scale;
        if (floating && k == pass_count - 1) {
            values = y->f;
            scale = y_scale;
        } else {
            OXP_TRY(op_doubles(&values, call, count));
            if (call->bounds)
                OXP_TRY(op_doubles(&scale, call, count));
        }
        p.y = values;
        p.y_scale = scale;
        run_pass(call, &p, count, interpolate_rows);
    }
    if (!floating)
        store_integers(y, call, values, scale);
    else if (scale)
        allow_beside_infinities(call, 0, y, scale);
    return OXP_OK;
}

/* What lies outside the input gets the extrapolation value. */
static void extrapolate_axis(oxp_tensor *y, op_call *call, const resampling *how, int d)
{
    const resample_axis *axis = &how->axes[d];
    size_t inner = shape_span(y, d + 1, y->rank);
    double last = (double)(axis->from - 1);
    double fill = how->extrapolation;
    for (size_t row = 0; row < y->count / inner; row++) {
        double coordinate = source_coordinate(how, axis, row % axis->to);
        double margin = fmin(coordinate, last - coordinate);
        bool tied = call->bounds && last > 0 &&
                    fabs(margin) < TIE_WIDTH * coordinate_error(how, axis, coordinate);
        for (size_t i = row * inner; (tied || margin < 0) && i < (row + 1) * inner; i++) {
            if (tied) {
                double inside = tensor_double_at(y, i);
                double doubt = BOUND_WIDTH * (last + 1) * fabs(inside);
                op_allow(call,
                         (leeway){0, i, 1, fmin(inside - doubt, fill), fmax(inside + doubt, fill),
                                  "the crop ends on the input's edge, to within rounding"});
            }
            if (margin < 0 && dtype_is_float(y->type))
                y->f[i] = fill;
            else if (margin < 0)
                y->i[i] = double_to_int(fill);
        }
    }
}

oxp_status resample(op_call *call, const oxp_tensor *x, const resampling *how)
{
    bool cropping = how->mapping == MAPPING_TF_CROP_AND_RESIZE;
    if ((how->filter != FILTER_NEAREST || cropping) && !is_numeric(x->type))
        return op_unsupported("%s values can only be resized by picking the nearest",
                              dtype_name(x->type));
    int order[MAX_RANK];
    int pass_count = pass_order(order, how, x->rank);
    if (pass_count == 0)
        return op_forward(call, 0, x);

    int64_t dims[MAX_RANK];
    for (int d = 0; d < x->rank; d++)
        dims[d] = how->axes[d].to;
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, x->type, x->rank, dims));
    if (y->count == 0)
        return OXP_OK;
    if (x->count == 0)
        return op_invalid("an empty input %s cannot be resized to %s", SHAPE_OF(x), SHAPE_OF(y));

    if (how->filter == FILTER_NEAREST)
        OXP_TRY(pick_nearest(y, call, x, how, order, pass_count));
    else
        OXP_TRY(interpolate(y, call, x, how, order, pass_count));
    for (int k = 0; cropping && k < pass_count; k++)
        extrapolate_axis(y, call, how, order[k]);
    call->rounded = how->filter == FILTER_NEAREST && !cropping;
    return OXP_OK;
}
