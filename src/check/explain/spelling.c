#include "check/explain/spelling.h"

#include "edit/attr_text.h"
#include "model/schema.h"
#include <string.h>

enum {
    MOST_SHOWN = 8,
    MOST_SPELLED = 64, /* numbers in one word of a command */
};

/* With the fewest digits that give the same number. */
static void put_element(buffer *out, const oxp_tensor *t, size_t at)
{
    if (dtype_is_integer(t->type)) {
        buffer_printf(out, "%lld", (long long)tensor_int_at(t, at));
        return;
    }
    double exact = tensor_double_at(t, at), read = 0;
    buffer text = {0};
    for (int digits = 6; digits <= 17 && (!text.size || dtype_round(t->type, read) != exact);
         digits++) {
        buffer_clear(&text);
        buffer_printf(&text, "%.*g", digits, exact);
        str_to_double(&read, buffer_str(&text));
    }
    buffer_puts(out, buffer_text(&text));
    out->failed |= text.failed;
    buffer_free(&text);
}

static void put_elements(buffer *out, const oxp_tensor *t)
{
    for (size_t i = 0; i < t->count; i++) {
        buffer_puts(out, i ? "," : "");
        put_element(out, t, i);
    }
}

static void describe_constant(buffer *out, const variant *v)
{
    const oxp_tensor *held = v->held->initializer, *theirs = value_constant(v->theirs);
    if (held->count > MOST_SHOWN) {
        buffer_printf(out, "the reference's \"%.*s\" for \"%.*s\"", STR_ARG(v->theirs->name),
                      STR_ARG(v->held->name));
        return;
    }
    buffer_printf(out, "%.*s=", STR_ARG(v->held->name));
    put_elements(out, held);
    double exact = tensor_double_at(theirs, 0);
    if (held->count > 1 || !dtype_is_float(held->type) ||
        dtype_round(held->type, exact) == tensor_double_at(held, 0))
        return;
    buffer_printf(out, " (%s cannot hold the reference's ", dtype_name(held->type));
    put_elements(out, theirs);
    buffer_putc(out, ')');
}

static void put_setting(buffer *out, const variant *v)
{
    buffer_printf(out, "%.*s=", STR_ARG(v->attr.name));
    if (node_is(v->node, "Cast") && str_is(v->attr.name, "to") && v->attr.type == ATTR_INT)
        buffer_puts(out, dtype_name(dtype_from_number(v->attr.ints[0])));
    else
        attr_format(out, &v->attr);
}

void variant_describe(buffer *out, const variant *v)
{
    if (v->kind == VARIANT_ADAPTIVE)
        buffer_puts(out, "an adaptive average pool (which `onnxprobe edit --lower` spells in "
                         "standard operators) with ");
    if (v->kind == VARIANT_RESIZE)
        buffer_puts(out, "a Resize of opset 11 or later with ");
    if (v->kind == VARIANT_SWAP)
        buffer_puts(out, "the last two operands swapped");
    else if (v->kind == VARIANT_CONSTANT)
        describe_constant(out, v);
    else
        put_setting(out, v);
}

/* Takes the buffer. */
static oxp_status add_step(remedy *out, arena *memory, const char *flag, buffer *text)
{
    const char *value = text->failed ? NULL : arena_copy(memory, buffer_text(text), text->size);
    buffer_free(text);
    OXP_TRY(value ? VEC_PUSH(memory, &out->edit, flag) : error_memory());
    return VEC_PUSH(memory, &out->edit, value);
}

/* A command's word holds no NUL, and the report's JSON only text. */
static bool is_word(str name)
{
    buffer printable = {0};
    buffer_add_printable(&printable, name);
    bool same = str_equal(buffer_str(&printable), name);
    buffer_free(&printable);
    return same;
}

static oxp_status select_node(bool *possible, remedy *out, arena *memory, const oxp_node *node)
{
    str label = node_label(node);
    bool plain = is_word(label), main = !node->graph->parent;
    for (size_t i = 0; i < label.size; i++)
        plain &= !strchr("*?[\\,", label.data[i]);
    *possible &= !node->graph->function && (plain || main);
    buffer text = {0};
    if (plain)
        buffer_printf(&text, "name=%.*s", STR_ARG(label));
    else
        buffer_printf(&text, "index=%zu", node->index);
    return add_step(out, memory, "--select", &text);
}

static oxp_status set_input(bool *possible, remedy *out, arena *memory, size_t slot, str name)
{
    buffer text = {0};
    *possible &= is_word(name);
    buffer_printf(&text, "%zu=%.*s", slot, STR_ARG(name));
    return add_step(out, memory, "--set-input", &text);
}

/* A constant that other nodes read too is left to them. */
static oxp_status spell_constant(bool *possible, remedy *out, arena *memory, const variant *v,
                                 const oxp_node *node)
{
    const oxp_value *old = node_input(node, v->slot);
    const oxp_tensor *t = v->held->initializer;
    bool in_place =
        value_constant(old) && old->uses.count == 1 && !old->graph->parent && !old->is_output;
    str name = old->name;
    if (!in_place)
        name = str_of(arena_printf(memory, "%.*s_cured_%zu_%zu", STR_ARG(name), node->id, v->slot));
    *possible &=
        t->count && t->count <= MOST_SPELLED && is_word(name) &&
        (in_place || (!memchr(name.data, '=', name.size) && !graph_find_value(node->graph, name)));
    if (!*possible)
        return OXP_OK;
    buffer text = {0};
    buffer_printf(&text, "%.*s=%s%s:", STR_ARG(name), dtype_name(t->type), SHAPE_OF(t));
    put_elements(&text, t);
    OXP_TRY(add_step(out, memory, "--set-weight", &text));
    if (in_place)
        return OXP_OK;
    OXP_TRY(select_node(possible, out, memory, node));
    return set_input(possible, out, memory, v->slot, name);
}

/* Long lists and tensors are only summarised. */
static bool reads_back(const oxp_attr *attr)
{
    arena scratch = {0};
    buffer text = {0};
    oxp_attr read;
    attr_format(&text, attr);
    oxp_status status = attr_from_text(&read, &scratch, attr->type, buffer_text(&text));
    bool same = !status && attr_equal(attr, &read);
    oxp_error_free(status);
    buffer_free(&text);
    arena_free(&scratch);
    return same;
}

oxp_status variant_spell(bool *possible, remedy *out, arena *memory, const variant *v,
                         const oxp_node *node)
{
    if (v->kind == VARIANT_CONSTANT)
        return spell_constant(possible, out, memory, v, node);
    OXP_TRY(select_node(possible, out, memory, node));
    if (v->kind == VARIANT_SWAP) {
        size_t last = node->inputs.count - 1;
        OXP_TRY(set_input(possible, out, memory, last, node->inputs.items[last - 1]->name));
        return set_input(possible, out, memory, last - 1, node->inputs.items[last]->name);
    }
    *possible &= v->kind == VARIANT_ATTRIBUTE && reads_back(&v->attr) &&
                 (!node->schema || schema_attr(node->schema, v->attr.name));
    buffer text = {0};
    if (str_is(v->attr.name, "auto_pad") && node_attr(node, "pads")) {
        buffer_puts(&text, "pads");
        OXP_TRY(add_step(out, memory, "--unset", &text));
    }
    put_setting(&text, v);
    return add_step(out, memory, "--set", &text);
}
