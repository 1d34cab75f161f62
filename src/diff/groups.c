/* Entries into hunks, and hunks with one title into groups. */
#include "diff/differ.h"

#include <stdlib.h>

enum {
    NAMED_OPERATORS = 6,
    NAMED_FIELDS = 4,
    SHORT_VALUE = 24, /* bytes that a title may quote */
};

static int by_place(const void *left, const void *right)
{
    const diff_change *a = *(diff_change *const *)left, *b = *(diff_change *const *)right;
    const size_t keys[][2] = {{a->cosmetic, b->cosmetic},
                              {a->what, b->what},
                              {a->graph, b->graph},
                              {a->place, b->place},
                              {a->index, b->index}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static void add_str(buffer *out, str text)
{
    buffer_add(out, text.data, text.size);
}

/* "Sigmoid + Mul", "4 Slice + Concat". Says whether the hunk has such nodes. */
static bool add_operators(buffer *out, const diff_hunk *hunk, change_kind kind)
{
    str ops[NAMED_OPERATORS];
    size_t counts[NAMED_OPERATORS] = {0}, named = 0, others = 0;
    for (size_t i = 0; i < hunk->changes.count; i++) {
        const diff_change *change = hunk->changes.items[i];
        if (change->what != ABOUT_NODE || change->kind != kind)
            continue;
        size_t k = 0;
        while (k < named && !str_equal(ops[k], change->op))
            k++;
        if (k == named && named < NAMED_OPERATORS)
            ops[named++] = change->op;
        if (k < named)
            counts[k]++;
        else
            others++;
    }
    for (size_t k = 0; k < named; k++) {
        buffer_puts(out, k ? " + " : "");
        if (counts[k] > 1)
            buffer_printf(out, "%zu ", counts[k]);
        add_str(out, ops[k]);
    }
    if (others)
        buffer_printf(out, " + %zu more", others);
    return named > 0;
}

static bool has_added_nodes(const diff_hunk *hunk)
{
    for (size_t i = 0; i < hunk->changes.count; i++)
        if (hunk->changes.items[i]->what == ABOUT_NODE &&
            hunk->changes.items[i]->kind == CHANGE_ADDED)
            return true;
    return false;
}

static void title_of_replacement(buffer *out, const diff_hunk *hunk)
{
    bool removed = add_operators(out, hunk, CHANGE_REMOVED), added = has_added_nodes(hunk);
    buffer_puts(out, !removed ? "" : added ? " became " : " removed");
    add_operators(out, hunk, CHANGE_ADDED);
    buffer_puts(out, removed ? "" : " added");
}

static void add_field_names(buffer *out, const diff_change *change)
{
    size_t count = change->fields.count, named = MIN(count, (size_t)NAMED_FIELDS);
    bool rewired = true;
    for (size_t i = 0; i < count; i++)
        rewired &= change->fields.items[i].role == FIELD_WIRING;
    for (size_t i = 0; i < named; i++) {
        buffer_puts(out, i ? ", " : "");
        add_str(out, change->fields.items[i].name);
    }
    buffer_puts(out, count > named ? " and more" : "");
    buffer_puts(out, rewired ? " rewired" : " changed");
}

/* Nodes fold only if the one attribute that changed did so in the same way. */
static bool add_attribute_change(buffer *out, const diff_field *field)
{
    buffer values[SIDES] = {0};
    bool fits = field->role == FIELD_ATTRIBUTE;
    for (int side = 0; side < SIDES && fits; side++) {
        if (field->of[side].form == VALUE_ATTR)
            attr_format(&values[side], field->of[side].attr);
        else
            buffer_puts(&values[side], "unset");
        fits = values[side].size <= SHORT_VALUE && !values[side].failed;
    }
    fits = fits && !str_equal(buffer_str(&values[SIDE_A]), buffer_str(&values[SIDE_B]));
    if (fits)
        buffer_printf(out, "%.*s %s became %s", STR_ARG(field->name), buffer_text(&values[SIDE_A]),
                      buffer_text(&values[SIDE_B]));
    buffer_free(&values[SIDE_A]);
    buffer_free(&values[SIDE_B]);
    return fits;
}

static void title_of_node(buffer *out, const diff_change *change)
{
    const diff_field *first = change->fields.items;
    add_str(out, change->op);
    if (first->role == FIELD_OTHER && str_is(first->name, "op")) {
        buffer_puts(out, " became ");
        add_str(out, first->of[SIDE_B].text);
        return;
    }
    buffer_puts(out, ": ");
    if (change->fields.count > 1 || !add_attribute_change(out, first))
        add_field_names(out, change);
}

static void title_of_weight(buffer *out, const diff_change *change)
{
    const weight_comparison *c = change->weights;
    const diff_field *first = change->fields.items;
    if (str_is(first->name, "storage")) {
        buffer_printf(out, "weight moved from %.*s to %.*s", STR_ARG(first->of[SIDE_A].text),
                      STR_ARG(first->of[SIDE_B].text));
        return;
    }
    bool is_weight = !change->title || str_is(str_of(change->title), "weight");
    buffer_puts(out, is_weight ? "weight" : change->title);
    if (!c || !c->relation || !is_weight) {
        buffer_puts(out, ": ");
        add_field_names(out, change);
    } else if (str_is(str_of(c->relation), "unrelated")) {
        buffer_puts(out, " replaced by unrelated values");
    } else {
        /* A factor differs from one weight to the next, and a type does not. */
        bool general = str_starts_with(str_of(c->detail), "to ");
        buffer_printf(out, " %s%s%s", c->relation, general ? " " : "", general ? c->detail : "");
    }
}

static void add_title(buffer *out, const diff_hunk *hunk)
{
    static const char *const subjects[] = {"input", "output", "node", "weight", "metadata"};
    static const char *const verbs[] = {"added", "removed", "changed", "renamed"};
    const diff_change *first = hunk->changes.items[0];
    bool changed = first->kind == CHANGE_CHANGED;
    if (first->what == ABOUT_NODE && changed) {
        title_of_node(out, first);
    } else if (first->what == ABOUT_NODE && first->kind != CHANGE_RENAMED) {
        title_of_replacement(out, hunk);
    } else if (first->what == ABOUT_WEIGHT && changed) {
        title_of_weight(out, first);
    } else if (first->count) {
        buffer_puts(out, first->title);
    } else if (first->what == ABOUT_METADATA && !first->title) {
        buffer_puts(out, first->cosmetic                                  ? "metadata changed"
                         : str_starts_with(first->names[SIDE_A], "opset") ? "opset changed"
                                                                          : "other field changed");
    } else {
        bool only_results = first->what == ABOUT_NODE && !str_is(first->fields.items->name, "name");
        const char *subject = only_results ? "tensor" : subjects[first->what];
        buffer_printf(out, "%s %s", first->title ? first->title : subject, verbs[first->kind]);
    }
}

static void add_to_group(differ *d, str_map *titles, diff_hunk *hunk)
{
    add_title(&d->text, hunk);
    diff_group *group = map_get(titles, buffer_str(&d->text));
    if (!group && (group = arena_alloc(d->memory, 1, sizeof *group))) {
        group->title = take_text(d);
        absorb(d, map_put(d->memory, titles, group->title, group));
        PUSH(d, &d->out->groups, group);
    }
    d->failed |= !group || d->text.failed;
    buffer_clear(&d->text);
    if (group)
        PUSH(d, &group->hunks, hunk);
}

void fold_changes(differ *d)
{
    diff_change **changes = d->out->changes.items;
    size_t count = d->out->changes.count;
    diff_hunk *hunks = arena_alloc(d->memory, count, sizeof *hunks); /* by their leaders' index */
    d->failed |= !hunks;
    if (d->failed || !count)
        return;
    qsort(changes, count, sizeof *changes, by_place);
    for (size_t i = 0; i < count; i++)
        changes[i]->index = i;
    for (size_t i = 0; i < count; i++)
        PUSH(d, &hunks[hunk_leader(changes[i])->index].changes, changes[i]);
    str_map titles = {0};
    for (size_t i = 0; i < count && !d->failed; i++) {
        diff_hunk *hunk = &hunks[hunk_leader(changes[i])->index];
        if (hunk->changes.items[0] == changes[i])
            add_to_group(d, &titles, hunk);
    }
}
