#include "inputs/decoder/ports.h"

#include "inputs/names.h"
#include "inputs/size_formula.h"
#include "model/traits.h"

#define MOST_HOPS 6 /* from the ids to their table */

static const char *const role_names[PORT_ROLES] = {
    "tokens",      "mask",         "positions",   "cache-positions", "token-types", "branch",
    "past-length", "total-length", "logits-kept", "source",          "source-mask", "logits",
};

const char *port_role_name(port_role role)
{
    return role_names[role];
}

static port_role role_named(str name)
{
    port_role role = PORT_TOKENS;
    while (role < PORT_ROLES && !str_is(name, role_names[role]))
        role++;
    return role;
}

static oxp_value *wished_port(const port_wish *wish, const oxp_model *model)
{
    oxp_value *value = graph_find_value(model->graph, wish->right);
    port_role role = role_named(wish->left);
    if (!value || role == PORT_ROLES)
        return NULL;
    return (role == PORT_LOGITS ? value->is_output : value->is_input) ? value : NULL;
}

static void apply_wishes(decoder_ports *d, const port_wishes *wishes)
{
    for (size_t i = 0; wishes && i < wishes->ports.count; i++) {
        oxp_value *value = wished_port(&wishes->ports.items[i], d->model);
        for (int role = 0; value && role < PORT_ROLES; role++)
            d->of[role] = d->of[role] == value ? NULL : d->of[role];
        if (value)
            d->of[role_named(wishes->ports.items[i].left)] = value;
    }
}

static oxp_status unknown_role(str name)
{
    buffer known = {0};
    for (int role = 0; role < PORT_ROLES; role++)
        buffer_printf(&known, "%s%s", role ? ", " : "", role_names[role]);
    oxp_status error = error_new(OXP_E_ARGUMENT, "--port knows no role \"%.*s\", only %s",
                                 STR_ARG(name), buffer_text(&known));
    buffer_free(&known);
    return error;
}

oxp_status port_wishes_review(const port_wishes *wishes, const oxp_model *model)
{
    for (size_t i = 0; i < wishes->ports.count; i++) {
        const port_wish *wish = &wishes->ports.items[i];
        if (role_named(wish->left) == PORT_ROLES)
            return unknown_role(wish->left);
        if (!wished_port(wish, model))
            return error_new(OXP_E_ARGUMENT, "--port: %s has no %s \"%.*s\"", model->path,
                             role_named(wish->left) == PORT_LOGITS ? "output" : "input",
                             STR_ARG(wish->right));
    }
    for (size_t i = 0; i < wishes->cache.count; i++) {
        const port_wish *wish = &wishes->cache.items[i];
        bool used = false;
        for (size_t k = 0; k < model->graph->inputs.count; k++)
            used |= cache_wish_output(wish, model->graph->inputs.items[k]) != NULL;
        if (!used)
            return error_new(OXP_E_ARGUMENT,
                             "--cache: %s has no input \"%.*s\" with an output \"%.*s\"",
                             model->path, STR_ARG(wish->left), STR_ARG(wish->right));
    }
    return OXP_OK;
}

static bool holds_ids(const oxp_value *value)
{
    return (value->type.dtype == DT_INT64 || value->type.dtype == DT_INT32) &&
           value->type.rank == 2;
}

static port_role role_of_scalar(const oxp_value *input)
{
    str name = input->name;
    if (input->type.dtype == DT_BOOL)
        return name_has_word(name, "cache past") ? PORT_BRANCH : PORT_ROLES;
    if (name_has_word(name, "logits"))
        return PORT_LOGITS_KEPT;
    if (!name_has_word(name, "length len"))
        return PORT_ROLES;
    return name_has_word(name, "total")  ? PORT_TOTAL_LENGTH
           : name_has_word(name, "past") ? PORT_PAST_LENGTH
                                         : PORT_ROLES;
}

static port_role role_by_name(const oxp_value *input)
{
    str name = input->name;
    int rank = input->type.rank;
    if (name_has_word(name, "mask") && rank >= 2 && rank <= 4)
        return name_has_word(name, "encoder cross") ? PORT_SOURCE_MASK : PORT_MASK;
    if (dtype_is_float(input->type.dtype) && rank == 3) {
        if (name_has_word(name, "embeds embeddings"))
            return PORT_TOKENS;
        bool source =
            name_has_word(name, "encoder") && name_has_word(name, "hidden states output outputs");
        return source ? PORT_SOURCE : PORT_ROLES;
    }
    if (!dtype_is_integer(input->type.dtype) || rank > 3)
        return PORT_ROLES;
    if (name_has_word(name, "position positions pos"))
        return name_has_word(name, "cache") ? PORT_CACHE_POSITIONS : PORT_POSITIONS;
    if (!holds_ids(input))
        return rank < 2 ? role_of_scalar(input) : PORT_ROLES;
    if (name_has_word(name, "type types segment"))
        return PORT_TOKEN_TYPES;
    return name_has_word(name, "ids token tokens") ? PORT_TOKENS : PORT_ROLES;
}

/* The rows of the largest table that these ids are looked up in, or 0. */
static int64_t table_rows(const oxp_value *ids, int hops)
{
    int64_t rows = 0;
    for (size_t i = 0; ids && hops < MOST_HOPS && i < ids->uses.count; i++) {
        value_use use = ids->uses.items[i];
        bool fused = use.slot == 0 && node_among(use.node, "ms:EmbedLayerNormalization");
        int64_t found = 0;
        if (fused || (use.slot == 1 && node_among(use.node, "Gather ms:GatherBlockQuantized"))) {
            const oxp_value *table = node_input(use.node, fused ? 2 : 0);
            bool turned = false; /* a table that is tied to the last layer's weight */
            while (table && node_among(table->producer,
                                       "Identity Cast DequantizeLinear Reshape Transpose")) {
                turned ^= node_is(table->producer, "Transpose");
                table = node_input(table->producer, 0);
            }
            const oxp_tensor *t = table ? value_constant(table) : NULL;
            found = t && t->rank >= 2 ? t->dims[turned] : 0;
        } else if (use.slot == 0 && node_among(use.node, "Identity Cast Reshape Flatten Squeeze "
                                                         "Unsqueeze Transpose")) {
            found = table_rows(node_output(use.node, 0), hops + 1);
        }
        rows = MAX(rows, found);
    }
    return rows;
}

/* In a file that holds the encoder too, the decoder's own come first. Ids beat embeddings. */
static bool is_better(const oxp_value *input, const oxp_value *known)
{
    return !known ||
           (name_has_word(input->name, "decoder") && !name_has_word(known->name, "decoder")) ||
           (holds_ids(input) && dtype_is_float(known->type.dtype));
}

static void find_inputs(decoder_ports *d)
{
    const value_list *inputs = &d->model->graph->inputs;
    oxp_value *looked_up = NULL;
    for (size_t i = 0; i < inputs->count; i++) {
        oxp_value *input = inputs->items[i];
        if (input->initializer || input->type.kind != KIND_TENSOR)
            continue;
        port_role role = role_by_name(input);
        if (role < PORT_ROLES && is_better(input, d->of[role]))
            d->of[role] = input;
        if (role == PORT_ROLES && holds_ids(input) &&
            table_rows(input, 0) > table_rows(looked_up, 0))
            looked_up = input;
    }
    if (!d->of[PORT_TOKENS])
        d->of[PORT_TOKENS] = looked_up;
    const oxp_value *tokens = d->of[PORT_TOKENS], *mask = d->of[PORT_MASK];
    if (tokens && mask && name_has_word(tokens->name, "decoder") &&
        !name_has_word(mask->name, "decoder")) {
        d->of[PORT_SOURCE_MASK] = d->of[PORT_MASK];
        d->of[PORT_MASK] = NULL;
    }
}

/* By its name, or else the first output that has a number for each id. */
static void find_logits(decoder_ports *d)
{
    const value_list *outputs = &d->model->graph->outputs;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < outputs->count && !d->of[PORT_LOGITS]; i++) {
            const value_type *type = &outputs->items[i]->type;
            bool fits = pass == 0 ? name_has_word(outputs->items[i]->name, "logits")
                                  : (type->rank == 2 || type->rank == 3) && d->vocabulary &&
                                        type->dims[type->rank - 1].size == d->vocabulary;
            d->of[PORT_LOGITS] = fits ? outputs->items[i] : NULL;
        }
    }
}

static int64_t count_symbol(void *context, str symbol)
{
    (void)symbol;
    ++*(int *)context;
    return 0;
}

static void find_sizes(decoder_ports *d)
{
    const value_type *tokens = &d->of[PORT_TOKENS]->type;
    const oxp_value *mask = d->of[PORT_MASK];
    if (tokens->rank < 2)
        return;
    d->batch = MAX(tokens->dims[0].size, 0);
    d->length = MAX(tokens->dims[1].size, 0);
    if (!mask || mask->type.rank < 2 || !d->takes_past)
        return;
    /* A mask declared as "past + 1" is that of a decoder which takes one token at a time. */
    type_dim width = mask->type.dims[mask->type.rank - 1];
    int symbols = 0;
    int64_t beyond;
    if (!d->length && size_formula_evaluate(&beyond, width.symbol, count_symbol, &symbols) &&
        symbols == 1 && beyond == 1)
        d->length = 1;
    d->capacity = MAX(width.size, 0);
}

static oxp_status find_grouped_attention(void *context, oxp_node *node)
{
    const oxp_node **found = context;
    if (!*found && node_among(node, "ms:GroupQueryAttention"))
        *found = node;
    return OXP_OK;
}

oxp_status decoder_recognise(decoder_ports *out, arena *memory, const oxp_model *model,
                             const port_wishes *wishes, const monitor *watcher)
{
    *out = (decoder_ports){model};
    find_inputs(out);
    bool takes_ids = out->of[PORT_TOKENS] || (wishes && wishes->ports.count);
    for (size_t i = 0; i < model->graph->inputs.count; i++)
        takes_ids |= holds_ids(model->graph->inputs.items[i]);
    const char *home = NULL;
    OXP_TRY(takes_ids ? model_home(&home, memory, model) : OXP_OK);
    OXP_TRY(decoder_config_read(&out->config, memory, home, watcher));
    apply_wishes(out, &out->config.names);
    apply_wishes(out, wishes);
    if (!out->of[PORT_TOKENS])
        return OXP_OK;
    out->vocabulary = table_rows(out->of[PORT_TOKENS], 0);
    find_logits(out);
    OXP_TRY(cache_links_find(out, memory, wishes));
    find_sizes(out);
    return graph_walk(model->graph, find_grouped_attention, (void *)&out->grouped_attention);
}

const cache_link *decoder_link_of(const decoder_ports *d, const oxp_value *input)
{
    for (size_t i = 0; i < d->cache.count; i++)
        if (d->cache.items[i].past == input)
            return &d->cache.items[i];
    return NULL;
}

const cache_link *decoder_link_named(const decoder_ports *d, str key)
{
    for (size_t i = 0; i < d->cache.count; i++)
        if (str_equal(d->cache.items[i].key, key))
            return &d->cache.items[i];
    return NULL;
}

bool decoder_knows_input(const decoder_ports *d, const oxp_value *input)
{
    for (int role = 0; role < PORT_LOGITS; role++)
        if (d->of[role] == input)
            return true;
    return decoder_link_of(d, input) != NULL;
}

void decoder_describe(buffer *out, const decoder_ports *d)
{
    size_t start = out->size, fed = 0;
    for (int role = 0; role < PORT_ROLES; role++)
        if (d->of[role])
            buffer_printf(out, "%s%s \"%.*s\"", out->size > start ? ", " : "", role_names[role],
                          STR_ARG(d->of[role]->name));
    for (size_t i = 0; i < d->cache.count; i++)
        fed += d->cache.items[i].past && d->cache.items[i].present;
    if (fed)
        buffer_printf(out, ", and %zu output%s fed back", fed, fed > 1 ? "s" : "");
    if (out->size == start)
        buffer_puts(out, "nothing of a decoder");
}

oxp_status decoder_unclear(const decoder_ports *d, const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    buffer_puts(&text, " (found: ");
    decoder_describe(&text, d);
    oxp_status error = error_new(OXP_E_ARGUMENT, "%s: %s)", d->model->path, buffer_text(&text));
    buffer_free(&text);
    return error;
}
