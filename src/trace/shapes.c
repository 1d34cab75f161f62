#include "trace/shapes.h"
#include "trace/dependence.h"

#define MOST_RUNS 12
#define GENERAL_PROBES 2 /* runs in which every open size changes at once */

/* What one run showed of one value. */
typedef struct sighting {
    bool seen;
    tensor_kind kind;
    dtype type;
    int rank;
    const int64_t *dims;
} sighting;

/* A dimension that an input leaves open; one stands for all that share its symbol. */
typedef struct open_size {
    const oxp_value *input;
    int axis;
    str symbol;
} open_size;

typedef struct survey {
    const walk_options *options;
    const oxp_model *model;
    const value_list *wanted;
    input_options probing; /* keeps the inputs whose sizes cannot change */
    VEC(open_size) open;
    str_map symbols;
    sighting *runs[MOST_RUNS]; /* by value id */
    size_t run_count;
    uint8_t *dependence;
    arena scratch;
} survey;

static oxp_status sight(void *context, const oxp_value *value, const oxp_tensor *t)
{
    survey *s = context;
    int rank = t->kind == KIND_TENSOR ? t->rank : 0;
    const int64_t *dims = arena_copy(&s->scratch, t->dims, (size_t)rank * sizeof *dims);
    s->runs[s->run_count][value->id] =
        (sighting){t->kind != KIND_NONE, t->kind, t->type, rank, dims};
    return dims ? OXP_OK : error_memory();
}

static oxp_status observe(survey *s, const frame *inputs)
{
    const value_list *values = &s->model->graph->inputs;
    OXP_TRY(ARENA_NEW(&s->runs[s->run_count], &s->scratch, s->model->value_count));
    for (size_t i = 0; i < values->count; i++)
        if (frame_get(inputs, values->items[i]))
            OXP_TRY(sight(s, values->items[i], frame_get(inputs, values->items[i])));
    OXP_TRY(walk_values(s->options, s->model, inputs, s->wanted, (tensor_sink){sight, s}));
    s->run_count++;
    return OXP_OK;
}

/* That a model does not run at some size is an answer too. */
static oxp_status probe(survey *s, const input_options *options, size_t sample)
{
    frame inputs = {0};
    oxp_status status = inputs_make(&inputs, NULL, s->model, options, sample);
    if (!status)
        status = observe(s, &inputs);
    frame_clear(&inputs);
    if (error_is(status, OXP_E_CANCELLED) || error_is(status, OXP_E_MEMORY))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status find_open_sizes(survey *s, oxp_tensors *kept, const frame *inputs)
{
    const value_list *values = &s->model->graph->inputs;
    for (size_t i = 0; i < values->count; i++) {
        const oxp_value *input = values->items[i];
        const oxp_tensor *tensor = frame_own(inputs, input);
        if (!tensor || tensor_set_find(kept, input->name))
            continue;
        if (!(s->dependence[input->id] & FROM_OPEN_SIZE) || tensor->kind != KIND_TENSOR) {
            OXP_TRY(tensor_set_add(kept, input->name, tensor));
            continue;
        }
        for (int axis = 0; axis < input->type.rank; axis++) {
            type_dim dim = input->type.dims[axis];
            str symbol = symbol_is_named(dim.symbol) ? dim.symbol : (str){0};
            if (dim.size >= 0 || map_get(&s->symbols, symbol))
                continue;
            OXP_TRY(VEC_PUSH(&s->scratch, &s->open, (open_size){input, axis, symbol}));
            if (symbol.size)
                OXP_TRY(map_put(&s->scratch, &s->symbols, symbol, s));
        }
    }
    return OXP_OK;
}

static int64_t size_in_run(const survey *s, size_t run, const open_size *size)
{
    return s->runs[run][size->input->id].dims[size->axis];
}

/* Whether the runs so far have changed it, and told it from the sizes before it. */
static bool stands_out(const survey *s, size_t index)
{
    const open_size *size = &s->open.items[index];
    for (size_t other = 0; other <= index; other++) {
        bool differs = false;
        for (size_t run = 0; run < s->run_count; run++)
            differs |= size_in_run(s, run, size) !=
                       size_in_run(s, other == index ? 0 : run, &s->open.items[other]);
        if (!differs)
            return false;
    }
    return true;
}

static oxp_status probe_alone(survey *s, const open_size *size)
{
    input_options options = s->probing;
    const value_list *values = &s->model->graph->inputs;
    for (size_t i = 0; i < values->count; i++) {
        const oxp_value *input = values->items[i];
        const sighting *first = &s->runs[0][input->id];
        if (input->initializer || tensor_set_find(options.given, input->name))
            continue;
        input_shape shape = {input->name, first->rank};
        for (int axis = 0; axis < shape.rank; axis++) {
            bool moves = size->symbol.size ? str_equal(input->type.dims[axis].symbol, size->symbol)
                                           : input == size->input && axis == size->axis;
            /* A large size is often an image's side, which must stay a multiple of a stride. */
            shape.dims[axis] = first->dims[axis] + (!moves ? 0 : first->dims[axis] >= 64 ? 64 : 1);
        }
        OXP_TRY(VEC_PUSH(&s->scratch, &options.shapes, shape));
    }
    return probe(s, &options, 1);
}

static oxp_status probe_all(survey *s)
{
    for (size_t sample = 1; s->open.count > 0 && sample <= GENERAL_PROBES; sample++)
        OXP_TRY(probe(s, &s->probing, sample));
    size_t attempts = 1 + GENERAL_PROBES;
    for (size_t i = 0; i < s->open.count && attempts < MOST_RUNS; i++) {
        if (stands_out(s, i))
            continue;
        OXP_TRY(probe_alone(s, &s->open.items[i]));
        attempts++;
    }
    if (s->open.count > 0 && s->run_count == 1)
        monitor_warn(s->options->watcher,
                     "%s runs at no other size that was tried, so the sizes that follow its open "
                     "dimensions are left symbolic",
                     s->model->path);
    return OXP_OK;
}

/* The symbol of the input dimension that the axis equalled in every run. */
static str matching_symbol(const survey *s, const oxp_value *value, int axis)
{
    for (size_t i = 0; i < s->open.count; i++) {
        bool matches = true;
        for (size_t run = 0; run < s->run_count && matches; run++) {
            const sighting *seen = &s->runs[run][value->id];
            matches = !seen->seen || seen->dims[axis] == size_in_run(s, run, &s->open.items[i]);
        }
        if (matches && s->open.items[i].symbol.size)
            return s->open.items[i].symbol;
    }
    return (str){0};
}

static oxp_status settle_axis(type_dim *out, arena *memory, const survey *s, const oxp_value *value,
                              const sighting *first, int axis)
{
    bool varies = false;
    size_t sightings = 0;
    for (size_t run = 0; run < s->run_count; run++) {
        const sighting *seen = &s->runs[run][value->id];
        varies |= seen->seen && seen->dims[axis] != first->dims[axis];
        sightings += seen->seen;
    }
    uint8_t flags = s->dependence[value->id];
    bool unproven = flags & SHAPE_FROM_DATA || (flags & FROM_OPEN_SIZE && sightings == 1);
    type_dim declared = value->type.rank == first->rank ? value->type.dims[axis] : (type_dim){-1};
    /* Where runs cannot decide, the file's word stands as long as they agree with it. */
    *out = (type_dim){first->dims[axis]};
    if (!varies && (!unproven || declared.size == out->size))
        return OXP_OK;
    str follows = matching_symbol(s, value, axis);
    bool proven = !unproven || str_equal(follows, declared.symbol);
    *out = (type_dim){-1, proven ? follows : (str){0}};
    if (out->symbol.size == 0 && symbol_is_named(declared.symbol) &&
        !map_get(&s->symbols, declared.symbol))
        out->symbol = declared.symbol;
    /* Runtimes take two axes of one symbol to be equal, so no new symbol is used twice. */
    if (out->symbol.size == 0)
        out->symbol = str_of(arena_printf(memory, "dim_%zu_%d", value->id, axis));
    return out->symbol.size ? OXP_OK : error_memory();
}

static oxp_status settle_type(const value_type **out, arena *memory, const survey *s,
                              const oxp_value *value)
{
    const sighting *first = NULL;
    bool one_rank = true;
    for (size_t run = 0; run < s->run_count; run++) {
        const sighting *seen = &s->runs[run][value->id];
        first = first || !seen->seen ? first : seen;
        one_rank &= !seen->seen || seen->rank == first->rank;
    }
    /* A container's declaration says more than was recorded of it. */
    if (!first || (first->kind != KIND_TENSOR && value->type.kind == first->kind) ||
        (first->kind != KIND_TENSOR &&
         (first->kind == KIND_MAP || node_is(value->producer, "ZipMap"))))
        return OXP_OK;
    value_type *type;
    OXP_TRY(ARENA_NEW(&type, memory, 1));
    *type = (value_type){
        .kind = first->kind,
        .optional = value->type.optional || node_is(value->producer, "Optional"),
        .dtype = first->type,
        .rank = first->kind == KIND_TENSOR && one_rank ? first->rank : -1,
    };
    OXP_TRY(ARENA_NEW(&type->dims, memory, (size_t)first->rank));
    for (int axis = 0; axis < type->rank; axis++)
        OXP_TRY(settle_axis(&type->dims[axis], memory, s, value, first, axis));
    *out = type->dtype ? type : NULL;
    return OXP_OK;
}

static oxp_status measure(measured_shapes *out, survey *s, oxp_tensors *kept, frame *inputs,
                          const input_options *options)
{
    input_options quiet = *options;
    quiet.watcher = NULL;
    s->probing = (input_options){.given = kept, .seed = options->seed};
    for (size_t i = 0; i < options->ranges.count; i++)
        OXP_TRY(VEC_PUSH(&s->scratch, &s->probing.ranges, options->ranges.items[i]));
    OXP_TRY(dependence_of_values(&s->dependence, &s->scratch, s->model));
    OXP_TRY(inputs_make(inputs, NULL, s->model, &quiet, 0));
    OXP_TRY(observe(s, inputs));
    OXP_TRY(find_open_sizes(s, kept, inputs));
    OXP_TRY(probe_all(s));
    OXP_TRY(ARENA_NEW(&out->types, &out->memory, s->model->value_count));
    for (size_t i = 0; i < s->wanted->count; i++) {
        const oxp_value *value = s->wanted->items[i];
        OXP_TRY(settle_type(&out->types[value->id], &out->memory, s, value));
    }
    return OXP_OK;
}

oxp_status shapes_measure(measured_shapes *out, const walk_options *options, const oxp_model *model,
                          const input_options *inputs, const value_list *wanted)
{
    oxp_tensors *kept;
    OXP_TRY(tensor_set_new(&kept));
    survey s = {.options = options, .model = model, .wanted = wanted};
    frame fed = {0};
    oxp_status status = measure(out, &s, kept, &fed, inputs);
    frame_clear(&fed);
    tensor_set_free(kept);
    arena_free(&s.scratch);
    return status;
}
