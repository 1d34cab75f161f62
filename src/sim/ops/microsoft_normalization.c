/* ONNX Runtime's layer normalisations, most of which first add a few tensors. */
#include "sim/support/broadcast.h"
#include "sim/support/linear.h"
#include "sim/support/netop.h"
#include "sim/support/rows.h"

#include <math.h>

typedef struct layer_norm {
    const double *x;
    const double *x_scale; /* NULL when `x` is an input, and not a sum */
    size_t length;
    bool centred, gain_broadcasts;
    double epsilon;
    const double *gain, *bias;
    size_t gain_step;          /* from row to row */
    sums y, mean, inverse_std; /* the last two have no values when they are not wanted */
} layer_norm;

static void store_statistic(const sums *statistic, size_t row, double value, double scale)
{
    if (statistic->values)
        statistic->values->f[row] = value;
    if (statistic->scale)
        statistic->scale[row] = scale;
}

static void normalize_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const layer_norm *n = context;
    for (size_t row = begin; row < end; row++) {
        size_t at = row * n->length;
        const double *x = n->x + at, *gain = n->gain + row * n->gain_step;
        double *scale = n->y.scale ? n->y.scale + at : NULL, shared = 0;
        row_moments m = (n->centred ? centred_moments : rms_moments)(x, n->length, n->epsilon);
        normalize_row(n->y.values->f + at, scale, x, n->length, m, gain, n->bias);
        if (scale && n->x_scale) {
            /* What the sum lost reaches an element directly, and through the row's moments. */
            double stored = narrow_rounding_weight(n->y.type);
            shared = row_sum_abs(n->x_scale + at, n->length) / (double)n->length;
            for (size_t i = 0; i < n->length; i++)
                scale[i] += (n->x_scale[at + i] + shared + stored * fabs(x[i])) * m.inverse_std *
                            fabs(gain[i]);
        }
        double lost = m.mean_scale + shared;
        store_statistic(&n->mean, row, m.mean, lost);
        store_statistic(&n->inverse_std, row, m.inverse_std,
                        m.inverse_std * (1 + lost * m.inverse_std));
    }
}

/* Output `slot`, if it is wanted, with one value for each row from `axis` on. */
static oxp_status make_statistic(sums *out, op_call *call, size_t slot, dtype type,
                                 const oxp_tensor *x, int axis)
{
    *out = (sums){slot, type};
    int64_t dims[MAX_RANK];
    for (int d = 0; d < x->rank; d++)
        dims[d] = d < axis ? x->dims[d] : 1;
    return op_wants(call, slot) ? sums_make(out, call, x->rank, dims) : OXP_OK;
}

static oxp_status run_layer_norm(layer_norm *n, op_call *call, const oxp_tensor *x, int axis,
                                 const oxp_tensor *gain, const oxp_tensor *bias)
{
    n->x = x->f;
    n->length = shape_span(x, axis, x->rank);
    if (n->length == 0)
        return op_invalid("an input of shape %s has nothing to normalise", SHAPE_OF(x));
    if (n->gain_broadcasts) {
        OXP_TRY(broadcast_to_rows(&n->gain, &n->gain_step, call, gain, x, axis));
    } else {
        OXP_TRY(check_count(gain, "the scale", n->length));
        n->gain = gain->f;
    }
    OXP_TRY(check_count(bias, "the bias", n->length));
    n->bias = bias ? bias->f : NULL;
    n->y = (sums){0, gain->type};
    OXP_TRY(sums_make(&n->y, call, x->rank, x->dims));
    pool_for(call->pool, x->count / n->length, MAX(1, 4096 / n->length), normalize_rows, n);
    call->terms = n->length;
    return OXP_OK;
}

static oxp_status simplified_layer_norm(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FF", 2, "axis epsilon stash_type"}));
    const oxp_tensor *x = op_input(call, 0);
    layer_norm n = {.gain_broadcasts = true,
                    .epsilon = node_float(call->node, "epsilon", as_float32(1e-5))};
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", -1, x->rank));
    dtype stash = node_int(call->node, "stash_type", 1) == DT_FLOAT64 ? DT_FLOAT64 : DT_FLOAT32;
    OXP_TRY(make_statistic(&n.inverse_std, call, 1, stash, x, axis));
    return run_layer_norm(&n, call, x, axis, op_input(call, 1), NULL);
}

/* Adds to the elements of `sum` from `to` on; the first addend sets them. */
static void accumulate(const sums *sum, size_t to, const double *addend, size_t count, bool first)
{
    for (size_t i = 0; i < count; i++) {
        sum->values->f[to + i] = addend[i] + (first ? 0 : sum->values->f[to + i]);
        if (sum->scale)
            sum->scale[to + i] = fabs(addend[i]) + (first ? 0 : sum->scale[to + i]);
    }
}

/* A 16-bit sum of three is rounded on the way, too. */
static void charge_storage(const sums *sum)
{
    double factor = 1 + narrow_rounding_weight(sum->type) / 2;
    for (size_t i = 0; factor > 1 && sum->scale && i < sum->values->count; i++)
        sum->scale[i] *= factor;
}

static oxp_status skip_layer_norm(op_call *call, bool centred)
{
    OXP_TRY(check_signature(call, (signature){centred ? "FFFff" : "FFFf", 4, "epsilon"}));
    const oxp_tensor *x = op_input(call, 0);
    if (x->rank < 1)
        return op_invalid("the input needs an axis");
    const oxp_tensor *addends[] = {x, op_input(call, 1), op_input(call, centred ? 4 : 3)};
    sums sum = {op_wants(call, 3) ? 3 : SUMS_TEMPORARY, x->type};
    OXP_TRY(sums_make(&sum, call, x->rank, x->dims));
    for (size_t k = 0; k < COUNT_OF(addends) && addends[k]; k++) {
        OXP_TRY(broadcast_to(&addends[k], call, addends[k], x->rank, x->dims));
        accumulate(&sum, 0, addends[k]->f, x->count, k == 0);
    }
    charge_storage(&sum);

    layer_norm n = {.x_scale = sum.scale,
                    .centred = centred,
                    .epsilon = node_float(call->node, "epsilon", as_float32(1e-12))};
    OXP_TRY(make_statistic(&n.mean, call, 1, DT_FLOAT32, x, x->rank - 1));
    OXP_TRY(make_statistic(&n.inverse_std, call, 2, DT_FLOAT32, x, x->rank - 1));
    return run_layer_norm(&n, call, sum.values, x->rank - 1, op_input(call, 2),
                          centred ? op_input(call, 3) : NULL);
}

static oxp_status skip_centred_layer_norm(op_call *call)
{
    return skip_layer_norm(call, true);
}

static oxp_status skip_simplified_layer_norm(op_call *call)
{
    return skip_layer_norm(call, false);
}

typedef struct embedding {
    const oxp_tensor *table, *ids;
    double step, zero; /* of a quantised table; else 1 and 0 */
} embedding;

/* Adds a row of the table for each token: that of its id, or without ids that of its position. */
static oxp_status add_embedding(const sums *sum, op_call *call, embedding e, bool first)
{
    const oxp_tensor *table = e.table, *ids = e.ids;
    const int64_t *dims = sum->values->dims;
    size_t width = dims[2];
    OXP_TRY(CHECK_SHAPE(table, "an embedding", -1, dims[2]));
    OXP_TRY(broadcast_to(&ids, call, ids, 2, dims));
    double *row;
    OXP_TRY(op_doubles(&row, call, width));
    for (size_t token = 0; token * width < sum->values->count; token++) {
        int64_t id = ids ? ids->i[token] : (int64_t)(token % dims[1]);
        if (id < 0 || id >= table->dims[0])
            return op_invalid("the id %lld is outside an embedding of %lld rows", (long long)id,
                              (long long)table->dims[0]);
        tensor_read_doubles(row, table, id * width, width);
        for (size_t i = 0; i < width; i++)
            row[i] = (row[i] - e.zero) * e.step;
        accumulate(sum, token * width, row, width, first);
    }
    return OXP_OK;
}

static oxp_status count_unmasked(op_call *call, const oxp_tensor *ids, const oxp_tensor *mask)
{
    OXP_TRY(check_shape(mask, "the mask", 2, ids->dims));
    oxp_tensor *counts;
    OXP_TRY(op_output(&counts, call, 1, DT_INT32, 1, ids->dims));
    for (size_t b = 0; b < counts->count; b++) {
        int64_t ones = 0, leading = 0;
        for (int64_t k = 0; mask && k < ids->dims[1]; k++) {
            bool one = mask->i[b * ids->dims[1] + k] == 1;
            leading += one && leading == k;
            ones += one;
        }
        counts->i[b] = ones;
        if (leading != ones)
            op_allow(call, (leeway){1, b, 1, (double)leading, (double)leading,
                                    "the mask's first zero and its number of words differ"});
    }
    return OXP_OK;
}

enum {
    WORDS,
    POSITIONS,
    SEGMENTS,
    EMBEDDINGS
};

static oxp_status normalize_embeddings(op_call *call, const embedding *parts, dtype type,
                                       const oxp_tensor *gain, const oxp_tensor *bias)
{
    const oxp_tensor *ids = parts[WORDS].ids, *words = parts[WORDS].table;
    OXP_TRY(CHECK_SHAPE(ids, "input_ids", -1, -1));
    OXP_TRY(CHECK_SHAPE(words, "word_embedding", -1, -1));
    if (!parts[SEGMENTS].ids != !parts[SEGMENTS].table)
        return op_invalid("segment_ids and segment_embedding go together");

    sums sum = {op_wants(call, 2) ? 2 : SUMS_TEMPORARY, type};
    OXP_TRY(sums_make(&sum, call, 3, (int64_t[]){ids->dims[0], ids->dims[1], words->dims[1]}));
    for (size_t k = 0; k < EMBEDDINGS && parts[k].table; k++)
        OXP_TRY(add_embedding(&sum, call, parts[k], k == 0));
    charge_storage(&sum);
    if (op_wants(call, 1))
        OXP_TRY(count_unmasked(call, ids, op_input(call, 7)));

    layer_norm n = {.x_scale = sum.scale,
                    .centred = true,
                    .epsilon = node_float(call->node, "epsilon", as_float32(1e-12))};
    return run_layer_norm(&n, call, sum.values, 2, gain, bias);
}

static oxp_status embed_layer_norm(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IiFFfFFii", 3, "epsilon mask_index_type"}));
    embedding parts[EMBEDDINGS] = {{op_input(call, 2), op_input(call, 0), 1},
                                   {op_input(call, 3), op_input(call, 8), 1},
                                   {op_input(call, 4), op_input(call, 1), 1}};
    return normalize_embeddings(call, parts, parts[WORDS].table->type, op_input(call, 5),
                                op_input(call, 6));
}

/* The five quantised inputs start at slot 2, their scales at 8 and their zero points at 13. */
static oxp_status read_quantized_table(embedding *out, const op_call *call, size_t slot)
{
    out->table = op_input(call, slot);
    if (!out->table != !op_input(call, slot + 6) || !out->table != !op_input(call, slot + 11))
        return op_invalid("input %zu, its scale and its zero point go together", slot);
    OXP_TRY(op_scalar_double(&out->step, call, slot + 6, 1));
    return op_scalar_double(&out->zero, call, slot + 11, 0);
}

static oxp_status dequantized_vector(oxp_tensor **out, op_call *call, size_t slot, dtype type)
{
    embedding e;
    OXP_TRY(read_quantized_table(&e, call, slot));
    OXP_TRY(op_temporary(out, call, type, e.table->rank, e.table->dims));
    for (size_t i = 0; i < e.table->count; i++)
        (*out)->f[i] = (tensor_double_at(e.table, i) - e.zero) * e.step;
    return OXP_OK;
}

static oxp_status quantized_embed_layer_norm(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IiIIiIIiFFfFFIIiII", 2, "epsilon"}));
    embedding parts[EMBEDDINGS] = {
        [WORDS].ids = op_input(call, 0), [SEGMENTS].ids = op_input(call, 1)};
    for (size_t k = 0; k < EMBEDDINGS; k++)
        OXP_TRY(read_quantized_table(&parts[k], call, 2 + k));
    dtype type = op_input(call, 8)->type;
    oxp_tensor *gain, *bias;
    OXP_TRY(dequantized_vector(&gain, call, 5, type));
    OXP_TRY(dequantized_vector(&bias, call, 6, type));
    return normalize_embeddings(call, parts, type, gain, bias);
}

const op_def microsoft_normalization_ops[] = {
    /* ONNX Runtime registers this one in the standard domain. */
    {"SimplifiedLayerNormalization", simplified_layer_norm, ROUNDING_SCALED},
    {"SkipLayerNormalization", skip_centred_layer_norm, ROUNDING_SCALED,
     .domain = DOMAIN_MICROSOFT},
    {"SkipSimplifiedLayerNormalization", skip_simplified_layer_norm, ROUNDING_SCALED,
     .domain = DOMAIN_MICROSOFT},
    {"EmbedLayerNormalization", embed_layer_norm, ROUNDING_SCALED,
     .unwidened = OP_INPUT(2) | OP_INPUT(3) | OP_INPUT(4), .domain = DOMAIN_MICROSOFT},
    {"QEmbedLayerNormalization", quantized_embed_layer_norm, ROUNDING_SCALED,
     .unwidened = OP_INPUT(2) | OP_INPUT(3) | OP_INPUT(4), .domain = DOMAIN_MICROSOFT},
    {0},
};
