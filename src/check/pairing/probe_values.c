#include "check/pairing/probe_values.h"

#include "base/random.h"
#include <math.h>

/* Beside the tensor's own rms. Interval bounds through a product are far too wide to fill, and a
 * tensor that has them comes from a normalisation or a saturating function, which holds its rms. */
static const double amplitudes[PROBE_STYLES] = {1, 1, 8, 1e-3, 100, 1, 1};
#define BOUNDED_AMPLITUDE 4
#define SHIFT 3
#define SPIKE_AMPLITUDE 16
/* Past this a threshold stands for "none". */
#define FARTHEST_THRESHOLD 1e30
enum {
    ELEMENTS_A_SPIKE = 8,
    LEAST_WHOLE_AMPLITUDE = 10,
};

static double typical_size(const oxp_tensor *seen)
{
    fingerprint print = fingerprint_of(seen);
    double sum = 0, count = 0;
    /* Masked elements are no part of it. */
    for (size_t k = 0; k < PROBES; k++) {
        double value = fabsf(print.values[k]);
        if (value > 0 && value < 1e3 * print.small) {
            sum += value * value;
            count++;
        }
    }
    return count > 0 ? sqrt(sum / count) : 1;
}

static double draw_real(rng *random, double size, interval range, const probe_recipe *recipe)
{
    bool bounded = isfinite(range.low) && isfinite(range.high);
    double amplitude = size * (bounded ? fmin(amplitudes[recipe->style], BOUNDED_AMPLITUDE)
                                       : amplitudes[recipe->style]);
    /* The sum of two uniform draws: bell enough, at a tenth of the cost. */
    uint64_t bits = rng_next(random);
    double value =
        amplitude * 2.45 * ((double)(bits >> 40) + (double)(bits & 0xffffff) - 0x1p24) * 0x1p-24;
    if (recipe->style == PROBE_RAISED || recipe->style == PROBE_LOWERED)
        value += (recipe->style == PROBE_RAISED ? SHIFT : -SHIFT) * size;
    if (recipe->style == PROBE_SPIKES && (bits >> 24) % ELEMENTS_A_SPIKE == 0) {
        double top = fmax(SPIKE_AMPLITUDE * size, 4 * recipe->threshold),
               share = rng_uniform(random);
        value = copysign(bits >> 32 & 1 ? top * share : size * pow(top / size, share), value);
    }
    /* What falls outside is turned back in, but for the large draws, which stay at the ends. */
    if (recipe->style != PROBE_LARGE && recipe->style != PROBE_HUGE)
        value = value < range.low    ? 2 * range.low - value
                : value > range.high ? 2 * range.high - value
                                     : value;
    return fmin(fmax(value, range.low), range.high);
}

static double draw(rng *random, const oxp_tensor *seen, size_t at, double size, interval range,
                   const probe_recipe *recipe)
{
    switch (range.kind) {
    case INTERVAL_REAL:
        return draw_real(random, size, range, recipe);
    case INTERVAL_WHOLE:
        if (recipe->rows)
            return (double)recipe->rows[at % recipe->row_count];
        if (isfinite(range.high - range.low))
            return floor(range.low + rng_uniform(random) * (range.high - range.low + 1));
        return rint(draw_real(random, fmax(size, LEAST_WHOLE_AMPLITUDE), range, recipe));
    case INTERVAL_ENDS:
        if (seen->count == 1)
            return recipe->seed >> rng_next(random) % 2 & 1 ? range.high : range.low;
        return rng_next(random) & 1 ? range.high : range.low;
    case INTERVAL_UNKNOWN:
        break;
    }
    return tensor_double_at(seen, rng_next(random) % seen->count);
}

oxp_status probe_draw(oxp_tensor **out, const oxp_tensor *seen, interval range,
                      const probe_recipe *recipe)
{
    bool is_mask = range.kind == INTERVAL_ENDS || range.kind == INTERVAL_UNKNOWN;
    if (!tensor_holds_numbers(seen) || (is_mask && !recipe->other_masks)) {
        *out = tensor_ref(seen);
        return OXP_OK;
    }
    OXP_TRY(tensor_new(out, NULL, seen->type, FORM_WIDE, seen->rank, seen->dims));
    rng random = {rng_mix(recipe->seed)};
    double size = typical_size(seen);
    for (size_t i = 0; i < seen->count; i++) {
        double value = draw(&random, seen, i, size, range, recipe);
        if (dtype_is_float(seen->type))
            (*out)->f[i] = value;
        else
            (*out)->i[i] = double_to_int(value);
    }
    dtype_round_all(seen->type, (*out)->data, seen->count);
    return OXP_OK;
}

static const frame *values_of(const region_pair *r, int side)
{
    return side == OURS ? &r->s->current : r->s->policy->other_values;
}

typedef struct threshold_search {
    const frame *values;
    double largest;
} threshold_search;

static void consider(threshold_search *t, double bound)
{
    if (fabs(bound) < FARTHEST_THRESHOLD)
        t->largest = fmax(t->largest, fabs(bound));
}

static oxp_status find_threshold(void *context, oxp_node *node)
{
    threshold_search *t = context;
    if (!node_among(node, "Clip Min Max Less LessOrEqual Greater GreaterOrEqual"))
        return OXP_OK;
    consider(t, node_float(node, "min", 0));
    consider(t, node_float(node, "max", 0));
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_tensor *bound = frame_get(t->values, node->inputs.items[i]);
        if (tensor_holds_numbers(bound) && bound->count == 1)
            consider(t, tensor_double_at(bound, 0));
    }
    return OXP_OK;
}

double probe_threshold(const region_pair *r)
{
    threshold_search t = {0};
    for (int side = OURS; side <= THEIRS; side++) {
        t.values = values_of(r, side);
        for (size_t n = 0; n < r->nodes[side].count; n++) {
            oxp_node *node = r->nodes[side].nodes[n];
            const oxp_graph *body;
            oxp_error_free(find_threshold(&t, node));
            for (size_t at = 0; (body = node_body_at(node, at)); at++)
                oxp_error_free(graph_walk(body, find_threshold, &t));
        }
    }
    return t.largest;
}

typedef VEC(const oxp_tensor *) table_list;

/* The constants that have a row for each index in the range. */
static oxp_status list_tables(table_list *out, arena *memory, const region_pair *r, int side,
                              interval range)
{
    value_list inputs = {0};
    const value_roles *roles = side == OURS ? &r->s->c->referee.roles : &r->s->policy->other->roles;
    OXP_TRY(window_inputs(&inputs, memory, &r->nodes[side]));
    for (size_t i = 0; i < inputs.count; i++) {
        const oxp_tensor *t = frame_get(values_of(r, side), inputs.items[i]);
        if (tensor_holds_numbers(t) && t->rank && (double)t->dims[0] > range.high &&
            !roles_have(roles, inputs.items[i], ROLE_DATA))
            OXP_TRY(VEC_PUSH(memory, out, t));
    }
    return OXP_OK;
}

static bool rows_equal(const oxp_tensor *a, const oxp_tensor *b, size_t row)
{
    size_t width = shape_span(a, 1, a->rank);
    for (size_t i = row * width; i < (row + 1) * width; i++)
        if (tensor_double_at(a, i) != tensor_double_at(b, i))
            return false;
    return true;
}

oxp_status probe_rows(row_list *out, arena *memory, const region_pair *r, interval range)
{
    table_list ours = {0}, theirs = {0};
    if (range.kind != INTERVAL_WHOLE || range.low < 0 || !isfinite(range.high))
        return OXP_OK;
    OXP_TRY(list_tables(&ours, memory, r, OURS, range));
    OXP_TRY(list_tables(&theirs, memory, r, THEIRS, range));
    const oxp_tensor *a = NULL, *b = NULL;
    size_t unmatched = 0;
    for (size_t i = 0; i < ours.count; i++) {
        const oxp_tensor *like = NULL;
        bool same = false;
        for (size_t k = 0; k < theirs.count && !same; k++) {
            same = tensors_close(ours.items[i], theirs.items[k], 0);
            like = shape_equal(ours.items[i], theirs.items[k]) ? theirs.items[k] : like;
        }
        unmatched += !same;
        a = same ? a : ours.items[i];
        b = same ? b : like;
    }
    if (!unmatched && ours.count == theirs.count)
        return OXP_OK;
    bool compares = unmatched == 1 && b && ours.count == theirs.count;
    for (int64_t row = (int64_t)range.low; row <= (int64_t)range.high; row++)
        if (!compares || !rows_equal(a, b, (size_t)row))
            OXP_TRY(VEC_PUSH(memory, out, row));
    return OXP_OK;
}
