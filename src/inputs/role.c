#include "inputs/role.h"
#include "model/traits.h"
#include <math.h>
#include <string.h>

#define MOST_VISITED 4096 /* values followed from one input */
#define SAMPLE_RATE 16000
#define ADDITIVE_MASK_FLOOR (-10000)

/* A value that holds the input's elements, each with `offset` added. */
typedef struct lead {
    const oxp_value *value;
    double offset;
} lead;

typedef struct search {
    const input_job *job;
    const input_slot *slot;
    input_role *role;
    VEC(lead) leads;
    str_map seen;
    bool added; /* it is added to something that is not a constant */
    arena memory;
} search;

typedef struct known_shape {
    int rank; /* -1 when unknown */
    int64_t dims[MAX_RANK];
} known_shape;

static bool read_shape(known_shape *out, const input_job *job, const oxp_value *value)
{
    const oxp_tensor *constant = value_constant(value);
    const input_slot *slot = map_get(&job->by_name, value->name);
    if (slot && (slot->value != value || (constant && !slot->given)))
        slot = NULL;
    out->rank = slot ? slot->rank : constant ? constant->rank : MIN(value->type.rank, MAX_RANK);
    bool whole = out->rank >= 0;
    for (int axis = 0; axis < out->rank; axis++) {
        out->dims[axis] = slot       ? slot->dims[axis]
                          : constant ? constant->dims[axis]
                                     : value->type.dims[axis].size;
        whole &= out->dims[axis] >= 0;
    }
    return whole;
}

/* Inside a function, the value that its caller passes. */
static const oxp_value *passed_value(const oxp_value *value)
{
    const oxp_node *caller = value->graph ? value->graph->parent : NULL;
    if (!caller || caller->body != value->graph)
        return NULL;
    for (size_t i = 0; i < value->graph->inputs.count; i++)
        if (value->graph->inputs.items[i] == value)
            return node_input(caller, i);
    return NULL;
}

/* Goes back through nodes whose result is no smaller than their first input. */
static known_shape shape_behind(const input_job *job, const oxp_value *value)
{
    known_shape best = {.rank = -1}, shape;
    for (int hops = 0; value && hops < 16; hops++) {
        if (read_shape(&shape, job, value))
            return best.rank < 0 || best.rank == shape.rank ? shape : best;
        if (best.rank < 0)
            best = shape;
        const oxp_node *node = value->producer;
        if (!node)
            value = passed_value(value);
        else if (node_among(node, "Identity Cast DequantizeLinear ms:DequantizeLinear "
                                  "QuantizeLinear Relu Tanh Sigmoid "
                                  "Neg Abs Exp Softmax LogSoftmax Dropout LayerNormalization "
                                  "BatchNormalization Add Sub Mul Div"))
            value = node_input(node, 0);
        else
            break;
    }
    return best;
}

/* 1 where it is not known, since every table has a first row. */
static double extent(const search *s, const oxp_node *node, size_t input, int64_t axis)
{
    known_shape shape = shape_behind(s->job, node_input(node, input));
    if (axis < 0)
        axis += shape.rank;
    return axis >= 0 && axis < shape.rank ? (double)MAX(shape.dims[axis], 1) : 1;
}

static double smallest_extent(const search *s, const oxp_node *node)
{
    int64_t first = MIN(MAX(node_int(node, "batch_dims", 0), 0), MAX_RANK);
    int64_t depth = s->slot->rank > 0 ? s->slot->dims[s->slot->rank - 1] : 1;
    double smallest = extent(s, node, 0, first);
    for (int64_t axis = 1; axis < MIN(depth, MAX_RANK); axis++)
        smallest = fmin(smallest, extent(s, node, 0, first + axis));
    return smallest;
}

static bool scalar_input(double *out, const oxp_node *node, size_t input)
{
    const oxp_value *value = node_input(node, input);
    const oxp_tensor *t = value ? value_constant(value) : NULL;
    if (!t || t->kind != KIND_TENSOR || t->count != 1)
        return false;
    *out = tensor_double_at(t, 0);
    return isfinite(*out);
}

/* Uses that agree narrow the interval; of the others, the later role wins. */
static void claim(search *s, role_kind kind, double low, double high)
{
    input_role *role = s->role;
    bool both_indices = kind >= USE_INDEX && kind <= USE_DISTINCT_INDEX &&
                        role->kind >= USE_INDEX && role->kind <= USE_DISTINCT_INDEX;
    if (kind == role->kind || both_indices) {
        role->low = fmax(role->low, low);
        role->high = fmax(role->low, fmin(role->high, high));
    } else if (kind > role->kind) {
        role->low = low;
        role->high = fmax(low, high);
    }
    role->kind = MAX(role->kind, kind);
}

static void claim_index(search *s, role_kind kind, double rows, double offset)
{
    claim(s, kind, fmax(0, -offset), rows - 1 - offset);
}

static void note_index(search *s, const oxp_node *node, size_t slot, double offset)
{
    double depth;
    if (slot == 1 && node_among(node, "Gather GatherElements"))
        claim_index(s, USE_INDEX, extent(s, node, 0, node_int(node, "axis", 0)), offset);
    else if (slot == 1 && node_among(node, "ms:GatherBlockQuantized"))
        claim_index(s, USE_INDEX, extent(s, node, 0, node_int(node, "gather_axis", 0)), offset);
    else if (slot == 1 && node_among(node, "Scatter ScatterElements"))
        claim_index(s, USE_DISTINCT_INDEX, extent(s, node, 0, node_int(node, "axis", 0)), offset);
    else if (slot == 1 && node_among(node, "GatherND"))
        claim_index(s, USE_INDEX, smallest_extent(s, node), offset);
    else if (slot == 1 && node_among(node, "ScatterND"))
        claim_index(s, USE_DISTINCT_INDEX, smallest_extent(s, node), offset);
    else if (slot == 1 && node_among(node, "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"))
        claim_index(s, USE_INDEX, extent(s, node, 0, 1), offset);
    else if (slot == 1 && node_among(node, "ml:ArrayFeatureExtractor"))
        claim_index(s, USE_INDEX, extent(s, node, 0, -1), offset);
    else if (slot == 2 && node_among(node, "RoiAlign"))
        claim_index(s, USE_INDEX, extent(s, node, 0, 0), offset);
    else if (slot == 0 && node_among(node, "OneHot"))
        claim_index(s, USE_INDEX, scalar_input(&depth, node, 1) ? depth : 1, offset);
    else if (node_among(node, "ms:EmbedLayerNormalization") && (slot < 2 || slot == 8))
        claim_index(s, USE_INDEX, extent(s, node, slot == 0 ? 2 : slot == 1 ? 4 : 3, 0), offset);
    else if (node_among(node, "RotaryEmbedding ms:RotaryEmbedding") &&
             slot == (node->domain.size ? 1 : 3))
        claim_index(s, USE_INDEX, extent(s, node, 2, 0), offset);
    else if (slot == 4 && node_among(node, "LSTM GRU RNN"))
        claim(s, USE_LENGTHS, 1, extent(s, node, 0, node_int(node, "layout", 0)));
    else if (slot == 1 && node_among(node, "ReverseSequence"))
        claim(s, USE_LENGTHS, 1, extent(s, node, 0, node_int(node, "time_axis", 0)));
}

/* Operands that only some values make sense for. */
static const struct operand_rule {
    const char *ops;
    size_t slot;
    role_kind kind;
    double low, high;
} operand_rules[] = {
    {"Log Sqrt Reciprocal ReduceLogSum", 0, USE_INTERVAL, 0.25, 4},
    {"Acos Asin Atanh", 0, USE_INTERVAL, -0.95, 0.95},
    {"Acosh", 0, USE_INTERVAL, 1.05, 4},
    {"Bernoulli", 0, USE_INTERVAL, 0, 1},
    {"Div Mod", 1, USE_INTERVAL, 0.5, 4},
    {"Pow BitShift", 1, USE_INTERVAL, 1, 3},
    {"BatchNormalization", 4, USE_INTERVAL, 0.5, 2},
    {"QuantizeLinear DequantizeLinear ms:QuantizeLinear ms:DequantizeLinear", 1, USE_INTERVAL, 0.01,
     0.05},
    {"GridSample ms:GridSample", 1, USE_INTERVAL, -1.1, 1.1},
    {"Clip", 1, USE_INTERVAL, -1, -0.5},
    {"Clip", 2, USE_INTERVAL, 0.5, 1},
    {"Dropout", 1, USE_INTERVAL, 0.1, 0.5},
    {"Dropout", 2, USE_LISTED, 0, 0},
    {"ConstantOfShape Loop", 0, USE_INTERVAL, 2, 4},
    {"Loop", 1, USE_LISTED, 1, 1},
    {"Tile", 1, USE_INTERVAL, 1, 2},
    {"Pad", 1, USE_INTERVAL, 0, 2},
    {"Pad", 3, USE_COUNTING, 0, MAX_RANK},
    {"CenterCropPad", 1, USE_INTERVAL, 4, 12},
    {"DFT", 2, USE_LISTED, 1, 1},
    {"MaxUnpool", 1, USE_COUNTING, 0, INFINITY},
    {"TensorScatter", 2, USE_LISTED, 0, 0},
    {"OneHot", 1, USE_INTERVAL, 2, 8},
    {"Range", 0, USE_LISTED, 0, 0},
    {"Range", 1, USE_INTERVAL, 4, 8},
    {"Range", 2, USE_LISTED, 1, 1},
    {"Slice", 1, USE_LISTED, 0, 0},
    {"Slice", 2, USE_INTERVAL, 2, 8},
    {"Slice", 3, USE_COUNTING, 0, MAX_RANK},
    {"Slice", 4, USE_LISTED, 1, 1},
    {"SequenceAt SequenceErase", 1, USE_LISTED, 0, 0},
    {"Squeeze Unsqueeze CumSum CumProd ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd "
     "ReduceL1 "
     "ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare",
     1, USE_COUNTING, 0, MAX_RANK},
    {"NonMaxSuppression", 2, USE_INTERVAL, 4, 8},
    {"NonMaxSuppression", 3, USE_INTERVAL, 0.4, 0.6},
    {"NonMaxSuppression", 4, USE_INTERVAL, 0, 0.2},
};

static void note_operand(search *s, const oxp_node *node, size_t slot, double offset)
{
    for (size_t i = 0; i < COUNT_OF(operand_rules); i++) {
        const struct operand_rule *rule = &operand_rules[i];
        if (rule->slot == slot && node_among(node, rule->ops))
            claim(s, rule->kind, rule->low - offset, rule->high - offset);
    }
    double exponent;
    if (slot == 0 && node_is(node, "Pow") &&
        !(scalar_input(&exponent, node, 1) && exponent == floor(exponent)))
        claim(s, USE_INTERVAL, 0.25 - offset, 4 - offset);
    if (slot == 1 && node_is(node, "TopK"))
        claim(s, USE_LISTED, fmin(3, extent(s, node, 0, node_int(node, "axis", -1))), INFINITY);
}

/* An input that is a whole shape: the declared one of the result, or one that cannot fail. */
static void note_shape(search *s, const oxp_node *node, size_t slot)
{
    bool reshape = slot == 1 && node_is(node, "Reshape");
    bool resize = slot >= 1 && node_among(node, "Resize Upsample");
    bool scales = resize && slot == (node->opset < 11 || node_is(node, "Upsample") ? 1 : 2);
    bool is_shape =
        reshape || scales || (resize && slot == 3) || (slot == 1 && node_is(node, "Expand"));
    if (!is_shape || !node_output(node, 0))
        return;
    int64_t count = s->slot->rank == 1 ? s->slot->dims[0] : 0;
    known_shape result, data = shape_behind(s->job, node_input(node, 0));
    bool declared = read_shape(&result, s->job, node_output(node, 0)) && result.rank == count;
    if (node_input(node, slot) != s->slot->value || count > MAX_RANK) {
        claim(s, USE_INTERVAL, 1, reshape ? 1 : resize && !scales ? 32 : 2);
        return;
    }
    claim(s, USE_LISTED, 1, 1);
    s->role->listed_count = (size_t)count;
    for (int axis = 0; axis < count; axis++) {
        double size = data.rank == count ? (double)MAX(data.dims[axis], 1) : 1;
        double growth = resize && (axis >= 2 || count <= 2) ? 2 : 1;
        if (declared)
            s->role->listed[axis] = (double)result.dims[axis] / (scales ? size : 1);
        else if (reshape)
            s->role->listed[axis] = axis == count - 1 ? -1 : axis == 0 ? extent(s, node, 0, 0) : 1;
        else
            s->role->listed[axis] = scales ? growth : growth * size;
    }
}

/* The sizes of a split must add up to the axis. */
static void note_split(search *s, const oxp_node *node, size_t slot)
{
    int64_t count = s->slot->rank == 1 ? s->slot->dims[0] : 0;
    if (slot != 1 || !node_among(node, "Split SplitToSequence") || count < 1 || count > MAX_RANK)
        return;
    double whole = extent(s, node, 0, node_int(node, "axis", 0)),
           each = floor(whole / (double)count);
    claim(s, USE_LISTED, each, each);
    s->role->listed[0] = whole - each * (double)(count - 1);
    s->role->listed_count = 1;
}

static void note_mask(search *s, const oxp_node *node, size_t slot)
{
    double minuend;
    bool integer = dtype_is_integer(s->slot->type->dtype);
    bool to_bool = node_is(node, "Cast") && node_int(node, "to", 0) == DT_BOOL;
    bool inverted =
        slot == 1 && node_is(node, "Sub") && scalar_input(&minuend, node, 0) && minuend == 1;
    bool attended = (slot == 7 && node_among(node, "ms:EmbedLayerNormalization")) ||
                    (slot == 3 && node_among(node, "Attention ms:Attention") && integer);
    if (attended || (integer && s->slot->rank >= 2 && (to_bool || inverted)))
        claim(s, USE_MASK, 0, 1);
}

static void note_vocabulary(search *s, const oxp_node *node)
{
    static const char *const names[] = {
        "keys_strings", "cats_strings", "pool_strings",      "classes_strings",  "keys_int64s",
        "cats_int64s",  "pool_int64s",  "string_vocabulary", "int64_vocabulary",
    };
    attr_type type = s->slot->value->type.dtype == DT_STRING ? ATTR_STRINGS : ATTR_INTS;
    for (size_t i = 0; i < COUNT_OF(names) && !s->role->vocabulary; i++) {
        const oxp_attr *attr = node_typed_attr(node, names[i], type);
        if (attr && attr->count > 0)
            s->role->vocabulary = attr;
    }
}

static oxp_status follow(search *s, const oxp_value *value, double offset)
{
    if (!value || s->leads.count >= MOST_VISITED)
        return OXP_OK;
    str key = {(const char *)&value->id, sizeof value->id};
    if (map_get(&s->seen, key))
        return OXP_OK;
    OXP_TRY(map_put(&s->memory, &s->seen, key, s));
    return VEC_PUSH(&s->memory, &s->leads, (lead){value, offset});
}

static oxp_status follow_into(search *s, const oxp_graph *body, size_t slot, double offset)
{
    return slot < body->inputs.count ? follow(s, body->inputs.items[slot], offset) : OXP_OK;
}

/* Goes on through the nodes that move elements without changing them, or only shift them. */
static oxp_status follow_through(search *s, const oxp_node *node, size_t slot, double offset)
{
    const oxp_attr *body = node_typed_attr(node, "body", ATTR_GRAPH);
    if (node->body || (body && body->count > 0))
        return follow_into(s, node->body ? node->body : body->graphs[0], slot, offset);
    double shift;
    if (node_is(node, "Add") || (node_is(node, "Sub") && slot == 0)) {
        if (slot < 2 && scalar_input(&shift, node, 1 - slot))
            return follow(s, node_output(node, 0),
                          offset + (node_is(node, "Add") ? shift : -shift));
        s->added = true;
    }
    bool moves = node_is(node, "Concat") || (node_is(node, "Where") && slot > 0) ||
                 (slot == 0 && node_among(node, "Identity Cast CastLike Reshape Flatten Squeeze "
                                                "Unsqueeze Transpose Slice Split Expand Tile Pad "
                                                "Gather GatherElements GatherND Compress"));
    for (size_t i = 0; moves && i < node->outputs.count; i++)
        OXP_TRY(follow(s, node->outputs.items[i], offset));
    return OXP_OK;
}

static oxp_status follow_uses(search *s)
{
    OXP_TRY(follow(s, s->slot->value, 0));
    for (size_t next = 0; next < s->leads.count; next++) {
        lead at = s->leads.items[next];
        for (size_t i = 0; i < at.value->uses.count; i++) {
            value_use use = at.value->uses.items[i];
            if (node_input(use.node, use.slot) != at.value)
                continue;
            note_index(s, use.node, use.slot, at.offset);
            note_operand(s, use.node, use.slot, at.offset);
            note_shape(s, use.node, use.slot);
            note_split(s, use.node, use.slot);
            note_mask(s, use.node, use.slot);
            note_vocabulary(s, use.node);
            OXP_TRY(follow_through(s, use.node, use.slot, at.offset));
        }
    }
    return OXP_OK;
}

static void read_integer_name(search *s, str name)
{
    const input_job *job = s->job;
    input_role *role = s->role;
    bool indexes = role->kind == USE_INDEX;
    double last_row = indexes ? role->high : INFINITY;
    if (name_has_word(name, "segment") ||
        (name_has_word(name, "type") && name_has_word(name, "token ids")))
        claim(s, USE_TOKEN_TYPES, 0, fmin(last_row, 1));
    else if (name_has_word(name, "position positions") && role->kind <= USE_INDEX)
        claim(s, USE_COUNTING, (double)job->past_length, last_row);
    else if (role->kind > USE_MASK)
        return;
    else if (name_has_word(name, "sr samplerate rate"))
        claim(s, USE_LISTED, SAMPLE_RATE, SAMPLE_RATE);
    else if (name_has_word(name, "length lengths len lens seqlen seqlens") &&
             job->sequence_length > 0)
        claim(s, USE_LENGTHS, 1,
              (double)(name_has_word(name, "past") ? job->past_length : job->sequence_length));
    else if (name_has_word(name, "ids id tokens token labels label index indices"))
        claim(s, USE_INTERVAL, 0, 9);
    else if (name_has_word(name, "timestep timesteps"))
        claim(s, USE_INTERVAL, 1, 999);
}

static void read_name(search *s)
{
    str name = s->slot->value->name;
    dtype type = s->slot->type->dtype;
    input_role *role = s->role;
    bool few = s->slot->rank == 0 || (s->slot->rank <= 2 && s->slot->dims[s->slot->rank - 1] <= 4);
    if (name_has_word(name, "mask masks") && s->slot->rank > 0 && role->kind <= USE_INDEX) {
        role->kind = USE_MASK;
        /* PyTorch's padding masks are true where a token is left out. */
        role->dropped = name_has_word(name, "padding pad");
        role->kept = !role->dropped;
        if (s->added && dtype_is_float(type) && name_has_word(name, "attention attn causal")) {
            role->kept = 0;
            role->dropped = ADDITIVE_MASK_FLOOR;
        }
    } else if (type == DT_BOOL && name_has_word(name, "cache")) {
        claim(s, USE_LISTED, s->job->past_length > 0, 1);
    } else if (few && s->job->image_side > 0 && role->kind <= USE_INTERVAL &&
               name_has_word(name, "shape size sizes")) {
        claim(s, USE_LISTED, (double)s->job->image_side, INFINITY);
    } else if (dtype_is_integer(type)) {
        read_integer_name(s, name);
    } else if (few && role->kind == USE_DATA &&
               name_has_word(name, "scale scales speed temperature")) {
        claim(s, USE_INTERVAL, 0.75, 1.25);
    }
}

oxp_status input_role_of(input_role *out, const input_job *job, const input_slot *slot)
{
    *out = (input_role){.kind = USE_DATA, .kept = 1};
    search s = {.job = job, .slot = slot, .role = out};
    oxp_status status = follow_uses(&s);
    if (!status && slot->rank >= 0)
        read_name(&s);
    arena_free(&s.memory);
    return status;
}
