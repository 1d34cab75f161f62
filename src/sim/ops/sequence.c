/* Sequences and optionals. */
#include "sim/support/pieces.h"

static const oxp_tensor *const *items_of(const oxp_tensor *sequence)
{
    return (const oxp_tensor *const *)sequence->items;
}

static oxp_status sequence_input(const oxp_tensor **out, const op_call *call)
{
    *out = op_input(call, 0);
    return require_kind(*out, KIND_SEQUENCE, "the first input");
}

/* A position in [-count, last], counted from the front. When omitted, it is `last`. */
static oxp_status position_input(size_t *out, const op_call *call, size_t slot, int64_t count,
                                 int64_t last)
{
    if (op_input(call, slot))
        OXP_TRY(require_kind(op_input(call, slot), KIND_TENSOR, "the position"));
    int64_t position;
    OXP_TRY(op_scalar_int(&position, call, slot, last));
    if (position < -count || position > last)
        return op_invalid("position %lld is outside a sequence of %lld items", (long long)position,
                          (long long)count);
    *out = (size_t)(position < 0 ? position + count : position);
    return OXP_OK;
}

static oxp_status scalar_output(op_call *call, dtype type, int64_t value)
{
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, type, 0, NULL));
    y->i[0] = value;
    return OXP_OK;
}

static oxp_status sequence_empty(op_call *call)
{
    dtype type = dtype_from_number(node_int(call->node, "dtype", DT_FLOAT32));
    if (type == DT_UNKNOWN)
        return op_invalid("dtype is not an element type");
    return pieces_to_sequence(call, 0, type, NULL, 0);
}

static oxp_status sequence_construct(op_call *call)
{
    const oxp_tensor **items;
    OXP_TRY(ARENA_NEW(&items, call->scratch, call->input_count));
    for (size_t n = 0; n < call->input_count; n++)
        items[n] = op_input(call, n);
    return pieces_to_sequence(call, 0, DT_UNKNOWN, items, call->input_count);
}

static oxp_status sequence_length(op_call *call)
{
    const oxp_tensor *sequence;
    OXP_TRY(sequence_input(&sequence, call));
    return scalar_output(call, DT_INT64, (int64_t)sequence->count);
}

static oxp_status sequence_at(op_call *call)
{
    const oxp_tensor *sequence;
    OXP_TRY(sequence_input(&sequence, call));
    size_t at;
    OXP_TRY(position_input(&at, call, 1, (int64_t)sequence->count, (int64_t)sequence->count - 1));
    return op_forward(call, 0, sequence->items[at]);
}

static oxp_status sequence_insert(op_call *call)
{
    const oxp_tensor *sequence, *item = op_input(call, 1);
    OXP_TRY(sequence_input(&sequence, call));
    OXP_TRY(require_kind(item, KIND_TENSOR, "what is inserted"));
    size_t at, count = sequence->count;
    OXP_TRY(position_input(&at, call, 2, (int64_t)count, (int64_t)count));

    const oxp_tensor **items;
    OXP_TRY(ARENA_NEW(&items, call->scratch, count + 1));
    for (size_t n = 0; n <= count; n++)
        items[n] = n == at ? item : sequence->items[n - (n > at)];
    return pieces_to_sequence(call, 0, item->type, items, count + 1);
}

static oxp_status sequence_erase(op_call *call)
{
    const oxp_tensor *sequence;
    OXP_TRY(sequence_input(&sequence, call));
    size_t at, count = sequence->count;
    OXP_TRY(position_input(&at, call, 1, (int64_t)count, (int64_t)count - 1));

    const oxp_tensor **items;
    OXP_TRY(ARENA_NEW(&items, call->scratch, count));
    for (size_t n = 0; n + 1 < count; n++)
        items[n] = sequence->items[n + (n >= at)];
    return pieces_to_sequence(call, 0, sequence->type, items, count - 1);
}

static oxp_status concat_from_sequence(op_call *call)
{
    const oxp_tensor *sequence;
    OXP_TRY(sequence_input(&sequence, call));
    if (sequence->count == 0)
        return op_invalid("the sequence is empty, so the result has no shape");
    return pieces_join(call, 0, items_of(sequence), sequence->count,
                       node_int(call->node, "axis", 0), node_int(call->node, "new_axis", 0) != 0);
}

static oxp_status require_split_covers(const oxp_tensor *split, int64_t size)
{
    int64_t left = size;
    for (size_t n = 0; n < split->count && left >= 0; n++)
        left = split->i[n] < 0 ? -1 : left - split->i[n];
    if (left != 0)
        return op_invalid("the lengths in split must not be negative, and must add up to %lld",
                          (long long)size);
    return OXP_OK;
}

static oxp_status split_to_sequence(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *split = op_input(call, 1);
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", 0, x->rank));
    int64_t size = x->dims[axis], chunk = split && split->rank == 0 ? split->i[0] : 1;
    bool listed = split && split->rank > 0;
    bool keep_axis = split || node_int(call->node, "keepdims", 1);
    if (listed)
        OXP_TRY(require_split_covers(split, size));
    if (chunk <= 0)
        return op_invalid("split must be positive, but is %lld", (long long)chunk);

    size_t count = listed ? split->count : (size_t)(size / chunk + (size % chunk != 0));
    if (count > (size_t)MAX_LOOP_TRIPS)
        return op_unsupported("a sequence of %zu items is too long", count);
    const oxp_tensor **items;
    OXP_TRY(ARENA_NEW(&items, call->scratch, count));
    int64_t first = 0;
    for (size_t n = 0; n < count; n++) {
        int64_t length = listed ? split->i[n] : MIN(chunk, size - first);
        oxp_tensor *piece;
        OXP_TRY(piece_of(&piece, call->cache, x, axis, first, length, keep_axis));
        OXP_TRY(op_keep(call, piece));
        items[n] = piece;
        first += length;
    }
    return pieces_to_sequence(call, 0, x->type, items, count);
}

static oxp_status optional(op_call *call)
{
    if (op_input(call, 0))
        return op_forward(call, 0, op_input(call, 0));
    const oxp_attr *type = node_typed_attr(call->node, "type", ATTR_TYPE);
    if (!type || type->count == 0)
        return op_invalid("it needs an input or the attribute type");
    oxp_tensor *none;
    OXP_TRY(tensor_container(&none, KIND_NONE, type->types[0].dtype, NULL, 0));
    OXP_TRY(op_keep(call, none));
    return op_forward(call, 0, none);
}

static bool has_element(const oxp_tensor *value)
{
    return value && value->kind != KIND_NONE;
}

static oxp_status optional_has_element(op_call *call)
{
    return scalar_output(call, DT_BOOL, has_element(op_input(call, 0)));
}

static oxp_status optional_get_element(op_call *call)
{
    if (!has_element(op_input(call, 0)))
        return op_invalid("the optional is empty");
    return op_forward(call, 0, op_input(call, 0));
}

#define MOVES_ANYTHING ROUNDING_EXACT, OP_STRINGS | OP_CONTAINERS

const op_def sequence_ops[] = {
    {"SequenceEmpty", sequence_empty, ROUNDING_EXACT},
    {"SequenceConstruct", sequence_construct, ROUNDING_EXACT, OP_STRINGS, OP_ALL_INPUTS},
    {"SequenceLength", sequence_length, MOVES_ANYTHING, OP_INPUT(0)},
    {"SequenceAt", sequence_at, MOVES_ANYTHING, OP_INPUT(0)},
    {"SequenceInsert", sequence_insert, MOVES_ANYTHING, OP_INPUT(0) | OP_INPUT(1)},
    {"SequenceErase", sequence_erase, MOVES_ANYTHING, OP_INPUT(0)},
    {"ConcatFromSequence", concat_from_sequence, MOVES_ANYTHING, OP_INPUT(0)},
    {"SplitToSequence", split_to_sequence, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0)},
    {"Optional", optional, MOVES_ANYTHING, OP_ALL_INPUTS},
    {"OptionalHasElement", optional_has_element, MOVES_ANYTHING, OP_ALL_INPUTS},
    {"OptionalGetElement", optional_get_element, MOVES_ANYTHING, OP_ALL_INPUTS},
    {0},
};
