/* Operators that run a subgraph: If, Loop, Scan and SequenceMap. */
#include "sim/support/pieces.h"

#include <string.h>

/* Repeated runs of a subgraph. Some outputs are carried over to the next trip's inputs, and the
 * rest are gathered. It holds a reference to each tensor in it. */
typedef struct trips {
    op_call *call;
    const oxp_graph *body;
    size_t first_carried; /* the input that output 0 feeds */
    size_t carried;
    oxp_tensor **inputs, **outputs;
    VEC(oxp_tensor *) *gathered; /* a list for each output after the carried ones */
    size_t gathered_count;
} trips;

static oxp_status graph_attribute(const oxp_graph **out, const op_call *call, const char *name,
                                  size_t inputs, size_t outputs)
{
    const oxp_attr *attr = node_typed_attr(call->node, name, ATTR_GRAPH);
    if (!attr || attr->count == 0)
        return op_invalid("the graph %s is missing", name);
    const oxp_graph *graph = attr->graphs[0];
    /* Before IR version 4 a graph lists its initializers among its inputs. */
    size_t fed = graph->inputs.count;
    while (fed > inputs && graph->inputs.items[fed - 1] &&
           graph->inputs.items[fed - 1]->initializer)
        fed--;
    if (fed != inputs || graph->outputs.count != outputs)
        return op_invalid("%s has %zu inputs and %zu outputs, but the node needs %zu and %zu", name,
                          fed, graph->outputs.count, inputs, outputs);
    *out = graph;
    return OXP_OK;
}

static void set_input(trips *t, size_t slot, oxp_tensor *owned)
{
    tensor_unref(t->inputs[slot]);
    t->inputs[slot] = owned;
}

/* Whatever it returns, trips_end follows. */
static oxp_status trips_begin(trips *t, const char *graph, size_t inputs, size_t outputs)
{
    const oxp_graph *body;
    OXP_TRY(graph_attribute(&body, t->call, graph, inputs, outputs));
    if (outputs < t->carried)
        return op_invalid("it has fewer outputs than carried values");
    OXP_TRY(ARENA_NEW(&t->inputs, t->call->scratch, body->inputs.count));
    OXP_TRY(ARENA_NEW(&t->outputs, t->call->scratch, outputs));
    OXP_TRY(ARENA_NEW(&t->gathered, t->call->scratch, outputs - t->carried));
    t->body = body;
    t->gathered_count = outputs - t->carried;
    for (size_t n = inputs; n < body->inputs.count; n++)
        set_input(t, n, tensor_ref(body->inputs.items[n]->initializer));
    return OXP_OK;
}

static void trips_end(trips *t)
{
    for (size_t n = 0; t->body && n < t->body->inputs.count; n++)
        tensor_unref(t->inputs[n]);
    for (size_t k = 0; k < t->gathered_count; k++)
        for (size_t n = 0; n < t->gathered[k].count; n++)
            tensor_unref(t->gathered[k].items[n]);
}

static oxp_status trips_run_one(trips *t)
{
    OXP_TRY(op_tick(t->call));
    OXP_TRY(op_run_graph(t->outputs, t->call, t->body, (const oxp_tensor *const *)t->inputs));
    for (size_t n = 0; n < t->carried; n++)
        set_input(t, t->first_carried + n, t->outputs[n]);

    oxp_status status = OXP_OK;
    for (size_t k = 0; k < t->gathered_count; k++) {
        oxp_tensor *piece = t->outputs[t->carried + k];
        if (!status)
            status = VEC_PUSH(t->call->scratch, &t->gathered[k], piece);
        if (status)
            tensor_unref(piece);
    }
    return status;
}

static const oxp_tensor *const *gathered_pieces(const trips *t, size_t k)
{
    return (const oxp_tensor *const *)t->gathered[k].items;
}

static value_type declared_piece(const trips *t, size_t k, size_t slot)
{
    const oxp_value *inside = t->body->outputs.items[t->carried + k];
    const oxp_value *outside = node_output(t->call->node, slot);
    value_type type = inside ? inside->type : (value_type){.rank = -1};
    if (type.dtype == DT_UNKNOWN && outside)
        type.dtype = outside->type.dtype;
    return type;
}

/* With no trip made, only the declarations tell what the pieces would have been like. */
static oxp_status stack_nothing(const trips *t, size_t k, size_t slot, int64_t axis)
{
    value_type piece = declared_piece(t, k, slot);
    if (piece.dtype == DT_UNKNOWN || piece.rank >= MAX_RANK)
        return op_unsupported("the body never ran, and does not declare the type of output %zu",
                              t->carried + k);
    int rank = MAX(piece.rank, 0) + 1, along = 0;
    bool known = piece.rank >= 0;
    if (known)
        OXP_TRY(op_resolve_axis(&along, axis, rank));
    int64_t dims[MAX_RANK];
    for (int d = 0; d < rank; d++) {
        int64_t size = d == along ? 0 : piece.dims[d - (d > along)].size;
        known = known && size >= 0;
        dims[d] = MAX(size, 0);
    }
    oxp_tensor *empty;
    OXP_TRY(op_output(&empty, t->call, slot, piece.dtype, rank, dims));
    /* The range is empty: any shape will do that holds no element. */
    if (!known)
        op_allow(t->call, (leeway){slot, 0, SIZE_MAX, 1, 0,
                                   "the body never ran, so the empty result has no set shape"});
    return OXP_OK;
}

static oxp_status stack_gathered(const trips *t, size_t k, size_t slot, int64_t axis)
{
    if (!op_wants(t->call, slot))
        return OXP_OK;
    if (t->gathered[k].count == 0)
        return stack_nothing(t, k, slot, axis);
    return error_context(
        pieces_join(t->call, slot, gathered_pieces(t, k), t->gathered[k].count, axis, true),
        "output %zu", slot);
}

static oxp_status one_element(int64_t *out, const oxp_tensor *t, const char *what)
{
    OXP_TRY(require_kind(t, KIND_TENSOR, what));
    if (t->count != 1 || !dtype_is_integer(t->type))
        return op_invalid("%s must be a single boolean or integer, but is %s %s", what,
                          dtype_name(t->type), SHAPE_OF(t));
    *out = tensor_int_at(t, 0);
    return OXP_OK;
}

static oxp_status run_if(trips *t)
{
    op_call *call = t->call;
    int64_t condition;
    OXP_TRY(one_element(&condition, op_input(call, 0), "the condition"));
    OXP_TRY(trips_begin(t, condition ? "then_branch" : "else_branch", 0, call->output_count));
    OXP_TRY(trips_run_one(t));
    for (size_t k = 0; k < call->output_count; k++)
        OXP_TRY(op_forward(call, k, t->gathered[k].items[0]));
    return OXP_OK;
}

/* Exporters declare the counter and the condition as scalars or as vectors of one element. */
static oxp_status set_scalar_input(trips *t, size_t slot, dtype type, int64_t value)
{
    const oxp_value *declared = t->body->inputs.items[slot];
    oxp_tensor *scalar;
    OXP_TRY(tensor_new(&scalar, NULL, type, FORM_WIDE, declared && declared->type.rank == 1,
                       (int64_t[]){1}));
    scalar->i[0] = value;
    set_input(t, slot, scalar);
    return OXP_OK;
}

static oxp_status carry_in(trips *t, size_t body_slot, size_t node_slot)
{
    if (!op_input(t->call, node_slot))
        return op_invalid("input %zu is missing", node_slot);
    set_input(t, body_slot, tensor_ref(op_input(t->call, node_slot)));
    return OXP_OK;
}

static oxp_status run_loop(trips *t)
{
    op_call *call = t->call;
    const oxp_tensor *limit_input = op_input(call, 0), *condition_input = op_input(call, 1);
    int64_t limit = INT64_MAX, going = true;
    if (limit_input)
        OXP_TRY(one_element(&limit, limit_input, "the trip count"));
    if (condition_input)
        OXP_TRY(one_element(&going, condition_input, "the condition"));
    /* A trip count alone makes a plain for loop. With neither, only the body can end it. */
    bool body_decides = condition_input || !limit_input;

    size_t states = MAX(call->input_count, 2) - 2;
    t->first_carried = 1;
    t->carried = 1 + states;
    OXP_TRY(trips_begin(t, "body", 2 + states, 1 + call->output_count));
    OXP_TRY(set_scalar_input(t, 1, DT_BOOL, going));
    for (size_t n = 0; n < states; n++)
        OXP_TRY(carry_in(t, 2 + n, 2 + n));

    for (int64_t trip = 0; trip < limit && going; trip++) {
        if (trip == MAX_LOOP_TRIPS || (!body_decides && limit > MAX_LOOP_TRIPS))
            return op_unsupported("the loop makes more than %lld trips", (long long)MAX_LOOP_TRIPS);
        OXP_TRY(set_scalar_input(t, 0, DT_INT64, trip));
        OXP_TRY(trips_run_one(t));
        if (body_decides)
            OXP_TRY(one_element(&going, t->inputs[1], "the body's condition"));
    }
    for (size_t n = 0; n < states; n++)
        OXP_TRY(op_forward(call, n, t->inputs[2 + n]));
    for (size_t k = 0; k < t->gathered_count; k++)
        OXP_TRY(stack_gathered(t, k, states + k, 0));
    return OXP_OK;
}

/* An entry for each of `count` inputs or outputs; zeros when the attribute is not given. */
static oxp_status list_attribute(const int64_t **out, op_call *call, const char *name, size_t count)
{
    const oxp_attr *attr = node_typed_attr(call->node, name, ATTR_INTS);
    if (attr && attr->count && attr->count != count)
        return op_invalid("%s has %zu entries, but needs %zu", name, attr->count, count);
    if (attr && attr->count) {
        *out = attr->ints;
        return OXP_OK;
    }
    return ARENA_NEW(out, call->scratch, count);
}

typedef struct scanned_input {
    const oxp_tensor *tensor;
    int axis;
    bool reversed;
} scanned_input;

typedef struct scan_plan {
    size_t states, count;
    scanned_input *inputs;
    int64_t length;
} scan_plan;

/* The node's inputs from `first` on are the states and then what is scanned. */
static oxp_status scan_begin(scan_plan *plan, trips *t, size_t first)
{
    op_call *call = t->call;
    size_t given = MAX(call->input_count, first) - first;
    int64_t scanned = node_int(call->node, "num_scan_inputs", 0);
    if (scanned < 1 || (uint64_t)scanned > given)
        return op_invalid("num_scan_inputs is %lld, but must be from 1 to %zu", (long long)scanned,
                          given);
    *plan = (scan_plan){.states = given - (size_t)scanned, .count = (size_t)scanned};
    t->carried = plan->states;
    OXP_TRY(trips_begin(t, "body", given, call->output_count));
    for (size_t n = 0; n < given; n++)
        OXP_TRY(require_kind(op_input(call, first + n), KIND_TENSOR, "each input"));

    bool batched = call->opset < 9;
    const int64_t *axes, *directions;
    OXP_TRY(list_attribute(&axes, call, "scan_input_axes", plan->count));
    OXP_TRY(list_attribute(&directions, call, batched ? "directions" : "scan_input_directions",
                           plan->count));
    OXP_TRY(ARENA_NEW(&plan->inputs, call->scratch, plan->count));
    for (size_t n = 0; n < plan->count; n++) {
        scanned_input *input = &plan->inputs[n];
        input->tensor = op_input(call, first + plan->states + n);
        input->reversed = directions[n] != 0;
        OXP_TRY(op_resolve_axis(&input->axis, batched ? 1 : axes[n], input->tensor->rank));
        int64_t length = input->tensor->dims[input->axis];
        if (n > 0 && length != plan->length)
            return op_invalid("scan input %zu has %lld steps, but the first has %lld", n,
                              (long long)length, (long long)plan->length);
        plan->length = length;
    }
    if (plan->length > MAX_LOOP_TRIPS)
        return op_unsupported("the scan makes more than %lld trips", (long long)MAX_LOOP_TRIPS);
    return OXP_OK;
}

static oxp_status set_sliced_input(trips *t, size_t slot, const oxp_tensor *whole, int axis,
                                   int64_t at)
{
    oxp_tensor *slice;
    OXP_TRY(piece_of(&slice, t->call->cache, whole, axis, at, 1, false));
    set_input(t, slot, slice);
    return OXP_OK;
}

static oxp_status scan_steps(trips *t, const scan_plan *plan)
{
    for (int64_t step = 0; step < plan->length; step++) {
        for (size_t n = 0; n < plan->count; n++) {
            const scanned_input *input = &plan->inputs[n];
            OXP_TRY(set_sliced_input(t, plan->states + n, input->tensor, input->axis,
                                     input->reversed ? plan->length - 1 - step : step));
        }
        OXP_TRY(trips_run_one(t));
    }
    return OXP_OK;
}

static void reverse_pieces(oxp_tensor **pieces, size_t count)
{
    for (size_t n = 0; n < count / 2; n++) {
        oxp_tensor *early = pieces[n];
        pieces[n] = pieces[count - 1 - n];
        pieces[count - 1 - n] = early;
    }
}

static oxp_status run_scan(trips *t)
{
    op_call *call = t->call;
    scan_plan plan;
    OXP_TRY(scan_begin(&plan, t, 0));
    const int64_t *axes, *directions;
    OXP_TRY(list_attribute(&axes, call, "scan_output_axes", t->gathered_count));
    OXP_TRY(list_attribute(&directions, call, "scan_output_directions", t->gathered_count));
    for (size_t n = 0; n < plan.states; n++)
        OXP_TRY(carry_in(t, n, n));
    OXP_TRY(scan_steps(t, &plan));

    for (size_t n = 0; n < plan.states; n++)
        OXP_TRY(op_forward(call, n, t->inputs[n]));
    for (size_t k = 0; k < t->gathered_count; k++) {
        if (directions[k])
            reverse_pieces(t->gathered[k].items, t->gathered[k].count);
        OXP_TRY(stack_gathered(t, k, plan.states + k, axes[k]));
    }
    return OXP_OK;
}

/* Opset 8 scans each entry of a batch alone, for a length of its own. */
static oxp_status scan_batch_entry(trips *t, const scan_plan *whole, int64_t entry, int64_t length)
{
    op_call *call = t->call;
    scan_plan plan = {whole->states, whole->count, NULL, length};
    OXP_TRY(ARENA_NEW(&plan.inputs, call->scratch, plan.count));
    for (size_t n = 0; n < plan.states; n++)
        OXP_TRY(set_sliced_input(t, n, op_input(call, 1 + n), 0, entry));
    for (size_t n = 0; n < plan.count; n++) {
        oxp_tensor *steps;
        OXP_TRY(piece_of(&steps, call->cache, whole->inputs[n].tensor, 0, entry, 1, false));
        OXP_TRY(op_keep(call, steps));
        plan.inputs[n] = (scanned_input){steps, 0, whole->inputs[n].reversed};
    }
    return scan_steps(t, &plan);
}

/* [batch, longest, ...], with zeros after the end of each entry. */
static oxp_status pad_gathered(const trips *t, size_t k, const int64_t *lengths, int64_t batch,
                               int64_t longest)
{
    const oxp_tensor *const *pieces = gathered_pieces(t, k);
    size_t slot = t->carried + k;
    if (t->gathered[k].count == 0)
        return op_unsupported("the body never ran, so output %zu has no shape", slot);
    OXP_TRY(require_kind(pieces[0], KIND_TENSOR, "each scan output"));
    int64_t dims[MAX_RANK + 2] = {batch, longest};
    memcpy(dims + 2, pieces[0]->dims, (size_t)pieces[0]->rank * sizeof *dims);
    oxp_tensor *y;
    OXP_TRY(op_output(&y, t->call, slot, pieces[0]->type, pieces[0]->rank + 2, dims));
    if (y->count == 0)
        return OXP_OK;
    memset(y->data, 0, tensor_bytes(y));

    size_t run = pieces[0]->count, element = dtype_wide_size(y->type), next = 0;
    for (int64_t entry = 0; entry < batch; entry++) {
        for (int64_t step = 0; step < lengths[entry]; step++) {
            const oxp_tensor *piece = pieces[next++];
            if (piece->kind != KIND_TENSOR || piece->type != y->type ||
                !shape_equal(piece, pieces[0]))
                return op_invalid("output %zu changes its type or shape between steps", slot);
            size_t first = (size_t)(entry * longest + step) * run;
            tensor_read((char *)y->data + first * element, piece, 0, run);
        }
    }
    return OXP_OK;
}

static oxp_status batch_lengths(int64_t **out, op_call *call, int64_t batch, int64_t longest)
{
    for (size_t n = 1; n < call->input_count; n++)
        if (op_input(call, n)->rank < 1 || op_input(call, n)->dims[0] != batch)
            return op_invalid("input %zu has shape %s, but the batch size is %lld", n,
                              SHAPE_OF(op_input(call, n)), (long long)batch);
    if (batch == 0 || batch > MAX_LOOP_TRIPS / MAX(longest, 1))
        return op_unsupported("a batch of %lld sequences cannot be scanned", (long long)batch);
    const oxp_tensor *given = op_input(call, 0);
    if (given && (given->kind != KIND_TENSOR || given->count != (size_t)batch))
        return op_invalid("sequence_lens needs %lld values", (long long)batch);

    OXP_TRY(ARENA_NEW(out, call->scratch, (size_t)batch));
    for (size_t entry = 0; entry < (size_t)batch; entry++) {
        int64_t length = given ? tensor_int_at(given, entry) : longest;
        if (length < 0 || length > longest)
            return op_invalid("sequence_lens holds %lld, but the sequences have %lld steps",
                              (long long)length, (long long)longest);
        (*out)[entry] = length;
    }
    return OXP_OK;
}

static oxp_status run_batched_scan(trips *t)
{
    op_call *call = t->call;
    scan_plan plan;
    OXP_TRY(scan_begin(&plan, t, 1));
    int64_t batch = plan.inputs[0].tensor->dims[0], *lengths;
    OXP_TRY(batch_lengths(&lengths, call, batch, plan.length));

    size_t entries = (size_t)batch;
    const oxp_tensor **finals;
    OXP_TRY(ARENA_NEW(&finals, call->scratch, plan.states * entries));
    for (size_t entry = 0; entry < entries; entry++) {
        OXP_TRY(scan_batch_entry(t, &plan, (int64_t)entry, lengths[entry]));
        for (size_t n = 0; n < plan.states; n++) {
            OXP_TRY(op_keep(call, tensor_ref(t->inputs[n])));
            finals[n * entries + entry] = t->inputs[n];
        }
    }
    for (size_t n = 0; n < plan.states; n++)
        OXP_TRY(pieces_join(call, n, finals + n * entries, entries, 0, true));
    for (size_t k = 0; k < t->gathered_count; k++)
        OXP_TRY(pad_gathered(t, k, lengths, batch, plan.length));
    return OXP_OK;
}

static oxp_status run_sequence_map(trips *t)
{
    op_call *call = t->call;
    OXP_TRY(require_kind(op_input(call, 0), KIND_SEQUENCE, "the first input"));
    OXP_TRY(trips_begin(t, "body", call->input_count, call->output_count));
    size_t count = op_input(call, 0)->count;
    for (size_t n = 0; n < call->input_count; n++) {
        OXP_TRY(carry_in(t, n, n));
        if (t->inputs[n]->kind == KIND_SEQUENCE && t->inputs[n]->count != count)
            return op_invalid("input %zu has %zu items, but the first has %zu", n,
                              t->inputs[n]->count, count);
    }
    for (size_t item = 0; item < count; item++) {
        for (size_t n = 0; n < call->input_count; n++)
            if (op_input(call, n)->kind == KIND_SEQUENCE)
                set_input(t, n, tensor_ref(op_input(call, n)->items[item]));
        OXP_TRY(trips_run_one(t));
    }
    for (size_t k = 0; k < call->output_count; k++)
        OXP_TRY(pieces_to_sequence(call, k, declared_piece(t, k, k).dtype, gathered_pieces(t, k),
                                   count));
    return OXP_OK;
}

static oxp_status with_trips(op_call *call, oxp_status (*run)(trips *))
{
    trips t = {.call = call};
    oxp_status status = run(&t);
    trips_end(&t);
    return status;
}

static oxp_status branch(op_call *call)
{
    return with_trips(call, run_if);
}

static oxp_status loop(op_call *call)
{
    return with_trips(call, run_loop);
}

static oxp_status scan(op_call *call)
{
    return with_trips(call, call->opset < 9 ? run_batched_scan : run_scan);
}

static oxp_status sequence_map(op_call *call)
{
    return with_trips(call, run_sequence_map);
}

const op_def control_ops[] = {
    {"If", branch, ROUNDING_EXACT},
    {"Loop", loop, ROUNDING_EXACT, OP_STRINGS | OP_CONTAINERS, OP_ALL_INPUTS},
    {"Scan", scan, ROUNDING_EXACT, OP_STRINGS, OP_ALL_INPUTS},
    {"SequenceMap", sequence_map, ROUNDING_EXACT, OP_STRINGS | OP_CONTAINERS, OP_ALL_INPUTS},
    {0},
};
