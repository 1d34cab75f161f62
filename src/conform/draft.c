#include "conform/draft.h"

#include "base/words.h"
#include "conform/recipe.h"
#include "edit/attr_text.h"
#include "edit/tensor_text.h"
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* How often a drawn choice stays plain. Another element type takes other kernels altogether, and
 * would hide the faults of the float32 ones, which matter most. */
#define PLAIN_SHARE 0.4
#define PLAIN_TYPE_SHARE 0.7

void draft_keep(draft *d, oxp_status error)
{
    if (d->error)
        oxp_error_free(error);
    else
        d->error = error;
}

const char *draft_printf(draft *d, const char *format, ...)
{
    buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    const char *kept = text.failed ? NULL : arena_copy(&d->memory, buffer_text(&text), text.size);
    buffer_free(&text);
    if (!kept)
        draft_keep(d, error_memory());
    return kept ? kept : "";
}

bool draft_is(const draft *d, const char *op_types)
{
    return words_have(op_types, str_of(d->source->op_type));
}

/* Choices */

static size_t pick(draft *d, str name, const char *options)
{
    size_t count = 0, wished = 0;
    for (str option; words_next(&option, &options); count++)
        for (size_t i = 0; d->wishes && i < d->wishes->count; i++)
            if (str_is(name, d->wishes->items[i].name) &&
                str_is(option, d->wishes->items[i].option))
                wished = count;
    if (!d->dice || count < 2 ||
        (d->source->only_attributes &&
         !(d->schema.row && takes(d, draft_printf(d, "%.*s", STR_ARG(name))))))
        return wished;
    bool plain = rng_uniform(d->dice) < (str_is(name, "type") ? PLAIN_TYPE_SHARE : PLAIN_SHARE);
    return plain ? 0 : 1 + rng_next(d->dice) % (count - 1);
}

static const char *with_first(draft *d, const char *options, const char *first)
{
    const char *sorted = first;
    for (str option; words_next(&option, &options);)
        if (!str_is(option, first))
            sorted = draft_printf(d, "%s %.*s", sorted, STR_ARG(option));
    return sorted;
}

const char *choose(draft *d, const char *menu)
{
    str name = {0}, option = {0};
    words_next(&name, &menu);
    const choice *plain = &d->source->plain;
    if (plain->name && str_is(name, plain->name) && words_have(menu, str_of(plain->option)))
        menu = with_first(d, menu, plain->option);
    size_t position = pick(d, name, menu);
    words_next(&option, &menu);
    const char *others = menu;
    for (size_t i = 0; i < position; i++)
        words_next(&option, &menu);
    const char *text = draft_printf(d, "%.*s", STR_ARG(option));
    choice made = {draft_printf(d, "%.*s", STR_ARG(name)), text, text, position == 0,
                   .others = others};
    draft_keep(d, VEC_PUSH(&d->memory, &d->choices, made));
    return str_is(option, "-") ? "" : text;
}

bool choose_is(draft *d, const char *menu, const char *option)
{
    return strcmp(choose(d, menu), option) == 0;
}

int64_t choose_int(draft *d, const char *menu)
{
    return shape_of(choose(d, menu)).dims[0];
}

bool choose_whether(draft *d, const char *name)
{
    return choose_is(d, draft_printf(d, "%s no yes", name), "yes");
}

case_shape choose_shape(draft *d, const char *menu)
{
    return shape_of(choose(d, menu));
}

dtype choose_type(draft *d, const char *types)
{
    uint32_t allowed = parameter_types(schema_input(&d->schema, 0))->tensors;
    const char *menu = "type";
    for (str name; words_next(&name, &types);)
        if (allowed >> dtype_from_name(name) & 1)
            menu = draft_printf(d, "%s %.*s", menu, STR_ARG(name));
    return dtype_from_name(str_of(choose(d, menu)));
}

void choose_values(draft *d, const char *others)
{
    d->spread = choose(d, draft_printf(d, "values ordinary %s", others));
}

case_shape shape_of(const char *text)
{
    case_shape shape = {0};
    for (char *end; shape.rank < MOST_CASE_RANK; text = end + 1) {
        int64_t size = strtoll(text, &end, 10);
        if (end == text)
            break;
        shape.dims[shape.rank++] = size;
        if (*end != ',')
            break;
    }
    return shape;
}

const char *list_text(draft *d, case_shape list)
{
    const char *text = "";
    for (int i = 0; i < list.rank; i++)
        text = draft_printf(d, "%s%s%lld", text, i ? "," : "", (long long)list.dims[i]);
    return text;
}

/* Attributes, and the inputs that stand for them */

static size_t slot_named(const draft *d, const char *name)
{
    for (size_t slot = 0; slot < MIN(d->schema.row->input_count, MOST_CASE_INPUTS); slot++)
        if (strcmp(d->schema.inputs[slot].name, name) == 0)
            return slot;
    return MOST_CASE_INPUTS;
}

bool takes(const draft *d, const char *name)
{
    return schema_attr(&d->schema, str_of(name)) || slot_named(d, name) < MOST_CASE_INPUTS;
}

static void show_as(draft *d, const char *name, const char *text)
{
    for (size_t i = 0; i < d->choices.count; i++) {
        if (strcmp(d->choices.items[i].name, name) == 0) {
            d->choices.items[i].shown = text;
            d->choices.items[i].is_attribute = true;
        }
    }
}

static void set_input(draft *d, const char *name, dtype type, const char *dims, const char *text)
{
    size_t slot = slot_named(d, name);
    if (!text[0] || slot == MOST_CASE_INPUTS)
        return;
    const char *whole = draft_printf(d, "%s[%s]:%s", dtype_name(type), dims, text);
    draft_keep(d, tensor_from_text(&d->inputs[slot].tensor, whole));
    d->inputs[slot].is_constant = true;
    d->input_count = MAX(d->input_count, slot + 1);
    show_as(d, name, text);
}

void set_list(draft *d, const char *name, dtype type, const char *text)
{
    size_t count = 1;
    for (const char *at = text; *at; at++)
        count += *at == ',';
    set_input(d, name, type, draft_printf(d, "%zu", count), text);
}

void set_scalar(draft *d, const char *name, dtype type, const char *text)
{
    set_input(d, name, type, "", text);
}

void set(draft *d, const char *name, const char *text)
{
    const attr_rule *rule = schema_attr(&d->schema, str_of(name));
    if (!rule || !text[0]) {
        set_list(d, name, DT_INT64, text);
        return;
    }
    oxp_attr attr = {0};
    draft_keep(d, attr_from_text(&attr, &d->memory, (attr_type)rule->type, text));
    attr.name = str_of(rule->name);
    draft_keep(d, VEC_PUSH(&d->memory, &d->attrs, attr));
    show_as(d, name, text);
}

const char *vary(draft *d, const char *menu)
{
    str word = {0};
    words_next(&word, &menu);
    const char *name = draft_printf(d, "%.*s", STR_ARG(word));
    const char *option = takes(d, name) ? choose(d, draft_printf(d, "%s - %s", name, menu)) : "";
    set(d, name, option);
    return option;
}

/* The whole case */

/* Each version of the operator, at the oldest opset that has it. */
static int choose_opset(draft *d)
{
    const case_source *source = d->source;
    str domain = {0}, op_type = str_of(source->op_type);
    const op_row *plain = schema_row(domain, op_type, source->plain_opset), *last = NULL;
    if (!plain || plain->deprecated)
        plain = schema_first_row(domain, op_type);
    const char *menu = draft_printf(d, "opset %d", MAX(plain->since, OLDEST_CASE_OPSET));
    for (int opset = OLDEST_CASE_OPSET; opset <= source->newest_opset; opset++) {
        const op_row *row = schema_row(domain, op_type, opset);
        if (row && row != last && row != plain && !row->deprecated)
            menu = draft_printf(d, "%s %d", menu, opset);
        last = row;
    }
    return (int)choose_int(d, menu);
}

static bool is_left_to_default(const draft *d, const attr_rule *rule)
{
    bool left = rule->presence == RULE_DEFAULTED && !attr_is_list((attr_type)rule->type);
    for (size_t i = 0; i < d->attrs.count; i++)
        left &= !str_is(d->attrs.items[i].name, rule->name);
    return left;
}

/* Exporters spell them out, so a runtime may never have met a file that leaves them to the table.
 */
static void choose_defaults(draft *d)
{
    const attr_rule *rules = d->schema.attrs;
    bool any = false;
    for (size_t i = 0; i < d->schema.row->attr_count; i++)
        any |= is_left_to_default(d, &rules[i]);
    if (!any || choose_is(d, "defaults spelled omitted", "omitted"))
        return;
    for (size_t i = 0; i < d->schema.row->attr_count; i++)
        if (is_left_to_default(d, &rules[i]))
            set(d, rules[i].name, rules[i].fallback);
}

oxp_status draft_write(draft *out, const case_source *source, const choice_list *wishes, rng *dice)
{
    *out = (draft){source, wishes, dice, .output_count = 1, .spread = "ordinary"};
    out->opset = choose_opset(out);
    if (!out->error) {
        out->schema = schema_of_row(schema_row((str){0}, str_of(source->op_type), out->opset));
        source->recipe->write(out);
        for (size_t i = 0; i < COUNT_OF(source->recipe->menus) && source->recipe->menus[i]; i++)
            vary(out, source->recipe->menus[i]);
        choose_defaults(out);
    }
    oxp_status error = out->error;
    out->error = OXP_OK;
    out->wishes = NULL;
    return error;
}

void draft_free(draft *d)
{
    for (size_t i = 0; i < MOST_CASE_INPUTS; i++)
        tensor_unref(d->inputs[i].tensor);
    arena_free(&d->memory);
    *d = (draft){0};
}
