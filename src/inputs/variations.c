#include "inputs/variations.h"

#include "model/traits.h"

enum {
    MOST_SETTINGS = 4, /* of one switch */
    MOST_SWITCHES = 8,
    MOST_HOPS = 4, /* from a switch to what compares it */
};

static const input_variation fixed[] = {
    /* 3 is no size that a frozen batch of 1 or 2 broadcasts to unnoticed. */
    {"a batch of 3, and other sizes", VARY_SIZES, .batch = 3, .other_sizes = 1},
    {"padding on the left", VARY_MASK, .padding = PADDING_LEFT},
    {"padding on the right", VARY_MASK, .padding = PADDING_RIGHT},
    {"no padding", VARY_MASK, .padding = PADDING_NONE},
    {"a row that is all padding", VARY_MASK, .padding = PADDING_WHOLE, .batch = 2},
    {"a row of zeros", VARY_ZEROS},
    /* Eight standard deviations pass the bounds of the usual activations; 100 is pixels that were
     * not scaled. */
    {"8 times the amplitude", VARY_AMPLITUDE, .amplitude = 8},
    {"100 times the amplitude", VARY_AMPLITUDE, .amplitude = 100},
};

typedef struct switch_search {
    variation_list *out;
    arena *memory;
    const oxp_value *input;
    double usual;
    size_t first; /* of its settings in `out` */
} switch_search;

static oxp_status add_setting(const switch_search *s, double setting)
{
    bool known = setting == s->usual || s->out->count - s->first >= MOST_SETTINGS;
    for (size_t i = s->first; i < s->out->count; i++)
        known |= s->out->items[i].setting == setting;
    if (known)
        return OXP_OK;
    const char *why =
        s->input->type.dtype == DT_BOOL
            ? arena_printf(s->memory, "\"%.*s\" set to %s", STR_ARG(s->input->name),
                           setting ? "true" : "false")
            : arena_printf(s->memory, "\"%.*s\" set to %.9g", STR_ARG(s->input->name), setting);
    OXP_TRY(why ? OXP_OK : error_memory());
    return VEC_PUSH(s->memory, s->out,
                    (input_variation){why, VARY_SWITCH, .input = s->input, .setting = setting});
}

/* The constants that the switch is compared with, and their neighbours. */
static oxp_status add_compared(const switch_search *s, const oxp_value *value, int hops)
{
    for (size_t i = 0; value && hops < MOST_HOPS && i < value->uses.count; i++) {
        const value_use *use = &value->uses.items[i];
        if (use->slot == 0 && node_among(use->node, "Identity Cast Reshape Squeeze Unsqueeze"))
            OXP_TRY(add_compared(s, node_output(use->node, 0), hops + 1));
        const oxp_value *other = node_input(use->node, use->slot == 0);
        const oxp_tensor *bound = other ? value_constant(other) : NULL;
        if (!bound || bound->count != 1 ||
            !node_among(use->node, "Equal Less LessOrEqual Greater GreaterOrEqual"))
            continue;
        double at = tensor_double_at(bound, 0);
        OXP_TRY(add_setting(s, at));
        /* Rates and sizes come in powers of two, and counts in ones. */
        OXP_TRY(add_setting(s, at >= 16 && at == s->usual ? at / 2
                               : at <= s->usual           ? at - 1
                                                          : at + 1));
    }
    return OXP_OK;
}

oxp_status variations_list(variation_list *out, arena *memory, const oxp_model *model,
                           const frame *usual)
{
    const value_list *inputs = &model->graph->inputs;
    for (size_t i = 0, switches = 0; i < inputs->count && switches < MOST_SWITCHES; i++) {
        const oxp_tensor *t = frame_own(usual, inputs->items[i]);
        if (!t || t->kind != KIND_TENSOR || t->count != 1 ||
            !(dtype_is_integer(t->type) || dtype_is_float(t->type)))
            continue;
        switch_search s = {out, memory, inputs->items[i], tensor_double_at(t, 0), out->count};
        OXP_TRY(t->type == DT_BOOL ? add_setting(&s, !s.usual) : add_compared(&s, s.input, 0));
        switches += out->count > s.first;
    }
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        OXP_TRY(VEC_PUSH(memory, out, fixed[i]));
    return OXP_OK;
}
