/* Pooling over regions of interest, and the choice among overlapping boxes. */
#include "sim/support/netop.h"
#include "sim/support/sampling.h"

#include <math.h>
#include <stdlib.h>

#define MAX_BIN_SAMPLES 4096 /* along one axis */

static oxp_status check_image_index(const oxp_tensor *x, int64_t image)
{
    if (image < 0 || image >= x->dims[0])
        return op_invalid("a region lies in image %lld of %lld", (long long)image,
                          (long long)x->dims[0]);
    return OXP_OK;
}

/* RoiAlign */

typedef struct region_axis {
    double start, bin;
    int64_t samples; /* in a bin */
    bool tied;       /* rounding decides that number */
} region_axis;

typedef struct aligning {
    op_call *call;
    sampler s;
    bool maximum, half_pixel;
    const double *image;
    oxp_tensor *y;
    double *scale;
    double *interpolated; /* in max mode with bounds: the greatest interpolated sample */
    size_t region;
    region_axis axes[2];
} aligning;

static oxp_status read_region_axis(region_axis *out, const aligning *job, double start, double end,
                                   int64_t bins)
{
    const oxp_node *node = job->call->node;
    double factor = node_float(node, "spatial_scale", 1), shift = job->half_pixel ? 0.5 : 0;
    double least = job->half_pixel ? -INFINITY : 1;
    double length = fmax((end - start) * factor, least);
    double rounded = as_float32(as_float32(as_float32(end * factor) - shift) -
                                as_float32(as_float32(start * factor) - shift));
    double samples = ceil(as_float32(fmax(rounded, least) / (double)bins));
    *out = (region_axis){start * factor - shift, length / (double)bins};
    out->samples = node_int(node, "sampling_ratio", 0);
    if (out->samples <= 0) {
        out->samples = double_to_int(fmax(samples, 0));
        out->tied = samples != ceil(out->bin);
    }
    if (!isfinite(start + end + factor))
        return op_invalid("a region runs from %g to %g, times %g", start, end, factor);
    if (out->samples > MAX_BIN_SAMPLES)
        return op_unsupported("a bin has more than %d samples along one axis", MAX_BIN_SAMPLES);
    return OXP_OK;
}

/* The standard's tests, and runtimes after them, take the greatest of the four weighted corners. */
static double greatest_term(const sample_point *point, const sampler *s, const double *plane)
{
    const axis_taps *rows = &point->taps[0], *columns = &point->taps[1];
    double greatest = rows->count * columns->count < 4 ? 0 : -INFINITY;
    for (int r = 0; r < rows->count; r++)
        for (int c = 0; c < columns->count; c++)
            greatest =
                fmax(greatest, rows->weights[r] * columns->weights[c] *
                                   plane[rows->indices[r] * s->dims[1] + columns->indices[c]]);
    return greatest;
}

static void add_sample(const aligning *job, const sample_point *point, const double *plane,
                       size_t to, bool first, double error)
{
    double *y = job->y->f + to;
    double scale = job->scale ? sample_scale(point, &job->s, plane) : 0;
    if (!job->maximum) {
        double count = (double)(job->axes[0].samples * job->axes[1].samples);
        *y += sample_value(point, &job->s, plane) / count;
        if (job->scale)
            job->scale[to] += scale / count;
        return;
    }
    double term = greatest_term(point, &job->s, plane);
    *y = first ? term : fmax(*y, term);
    if (!job->scale)
        return;
    double value = sample_value(point, &job->s, plane);
    job->interpolated[to] = first ? value : fmax(job->interpolated[to], value);
    job->scale[to] = fmax(job->scale[to], scale + error * fabs(term));
}

static void align_bins(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const aligning *job = context;
    size_t channels = job->y->dims[1], width = job->y->dims[3], bins = job->y->dims[2] * width;
    int64_t across = job->axes[1].samples;
    sample_point point;
    for (size_t bin = begin; bin < end; bin++) {
        for (int64_t k = 0; k < job->axes[0].samples * across; k++) {
            int64_t place[] = {bin / width, bin % width}, sample[] = {k / across, k % across};
            double errors = 0;
            for (int d = 0; d < 2; d++) {
                const region_axis *axis = &job->axes[d];
                double along = (double)place[d] + ((double)sample[d] + 0.5) / (double)axis->samples;
                double error = fabs(axis->start) + fabs(along * axis->bin) + 0.5;
                sample_locate(&point, &job->s, d, axis->start + along * axis->bin, error);
                errors += error;
            }
            for (size_t c = 0; c < channels; c++)
                add_sample(job, &point, job->image + c * job->s.dims[0] * job->s.dims[1],
                           (job->region * channels + c) * bins + bin, k == 0, errors);
        }
    }
}

static void allow_interpolated_maxima(const aligning *job)
{
    for (size_t i = 0; i < job->y->count; i++) {
        double value = job->interpolated[i], reach = BOUND_WIDTH * job->scale[i];
        op_allow(job->call, (leeway){0, i, 1, value - reach, value + reach,
                                     "the specification's text takes the greatest interpolated "
                                     "sample, and its tests the greatest weighted corner"});
    }
}

static oxp_status start_aligning(aligning *job, op_call *call, const oxp_tensor *x, int64_t regions)
{
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const mappings[] = {"half_pixel", "output_half_pixel", NULL};
    int mode, mapping;
    int64_t dims[] = {regions, x->dims[1], 0, 0};
    OXP_TRY(attribute_choice(&mode, call, "mode", modes));
    OXP_TRY(attribute_choice(&mapping, call, "coordinate_transformation_mode", mappings));
    OXP_TRY(positive_attribute(&dims[2], call, "output_height", 1));
    OXP_TRY(positive_attribute(&dims[3], call, "output_width", 1));
    *job = (aligning){call,
                      {FILTER_LINEAR, PADDING_ONE_PIXEL, false, call->bounds, 2, x->dims + 2},
                      mode == 1,
                      call->opset >= 16 && mapping == 0};
    OXP_TRY(op_output(&job->y, call, 0, x->type, 4, dims));
    OXP_TRY(op_scale(&job->scale, call, 0));
    for (size_t i = 0; i < job->y->count; i++) {
        job->y->f[i] = 0;
        if (job->scale)
            job->scale[i] = 0;
    }
    if (job->y->count > 0 && x->count == 0)
        return op_invalid("an empty input %s cannot be sampled", SHAPE_OF(x));
    return job->scale && job->maximum ? zeroed_doubles(&job->interpolated, call, job->y->count)
                                      : OXP_OK;
}

static oxp_status roi_align(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FFI", 1}));
    const oxp_tensor *x = op_input(call, 0), *rois = op_input(call, 1), *images = op_input(call, 2);
    OXP_TRY(CHECK_SHAPE(x, "the input", -1, -1, -1, -1));
    OXP_TRY(CHECK_SHAPE(rois, "rois", images->count, 4));
    aligning job;
    OXP_TRY(start_aligning(&job, call, x, rois->dims[0]));

    size_t each = shape_span(job.y, 1, 4);
    for (; job.region * each < job.y->count; job.region++) {
        const double *corners = rois->f + 4 * job.region;
        OXP_TRY(op_tick(call));
        OXP_TRY(check_image_index(x, images->i[job.region]));
        OXP_TRY(read_region_axis(&job.axes[0], &job, corners[1], corners[3], job.y->dims[2]));
        OXP_TRY(read_region_axis(&job.axes[1], &job, corners[0], corners[2], job.y->dims[3]));
        job.image = x->f + images->i[job.region] * shape_span(x, 1, 4);
        pool_for(call->pool, shape_span(job.y, 2, 4), 8, align_bins, &job);
        if (job.axes[0].tied || job.axes[1].tied)
            allow_any(call, 0, job.region * each, each,
                      "rounding decides how many samples a bin of this region has");
    }
    if (job.scale)
        allow_beside_infinities(call, 0, job.y, job.scale);
    if (job.scale && job.interpolated)
        allow_interpolated_maxima(&job);
    return OXP_OK;
}

/* MaxRoiPool */

typedef struct pixel_range {
    int64_t begin, end;
} pixel_range;

/* As in Fast R-CNN: the corners round to pixels, and bins grow outward to whole ones. Its float32
 * arithmetic can put an edge one pixel further out than exact arithmetic does. */
static pixel_range bin_pixels(double start, double end, int64_t bin, int64_t bins, int64_t length,
                              bool exact)
{
    double size = fmax(end - start + 1, 1), edges[2];
    for (int k = 0; k < 2; k++)
        edges[k] = exact ? (double)(bin + k) * size / (double)bins
                         : as_float32((double)(bin + k) * as_float32(size / (double)bins));
    return (pixel_range){double_to_int(fmin(fmax(start + floor(edges[0]), 0), (double)length)),
                         double_to_int(fmin(fmax(start + ceil(edges[1]), 0), (double)length))};
}

static double bin_maximum(const oxp_tensor *x, const oxp_tensor *y, const double *plane,
                          const double *corners, size_t bin, bool exact)
{
    pixel_range rows =
        bin_pixels(corners[1], corners[3], bin / y->dims[3], y->dims[2], x->dims[2], exact);
    pixel_range columns =
        bin_pixels(corners[0], corners[2], bin % y->dims[3], y->dims[3], x->dims[3], exact);
    double greatest = rows.begin < rows.end && columns.begin < columns.end ? -INFINITY : 0;
    for (int64_t r = rows.begin; r < rows.end; r++)
        for (int64_t c = columns.begin; c < columns.end; c++)
            greatest = fmax(greatest, plane[r * x->dims[3] + c]);
    return greatest;
}

static oxp_status max_roi_pool(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FF", 1}));
    const oxp_tensor *x = op_input(call, 0), *rois = op_input(call, 1);
    const oxp_attr *shape = node_typed_attr(call->node, "pooled_shape", ATTR_INTS);
    OXP_TRY(CHECK_SHAPE(x, "the input", -1, -1, -1, -1));
    OXP_TRY(CHECK_SHAPE(rois, "rois", -1, 5));
    if (!shape || shape->count != 2)
        return op_invalid("pooled_shape needs a height and a width");
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, x->type, 4,
                      (int64_t[]){rois->dims[0], x->dims[1], shape->ints[0], shape->ints[1]}));

    double factor = node_float(call->node, "spatial_scale", 1);
    size_t bins = shape_span(y, 2, 4), channels = x->dims[1];
    for (size_t p = 0; p * bins < y->count; p++) {
        const double *roi = rois->f + 5 * (p / channels);
        int64_t image = double_to_int(roi[0]);
        OXP_TRY(check_image_index(x, image));
        const double *plane = x->f + (image * channels + p % channels) * shape_span(x, 2, 4);
        double corners[4];
        for (int k = 0; k < 4; k++)
            corners[k] = round(as_float32(roi[k + 1] * factor));
        for (size_t bin = 0; bin < bins; bin++) {
            double value = y->f[p * bins + bin] = bin_maximum(x, y, plane, corners, bin, false);
            double other = call->bounds ? bin_maximum(x, y, plane, corners, bin, true) : value;
            if (other != value)
                op_allow(call, (leeway){0, p * bins + bin, 1, other, other,
                                        "a bin ends on a pixel's edge, to within rounding"});
        }
    }
    return OXP_OK;
}

/* NonMaxSuppression */

typedef struct box {
    double score;
    int64_t index;
    double low[2], high[2];
} box;

typedef struct suppression {
    op_call *call;
    const oxp_tensor *boxes, *scores;
    int64_t most;
    double overlap_limit, score_limit;
    box *candidates;
    VEC(int64_t) selected;
    bool doubted;
} suppression;

/* All that is selected after a tie may differ, and so may their number. */
static void doubt(suppression *job, const char *why)
{
    if (!job->doubted)
        allow_any(job->call, 0, job->selected.count, SIZE_MAX, why);
    job->doubted = true;
}

static box read_box(const double *values, bool centred, double score, int64_t index)
{
    box b = {score, index};
    for (int d = 0; d < 2; d++) {
        double first = centred ? as_float32(values[d] - values[d + 2] / 2) : values[d];
        double second = centred ? as_float32(values[d] + values[d + 2] / 2) : values[d + 2];
        b.low[d] = fmin(first, second);
        b.high[d] = fmax(first, second);
    }
    return b;
}

static int by_falling_score(const void *left, const void *right)
{
    const box *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static double overlap(const box *a, const box *b)
{
    double common = 1, area_a = 1, area_b = 1;
    for (int d = 0; d < 2; d++) {
        common *= fmax(0, fmin(a->high[d], b->high[d]) - fmax(a->low[d], b->low[d]));
        area_a *= a->high[d] - a->low[d];
        area_b *= b->high[d] - b->low[d];
    }
    return common > 0 ? as_float32(common / (area_a + area_b - common)) : 0;
}

static bool survives(suppression *job, const box *candidate, size_t kept)
{
    double greatest = 0, width = 4 * TIE_WIDTH * job->overlap_limit;
    for (size_t k = 0; k < kept && greatest <= job->overlap_limit + width; k++)
        greatest = fmax(greatest, overlap(candidate, &job->candidates[k]));
    if (fabs(greatest - job->overlap_limit) < width)
        doubt(job, "two boxes overlap by the threshold, to within rounding");
    return greatest <= job->overlap_limit;
}

static oxp_status select_class(suppression *job, int64_t image, int64_t label)
{
    int64_t count = job->boxes->dims[1];
    const double *scores = job->scores->f + (image * job->scores->dims[1] + label) * count;
    bool centred = node_int(job->call->node, "center_point_box", 0) != 0;
    size_t found = 0, kept = 0;
    for (int64_t k = 0; k < count; k++) {
        if (isnan(scores[k]))
            doubt(job, "the specification does not say how a score of NaN ranks");
        else if (!(scores[k] < job->score_limit))
            job->candidates[found++] =
                read_box(job->boxes->f + 4 * (image * count + k), centred, scores[k], k);
    }
    qsort(job->candidates, found, sizeof(box), by_falling_score);
    for (size_t k = 0; k < found && (int64_t)kept < job->most; k++) {
        box candidate = job->candidates[k];
        if (!survives(job, &candidate, kept))
            continue;
        if (candidate.score == job->score_limit)
            doubt(job,
                  "a score equals the threshold: the specification keeps it, runtimes drop it");
        if (k + 1 < found && job->candidates[k + 1].score == candidate.score)
            doubt(job, "two boxes have the same score");
        job->candidates[kept++] = candidate;
        int64_t row[] = {image, label, candidate.index};
        for (int d = 0; d < 3; d++)
            OXP_TRY(VEC_PUSH(job->call->scratch, &job->selected, row[d]));
    }
    return op_tick(job->call);
}

static oxp_status non_max_suppression(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FFiff", 1}));
    suppression job = {call, op_input(call, 0), op_input(call, 1)};
    OXP_TRY(CHECK_SHAPE(job.boxes, "boxes", -1, -1, 4));
    OXP_TRY(CHECK_SHAPE(job.scores, "scores", job.boxes->dims[0], -1, job.boxes->dims[1]));
    OXP_TRY(op_scalar_int(&job.most, call, 2, 0));
    OXP_TRY(op_scalar_double(&job.overlap_limit, call, 3, 0));
    OXP_TRY(op_scalar_double(&job.score_limit, call, 4, NAN));
    if (!(job.overlap_limit >= 0 && job.overlap_limit <= 1))
        return op_invalid("iou_threshold is %g, not from 0 to 1", job.overlap_limit);

    if (job.scores->count > 0) {
        int64_t classes = job.scores->dims[1];
        OXP_TRY(ARENA_NEW(&job.candidates, call->scratch, job.boxes->dims[1]));
        for (int64_t k = 0; k < job.scores->dims[0] * classes; k++)
            OXP_TRY(select_class(&job, k / classes, k % classes));
    }
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_INT64, 2, (int64_t[]){job.selected.count / 3, 3}));
    for (size_t i = 0; i < job.selected.count; i++)
        y->i[i] = job.selected.items[i];
    return OXP_OK;
}

const op_def detection_ops[] = {
    {"RoiAlign", roi_align, ROUNDING_SCALED},
    {"MaxRoiPool", max_roi_pool, ROUNDING_EXACT},
    {"NonMaxSuppression", non_max_suppression, ROUNDING_EXACT},
    {0},
};
