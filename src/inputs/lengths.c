/* The lengths that a graph holds as constants: windows, and tables with a row for each position. */
#include "inputs/variations.h"

#include "inputs/names.h"
#include "model/traits.h"
#include "model/window.h"
#include <math.h>
#include <stdlib.h>

/* The usual draws are this long already; past the longest, a constant stands for "no end". */
#define SHORTEST 16
#define LONGEST (1 << 20)

typedef struct length_search {
    variation_list *out;
    size_t first;
    bool *positional; /* by value id: it is made of sizes, positions and constants alone */
    arena *memory;
    /* For cuts only: the tensors of a run, and the axes that the present Slice may cut. */
    const frame *values;
    unsigned cut_axes;
} length_search;

static bool is_positional(const length_search *s, const oxp_value *value)
{
    return value && s->positional[value->id];
}

static oxp_status add_length(const length_search *s, const oxp_node *node, double size,
                             const oxp_tensor *table)
{
    if (!(size >= SHORTEST && size <= LONGEST) || size != floor(size))
        return OXP_OK;
    /* Whether a window counts its own position differs, so two more are past it either way. */
    int64_t length = (int64_t)size + (table ? 0 : 2);
    for (size_t i = s->first; i < s->out->count; i++)
        if (s->out->items[i].length == length && s->out->items[i].table == table)
            return OXP_OK;
    const char *why = arena_printf(s->memory,
                                   table ? "a sequence that fills the table of %lld positions"
                                         : "a sequence longer than %lld",
                                   (long long)size);
    OXP_TRY(why ? OXP_OK : error_memory());
    return VEC_PUSH(s->memory, s->out,
                    (input_variation){why, VARY_LENGTH, .padding = PADDING_NONE, .length = length,
                                      .holder = node, .table = table, .cut_axes = s->cut_axes});
}

static const oxp_tensor *constant_at(const oxp_node *node, size_t slot)
{
    const oxp_value *value = node_input(node, slot);
    while (value && node_among(value->producer, "Identity Cast Unsqueeze Neg DequantizeLinear"))
        value = node_input(value->producer, 0);
    const oxp_tensor *t = value ? value_constant(value) : NULL;
    return t && t->kind == KIND_TENSOR ? t : NULL;
}

static oxp_status add_table(const length_search *s, const oxp_node *node)
{
    bool rotary = node_among(node, "RotaryEmbedding ms:RotaryEmbedding");
    size_t slot = rotary                                           ? 2
                  : node_among(node, "ms:GroupQueryAttention")     ? 7
                  : node_among(node, "ms:EmbedLayerNormalization") ? 3
                                                                   : 0;
    bool gathers = node_is(node, "Gather") && is_positional(s, node_input(node, 1));
    bool slices = node_is(node, "Slice") && is_positional(s, node_input(node, 2));
    const oxp_tensor *table = slot || gathers || slices ? constant_at(node, slot) : NULL;
    if (!table || !table->rank)
        return OXP_OK;
    const oxp_tensor *axes = slices ? constant_at(node, 3) : NULL;
    int64_t axis = axes && axes->count ? tensor_int_at(axes, 0)
                   : gathers           ? node_int(node, "axis", 0)
                                       : 0;
    axis += axis < 0 ? table->rank : 0;
    return axis >= 0 && axis < table->rank ? add_length(s, node, (double)table->dims[axis], table)
                                           : OXP_OK;
}

static oxp_status look_at(void *context, oxp_node *node)
{
    length_search *s = context;
    bool any = false, all = true;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        any |= is_positional(s, input);
        all &= !input || is_positional(s, input) || constant_at(node, i);
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i])
            s->positional[node->outputs.items[i]->id] =
                (any && all) || node_has_trait(node, TRAIT_READS_SHAPE);
    for (size_t i = 0; node->body && i < node->body->inputs.count; i++)
        s->positional[node->body->inputs.items[i]->id] = is_positional(s, node_input(node, i));

    bool bounds =
        any &&
        node_among(node,
                   "Less LessOrEqual Greater GreaterOrEqual Min Max Clip Add Sub Mod Trilu Slice");
    for (size_t i = 0; bounds && i < node->inputs.count; i++) {
        const oxp_tensor *t = constant_at(node, i);
        if (t && t->count == 1 && dtype_is_integer(t->type))
            OXP_TRY(add_length(s, node, fabs(tensor_double_at(t, 0)), NULL));
    }
    OXP_TRY(add_length(s, node, (double)node_int(node, "local_window_size", 0), NULL));
    return add_table(s, node);
}

static int by_length(const void *a, const void *b)
{
    const input_variation *x = a, *y = b;
    if (x->length != y->length)
        return x->length < y->length ? -1 : 1;
    return (x->holder->id > y->holder->id) - (x->holder->id < y->holder->id);
}

oxp_status variations_of_lengths(variation_list *out, arena *memory, const oxp_model *model)
{
    length_search s = {out, out->count, .memory = memory};
    OXP_TRY(ARENA_NEW(&s.positional, memory, model->value_count));
    for (size_t i = 0; i < model->graph->inputs.count; i++) {
        const oxp_value *input = model->graph->inputs.items[i];
        s.positional[input->id] = dtype_is_integer(input->type.dtype) &&
                                  name_has_word(input->name, "position positions mask");
    }
    OXP_TRY(graph_walk(model->graph, look_at, &s));
    if (out->count > s.first)
        qsort(out->items + s.first, out->count - s.first, sizeof *out->items, by_length);
    return OXP_OK;
}

/* As bits: the free axes of the inputs that have this size. */
static unsigned free_axes_of_size(const length_search *s, const oxp_model *model, int64_t size)
{
    unsigned axes = 0;
    for (size_t i = 0; i < model->graph->inputs.count; i++) {
        const oxp_value *input = model->graph->inputs.items[i];
        const oxp_tensor *t = frame_get(s->values, input);
        for (int axis = 0; t && t->rank == input->type.rank && axis < t->rank; axis++)
            axes |= (unsigned)(input->type.dims[axis].size < 0 && t->dims[axis] == size) << axis;
    }
    return axes;
}

static oxp_status look_for_cut(void *context, oxp_node *node)
{
    length_search *s = context;
    const oxp_tensor *x = node_is(node, "Slice") ? frame_get(s->values, node_input(node, 0)) : NULL;
    const oxp_tensor *axes = x ? constant_at(node, 3) : NULL;
    for (size_t slot = 1; x && slot <= 2 && (axes || !node_input(node, 3)); slot++) {
        const oxp_tensor *bounds = constant_at(node, slot);
        for (size_t i = 0; bounds && i < bounds->count && (!axes || i < axes->count); i++) {
            int64_t axis = axes ? tensor_int_at(axes, i) : (int64_t)i;
            axis += axis < 0 ? x->rank : 0;
            double bound = fabs(tensor_double_at(bounds, i));
            if (axis < 0 || axis >= x->rank || bound < (double)x->dims[axis])
                continue;
            s->cut_axes = free_axes_of_size(s, node->graph->model, x->dims[axis]);
            OXP_TRY(s->cut_axes ? add_length(s, node, bound, NULL) : OXP_OK);
        }
    }
    return OXP_OK;
}

oxp_status variations_of_cuts(variation_list *out, arena *memory, const oxp_model *model,
                              const frame *values)
{
    length_search s = {out, out->count, .memory = memory, .values = values};
    return graph_walk(model->graph, look_for_cut, &s);
}
