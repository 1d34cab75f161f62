/* Which output of a decoder feeds which input, and what the axes of those tensors are. Names come
 * before the wiring: the code that deploys a file goes by them, even where they were mixed up. */
#include "inputs/decoder/ports.h"

#include "base/words.h"
#include "inputs/inputs.h"
#include "inputs/names.h"
#include "model/traits.h"
#include <ctype.h>
#include <string.h>

#define PAST_WORDS "past cache cached kv"
#define PRESENT_WORDS "present presents " PAST_WORDS
#define END_WORDS "past present presents new in out input output updated next"
#define MOST_HOPS 8

/* Where `*` or `%d` stands, and its length; the end and 0 if there is none. */
static size_t wildcard_at(size_t *length, str pattern)
{
    for (size_t at = 0; at < pattern.size; at++) {
        str rest = {pattern.data + at, pattern.size - at};
        if ((*length = str_starts_with(rest, "*") ? 1 : str_starts_with(rest, "%d") ? 2 : 0))
            return at;
    }
    *length = 0;
    return pattern.size;
}

static bool pattern_matches(str *filling, str pattern, str name)
{
    size_t length, head = wildcard_at(&length, pattern), tail = pattern.size - head - length;
    if (name.size < head + tail || (!length && name.size != head))
        return false;
    *filling = (str){name.data + head, name.size - head - tail};
    return str_equal((str){name.data, head}, (str){pattern.data, head}) &&
           str_equal((str){name.data + name.size - tail, tail},
                     (str){pattern.data + head + length, tail});
}

oxp_value *cache_wish_output(const port_wish *wish, const oxp_value *input)
{
    const value_list *outputs = &input->graph->outputs;
    str ours, theirs;
    if (!pattern_matches(&ours, wish->left, input->name))
        return NULL;
    for (size_t i = 0; i < outputs->count; i++)
        if (pattern_matches(&theirs, wish->right, outputs->items[i]->name) &&
            str_equal(ours, theirs))
            return outputs->items[i];
    return NULL;
}

static oxp_value *wished_output(const port_wishes *wishes, const oxp_value *input)
{
    oxp_value *output = NULL;
    for (size_t i = 0; wishes && !output && i < wishes->cache.count; i++)
        output = cache_wish_output(&wishes->cache.items[i], input);
    return output;
}

/* What the names of both ends share: "key 0 " for past_key_values.0.key and for present_key_0. */
static oxp_status key_of(str *out, arena *memory, str name)
{
    buffer key = {0};
    for (int digits = 0; digits < 2; digits++) {
        for (size_t at = 0, end; at < name.size; at = MAX(end, at + 1)) {
            str rest = {name.data + at, name.size - at};
            end = at;
            while (end < name.size && (digits ? isdigit : isalpha)((unsigned char)name.data[end]))
                end++;
            str word = {rest.data, end - at};
            if (str_starts_with(rest, "key_values"))
                end = at + strlen("key_values");
            else if (word.size && !words_have(END_WORDS, word))
                buffer_printf(&key, "%.*s ", STR_ARG(word));
        }
    }
    buffer_putc(&key, '.');
    *out = (str){key.failed ? NULL : arena_copy(memory, key.data, key.size), key.size};
    buffer_free(&key);
    return out->data ? OXP_OK : error_memory();
}

const oxp_value *cache_input_behind(const oxp_value *output)
{
    bool changes = false;
    for (int hops = 0; output && output->producer && hops < MOST_HOPS; hops++) {
        const oxp_node *node = output->producer;
        changes |= !node_among(node, "Identity Cast Transpose");
        size_t first_past = node_among(node, "ms:GroupQueryAttention")   ? 3
                            : node_among(node, "Attention ms:Attention") ? 4
                            : node_among(node, "ms:MultiHeadAttention")  ? 6
                                                                         : 0;
        if (first_past && output->producer_slot > 0)
            output = node_input(node, first_past + output->producer_slot - 1);
        else if (node_among(node, "Concat Identity Cast Slice Transpose TensorScatter ScatterND "
                                  "ScatterElements QuantizeLinear DequantizeLinear"))
            output = node_input(node, 0);
        else
            return NULL;
    }
    return changes && output && output->is_input ? output : NULL;
}

static bool is_fed_back(const decoder_ports *d, const oxp_value *output)
{
    for (size_t i = 0; i < d->cache.count; i++)
        if (d->cache.items[i].present == output)
            return true;
    return output == d->of[PORT_LOGITS];
}

static oxp_value *wired_output(const decoder_ports *d, const oxp_value *input)
{
    const value_list *outputs = &d->model->graph->outputs;
    for (size_t i = 0; input->type.rank >= 3 && i < outputs->count; i++)
        if (cache_input_behind(outputs->items[i]) == input && !is_fed_back(d, outputs->items[i]))
            return outputs->items[i];
    return NULL;
}

static str symbol_at(const oxp_value *value, int axis)
{
    return value && axis < value->type.rank ? value->type.dims[axis].symbol : (str){0};
}

/* Its last size, as declared or as the weight that makes it says; else -1. */
static int64_t width_of(const oxp_value *value)
{
    for (int hops = 0; value && hops < MOST_HOPS; hops++) {
        const oxp_node *node = value->producer;
        if (value->type.rank > 0 && value->type.dims[value->type.rank - 1].size > 0)
            return value->type.dims[value->type.rank - 1].size;
        if (node_among(node, "ms:MatMulNBits"))
            return node_int(node, "N", -1);
        const oxp_value *weight = node_among(node, "MatMul") ? node_input(node, 1) : NULL;
        const oxp_tensor *t = weight ? value_constant(weight) : NULL;
        if (t && t->rank == 2)
            return t->dims[1];
        value = node_among(node, "Add Cast ms:RotaryEmbedding") ? node_input(node, 0) : NULL;
    }
    return -1;
}

static int64_t head_size_by_use(const oxp_value *past)
{
    for (size_t i = 0; i < past->uses.count; i++) {
        const oxp_node *node = past->uses.items[i].node;
        int64_t heads = node_int(node, "num_heads", 0), shared = node_int(node, "kv_num_heads", 0);
        if (!node_among(node, "ms:GroupQueryAttention ms:MultiHeadAttention") || heads < 1 ||
            heads > INT32_MAX || shared < 0 || shared > heads)
            continue;
        /* Without a key, the first input holds all three. */
        int64_t size =
            width_of(node_input(node, 0)) / (heads + (node_input(node, 1) ? 0 : 2 * shared));
        if (size > 0)
            return size;
    }
    return -1;
}

/* How much an open axis looks like the one that counts the tokens. */
static int length_likeness(const cache_link *link, int axis)
{
    str symbol = symbol_at(link->past, axis);
    bool changes = link->present && link->present->type.rank == link->past->type.rank &&
                   !str_equal(symbol, symbol_at(link->present, axis));
    return 4 * name_has_word(symbol, "past seq sequence length len total tokens") + 2 * changes +
           (axis == link->past->type.rank - 2);
}

static void find_axes(cache_link *link, const decoder_ports *d)
{
    const value_type *type = &link->past->type;
    str batch = symbol_at(d->of[PORT_TOKENS], 0);
    link->batch_axis = type->rank == 5 && type->dims[0].size > 1;
    link->length_axis = -1;
    for (int axis = type->rank; axis-- > 0;) {
        link->dims[axis] = type->dims[axis].size;
        if (symbol_is_named(batch) && str_equal(batch, symbol_at(link->past, axis)))
            link->batch_axis = axis;
    }
    for (int axis = 0; axis < type->rank; axis++)
        if (axis != link->batch_axis && link->dims[axis] < 0 &&
            (link->length_axis < 0 ||
             length_likeness(link, axis) > length_likeness(link, link->length_axis)))
            link->length_axis = axis;
    for (int axis = 0; axis < type->rank; axis++) {
        if (link->dims[axis] >= 0 || axis == link->batch_axis || axis == link->length_axis)
            continue;
        const value_type *made = link->present ? &link->present->type : NULL;
        bool heads = type->rank > 3 && axis == link->batch_axis + 1;
        link->dims[axis] = made && made->rank == type->rank ? made->dims[axis].size : -1;
        if (link->dims[axis] < 0 && !heads)
            link->dims[axis] = head_size_by_use(link->past);
        if (link->dims[axis] < 0 && type->rank > 3)
            link->dims[axis] = heads ? d->config.cache_heads : d->config.head_size;
    }
}

static oxp_status add_link(decoder_ports *d, arena *memory, oxp_value *past, oxp_value *present,
                           str key)
{
    cache_link link = {past, present, key,
                       name_has_word((past ? past : present)->name, "encoder cross")};
    /* Names that say nothing, such as those of a trace, may all come to one key. */
    if (decoder_link_named(d, key))
        link.key = (past ? past : present)->name;
    if (past)
        find_axes(&link, d);
    d->takes_past |= past && present && !link.cross;
    return VEC_PUSH(memory, &d->cache, link);
}

typedef enum evidence_kind {
    BY_WISH,
    BY_NAME,
    BY_WIRING,
    EVIDENCE_KINDS
} evidence_kind;

static oxp_status link_input(decoder_ports *d, arena *memory, oxp_value *input, evidence_kind by,
                             const port_wishes *wishes, const str_map *presents)
{
    str key;
    OXP_TRY(key_of(&key, memory, input->name));
    bool named = input->type.rank >= 3 && name_has_word(input->name, PAST_WORDS);
    oxp_value *output = by == BY_WISH     ? wished_output(wishes, input)
                        : by == BY_WIRING ? wired_output(d, input)
                        : named           ? map_get(presents, key)
                                          : NULL;
    if (by == BY_WISH && !output)
        output = wished_output(&d->config.names, input);
    if (output && by != BY_WISH && is_fed_back(d, output))
        output = NULL;
    return output || (named && by == BY_WIRING) ? add_link(d, memory, input, output, key) : OXP_OK;
}

oxp_status cache_links_find(decoder_ports *d, arena *memory, const port_wishes *wishes)
{
    const oxp_graph *graph = d->model->graph;
    str_map presents = {0};
    str *keys;
    OXP_TRY(ARENA_NEW(&keys, memory, graph->outputs.count));
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (!name_has_word(graph->outputs.items[i]->name, PRESENT_WORDS " key value"))
            continue;
        OXP_TRY(key_of(&keys[i], memory, graph->outputs.items[i]->name));
        OXP_TRY(map_put(memory, &presents, keys[i], graph->outputs.items[i]));
    }
    for (evidence_kind by = BY_WISH; by < EVIDENCE_KINDS; by++) {
        for (size_t i = 0; i < graph->inputs.count; i++) {
            oxp_value *input = graph->inputs.items[i];
            if (!input->initializer && input->type.kind == KIND_TENSOR && input->type.rank > 0 &&
                input->type.rank <= MAX_RANK && !decoder_knows_input(d, input))
                OXP_TRY(link_input(d, memory, input, by, wishes, &presents));
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (keys[i].size && !is_fed_back(d, graph->outputs.items[i]))
            OXP_TRY(add_link(d, memory, NULL, graph->outputs.items[i], keys[i]));
    return OXP_OK;
}
