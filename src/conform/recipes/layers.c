/* Products, normalisations, recurrent layers and attention. */
#include "conform/recipe.h"

#include <string.h>

static void add_pair(draft *d, dtype type, const char *pair)
{
    const char *times = strchr(pair, '*');
    add_data(d, type, shape_of(pair), VALUES_ANY);
    add_data(d, type, shape_of(times ? times + 1 : ""), VALUES_ANY);
    make_last_constant(d, choose_is(d, "second fed constant", "constant"));
}

static void matmul(draft *d)
{
    dtype type = choose_type(d, FLOATS " int32 int64 uint8 int8");
    add_pair(d, type,
             choose(d, "shapes 3,4*4,5 2,3,17*17,5 2,3,4*2,4,5 2,1,3,4*3,4,2 4*2,4,5 2,3,4*4 4*4"));
    if (draft_is(d, "MatMulInteger")) {
        set_scalar(d, "a_zero_point", type, choose(d, "a_zero_point - 3"));
        set_scalar(d, "b_zero_point", type, choose(d, "b_zero_point - 2"));
    }
}

static void gemm(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    bool turns_a = vary(d, "transA 1")[0], turns_b = vary(d, "transB 1")[0];
    add_pair(d, type, draft_printf(d, "%s*%s", turns_a ? "4,3" : "3,4", turns_b ? "5,4" : "4,5"));
    const char *bias = choose(d, "C 5 - scalar 3,1 1,5 3,5");
    if (bias[0]) {
        add_weight(d, type, shape_of(bias), VALUES_ANY);
        vary(d, "beta 0.5 0");
    }
}

static void einsum(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    const char *equation = choose(d, "equation bij,bjk->bik bij,bkj->bki ...ij,...jk->...ik "
                                     "bij,bij->b aij,bjk bii->bi ijk->kj kji");
    add_data(d, type, SHAPE(3, 3, 3), VALUES_ANY);
    if (strchr(equation, ','))
        add_data(d, type, SHAPE(3, 3, 3), VALUES_ANY);
    set(d, "equation", equation);
}

static case_shape add_normalised(dtype *type, draft *d, const char *shapes)
{
    *type = choose_type(d, FLOATS);
    /* float16 holds too few digits of a value near 1000. */
    choose_values(d, *type == DT_FLOAT32 && !d->source->grid ? "tiny offset" : "tiny");
    case_shape shape = choose_shape(d, shapes);
    add_data(d, *type, shape, VALUES_ANY);
    return shape;
}

static void normalise_channels(draft *d)
{
    dtype type;
    case_shape shape = add_normalised(&type, d, "shape 1,4,3,5 2,18,3,2 2,4,7 1,4,2,3,2");
    int64_t count = shape.dims[1];
    if (draft_is(d, "GroupNormalization"))
        set(d, "num_groups", choose(d, "num_groups 2 1"));
    for (int i = 0; i < (draft_is(d, "BatchNormalization") ? 4 : 2); i++)
        add_weight(d, type, SHAPE(count), i == 3 ? VALUES_POSITIVE : VALUES_ANY);
}

static void normalise_layer(draft *d)
{
    dtype type;
    case_shape shape = add_normalised(&type, d, "shape 2,3,4 1,2,3,17"), scale = {0};
    const char *axis = vary(d, "axis 1 -2");
    int64_t first = axis[0] ? shape_of(axis).dims[0] : -1;
    for (first += first < 0 ? shape.rank : 0; first >= 0 && first < shape.rank; first++)
        scale.dims[scale.rank++] = shape.dims[first];
    add_weight(d, type, scale, VALUES_ANY);
    if (takes(d, "B") && choose_is(d, "bias yes no", "yes"))
        add_weight(d, type, scale, VALUES_ANY);
}

static void normalise_variance(draft *d)
{
    add_data(d, DT_FLOAT32, SHAPE(2, 3, 4, 3), VALUES_ANY);
    set(d, "axes", choose(d, "axes 0,2,3 2,3 1"));
}

static void normalise_locally(draft *d)
{
    add_data(d, choose_type(d, FLOATS), choose_shape(d, "shape 1,6,2,3 2,17,2,2"), VALUES_ANY);
    set(d, "size", choose(d, "size 3 5 4"));
    set(d, "alpha", "0.5");
}

static void recurrent(draft *d)
{
    const int64_t steps = 4, features = 3, hidden = 5, batch = choose_int(d, "batch 1 2");
    int64_t gates = hidden * (draft_is(d, "LSTM") ? 4 : draft_is(d, "GRU") ? 3 : 1);
    int64_t ways = strcmp(vary(d, "direction reverse bidirectional"), "bidirectional") ? 1 : 2;
    bool batch_first = vary(d, "layout 1")[0];
    set(d, "hidden_size", list_text(d, SHAPE(hidden)));
    add_data(d, DT_FLOAT32,
             batch_first ? SHAPE(batch, steps, features) : SHAPE(steps, batch, features),
             VALUES_ANY);
    add_weight(d, DT_FLOAT32, SHAPE(ways, gates, features), VALUES_WITHIN_ONE);
    add_weight(d, DT_FLOAT32, SHAPE(ways, gates, hidden), VALUES_WITHIN_ONE);
    add_weight(d, DT_FLOAT32, SHAPE(ways, 2 * gates), VALUES_WITHIN_ONE);
    if (choose_whether(d, "sequence_lens"))
        set_list(d, "sequence_lens", DT_INT32, batch == 1 ? "3" : "4,2");
    size_t states = draft_is(d, "LSTM") ? 2 : 1;
    if (choose_whether(d, "initial_state")) {
        if (!d->inputs[4].tensor)
            omit_input(d);
        for (size_t i = 0; i < states; i++)
            add_data(d, DT_FLOAT32,
                     batch_first ? SHAPE(batch, ways, hidden) : SHAPE(ways, batch, hidden),
                     VALUES_WITHIN_ONE);
        if (takes(d, "P") && choose_whether(d, "peepholes"))
            add_weight(d, DT_FLOAT32, SHAPE(ways, 3 * hidden), VALUES_WITHIN_ONE);
    }
    d->output_count += choose_whether(d, "last_state") ? states : 0;
}

static void attention(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    const int64_t heads = 4, queries = 3, size = 4;
    int64_t shared = choose_int(d, "kv_heads 4 2 1"), keys = choose_int(d, "keys 3 5");
    bool packed = choose_int(d, "rank 4 3") == 3;
    add_data(d, type, packed ? SHAPE(2, queries, heads * size) : SHAPE(2, heads, queries, size),
             VALUES_ANY);
    for (int i = 0; i < 2; i++)
        add_data(d, type, packed ? SHAPE(2, keys, shared * size) : SHAPE(2, shared, keys, size),
                 VALUES_ANY);
    if (packed) {
        set(d, "q_num_heads", list_text(d, SHAPE(heads)));
        set(d, "kv_num_heads", list_text(d, SHAPE(shared)));
    }
    const char *mask = choose(d, "attn_mask - added bool");
    if (!mask[0])
        return;
    oxp_tensor *t = add_data(d, mask[0] == 'b' ? DT_BOOL : type, SHAPE(queries, keys), VALUES_ANY);
    for (size_t i = 0; t && t->type == DT_BOOL && i < t->count; i += (size_t)keys)
        t->i[i] = 1; /* no row is wholly masked */
}

static void rotary(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    int64_t pairs = vary(d, "rotary_embedding_dim 4")[0] ? 2 : 4;
    bool packed = vary(d, "num_heads 2")[0], placed = choose_is(d, "position_ids yes no", "yes");
    add_data(d, type, packed ? SHAPE(2, 3, 16) : SHAPE(2, 2, 3, 8), VALUES_ANY);
    for (int i = 0; i < 2; i++)
        add_data(d, type, placed ? SHAPE(6, pairs) : SHAPE(2, 3, pairs), VALUES_WITHIN_ONE);
    if (placed)
        add_between(d, DT_INT64, SHAPE(2, 3), 0, 5);
}

const recipe layer_recipes[] = {
    {"MatMul MatMulInteger", matmul},
    {"Gemm", gemm, {"alpha 0.5"}},
    {"Einsum", einsum},
    {"BatchNormalization InstanceNormalization GroupNormalization",
     normalise_channels,
     {"epsilon 0.1"}},
    {"LayerNormalization RMSNormalization", normalise_layer, {"epsilon 0.1"}},
    {"MeanVarianceNormalization", normalise_variance},
    {"LRN", normalise_locally, {"beta 0.5", "bias 2"}},
    {"RNN GRU LSTM", recurrent, {"clip 0.5", "linear_before_reset 1"}},
    {"Attention", attention, {"is_causal 1", "scale 0.25", "softcap 2"}},
    {"RotaryEmbedding", rotary, {"interleaved 1"}},
    {0},
};
