#include "trace/trace.h"
#include "inputs/inputs.h"

typedef struct tracer {
    trace_result *out;
    const oxp_model *model;
    trace_sink sink;
    str_map names;   /* that entries have */
    str_map symbols; /* the sizes that the inputs gave them */
} tracer;

static oxp_status bind_symbols(tracer *t, const frame *inputs)
{
    const value_list *values = &t->model->graph->inputs;
    for (size_t i = 0; i < values->count; i++) {
        const value_type *type = &values->items[i]->type;
        oxp_tensor *tensor = frame_get(inputs, values->items[i]);
        if (!tensor || tensor->kind != KIND_TENSOR || tensor->rank != type->rank)
            continue;
        for (int axis = 0; axis < type->rank; axis++)
            if (symbol_is_named(type->dims[axis].symbol))
                OXP_TRY(map_put(&t->out->memory, &t->symbols, type->dims[axis].symbol,
                                &tensor->dims[axis]));
    }
    return OXP_OK;
}

static oxp_status choose_name(str *out, tracer *t, const oxp_value *value)
{
    arena *memory = &t->out->memory;
    buffer name = {0};
    *out = value->name;
    if (value->graph == t->model->graph)
        return OXP_OK;
    /* A function's names are its own, so they always say which call is meant. */
    str holder = node_label(value->graph->parent);
    for (bool taken = value->graph->function != NULL;; taken = false) {
        if (!taken && !map_get(&t->names, *out) && !graph_find_value(t->model->graph, *out))
            break;
        buffer_clear(&name);
        buffer_add(&name, holder.data, holder.size);
        buffer_putc(&name, '/');
        buffer_add(&name, out->data, out->size);
        *out = (str){name.failed ? NULL : arena_copy(memory, name.data, name.size), name.size};
        if (!out->data)
            break;
    }
    buffer_free(&name);
    return out->data ? map_put(memory, &t->names, *out, t) : error_memory();
}

/* The axis that contradicts the declaration, or -1. `bound` is the size of its symbol, if any. */
static int wrong_axis(const int64_t **bound, const tracer *t, const oxp_value *value,
                      const oxp_tensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++) {
        const type_dim *dim = &value->type.dims[axis];
        *bound =
            dim->size >= 0 || value->graph->function ? NULL : map_get(&t->symbols, dim->symbol);
        if (*bound ? **bound != tensor->dims[axis]
                   : dim->size >= 0 && dim->size != tensor->dims[axis])
            return axis;
    }
    return -1;
}

static oxp_status judge_declaration(const char **out, tracer *t, const oxp_value *value,
                                    const oxp_tensor *tensor)
{
    const value_type *type = &value->type;
    const int64_t *bound = NULL;
    bool plain = type->kind == KIND_TENSOR && tensor->kind == KIND_TENSOR;
    bool wrong_type = type->dtype && tensor->type && tensor->kind != KIND_NONE &&
                      (type->dtype != tensor->type || type->kind != tensor->kind);
    bool wrong_rank = plain && type->rank >= 0 && type->rank != tensor->rank;
    int axis = plain && type->rank == tensor->rank ? wrong_axis(&bound, t, value, tensor) : -1;
    if (!wrong_type && !wrong_rank && axis < 0)
        return OXP_OK;
    buffer text = {0};
    buffer_puts(&text, "declared ");
    type_format(&text, type);
    if (axis >= 0 && bound)
        buffer_printf(&text, " with %.*s=%lld", STR_ARG(type->dims[axis].symbol),
                      (long long)*bound);
    if (tensor->kind == KIND_TENSOR)
        buffer_printf(&text, ", but it is %s%s", dtype_name(tensor->type), SHAPE_OF(tensor));
    else
        buffer_printf(&text, ", but it is a %s of %s",
                      tensor->kind == KIND_MAP ? "map" : "sequence", dtype_name(tensor->type));
    *out = text.failed ? NULL : arena_copy(&t->out->memory, text.data, text.size);
    buffer_free(&text);
    return *out ? OXP_OK : error_memory();
}

static oxp_status record(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    tracer *t = context;
    arena *memory = &t->out->memory;
    trace_entry entry = {.value = value, .summary = tensor_summarise(tensor)};
    entry.summary.dims =
        arena_copy(memory, tensor->dims, (size_t)MAX(entry.summary.rank, 0) * sizeof(int64_t));
    if (!entry.summary.dims)
        return error_memory();
    OXP_TRY(choose_name(&entry.name, t, value));
    OXP_TRY(judge_declaration(&entry.wrong, t, value, tensor));
    OXP_TRY(VEC_PUSH(memory, &t->out->entries, entry));
    return t->sink.take ? t->sink.take(t->sink.context, &entry, tensor) : OXP_OK;
}

oxp_status trace_values(trace_result *out, const walk_options *options, const oxp_model *model,
                        const frame *inputs, const value_list *wanted, trace_sink sink)
{
    tracer t = {.out = out, .model = model, .sink = sink};
    OXP_TRY(bind_symbols(&t, inputs));
    OXP_TRY(walk_values(options, model, inputs, wanted, (tensor_sink){record, &t}));
    out->not_executed = wanted->count - out->entries.count;
    return OXP_OK;
}
