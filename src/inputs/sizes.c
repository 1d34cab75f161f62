/* Sizes for the dimensions that the model leaves open. A symbol has one size everywhere. */
#include "inputs/size_formula.h"
#include "inputs/slot.h"
#include "inputs/variations.h"
#include <math.h>

/* What an axis is for. Axes of one kind get one size, because exporters often give axes that must
 * agree different symbols, or none. */
typedef enum axis_kind {
    AXIS_OTHER,
    AXIS_BATCH,
    AXIS_SEQUENCE,
    AXIS_SOURCE, /* an encoder's output, whose length is not the decoder's */
    AXIS_PAST,   /* the tokens in a cache of keys and values */
    AXIS_TOTAL,  /* both: the length of a decoder's mask */
    AXIS_HEIGHT,
    AXIS_WIDTH,
    AXIS_SMALL_SIDE, /* of a volume or a feature map */
    AXIS_CHANNELS,
    AXIS_AUDIO,
    AXIS_KINDS
} axis_kind;

/* By sample. Image sides are multiples of 32, which most networks need. */
static const int64_t usual_sizes[AXIS_KINDS][5] = {
    [AXIS_OTHER] = {8, 5, 12, 3, 10},         [AXIS_BATCH] = {1, 2, 3, 1, 4},
    [AXIS_SEQUENCE] = {16, 9, 23, 5, 32},     [AXIS_SOURCE] = {16, 9, 23, 5, 32},
    [AXIS_PAST] = {4, 7, 1, 12, 3},           [AXIS_HEIGHT] = {224, 256, 192, 160, 288},
    [AXIS_WIDTH] = {224, 192, 256, 288, 160}, [AXIS_SMALL_SIDE] = {32, 48, 16, 64, 32},
    [AXIS_CHANNELS] = {3, 3, 3, 3, 3},        [AXIS_AUDIO] = {16000, 8000, 24000, 12000, 20000},
};

#define PAST_WORDS "past cache cached kv"
#define VOICE_DETECTOR_WINDOW 512

typedef struct sizing {
    input_job *job;
    str_map symbols;           /* to int64_t */
    int64_t kinds[AXIS_KINDS]; /* -1 until an axis of the kind has a size */
    bool has_past, has_sample_rate;
    oxp_status failure; /* of a look-up, which cannot return one */
} sizing;

static str symbol_at(const input_slot *slot, int axis)
{
    return axis < slot->type->rank ? slot->type->dims[axis].symbol : (str){0};
}

static bool is_open(const input_slot *slot, int axis)
{
    return axis >= slot->type->rank || slot->type->dims[axis].size < 0;
}

static bool holds_past(const input_slot *slot)
{
    return slot->link || (slot->rank >= 3 && name_has_word(slot->value->name, PAST_WORDS));
}

static axis_kind kind_by_symbol(str symbol)
{
    static const struct {
        const char *words;
        axis_kind kind;
    } names[] = {
        {"batch batchsize bs", AXIS_BATCH},
        {"total", AXIS_TOTAL},
        {"past", AXIS_PAST},
        {"height", AXIS_HEIGHT},
        {"width", AXIS_WIDTH},
        {"channel channels", AXIS_CHANNELS},
        {"seq sequence seqlen tokens length len time frames", AXIS_SEQUENCE},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name_has_word(symbol, names[i].words))
            return names[i].kind;
    return AXIS_OTHER;
}

static bool is_colour_count(int64_t size)
{
    return size == 1 || size == 3;
}

static axis_kind image_axis(const input_slot *slot, int axis)
{
    bool channels_last = is_open(slot, 1) && !is_open(slot, slot->rank - 1) &&
                         (slot->dims[slot->rank - 1] <= 4 || is_open(slot, slot->rank - 2));
    int channels = channels_last ? slot->rank - 1 : 1;
    if (axis == channels)
        return AXIS_CHANNELS;
    if (slot->rank > 4 || !(is_open(slot, channels) || is_colour_count(slot->dims[channels])))
        return AXIS_SMALL_SIDE;
    return axis == (channels_last ? 1 : 2) ? AXIS_HEIGHT : AXIS_WIDTH;
}

static bool is_audio(const sizing *s, const input_slot *slot)
{
    return dtype_is_float(slot->type->dtype) && slot->rank <= 3 &&
           (s->has_sample_rate || str_is(slot->value->name, "input_values") ||
            name_has_word(slot->value->name, "audio waveform waveforms wav pcm") ||
            name_has_word(symbol_at(slot, slot->rank - 1), "samples"));
}

/* Its axes are the layer, the batch and the state. */
static bool is_recurrent_state(const input_slot *slot)
{
    return slot->rank == 3 && !is_open(slot, 0) && !is_open(slot, 2) &&
           name_has_word(slot->value->name, "state h c hx cx");
}

static axis_kind kind_of(const sizing *s, const input_slot *slot, int axis)
{
    str name = slot->value->name;
    bool last = axis == slot->rank - 1, mask = name_has_word(name, "mask");
    str symbol = symbol_at(slot, axis);
    axis_kind named = kind_by_symbol(symbol);
    if (slot->link && axis == slot->link->batch_axis)
        return AXIS_BATCH;
    if (slot->link)
        return axis != slot->link->length_axis ? AXIS_OTHER
               : slot->link->cross             ? AXIS_SOURCE
                                               : AXIS_PAST;
    if (last && s->has_past && slot->value == s->job->decoder.of[PORT_MASK])
        return AXIS_TOTAL;
    if (axis == 1 && s->has_past && slot->value == s->job->decoder.of[PORT_TOKENS])
        return AXIS_SEQUENCE;
    if (named == AXIS_BATCH || (axis == 0 && slot->rank > 1 && named == AXIS_OTHER))
        return AXIS_BATCH;
    if (is_recurrent_state(slot) && axis == 1 && named == AXIS_OTHER)
        return AXIS_BATCH;
    /* An encoder's keys are as long as its output, however long the decoder's past is. */
    bool encoder = name_has_word(name, "encoder cross") || name_has_word(symbol, "encoder");
    if (encoder && (named == AXIS_SEQUENCE || named == AXIS_PAST || mask || holds_past(slot)))
        return AXIS_SOURCE;
    if (holds_past(slot) && axis > 0)
        return AXIS_PAST;
    if (mask && last && s->has_past)
        return AXIS_TOTAL;
    if (last && is_audio(s, slot))
        return AXIS_AUDIO;
    bool pixels = dtype_is_float(slot->type->dtype) || slot->type->dtype == DT_UINT8;
    if (pixels && slot->rank >= 4 && axis > 0 && !mask && !holds_past(slot) &&
        named != AXIS_SEQUENCE)
        return image_axis(slot, axis);
    if (named != AXIS_OTHER)
        return named;
    return slot->rank == 1 ? AXIS_OTHER : AXIS_SEQUENCE;
}

static int64_t size_of_kind(sizing *s, axis_kind kind);

/* On a past, a file or a branch for steps takes one token, and so does GroupQueryAttention in a
 * batch. */
static bool takes_one_token(sizing *s)
{
    const decoder_ports *d = &s->job->decoder;
    return (input_needs_past(s->job) || (d->takes_past && d->of[PORT_BRANCH]) ||
            (d->takes_past && d->grouped_attention && size_of_kind(s, AXIS_BATCH) > 1)) &&
           size_of_kind(s, AXIS_PAST) > 0;
}

static int64_t size_of_kind(sizing *s, axis_kind kind)
{
    if (s->kinds[kind] >= 0)
        return s->kinds[kind];
    const input_variation *v = s->job->options->variation;
    int64_t total = s->kinds[AXIS_TOTAL],
            size = usual_sizes[kind][(s->job->sample + (v ? v->other_sizes : 0)) % 5];
    if (v && v->batch && kind == AXIS_BATCH)
        size = v->batch;
    if (v && v->length && (kind == AXIS_SEQUENCE || kind == AXIS_OTHER))
        size = MAX(
            v->length - (s->has_past && kind == AXIS_SEQUENCE ? size_of_kind(s, AXIS_PAST) : 0), 1);
    if (kind == AXIS_TOTAL)
        size = size_of_kind(s, AXIS_SEQUENCE) + (s->has_past ? size_of_kind(s, AXIS_PAST) : 0);
    else if (kind == AXIS_SEQUENCE && total >= 0 && s->has_past)
        size = s->kinds[AXIS_PAST] >= 0 ? MAX(total - s->kinds[AXIS_PAST], 1) : 1;
    else if (kind == AXIS_PAST && total >= 0)
        size = MAX(total - size_of_kind(s, AXIS_SEQUENCE), 0);
    else if (kind == AXIS_PAST && s->job->implied_past >= 0)
        size = s->job->implied_past;
    else if (kind == AXIS_SEQUENCE && takes_one_token(s))
        size = 1;
    else if (kind == AXIS_AUDIO && s->has_sample_rate)
        size = VOICE_DETECTOR_WINDOW;
    return s->kinds[kind] = size;
}

/* A vision transformer cuts the image into patches, and has a position embedding for each. */
static int64_t side_for_patches(const oxp_graph *graph, const oxp_node *conv, const oxp_tensor *w)
{
    const oxp_attr *strides = node_typed_attr(conv, "strides", ATTR_INTS);
    if (w->rank != 4 || w->dims[2] < 4 || !strides || strides->count != 2 ||
        strides->ints[0] != w->dims[2])
        return -1;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const oxp_tensor *t = graph->initializers.items[i]->initializer;
        if (!t || t->rank != 3 || t->dims[0] != 1 || t->dims[2] != w->dims[0])
            continue;
        int64_t grid = (int64_t)sqrt((double)t->dims[1]), side;
        if (grid > 1 && t->dims[1] - grid * grid <= 2 && checked_mul(&side, grid, w->dims[2]))
            return side;
    }
    return -1;
}

/* The size that the weights of `node`, which reads the input first, leave no choice about. */
static int64_t size_for_weights(const oxp_node *node, const input_slot *slot, int axis)
{
    const oxp_value *second = node_input(node, 1);
    const oxp_tensor *w = second ? value_constant(second) : NULL;
    if (!w || w->rank < 2)
        return -1;
    bool last = axis == slot->rank - 1;
    int64_t channels;
    if (node_is(node, "Conv") && axis == 1)
        return checked_mul(&channels, w->dims[1], node_int(node, "group", 1)) ? channels : -1;
    if (node_is(node, "Conv") && axis > 1)
        return side_for_patches(node->graph, node, w);
    if (node_is(node, "ConvTranspose") && axis == 1)
        return w->dims[0];
    if (node_is(node, "MatMul") && last)
        return w->dims[w->rank - 2];
    if (node_is(node, "Gemm") && last && !node_int(node, "transA", 0))
        return w->dims[node_int(node, "transB", 0) ? 1 : 0];
    if ((node_is(node, "LSTM") || node_is(node, "GRU") || node_is(node, "RNN")) && last)
        return w->dims[w->rank - 1];
    return -1;
}

static int64_t size_by_use(const input_slot *slot, int axis)
{
    const oxp_value *value = slot->value;
    for (int hops = 0; value && hops < 4; hops++) {
        const oxp_value *next = NULL;
        for (size_t i = 0; i < value->uses.count; i++) {
            const oxp_node *node = value->uses.items[i].node;
            if (value->uses.items[i].slot != 0)
                continue;
            int64_t size = size_for_weights(node, slot, axis);
            if (size >= 0 && (size_t)size <= MAX_ELEMENTS)
                return size;
            if (node_is(node, "Cast") || node_is(node, "Identity"))
                next = node_output(node, 0);
        }
        value = next;
    }
    return -1;
}

static oxp_status bind(sizing *s, str symbol, int64_t size)
{
    if (!symbol_is_named(symbol))
        return OXP_OK;
    int64_t *kept = arena_copy(&s->job->memory, &size, sizeof size);
    return kept ? map_put(&s->job->memory, &s->symbols, symbol, kept) : error_memory();
}

static int64_t symbol_size(void *context, str symbol)
{
    sizing *s = context;
    const int64_t *known = map_get(&s->symbols, symbol);
    if (known)
        return *known;
    int64_t size = size_of_kind(s, kind_by_symbol(symbol));
    if (!s->failure)
        s->failure = bind(s, symbol, size);
    return size;
}

/* Evaluates a formula with `guess` for the first symbol that has no size yet. */
typedef struct trial {
    const sizing *sizes;
    str unknown;
    size_t symbols;
    bool several;
    int64_t guess;
} trial;

static int64_t trial_size(void *context, str symbol)
{
    trial *t = context;
    const int64_t *known = map_get(&t->sizes->symbols, symbol);
    t->symbols++;
    if (known)
        return *known;
    if (t->unknown.size == 0)
        t->unknown = symbol;
    t->several |= !str_equal(t->unknown, symbol);
    return t->guess;
}

/* Finds the one unknown symbol of a formula, which grows with it, from the formula's value. */
static oxp_status solve(sizing *s, str formula, int64_t size)
{
    trial t = {.sizes = s, .guess = 1};
    int64_t value, low = 0, high = INT32_MAX;
    if (!size_formula_evaluate(&value, formula, trial_size, &t) || !t.unknown.size || t.several)
        return OXP_OK;
    while (low < high) {
        t.guess = low + (high - low) / 2;
        if (size_formula_evaluate(&value, formula, trial_size, &t) && value < size)
            low = t.guess + 1;
        else
            high = t.guess;
    }
    t.guess = low;
    if (!size_formula_evaluate(&value, formula, trial_size, &t) || value != size)
        return OXP_OK;
    return bind(s, t.unknown, low);
}

static bool is_formula(const sizing *s, str symbol)
{
    trial t = {.sizes = s, .guess = 2};
    int64_t value;
    return size_formula_evaluate(&value, symbol, trial_size, &t) && t.symbols > 0;
}

typedef oxp_status (*axis_step)(sizing *s, input_slot *slot, int axis);

static oxp_status each_open_axis(sizing *s, axis_step step)
{
    for (size_t i = 0; i < s->job->count; i++) {
        input_slot *slot = &s->job->slots[i];
        bool unused = !slot->given && slot->value->initializer;
        if (unused || (slot->given && slot->given->kind != KIND_TENSOR))
            continue;
        for (int axis = 0; axis < slot->rank; axis++)
            if (is_open(slot, axis))
                OXP_TRY(step(s, slot, axis));
    }
    return OXP_OK;
}

static oxp_status learn_symbol(sizing *s, input_slot *slot, int axis)
{
    str symbol = symbol_at(slot, axis);
    const int64_t *known = map_get(&s->symbols, symbol);
    int64_t size = slot->dims[axis];
    if (size < 0 || (known && *known == size))
        return OXP_OK;
    if (!known)
        return bind(s, symbol, size);
    for (size_t i = 0; i < s->job->options->dims.count; i++)
        if (str_equal(s->job->options->dims.items[i].symbol, symbol))
            return error_new(OXP_E_ARGUMENT,
                             "--dim says %.*s=%lld, but input \"%.*s\" has the shape %s",
                             STR_ARG(symbol), (long long)*known, STR_ARG(slot->value->name),
                             shape_text(slot->rank, slot->dims).text);
    /* Runtimes do not hold a symbol to one size, and files do reuse them carelessly. */
    monitor_warn(s->job->watcher,
                 "dimension \"%.*s\" is %lld in input \"%.*s\", but %lld in another",
                 STR_ARG(symbol), (long long)size, STR_ARG(slot->value->name), (long long)*known);
    return OXP_OK;
}

static oxp_status learn_formula(sizing *s, input_slot *slot, int axis)
{
    const int64_t *known = map_get(&s->symbols, symbol_at(slot, axis));
    return known ? solve(s, symbol_at(slot, axis), *known) : OXP_OK;
}

/* Spreads the sizes of symbols to their axes, and from there to the kinds. */
static oxp_status learn_kind(sizing *s, input_slot *slot, int axis)
{
    const int64_t *known = map_get(&s->symbols, symbol_at(slot, axis));
    if (slot->dims[axis] < 0 && known)
        slot->dims[axis] = *known;
    axis_kind kind = kind_of(s, slot, axis);
    if (s->kinds[kind] < 0)
        s->kinds[kind] = slot->dims[axis];
    return OXP_OK;
}

static oxp_status settle(sizing *s, input_slot *slot, int axis, int64_t size)
{
    slot->dims[axis] = size;
    return bind(s, symbol_at(slot, axis), size);
}

/* The partner's input of the same name, or its only one, if that has this rank. */
static const oxp_value *partner_input(const oxp_model *partner, const input_slot *slot)
{
    const oxp_value *theirs = map_get(&partner->graph->values, slot->value->name);
    if (!theirs || !theirs->is_input)
        theirs = inputs_at(partner, 1) ? NULL : inputs_at(partner, 0);
    return theirs && theirs->type.rank == slot->rank ? theirs : NULL;
}

static bool is_fixed_by_our_weights(const oxp_model *partner, const input_slot *slot, int axis)
{
    const oxp_value *theirs = partner ? partner_input(partner, slot) : NULL;
    return theirs && theirs->type.dims[axis].size < 0 && size_by_use(slot, axis) >= 0 &&
           size_by_use(&(input_slot){.value = (oxp_value *)theirs, .rank = slot->rank}, axis) < 0;
}

bool weights_fix_a_free_axis(const oxp_model *model, const oxp_model *partner)
{
    const value_list *inputs = &model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        input_slot slot = {.value = inputs->items[i], .rank = inputs->items[i]->type.rank};
        for (int axis = 0; axis < slot.rank; axis++)
            if (slot.value->type.dims[axis].size < 0 &&
                is_fixed_by_our_weights(partner, &slot, axis))
                return true;
    }
    return false;
}

static oxp_status settle_by_use(sizing *s, input_slot *slot, int axis)
{
    if (slot->dims[axis] >= 0 || map_get(&s->symbols, symbol_at(slot, axis)))
        return OXP_OK;
    const input_options *how = s->job->options;
    int64_t size = size_by_use(slot, axis);
    if (how->variation && how->variation->past_weights &&
        is_fixed_by_our_weights(how->partner, slot, axis))
        size *= 2;
    return size < 0 ? OXP_OK : settle(s, slot, axis, size);
}

/* A raw file's length gives one axis. Where two are open, the first is taken for a batch of one. */
static oxp_status settle_raw(sizing *s, input_slot *slot, int axis)
{
    if (!slot_is_raw(slot) || slot->dims[axis] >= 0 || dtype_bits(slot->type->dtype) == 0)
        return OXP_OK;
    int64_t rest = dtype_bits(slot->type->dtype), bits = (int64_t)slot->given->count * 8;
    size_t open = 0;
    for (int other = 0; other < slot->rank; other++) {
        if (slot->dims[other] < 0)
            open++;
        else if (!checked_mul(&rest, rest, slot->dims[other]))
            rest = 0;
    }
    slot->batch_guessed |= open == 1 && axis == 0;
    if (open == 1)
        return settle(s, slot, axis, rest ? MAX(bits / rest, 1) : 1);
    if (open == 2 && axis == 0)
        return settle(s, slot, axis, 1);
    return error_new(OXP_E_ARGUMENT, "the raw file for input \"%.*s\" needs a --shape",
                     STR_ARG(slot->value->name));
}

static oxp_status settle_by_partner(sizing *s, input_slot *slot, int axis)
{
    const oxp_model *partner = s->job->options->partner;
    if (!partner || slot->dims[axis] >= 0 || map_get(&s->symbols, symbol_at(slot, axis)))
        return OXP_OK;
    const oxp_value *theirs = partner_input(partner, slot);
    if (!theirs || theirs->type.dims[axis].size < 0)
        return OXP_OK;
    return settle(s, slot, axis, theirs->type.dims[axis].size);
}

/* A mask declared as "past + 1" is that of a decoder which takes one token at a time. */
static oxp_status settle_step_length(sizing *s, input_slot *slot, int axis)
{
    trial t = {.sizes = s, .guess = 0};
    int64_t beyond_past;
    str symbol = symbol_at(slot, axis);
    if (s->kinds[AXIS_SEQUENCE] >= 0 || kind_of(s, slot, axis) != AXIS_TOTAL ||
        !size_formula_evaluate(&beyond_past, symbol, trial_size, &t) || t.symbols != 1)
        return OXP_OK;
    if (t.unknown.size == 0)
        beyond_past -= size_of_kind(s, AXIS_PAST);
    s->kinds[AXIS_SEQUENCE] = MAX(beyond_past, 1);
    return OXP_OK;
}

static oxp_status settle_plain(sizing *s, input_slot *slot, int axis)
{
    str symbol = symbol_at(slot, axis);
    if (slot->dims[axis] >= 0 || is_formula(s, symbol))
        return OXP_OK;
    const int64_t *known = map_get(&s->symbols, symbol);
    const input_variation *v = s->job->options->variation;
    if (!known && v && (v->cut_axes >> axis & 1) && !s->has_past)
        return settle(s, slot, axis, v->length);
    return settle(s, slot, axis, known ? *known : size_of_kind(s, kind_of(s, slot, axis)));
}

static oxp_status settle_formula(sizing *s, input_slot *slot, int axis)
{
    if (slot->dims[axis] >= 0)
        return OXP_OK;
    axis_kind kind = kind_of(s, slot, axis);
    int64_t size;
    /* A mask has to cover the past and the new tokens, whatever its formula says. */
    if (kind == AXIS_TOTAL ||
        !size_formula_evaluate(&size, symbol_at(slot, axis), symbol_size, s) || size < 1)
        size = size_of_kind(s, kind);
    slot->dims[axis] = size;
    oxp_status failure = s->failure;
    s->failure = OXP_OK;
    return failure;
}

static bool mentions(str formula, str symbol)
{
    for (size_t at = 0; at + symbol.size <= formula.size; at++)
        if (str_equal((str){formula.data + at, symbol.size}, symbol))
            return true;
    return false;
}

static oxp_status bind_option(sizing *s, const input_dim *dim)
{
    buffer known = {0};
    str_map listed = {0};
    bool found = false;
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < s->job->count && !status; i++) {
        input_slot *slot = &s->job->slots[i];
        for (int axis = 0; axis < slot->rank && !status; axis++) {
            str symbol = symbol_at(slot, axis);
            found |= str_equal(symbol, dim->symbol) ||
                     (is_formula(s, symbol) && mentions(symbol, dim->symbol));
            if (symbol.size == 0 || map_get(&listed, symbol) || known.size > 400)
                continue;
            buffer_printf(&known, "%s\"%.*s\"", known.size ? ", " : "", STR_ARG(symbol));
            status = map_put(&s->job->memory, &listed, symbol, slot);
        }
    }
    if (!status && !found)
        status =
            error_new(OXP_E_ARGUMENT, "--dim: no input has a dimension \"%.*s\"; they have %s",
                      STR_ARG(dim->symbol), known.size ? buffer_text(&known) : "no named ones");
    buffer_free(&known);
    return status ? status : bind(s, dim->symbol, dim->size);
}

static oxp_status survey(sizing *s)
{
    for (int kind = 0; kind < AXIS_KINDS; kind++)
        s->kinds[kind] = -1;
    for (size_t i = 0; i < s->job->count; i++) {
        input_slot *slot = &s->job->slots[i];
        s->has_past |= holds_past(slot) && !slot->value->initializer;
        s->has_sample_rate |= str_is(slot->value->name, "sr");
        bool needs_shape = slot_is_generated(slot) || slot_is_raw(slot);
        if (slot->rank < 0 && needs_shape && slot->value->type.kind == KIND_TENSOR)
            return error_new(OXP_E_ARGUMENT,
                             "input \"%.*s\" has no declared shape; give it with -i or --shape",
                             STR_ARG(slot->value->name));
    }
    return OXP_OK;
}

/* What the inputs whose values are lengths, positions or sizes need to know. */
static void record_sizes(sizing *s)
{
    input_job *job = s->job;
    for (size_t i = 0; i < job->count; i++) {
        const input_slot *slot = &job->slots[i];
        for (int axis = 1; axis < slot->rank && !slot->value->initializer; axis++) {
            axis_kind kind = kind_of(s, slot, axis);
            bool first_inner = axis == 1 && kind == AXIS_SEQUENCE;
            if (kind == AXIS_HEIGHT && !job->image_side)
                job->image_side = slot->dims[axis];
            if ((first_inner || kind == AXIS_AUDIO) && !job->sequence_length)
                job->sequence_length = slot->dims[axis];
        }
    }
    int64_t open = MAX(s->kinds[AXIS_SEQUENCE], s->kinds[AXIS_AUDIO]);
    if (open >= 0)
        job->sequence_length = open;
    job->past_length = s->has_past ? MAX(s->kinds[AXIS_PAST], 0) : 0;
}

oxp_status input_choose_sizes(input_job *job)
{
    static const axis_step steps[] = {
        learn_symbol,      learn_formula, learn_kind,         settle_by_use, settle_raw,
        settle_by_partner, learn_kind,    settle_step_length, settle_plain,  settle_formula,
    };
    sizing s = {.job = job};
    OXP_TRY(survey(&s));
    for (size_t i = 0; i < job->options->dims.count; i++)
        OXP_TRY(bind_option(&s, &job->options->dims.items[i]));
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        OXP_TRY(each_open_axis(&s, steps[i]));
    record_sizes(&s);
    return OXP_OK;
}
