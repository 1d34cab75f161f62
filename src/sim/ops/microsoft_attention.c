/* ONNX Runtime's attention operators. */
#include "sim/support/attention.h"
#include "sim/support/integer_product.h"
#include "sim/support/netop.h"

#include <math.h>
#include <string.h>

static oxp_status read_score_bias(attention *a, const oxp_tensor *bias)
{
    OXP_TRY(CHECK_SHAPE(bias, "attention_bias", -1, -1, a->q.length, a->k.length));
    return attention_mask(&a->masks[1], a, bias, false);
}

/* Padding comes as lengths, as ends followed by starts, or as a 0 or 1 for each key. */
static oxp_status read_padding(attention *a, op_call *call, const oxp_tensor *mask)
{
    a->padding = node_float(call->node, "mask_filter_value", -10000);
    if (node_int(call->node, "unidirectional", 0))
        a->right = 0;
    if (!mask)
        return OXP_OK;
    size_t batch = a->q.batch, queries = a->q.length, keys = a->k.length;
    if (mask->rank == 1 && (mask->count == batch || mask->count == 2 * batch)) {
        for (size_t b = 0; b < batch; b++) {
            a->ranges[b].end = mask->i[b];
            a->ranges[b].begin = mask->count == batch ? 0 : mask->i[batch + b];
        }
        return OXP_OK;
    }
    if (mask->rank != 2 && mask->rank != 3)
        return op_unsupported("a mask of shape %s is not implemented", SHAPE_OF(mask));
    /* A single column, which the optimiser leaves behind, broadcasts and so masks nothing. */
    if (mask->rank == 2 && mask->dims[1] == 1 && keys != 1)
        return OXP_OK;
    OXP_TRY(mask->rank == 2 ? CHECK_SHAPE(mask, "the mask", batch, keys)
                            : CHECK_SHAPE(mask, "the mask", batch, queries, keys));
    size_t rows = mask->rank == 3 ? queries : 1;
    a->masks[0] = (score_mask){mask, {rows * keys, 0, mask->rank == 3 ? keys : 0}, keys, true};
    return OXP_OK;
}

/* Attention and QAttention */

static oxp_status split_projection(attention *a, op_call *call, const sums *qkv)
{
    int64_t count, width = qkv->values->dims[2];
    OXP_TRY(positive_attribute(&count, call, "num_heads", 0));
    int64_t thirds[] = {width / 3, width / 3, width / 3};
    const oxp_attr *given = node_typed_attr(call->node, "qkv_hidden_sizes", ATTR_INTS);
    if (given && given->count != 0 && given->count != 3)
        return op_invalid("qkv_hidden_sizes has %zu values, not 3", given->count);
    const int64_t *sizes = given && given->count ? given->ints : thirds;

    double stored = narrow_rounding_weight(qkv->type);
    for (size_t i = 0; qkv->scale && stored > 0 && i < qkv->values->count; i++)
        qkv->scale[i] += stored * fabs(qkv->values->f[i]);
    heads *parts[] = {&a->q, &a->k, &a->v};
    int64_t first = 0;
    for (int k = 0; k < 3; first += sizes[k++]) {
        if (sizes[k] < 1 || sizes[k] % count != 0 || sizes[k] > width - first ||
            (k == 2 && sizes[k] != width - first))
            return op_invalid("%lld columns of weights do not make Q, K and V of %lld heads",
                              (long long)width, (long long)count);
        int64_t size = sizes[k] / count;
        OXP_TRY(heads_unpack(parts[k], call, qkv->values, qkv->scale,
                             (head_columns){count, size, first, size}));
    }
    return OXP_OK;
}

/* The cache holds the keys and then the values. */
static oxp_status after_stacked_past(attention *a, op_call *call, const oxp_tensor *past)
{
    OXP_TRY(CHECK_SHAPE(past, "past", 2, -1, -1, -1, -1));
    heads half = {past->dims[1], past->dims[2], past->dims[3], past->dims[4], past->f};
    int64_t length = half.length + a->k.length;
    OXP_TRY(heads_after(&a->k, call, &half, NULL, length));
    half.values = past->count ? past->f + past->count / 2 : NULL;
    return heads_after(&a->v, call, &half, NULL, length);
}

static oxp_status stacked_present(op_call *call, const attention *a)
{
    if (a->k.size != a->v.size)
        return op_invalid("present needs keys and values of one size");
    oxp_tensor *present;
    double *scale;
    OXP_TRY(op_output(&present, call, 1, a->type, 5,
                      (int64_t[]){2, a->k.batch, a->k.count, a->k.length, a->k.size}));
    OXP_TRY(op_scale(&scale, call, 1));
    size_t half = present->count / 2;
    for (size_t k = 0; half > 0 && k < 2; k++) {
        const heads *h = k ? &a->v : &a->k;
        memcpy(present->f + k * half, h->values, half * sizeof(double));
        if (scale)
            memcpy(scale + k * half, h->scale, half * sizeof(double));
    }
    return OXP_OK;
}

static oxp_status attend_projection(op_call *call, const sums *qkv, const oxp_tensor *mask,
                                    const oxp_tensor *past, const oxp_tensor *score_bias)
{
    if (node_int(call->node, "do_rotary", 0) ||
        node_int(call->node, "past_present_share_buffer", 0))
        return op_unsupported("do_rotary and past_present_share_buffer are not implemented");
    attention a = {0};
    OXP_TRY(split_projection(&a, call, qkv));
    if (past)
        OXP_TRY(after_stacked_past(&a, call, past));
    OXP_TRY(attention_start(&a, call, qkv->type, a.k.length - a.q.length));
    OXP_TRY(read_padding(&a, call, mask));
    OXP_TRY(read_score_bias(&a, score_bias));
    if (op_wants(call, 1))
        OXP_TRY(stacked_present(call, &a));
    return attention_run(call, &a, 3);
}

#define PROJECTION_ATTRIBUTES \
    "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"

static oxp_status check_projection(const op_call *call)
{
    OXP_TRY(CHECK_SHAPE(op_input(call, 0), "the input", -1, -1, -1));
    OXP_TRY(CHECK_SHAPE(op_input(call, 1), "the weight", op_input(call, 0)->dims[2], -1));
    return check_count(op_input(call, 2), "the bias", op_input(call, 1)->dims[1]);
}

static oxp_status projected_attention(op_call *call)
{
    const char *attributes = PROJECTION_ATTRIBUTES " qkv_hidden_sizes rotary_embedding_dim";
    OXP_TRY(check_signature(call, (signature){"FFfiff", 2, attributes}));
    OXP_TRY(check_projection(call));
    const oxp_tensor *x = op_input(call, 0), *bias = op_input(call, 2);
    sums qkv = {SUMS_TEMPORARY, x->type};
    OXP_TRY(op_matmul(&qkv, call, x, op_input(call, 1), 0));
    OXP_TRY(adjust(qkv.values, call, ADJUST_ADD, bias, 2));
    for (size_t i = 0; bias && qkv.scale && i < qkv.values->count; i++)
        qkv.scale[i] += fabs(bias->f[i % bias->count]);
    return attend_projection(call, &qkv, op_input(call, 3), op_input(call, 4), op_input(call, 5));
}

static oxp_status quantized_attention(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IIFFFiiif", 2, PROJECTION_ATTRIBUTES}));
    OXP_TRY(check_projection(call));
    quantized x = {op_input(call, 0), op_input(call, 3), op_input(call, 6)};
    quantized w = {op_input(call, 1), op_input(call, 4), op_input(call, 7)};
    oxp_tensor *real;
    sums qkv = {SUMS_TEMPORARY, op_input(call, 2)->type};
    OXP_TRY(quantized_matmul(&real, call, x, w, NULL, 0));
    OXP_TRY(finish_product(&qkv, call, real, 1, op_input(call, 2)));
    return attend_projection(call, &qkv, op_input(call, 5), op_input(call, 8), NULL);
}

/* MultiHeadAttention */

/* Exporters pass an empty tensor for an input that they mean to omit. */
static const oxp_tensor *optional_input(const op_call *call, size_t slot)
{
    const oxp_tensor *t = op_input(call, slot);
    return t && (t->count > 0 || t->rank > 1) ? t : NULL;
}

/* [batch, length, heads, parts, size] */
static oxp_status unpack_parts(heads *const *parts, int count, op_call *call, const oxp_tensor *t,
                               int64_t head_count)
{
    OXP_TRY(CHECK_SHAPE(t, "the packed input", -1, -1, head_count, count, -1));
    int64_t size = t->dims[4];
    for (int k = 0; k < count; k++)
        OXP_TRY(heads_unpack(parts[k], call, t, NULL,
                             (head_columns){head_count, size, k * size, count * size}));
    return OXP_OK;
}

static oxp_status read_multi_heads(attention *a, op_call *call)
{
    const oxp_tensor *q = op_input(call, 0), *k = optional_input(call, 1);
    const oxp_tensor *v = optional_input(call, 2), *bias = optional_input(call, 3);
    heads *parts[] = {&a->q, &a->k, &a->v};
    int64_t count;
    OXP_TRY(positive_attribute(&count, call, "num_heads", 0));
    OXP_TRY(k ? heads_split(&a->q, call, q, count, "query")
              : unpack_parts(parts, 3, call, q, count));
    if (k && v) {
        OXP_TRY(heads_read(&a->k, call, k, count, "key"));
        OXP_TRY(heads_read(&a->v, call, v, count, "value"));
    } else if (k) {
        OXP_TRY(unpack_parts(parts + 1, 2, call, k, count));
    }
    if (a->k.count != count || a->v.count != count)
        return op_invalid("key and value do not have %lld heads", (long long)count);
    if (!bias)
        return OXP_OK;
    OXP_TRY(check_count(bias, "the bias", (size_t)count * (a->q.size + a->k.size + a->v.size)));
    /* Keys and values that come as heads are a cache, and hold their bias already. */
    const double *addends = bias->f;
    for (int p = 0; p < (k && k->rank == 4 ? 1 : 3); addends += count * parts[p++]->size)
        OXP_TRY(heads_add_bias(parts[p], call, addends, q->type));
    return OXP_OK;
}

static oxp_status multi_head_attention(op_call *call)
{
    const char *attributes = "mask_filter_value num_heads scale unidirectional";
    OXP_TRY(check_signature(call, (signature){"Ffffifff", 4, attributes}));
    dtype type = op_input(call, 0)->type;
    attention a = {0};
    OXP_TRY(read_multi_heads(&a, call));
    int64_t added = a.k.length;
    OXP_TRY(heads_after_past(&a.k, call, optional_input(call, 6)));
    OXP_TRY(heads_after_past(&a.v, call, optional_input(call, 7)));
    OXP_TRY(attention_start(&a, call, type, a.k.length - added));
    OXP_TRY(read_padding(&a, call, optional_input(call, 4)));
    OXP_TRY(read_score_bias(&a, optional_input(call, 5)));
    a.shown = op_wants(call, 3) ? STAGE_MASKED : STAGE_NONE;
    OXP_TRY(heads_output(call, 1, type, 4, &a.k));
    OXP_TRY(heads_output(call, 2, type, 4, &a.v));
    return attention_run(call, &a, 3);
}

/* GroupQueryAttention */

/* How much of the cache each entry of the batch uses. */
typedef struct cache_use {
    int64_t *before, *after; /* this step */
    int64_t capacity;
    bool prompt; /* the cache starts empty, and a shorter entry is padded on the right */
} cache_use;

static oxp_status read_grouped_heads(attention *a, op_call *call)
{
    const oxp_tensor *q = op_input(call, 0), *k = optional_input(call, 1);
    const oxp_tensor *v = optional_input(call, 2);
    int64_t count, kv_count;
    OXP_TRY(positive_attribute(&count, call, "num_heads", 0));
    OXP_TRY(positive_attribute(&kv_count, call, "kv_num_heads", 0));
    if (k && v) {
        OXP_TRY(heads_split(&a->q, call, q, count, "query"));
        OXP_TRY(CHECK_SHAPE(k, "key", a->q.batch, a->q.length, -1));
        OXP_TRY(CHECK_SHAPE(v, "value", a->q.batch, a->q.length, -1));
        OXP_TRY(heads_split(&a->k, call, k, kv_count, "key"));
        return heads_split(&a->v, call, v, kv_count, "value");
    }
    if (k || v || q->rank != 3 || q->dims[2] % (count + 2 * kv_count) != 0)
        return op_invalid("without key and value, a query of shape %s must hold all three",
                          SHAPE_OF(q));
    int64_t size = q->dims[2] / (count + 2 * kv_count);
    OXP_TRY(heads_unpack(&a->q, call, q, NULL, (head_columns){count, size, 0, size}));
    OXP_TRY(heads_unpack(&a->k, call, q, NULL, (head_columns){kv_count, size, count * size, size}));
    return heads_unpack(&a->v, call, q, NULL,
                        (head_columns){kv_count, size, (count + kv_count) * size, size});
}

static oxp_status read_cache_use(cache_use *use, op_call *call, const heads *q, int64_t held)
{
    const oxp_tensor *lasts = op_input(call, 5);
    int64_t total;
    OXP_TRY(check_count(lasts, "seqlens_k", q->batch));
    OXP_TRY(op_scalar_int(&total, call, 6, 0));
    OXP_TRY(ARENA_NEW(&use->before, call->scratch, q->batch));
    OXP_TRY(ARENA_NEW(&use->after, call->scratch, q->batch));
    if (total < q->length || total > (int64_t)MAX_ELEMENTS)
        return op_invalid("total_sequence_length is %lld, for %lld new tokens", (long long)total,
                          (long long)q->length);
    use->capacity = MAX(total, held);
    use->prompt = total == q->length;
    for (int64_t b = 0; b < q->batch; b++) {
        int64_t last = lasts->i[b];
        bool fits = last >= 0 && last < (use->prompt ? total : use->capacity);
        use->after[b] = fits ? last + 1 : 0;
        use->before[b] = use->prompt ? 0 : use->after[b] - q->length;
        if (!fits || use->before[b] < 0 || use->before[b] > held)
            return op_invalid("seqlens_k holds %lld, for %lld new tokens and a cache of %lld",
                              (long long)last, (long long)q->length, (long long)held);
    }
    return OXP_OK;
}

static oxp_status rotate_grouped(attention *a, op_call *call, const cache_use *use)
{
    rotation r = {op_input(call, 7), op_input(call, 8),
                  .interleaved = node_int(call->node, "rotary_interleaved", 0) != 0};
    if (!r.cos || !r.sin)
        return op_invalid("do_rotary needs cos_cache and sin_cache");
    OXP_TRY(CHECK_SHAPE(r.cos, "cos_cache", -1, -1));
    const oxp_tensor *positions = optional_input(call, 9);
    size_t length = a->q.length, count = (size_t)a->q.batch * length;
    if (positions && (positions->count == 0 || !use->prompt))
        OXP_TRY(check_count(positions, "position_ids", count));
    int64_t *rows;
    OXP_TRY(ARENA_NEW(&rows, call->scratch, count));
    for (size_t token = 0; token < count; token++) {
        int64_t step = token % length;
        if (!positions)
            rows[token] = use->before[token / length] + step;
        else if (use->prompt)
            rows[token] = MIN(positions->i[0], (int64_t)MAX_ELEMENTS) + step;
        else
            rows[token] = positions->i[token];
    }
    r.rows = rows;
    r.size = 2 * r.cos->dims[1];
    OXP_TRY(heads_rotate(&a->q, call, &r));
    return heads_rotate(&a->k, call, &r);
}

static oxp_status read_grouped_settings(attention *a, op_call *call, const cache_use *use)
{
    for (int64_t b = 0; b < a->q.batch; b++)
        a->ranges[b] = (key_range){use->before[b], 0, use->after[b]};
    int64_t seen = node_int(call->node, "local_window_size", -1);
    a->left = seen > 0 ? seen - 1 : -1;
    a->right = node_int(call->node, "causal", 1) ? 0 : -1;
    a->softcap = node_float(call->node, "softcap", 0);

    const oxp_tensor *sinks = optional_input(call, 11);
    OXP_TRY(check_count(sinks, "head_sink", a->q.count));
    a->sinks = sinks ? sinks->f : NULL;
    if (!sinks && node_int(call->node, "smooth_softmax", 0) == 1) {
        double *zeros;
        OXP_TRY(zeroed_doubles(&zeros, call, a->q.count));
        a->sinks = zeros;
    }
    return attention_mask(&a->masks[0], a, optional_input(call, 10), false);
}

static void allow_unused(op_call *call, const attention *a, const cache_use *use)
{
    const char *why = "this part lies past the sequence's length, and is not specified";
    size_t width = (size_t)a->q.count * a->v.size;
    for (size_t b = 0; heads_elements(&a->k) && b < (size_t)a->q.batch; b++) {
        size_t used = use->after[b] - use->before[b];
        allow_any(call, 0, (b * a->q.length + used) * width, (a->q.length - used) * width, why);
        for (size_t head = b * a->k.count; head < (b + 1) * a->k.count; head++) {
            size_t first = head * use->capacity + use->after[b];
            size_t count = use->capacity - use->after[b];
            if (op_wants(call, 1))
                allow_any(call, 1, first * a->k.size, count * a->k.size, why);
            if (op_wants(call, 2))
                allow_any(call, 2, first * a->v.size, count * a->v.size, why);
        }
    }
}

static oxp_status check_grouped_signature(const op_call *call)
{
    const char *attributes = "causal do_rotary k_quant_type kv_num_heads local_window_size "
                             "num_heads qk_norm_epsilon qk_output rotary_interleaved scale "
                             "sliding_window_cache smooth_softmax softcap v_quant_type";
    if (!str_is(node_string(call->node, "k_quant_type", "NONE"), "NONE") ||
        !str_is(node_string(call->node, "v_quant_type", "NONE"), "NONE") ||
        node_int(call->node, "sliding_window_cache", 0))
        return op_unsupported("a cache that is quantised or slides is not implemented");
    return check_signature(call, (signature){"FffffIIffiff", 3, attributes});
}

static oxp_status group_query_attention(op_call *call)
{
    OXP_TRY(check_grouped_signature(call));
    dtype type = op_input(call, 0)->type;
    attention a = {0};
    heads past_key = {0}, past_value = {0};
    OXP_TRY(read_grouped_heads(&a, call));
    if (optional_input(call, 3))
        OXP_TRY(heads_of(&past_key, op_input(call, 3), "past_key"));
    if (optional_input(call, 4))
        OXP_TRY(heads_of(&past_value, op_input(call, 4), "past_value"));
    if (past_key.length != past_value.length)
        return op_invalid("past_key and past_value differ in length");

    cache_use use = {0};
    OXP_TRY(read_cache_use(&use, call, &a.q, past_key.length));
    if (node_int(call->node, "do_rotary", 0))
        OXP_TRY(rotate_grouped(&a, call, &use));
    OXP_TRY(heads_after(&a.k, call, &past_key, use.before, use.capacity));
    OXP_TRY(heads_after(&a.v, call, &past_value, use.before, use.capacity));

    OXP_TRY(attention_start(&a, call, type, 0));
    OXP_TRY(read_grouped_settings(&a, call, &use));
    OXP_TRY(heads_output(call, 1, type, 4, &a.k));
    OXP_TRY(heads_output(call, 2, type, 4, &a.v));
    OXP_TRY(attention_run(call, &a, 3));
    allow_unused(call, &a, &use);
    return OXP_OK;
}

const op_def microsoft_attention_ops[] = {
    {"Attention", projected_attention, ROUNDING_SCALED, .unwidened = OP_INPUT(1),
     .domain = DOMAIN_MICROSOFT},
    {"QAttention", quantized_attention, ROUNDING_SCALED, .unwidened = OP_INPUT(0) | OP_INPUT(1),
     .domain = DOMAIN_MICROSOFT},
    {"MultiHeadAttention", multi_head_attention, ROUNDING_SCALED, .domain = DOMAIN_MICROSOFT},
    {"GroupQueryAttention", group_query_attention, ROUNDING_SCALED,
     .unwidened = OP_INPUT(7) | OP_INPUT(8), .domain = DOMAIN_MICROSOFT},
    {0},
};
