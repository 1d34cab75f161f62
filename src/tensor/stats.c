#include "tensor/stats.h"

#include <math.h>

enum {
    PIECE = 1024
};

tensor_stats tensor_statistics(const oxp_tensor *t)
{
    tensor_stats stats = {NAN, NAN, NAN, NAN, 0, 0};
    if (t->kind != KIND_TENSOR || !(dtype_is_float(t->type) || dtype_is_integer(t->type)))
        return stats;

    /* Each piece is centred on its own mean and then merged, which keeps the variance stable. */
    double piece[PIECE], seen = 0, mean = 0, squares = 0, low = INFINITY, high = -INFINITY;
    for (size_t done = 0; done < t->count; done += PIECE) {
        size_t size = MIN(t->count - done, PIECE), finite = 0;
        tensor_read_doubles(piece, t, done, size);
        double sum = 0;
        for (size_t i = 0; i < size; i++) {
            double value = piece[i];
            if (isfinite(value)) {
                piece[finite++] = value;
                sum += value;
                low = MIN(low, value);
                high = MAX(high, value);
            } else if (isnan(value)) {
                stats.nan++;
            } else {
                stats.inf++;
            }
        }
        if (!finite)
            continue;
        double count = (double)finite, centre = sum / count, shift = centre - mean;
        for (size_t i = 0; i < finite; i++)
            squares += (piece[i] - centre) * (piece[i] - centre);
        if (seen > 0)
            squares += shift * shift * (seen * count / (seen + count));
        seen += count;
        mean += shift * (count / seen);
    }
    if (seen > 0)
        stats = (tensor_stats){low, high, mean, sqrt(squares / seen), stats.nan, stats.inf};
    return stats;
}

typedef struct distance_sums {
    double difference, candidate, reference, product;
} distance_sums;

static void add_piece(tensor_distance *out, distance_sums *sums, const double *x, const double *y,
                      size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (!isfinite(x[i]) || !isfinite(y[i])) {
            if (x[i] != y[i] && !(isnan(x[i]) && isnan(y[i]))) {
                out->differing++;
                out->max_abs = out->max_rel = INFINITY;
            }
            continue;
        }
        double error = fabs(x[i] - y[i]);
        out->differing += error > 0;
        out->max_abs = MAX(out->max_abs, error);
        if (y[i] != 0 && error > out->max_rel * fabs(y[i]))
            out->max_rel = error / fabs(y[i]);
        sums->difference += error * error;
        sums->candidate += x[i] * x[i];
        sums->reference += y[i] * y[i];
        sums->product += x[i] * y[i];
    }
}

static void add_tensor(tensor_distance *out, distance_sums *sums, const oxp_tensor *candidate,
                       const oxp_tensor *reference)
{
    bool alike = candidate->kind == reference->kind && candidate->count == reference->count;
    if (alike && candidate->kind != KIND_TENSOR) {
        for (size_t i = 0; i < candidate->count; i++)
            add_tensor(out, sums, candidate->items[i], reference->items[i]);
        return;
    }
    if (!alike || dtype_wide_size(candidate->type) != 8 || dtype_wide_size(reference->type) != 8) {
        if (!tensor_equal(candidate, reference)) {
            out->differing += MAX(reference->count, 1);
            out->max_abs = out->max_rel = INFINITY;
            sums->product = NAN;
        }
        return;
    }
    double x[PIECE], y[PIECE];
    for (size_t done = 0; done < reference->count; done += PIECE) {
        size_t size = MIN(reference->count - done, PIECE);
        tensor_read_doubles(x, candidate, done, size);
        tensor_read_doubles(y, reference, done, size);
        add_piece(out, sums, x, y, size);
    }
}

tensor_distance tensor_distance_between(const oxp_tensor *candidate, const oxp_tensor *reference)
{
    tensor_distance out = {0};
    distance_sums sums = {0};
    add_tensor(&out, &sums, candidate, reference);
    if (isinf(out.max_abs))
        out.relative_rms = INFINITY;
    else if (sums.difference > 0)
        out.relative_rms = sqrt(sums.difference / sums.reference);
    double norms = sqrt(sums.candidate) * sqrt(sums.reference);
    if (isnan(sums.product))
        out.cosine = NAN;
    else if (norms > 0)
        out.cosine = fmax(-1, fmin(1, sums.product / norms));
    else
        out.cosine = out.differing == 0;
    return out;
}
