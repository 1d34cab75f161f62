/* The standard's attention operators, and rotary position embedding in both its spellings. */
#include "sim/support/attention.h"
#include "sim/support/netop.h"

static oxp_status read_softmax_type(attention *a, const op_call *call, dtype fallback)
{
    a->softmax_type = dtype_from_number(node_int(call->node, "softmax_precision", fallback));
    if (!dtype_is_float(a->softmax_type))
        return op_invalid("softmax_precision names no floating type");
    return OXP_OK;
}

/* A cache that is kept outside the operator ends with the queries' own keys. */
static oxp_status read_unpadded_lengths(attention *a, const oxp_tensor *lengths)
{
    OXP_TRY(check_count(lengths, "nonpad_kv_seqlen", a->q.batch));
    for (int64_t b = 0; lengths && b < a->q.batch; b++) {
        int64_t length = lengths->i[b];
        if (length < 0 || length > a->k.length)
            return op_invalid("nonpad_kv_seqlen holds %lld, and there are %lld keys",
                              (long long)length, (long long)a->k.length);
        a->ranges[b] = (key_range){length - a->q.length, 0, length};
    }
    return OXP_OK;
}

static oxp_status read_settings(attention *a, const op_call *call)
{
    int64_t mode = node_int(call->node, "qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3)
        return op_invalid("qk_matmul_output_mode is %lld, not 0 to 3", (long long)mode);
    a->shown = op_wants(call, 3) ? STAGE_PRODUCT + mode : STAGE_NONE;
    a->scale = node_float(call->node, "scale", a->scale);
    a->softcap = node_float(call->node, "softcap", 0);
    /* Mode 1 meant "after the mask" until the text of opsets 23 and 24 was changed to "after the
     * cap". Without a cap that is mode 0, so whoever asks for it has the first text in mind. */
    if (a->shown == STAGE_CAPPED && !(a->softcap > 0) && call->opset < 25) {
        a->shown = STAGE_MASKED;
        a->also_allowed = STAGE_CAPPED;
    }
    a->left = node_int(call->node, "left_window_size", -1);
    a->right = node_int(call->node, "right_window_size", -1);
    if (a->left < -1 || a->right < -1)
        return op_invalid("a window's size must be -1 or more");
    if (node_int(call->node, "is_causal", 0))
        a->right = 0;
    return read_softmax_type(a, call, a->type);
}

static oxp_status standard_attention(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FFFnffi", 4}));
    const oxp_tensor *q = op_input(call, 0), *k = op_input(call, 1), *v = op_input(call, 2);
    const oxp_tensor *mask = op_input(call, 3), *past_key = op_input(call, 4);
    if (!past_key != !op_input(call, 5) || (past_key && op_input(call, 6)))
        return op_invalid("past_key and past_value go together, and not with nonpad_kv_seqlen");

    attention a = {0};
    int64_t kv_heads = node_int(call->node, "kv_num_heads", 0);
    OXP_TRY(heads_read(&a.q, call, q, node_int(call->node, "q_num_heads", 0), "Q"));
    OXP_TRY(heads_read(&a.k, call, k, kv_heads, "K"));
    OXP_TRY(heads_read(&a.v, call, v, kv_heads, "V"));
    OXP_TRY(heads_after_past(&a.k, call, past_key));
    OXP_TRY(heads_after_past(&a.v, call, op_input(call, 5)));

    OXP_TRY(attention_start(&a, call, q->type, past_key ? past_key->dims[2] : 0));
    OXP_TRY(read_settings(&a, call));
    OXP_TRY(read_unpadded_lengths(&a, op_input(call, 6)));
    OXP_TRY(attention_mask(&a.masks[0], &a, mask, mask && mask->type == DT_BOOL));
    /* Short masks are padded from opset 24; before, a single column can only mean broadcasting. */
    a.masks[0].repeats = mask && a.masks[0].width == 1 && (call->opset < 24 || mask->rank == 0);

    OXP_TRY(heads_output(call, 1, k->type, 4, &a.k));
    OXP_TRY(heads_output(call, 2, v->type, 4, &a.v));
    return attention_run(call, &a, q->rank);
}

static const oxp_graph *graph_attribute(const op_call *call, const char *name)
{
    const oxp_attr *attr = node_typed_attr(call->node, name, ATTR_GRAPH);
    return attr && attr->count ? attr->graphs[0] : NULL;
}

static oxp_status flex_attention(op_call *call)
{
    OXP_TRY(
        check_signature(call, (signature){"FFF", 1, "prob_mod scale score_mod softmax_precision"}));
    dtype type = op_input(call, 0)->type;
    attention a = {0};
    OXP_TRY(heads_of(&a.q, op_input(call, 0), "Q"));
    OXP_TRY(heads_of(&a.k, op_input(call, 1), "K"));
    OXP_TRY(heads_of(&a.v, op_input(call, 2), "V"));
    OXP_TRY(attention_start(&a, call, type, 0));
    OXP_TRY(read_softmax_type(&a, call, type == DT_FLOAT64 ? DT_FLOAT64 : DT_FLOAT32));
    a.scale = node_float(call->node, "scale", a.scale);
    a.score_graph = graph_attribute(call, "score_mod");
    a.probability_graph = graph_attribute(call, "prob_mod");
    return attention_run(call, &a, 4);
}

/* Each token's row of the caches: `positions` where it has them all or one line of them, and
 * otherwise counting up from `positions[0]`, or through the batch if there is none. */
static oxp_status token_rows(rotation *r, op_call *call, const heads *x,
                             const oxp_tensor *positions)
{
    size_t count = heads_elements(x) ? x->batch * x->length : 0;
    bool offset = positions && positions->count == 1 && positions->rank < 2;
    const oxp_tensor *shaped = positions ? positions : r->cos;
    if (!offset) {
        int64_t batch = shaped->rank > 0 && shaped->dims[0] == 1 ? 1 : x->batch;
        OXP_TRY(check_shape(shaped, positions ? "position_ids" : "cos_cache", positions ? 2 : 3,
                            (int64_t[]){batch, x->length, -1}));
    }
    int64_t *rows;
    OXP_TRY(ARENA_NEW(&rows, call->scratch, count));
    for (size_t token = 0; token < count; token++) {
        size_t at = offset || shaped->dims[0] == 1 ? token % x->length : token;
        if (offset)
            rows[token] = MIN(positions->i[0], (int64_t)MAX_ELEMENTS) + (int64_t)at;
        else
            rows[token] = positions ? positions->i[at] : (int64_t)at;
    }
    r->rows = rows;
    return OXP_OK;
}

static oxp_status rotate(op_call *call, int64_t head_count, size_t cos_slot, size_t position_slot)
{
    const oxp_tensor *x = op_input(call, 0);
    heads h;
    OXP_TRY(heads_read(&h, call, x, head_count, "the input"));
    rotation r = {op_input(call, cos_slot), op_input(call, cos_slot + 1),
                  .size = node_int(call->node, "rotary_embedding_dim", 0),
                  .interleaved = node_int(call->node, "interleaved", 0) != 0};
    r.size = r.size ? r.size : h.size;
    OXP_TRY(token_rows(&r, call, &h, op_input(call, position_slot)));
    OXP_TRY(heads_rotate(&h, call, &r));
    return heads_output(call, 0, x->type, x->rank, &h);
}

static oxp_status rotary_embedding(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FFFi", 1}));
    return rotate(call, node_int(call->node, "num_heads", 0), 1, 3);
}

/* Without num_heads, the caches give the size of a head. */
static oxp_status microsoft_rotary_embedding(op_call *call)
{
    const char *attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale";
    OXP_TRY(check_signature(call, (signature){"FIFF", 1, attributes}));
    if (node_float(call->node, "scale", 1) != 1)
        return op_unsupported("a scale other than 1 is not implemented");
    const oxp_tensor *x = op_input(call, 0), *cos = op_input(call, 2);
    OXP_TRY(CHECK_SHAPE(cos, "cos_cache", -1, -1));
    int64_t head_count = node_int(call->node, "num_heads", 0);
    if (x->rank == 3 && cos->dims[1] > 0 && !node_int(call->node, "rotary_embedding_dim", 0))
        head_count = x->dims[2] / (2 * cos->dims[1]);
    return rotate(call, head_count, 2, 1);
}

const op_def attention_ops[] = {
    {"Attention", standard_attention, ROUNDING_SCALED},
    {"FlexAttention", flex_attention, ROUNDING_SCALED, .domain = "ai.onnx.preview"},
    {"RotaryEmbedding", rotary_embedding, ROUNDING_SCALED, .unwidened = OP_INPUT(1) | OP_INPUT(2)},
    {"RotaryEmbedding", microsoft_rotary_embedding, ROUNDING_SCALED,
     .unwidened = OP_INPUT(2) | OP_INPUT(3), .domain = DOMAIN_MICROSOFT},
    {0},
};
