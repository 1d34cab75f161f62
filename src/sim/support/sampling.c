#include "sim/support/sampling.h"

#include "sim/support/netop.h"

#include <math.h>

static double reflected(double position, double length, bool align_corners)
{
    double first = align_corners ? 0 : -0.5, span = align_corners ? length - 1 : length;
    if (span == 0)
        return 0;
    double offset = fmod(fabs(position - first), 2 * span);
    return first + (offset > span ? 2 * span - offset : offset);
}

static void add_tap(axis_taps *taps, const sampler *s, double length, double position,
                    double weight)
{
    if (s->padding == PADDING_REFLECTION)
        position = reflected(position, length, s->align_corners);
    if (weight == 0 || (s->padding == PADDING_ZEROS && (position < 0 || position >= length)))
        return;
    int64_t index = (int64_t)fmin(fmax(position, 0), length - 1);
    int t = 0;
    while (t < taps->count && taps->indices[t] != index)
        t++;
    taps->weights[t] = t < taps->count ? taps->weights[t] + weight : weight;
    taps->indices[t] = index;
    taps->count += t == taps->count;
}

static void find_taps(axis_taps *taps, const sampler *s, int axis, double coordinate)
{
    double length = (double)s->dims[axis];
    taps->count = 0;
    if (s->padding == PADDING_REFLECTION)
        coordinate = reflected(coordinate, length, s->align_corners);
    if (isnan(coordinate) ||
        (s->padding == PADDING_ONE_PIXEL && (coordinate < -1 || coordinate > length)))
        return;
    coordinate = fmin(fmax(coordinate, -4), length + 4);
    if (s->filter == FILTER_NEAREST) {
        add_tap(taps, s, length, rint(coordinate), 1);
        return;
    }
    int reach = s->filter == FILTER_CUBIC ? 2 : 1;
    for (int t = 1 - reach; t <= reach; t++) {
        double position = floor(coordinate) + t, distance = position - coordinate;
        add_tap(taps, s, length, position,
                reach == 2 ? cubic_weight(distance, -0.75) : 1 - fabs(distance));
    }
}

void sample_locate(sample_point *point, const sampler *s, int axis, double coordinate, double error)
{
    find_taps(&point->taps[axis], s, axis, coordinate);
    if (!s->bounds)
        return;
    error = isfinite(error) ? error : 0;
    double shift = fmin(0.5, (s->filter == FILTER_NEAREST ? TIE_WIDTH : BOUND_WIDTH) * error);
    find_taps(&point->below[axis], s, axis, coordinate - shift);
    find_taps(&point->above[axis], s, axis, coordinate + shift);
    point->gains[axis] = shift > 0 ? error / shift : 0;
}

/* A sum over the taps of a point, with those of one axis replaced. */
typedef struct tap_walk {
    const sample_point *point;
    const sampler *s;
    const double *plane;
    int replaced;
    const axis_taps *replacement;
    bool sizes;
} tap_walk;

static double sum_taps(const tap_walk *w, int axis, size_t at)
{
    if (axis == w->s->rank)
        return w->sizes ? fabs(w->plane[at]) : w->plane[at];
    const axis_taps *taps = axis == w->replaced ? w->replacement : &w->point->taps[axis];
    double sum = 0;
    for (int t = 0; t < taps->count; t++) {
        /* A weight is itself a difference of numbers near 1, however small it comes out. */
        double weight = w->sizes ? fmax(fabs(taps->weights[t]), 0.25) : taps->weights[t];
        sum += weight * sum_taps(w, axis + 1, at * w->s->dims[axis] + taps->indices[t]);
    }
    return sum;
}

double sample_value(const sample_point *point, const sampler *s, const double *plane)
{
    return sum_taps(&(tap_walk){point, s, plane, -1}, 0, 0);
}

double sample_scale(const sample_point *point, const sampler *s, const double *plane)
{
    double value = sample_value(point, s, plane);
    double scale = sum_taps(&(tap_walk){point, s, plane, -1, .sizes = true}, 0, 0);
    for (int d = 0; d < s->rank; d++) {
        double below = sum_taps(&(tap_walk){point, s, plane, d, &point->below[d]}, 0, 0) - value;
        double above = sum_taps(&(tap_walk){point, s, plane, d, &point->above[d]}, 0, 0) - value;
        scale += isnan(below + above) ? NAN : point->gains[d] * fmax(fabs(below), fabs(above));
    }
    return scale;
}

static void widen_to_picks(double range[2], const tap_walk *w, int axis, size_t at)
{
    if (axis == w->s->rank) {
        range[0] = fmin(range[0], w->plane[at]);
        range[1] = fmax(range[1], w->plane[at]);
        return;
    }
    const axis_taps *sides[] = {&w->point->below[axis], &w->point->above[axis]};
    for (int k = 0; k < 2; k++) {
        if (sides[k]->count == 0) {
            range[0] = fmin(range[0], 0);
            range[1] = fmax(range[1], 0);
        } else if (k == 0 || sides[0]->count == 0 || sides[0]->indices[0] != sides[1]->indices[0]) {
            widen_to_picks(range, w, axis + 1, at * w->s->dims[axis] + sides[k]->indices[0]);
        }
    }
}

void sample_extremes(double *low, double *high, const sample_point *point, const sampler *s,
                     const double *plane)
{
    double range[] = {INFINITY, -INFINITY};
    widen_to_picks(range, &(tap_walk){point, s, plane}, 0, 0);
    *low = range[0];
    *high = range[1];
}
