#include "eval/slices.h"

#include <math.h>
#include <stdlib.h>

#define MOST_SLICES 65536
/* A longer axis is time or space. */
#define MOST_CHANNELS 4096
/* How often, over all its slices, an axis may show one as small that is only so by chance. */
#define CHANCE 1e-3
/* Neighbouring elements are alike, so one sample's slice is worth few independent draws. */
#define MOST_DRAWS_A_SAMPLE 4
/* No slice is taken as smaller than this share of its output: 1% of that is a few roundings of the
 * large numbers in float32, which a difference of them keeps. */
#define SMALLEST_SCALE 1e-4
/* A slice with more zeros is what a ReLU left of larger numbers, and has their rounding. */
#define MOSTLY_ZERO 0.75

typedef struct slice_sums {
    double reference, difference; /* of squares */
    double zeros;
} slice_sums;

/* Begins with doubles only, which travel as they are. */
typedef struct axis_sums {
    double output, axis;
    double size;              /* 0 once it has varied between samples */
    double channels;          /* whether its slices can have scales of their own */
    double samples, elements; /* the second in each slice */
    slice_sums *slices;
    double *scales;
} axis_sums;

#define HEAD_DOUBLES 6
#define SLICE_DOUBLES 3

static axis_sums *find_axis(const slice_table *table, double output, double axis)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->items[i]->output == output && table->items[i]->axis == axis)
            return table->items[i];
    return NULL;
}

static oxp_status accumulate(slice_table *table, arena *memory, const axis_sums *more)
{
    axis_sums *sums = find_axis(table, more->output, more->axis);
    if (!sums) {
        OXP_TRY(ARENA_NEW(&sums, memory, 1));
        *sums = (axis_sums){more->output, more->axis, more->size, more->channels};
        OXP_TRY(ARENA_NEW(&sums->slices, memory, (size_t)more->size));
        OXP_TRY(VEC_PUSH(memory, table, sums));
    }
    if (sums->size != more->size)
        sums->size = 0;
    sums->samples += more->samples;
    sums->elements += more->elements;
    for (size_t i = 0; i < (size_t)sums->size; i++) {
        sums->slices[i].reference += more->slices[i].reference;
        sums->slices[i].difference += more->slices[i].difference;
        sums->slices[i].zeros += more->slices[i].zeros;
    }
    return OXP_OK;
}

/* A dark row of an image is small by its content, and no less noisy for it. */
static bool holds_channels(const oxp_tensor *t, int axis)
{
    const int64_t *d = t->dims;
    if (d[axis] > MOST_CHANNELS)
        return false;
    if (t->rank == 4)
        return axis == (d[2] != d[3] && (d[1] == d[2] || d[3] < d[1]) ? 3 : 1);
    return t->rank < 4 || axis == 1;
}

static void sum_elements(axis_sums *axes, size_t count, const oxp_tensor *candidate,
                         const oxp_tensor *reference)
{
    enum {
        PIECE = 512
    };
    double x[PIECE], y[PIECE];
    for (size_t done = 0; done < reference->count; done += PIECE) {
        size_t size = MIN(reference->count - done, PIECE);
        tensor_read_doubles(x, candidate, done, size);
        tensor_read_doubles(y, reference, done, size);
        for (const axis_sums *a = axes; a < axes + count; a++) {
            size_t stride = shape_span(reference, (int)a->axis + 1, reference->rank);
            size_t slices = (size_t)a->size, index = done / stride % slices, within = done % stride;
            for (size_t i = 0; i < size; i++) {
                slice_sums *sums = &a->slices[index];
                /* The caller saw to it that infinities are equal. */
                if (isfinite(y[i])) {
                    sums->reference += y[i] * y[i];
                    sums->difference += (x[i] - y[i]) * (x[i] - y[i]);
                    sums->zeros += y[i] == 0;
                }
                if (++within == stride) {
                    within = 0;
                    index = index + 1 == slices ? 0 : index + 1;
                }
            }
        }
    }
}

static double whole_scale(const axis_sums *a)
{
    double total = 0;
    for (size_t i = 0; i < (size_t)a->size; i++)
        total += a->slices[i].reference;
    return sqrt(total / (a->size * a->elements));
}

/* Rounded, so that the order in which parts were summed does not show. */
static slice_error error_at(const axis_sums *a, size_t index, double scale)
{
    double difference = sqrt(a->slices[index].difference / a->elements);
    return (slice_error){difference > 0 ? (float)(difference / scale) : 0,
                         (size_t)a->output,
                         (int)a->axis,
                         index,
                         difference,
                         scale};
}

oxp_status slices_add(slice_error *worst, slice_table *table, arena *memory, arena *scratch,
                      size_t output, const oxp_tensor *candidate, const oxp_tensor *reference)
{
    *worst = (slice_error){0};
    axis_sums axes[MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < reference->rank && reference->count > 0; axis++) {
        size_t size = (size_t)reference->dims[axis], elements = reference->count / size;
        if (size == 1 || size > MOST_SLICES)
            continue;
        axes[count] =
            (axis_sums){(double)output,  axis, (double)size, holds_channels(reference, axis), 1,
                        (double)elements};
        OXP_TRY(ARENA_NEW(&axes[count].slices, scratch, size));
        count++;
    }
    sum_elements(axes, count, candidate, reference);
    for (const axis_sums *a = axes; a < axes + count; a++) {
        OXP_TRY(accumulate(table, memory, a));
        double whole = whole_scale(a), least = a->channels ? whole * SMALLEST_SCALE : whole;
        for (size_t i = 0; i < (size_t)a->size; i++) {
            slice_error e = error_at(a, i, fmax(sqrt(a->slices[i].reference / a->elements), least));
            *worst = e.error > worst->error ? e : *worst;
        }
    }
    return OXP_OK;
}

/* Probabilities have their scale from their range: one in a million need not be right to 1%. */
static bool gives_probabilities(const oxp_value *value)
{
    static const char *const movers[] = {"Cast",           "Identity",         "Reshape",
                                         "Transpose",      "Squeeze",          "Unsqueeze",
                                         "QuantizeLinear", "DequantizeLinear", "Flatten"};
    for (int steps = 0; value && value->producer && steps < MAX_NESTING; steps++) {
        const oxp_node *node = value->producer;
        if (str_has_suffix(node->op_type, "Sigmoid") || str_is(node->op_type, "Softmax"))
            return true;
        value = NULL;
        for (size_t i = 0; i < COUNT_OF(movers) && node->inputs.count > 0; i++)
            value = str_is(node->op_type, movers[i]) ? node->inputs.items[0] : value;
    }
    return false;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static oxp_status settle_scales(axis_sums *a, arena *memory, bool probabilities)
{
    size_t size = (size_t)a->size, dense = 0;
    double whole = whole_scale(a);
    OXP_TRY(ARENA_NEW(&a->scales, memory, size));
    for (size_t i = 0; i < size; i++)
        if (a->slices[i].zeros <= MOSTLY_ZERO * a->elements)
            a->scales[dense++] = sqrt(a->slices[i].reference / a->elements);
    qsort(a->scales, dense, sizeof *a->scales, compare_doubles);
    double typical = 4 * dense >= size && dense > 0 ? a->scales[dense / 2] : whole;
    /* The root mean square of n normal draws is below e times their deviation about e^n of the
     * time. */
    double draws = MIN(a->elements, a->samples * MOST_DRAWS_A_SAMPLE);
    double small = whole * MIN(pow(CHANCE / a->size, 1 / draws), 0.5);
    for (size_t i = 0; i < size; i++) {
        double own = sqrt(a->slices[i].reference / a->elements);
        double least = !a->channels || probabilities || own >= small    ? whole
                       : a->slices[i].zeros > MOSTLY_ZERO * a->elements ? typical
                                                                        : 0;
        a->scales[i] = fmax(fmax(own, least), whole * SMALLEST_SCALE);
    }
    return OXP_OK;
}

oxp_status slices_worst(slice_error *out, const slice_table *table, arena *memory,
                        const value_list *outputs)
{
    *out = (slice_error){0};
    for (size_t k = 0; k < table->count; k++) {
        axis_sums *a = table->items[k];
        OXP_TRY(settle_scales(a, memory, gives_probabilities(outputs->items[(size_t)a->output])));
        for (size_t i = 0; i < (size_t)a->size; i++) {
            slice_error e = error_at(a, i, a->scales[i]);
            *out = e.error > out->error ? e : *out;
        }
    }
    return OXP_OK;
}

slice_error slices_find(const slice_table *table, size_t output, int axis, size_t index)
{
    const axis_sums *a = find_axis(table, (double)output, axis);
    return a && index < (size_t)a->size ? error_at(a, index, a->scales[index]) : (slice_error){0};
}

void slices_pack(buffer *out, const slice_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        buffer_add(out, table->items[i], HEAD_DOUBLES * sizeof(double));
        buffer_add(out, table->items[i]->slices,
                   (size_t)table->items[i]->size * sizeof(slice_sums));
    }
}

static oxp_status merge_axis(slice_table *table, arena *memory, arena *scratch,
                             const oxp_tensor *packed, size_t *at, size_t outputs)
{
    axis_sums more = {.size = -1};
    if (packed->count - *at >= HEAD_DOUBLES) {
        tensor_read(&more, packed, *at, HEAD_DOUBLES);
        *at += HEAD_DOUBLES;
    }
    if (!(more.size >= 0 && more.size * SLICE_DOUBLES <= (double)(packed->count - *at) &&
          more.output >= 0 && more.output < (double)outputs && more.axis >= 0 &&
          more.axis < MAX_RANK))
        return error_new(OXP_E_ARGUMENT, "a part's sums are damaged");
    OXP_TRY(ARENA_NEW(&more.slices, scratch, (size_t)more.size));
    tensor_read(more.slices, packed, *at, (size_t)more.size * SLICE_DOUBLES);
    *at += (size_t)more.size * SLICE_DOUBLES;
    return accumulate(table, memory, &more);
}

oxp_status slices_merge(slice_table *table, arena *memory, const oxp_tensor *packed, size_t outputs)
{
    arena scratch = {0};
    oxp_status status = OXP_OK;
    for (size_t at = 0; at < packed->count && !status;)
        status = merge_axis(table, memory, &scratch, packed, &at, outputs);
    arena_free(&scratch);
    return status;
}
