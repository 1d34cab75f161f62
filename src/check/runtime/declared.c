#include "check/runtime/declared.h"

#include <string.h>

typedef struct stale_shape {
    const char *why;
    const char *mended; /* for --set-shape */
} stale_shape;

/* The first axis that a symbol was seen on in this sample. */
typedef struct symbol_use {
    const oxp_value *value;
    int64_t size;
} symbol_use;

static bool has_symbol(const oxp_value *value, int axis)
{
    /* In a body a symbol may stand for another size on each trip. */
    return !value->graph->parent && value->type.dims[axis].size < 0 &&
           symbol_is_named(value->type.dims[axis].symbol);
}

static oxp_status bind_symbols(checker *c, const oxp_value *value, const oxp_tensor *tensor)
{
    if (!tensor || tensor->kind != KIND_TENSOR || value->type.rank != tensor->rank)
        return OXP_OK;
    for (int axis = 0; axis < tensor->rank; axis++) {
        str symbol = value->type.dims[axis].symbol;
        if (!has_symbol(value, axis) || map_get(&c->runtime->symbols, symbol))
            continue;
        symbol_use *use;
        OXP_TRY(ARENA_NEW(&use, &c->sample.memory, 1));
        *use = (symbol_use){value, tensor->dims[axis]};
        OXP_TRY(map_put(&c->sample.memory, &c->runtime->symbols, symbol, use));
    }
    return OXP_OK;
}

/* Where the axis's symbol has another size, or NULL. */
static const symbol_use *other_size(const checker *c, const oxp_value *value,
                                    const oxp_tensor *tensor, int axis)
{
    const symbol_use *use = has_symbol(value, axis)
                                ? map_get(&c->runtime->symbols, value->type.dims[axis].symbol)
                                : NULL;
    return use && use->size != tensor->dims[axis] ? use : NULL;
}

static bool axis_is_stale(const checker *c, const oxp_value *value, const oxp_tensor *tensor,
                          int axis)
{
    if (value->type.rank != tensor->rank)
        return true;
    int64_t size = value->type.dims[axis].size;
    return size >= 0 ? size != tensor->dims[axis] : other_size(c, value, tensor, axis) != NULL;
}

static oxp_status describe_stale(stale_shape *out, checker *c, const oxp_value *value,
                                 const oxp_tensor *tensor, int first)
{
    buffer text = {0};
    buffer_printf(&text, "the file declares \"%.*s\" as ", STR_ARG(value->name));
    type_format(&text, &value->type);
    buffer_printf(&text, ", but its shape is %s", SHAPE_OF(tensor));
    const symbol_use *use =
        value->type.rank == tensor->rank ? other_size(c, value, tensor, first) : NULL;
    if (use)
        buffer_printf(&text, ", while %.*s is %lld in \"%.*s\"",
                      STR_ARG(value->type.dims[first].symbol), (long long)use->size,
                      STR_ARG(use->value->name));
    OXP_TRY(finding_text(&out->why, c->found, &text));

    buffer_printf(&text, "%.*s=[", STR_ARG(value->name));
    for (int axis = 0; axis < tensor->rank; axis++) {
        const type_dim *dim =
            axis_is_stale(c, value, tensor, axis) ? NULL : &value->type.dims[axis];
        buffer_puts(&text, axis ? "," : "");
        if (dim && dim->size >= 0)
            buffer_printf(&text, "%lld", (long long)dim->size);
        else if (dim && dim->symbol.size && !memchr(dim->symbol.data, ',', dim->symbol.size) &&
                 !strchr("0123456789-+. ", dim->symbol.data[0]))
            buffer_printf(&text, "%.*s", STR_ARG(dim->symbol));
        else
            buffer_putc(&text, '?');
    }
    buffer_putc(&text, ']');
    return finding_text(&out->mended, c->found, &text);
}

oxp_status declared_shape_review(checker *c, const oxp_value *value, const oxp_tensor *tensor)
{
    runtime_state *state = c->runtime;
    if (tensor->kind != KIND_TENSOR || value->type.rank < 0 || pointer_get(&state->stale, value))
        return OXP_OK;
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; !state->inputs_bound && i < inputs->count; i++)
        OXP_TRY(bind_symbols(c, inputs->items[i], frame_own(&c->sample.inputs, inputs->items[i])));
    state->inputs_bound = true;
    OXP_TRY(bind_symbols(c, value, tensor));
    int axis = 0;
    while (axis < tensor->rank && !axis_is_stale(c, value, tensor, axis))
        axis++;
    if (axis == tensor->rank && value->type.rank == tensor->rank)
        return OXP_OK;
    stale_shape *stale;
    OXP_TRY(ARENA_NEW(&stale, &state->memory, 1));
    OXP_TRY(describe_stale(stale, c, value, tensor, axis));
    OXP_TRY(VEC_PUSH(&state->memory, &state->stale_values, (oxp_value *)value));
    return pointer_put(&state->memory, &state->stale, value, stale);
}

/* A node that reads a wrong shape is the one that goes wrong. Without one, the runtime has planned
 * its memory by the shape, and the fault shows where the tensor is made. */
static oxp_status find_believers(node_list *out, const stale_shape **first, checker *c,
                                 const window *w)
{
    node_list makers = {0};
    for (size_t n = 0; n < w->count; n++) {
        oxp_node *node = w->nodes[n];
        size_t reads = node_read_count(node);
        for (size_t i = 0; i < reads + node->outputs.count; i++) {
            const oxp_value *value = i < reads ? node_read(node, i) : node_output(node, i - reads);
            const stale_shape *stale = value ? pointer_get(&c->runtime->stale, value) : NULL;
            if (!stale)
                continue;
            bool reads_shape = i < reads && node_has_trait(node, TRAIT_READS_SHAPE);
            if (reads_shape)
                OXP_TRY(VEC_PUSH(&c->found->memory, out, node));
            else if (i >= reads && !makers.count)
                OXP_TRY(VEC_PUSH(&c->found->memory, &makers, node));
            *first = reads_shape || !*first ? stale : *first;
        }
    }
    *out = out->count ? *out : makers;
    return OXP_OK;
}

static oxp_status prescribe(checker *c, finding *f)
{
    const value_list *values = &c->runtime->stale_values;
    for (size_t i = 0; i < values->count; i++) {
        const stale_shape *stale = pointer_get(&c->runtime->stale, values->items[i]);
        if (values->items[i]->graph->function)
            continue;
        OXP_TRY(VEC_PUSH(&c->found->memory, &f->remedy.edit, "--set-shape"));
        OXP_TRY(VEC_PUSH(&c->found->memory, &f->remedy.edit, stale->mended));
    }
    buffer text = {0};
    buffer_puts(&text, "correct the declared shapes");
    if (f->remedy.edit.count)
        buffer_printf(&text, ", with `onnxprobe edit --set-shape`: %s", f->remedy.edit.items[1]);
    if (f->remedy.edit.count > 2)
        buffer_printf(&text, " and %zu more, which --json lists", f->remedy.edit.count / 2 - 1);
    return finding_text(&f->fix, c->found, &text);
}

oxp_status declared_shape_blame(bool *blamed, subgraph_run *t, finding *f)
{
    checker *c = t->search->c;
    node_list believers = {0};
    const stale_shape *stale = NULL;
    OXP_TRY(find_believers(&believers, &stale, c, &t->envelope.window));
    bool wrong = true;
    t->request.annotations = false;
    if (stale)
        OXP_TRY(subgraph_run_judge(&wrong, t));
    t->request.annotations = true;
    *blamed = stale && !wrong && !t->failure;
    if (!*blamed)
        return OXP_OK;
    if (believers.count)
        f->nodes = believers;
    f->blame = BLAME_MODEL;
    OXP_TRY(prescribe(c, f));
    return checker_append(c, f, "%s, and the optimiser believes it", stale->why);
}

oxp_status declared_shape_note(checker *c)
{
    const value_list *values = &c->runtime->stale_values;
    if (!values->count || c->found->culprits.count)
        return OXP_OK;
    const stale_shape *stale = pointer_get(&c->runtime->stale, values->items[0]);
    const oxp_node *maker = values->items[0]->producer;
    if (values->count == 1)
        return findings_note(c->found, maker, "%s", stale->why);
    return findings_note(c->found, maker, "%s; so it is with %zu more", stale->why,
                         values->count - 1);
}
