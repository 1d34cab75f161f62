/* Making the entries of a diff. */
#include "diff/differ.h"

enum {
    MOST_GATHERED = 1000
};

void absorb(differ *d, oxp_status lack_of_memory)
{
    d->failed |= lack_of_memory != OXP_OK;
    oxp_error_free(lack_of_memory);
}

str take_text(differ *d)
{
    str text = {arena_copy(d->memory, buffer_text(&d->text), d->text.size), d->text.size};
    d->failed |= !text.data || d->text.failed;
    buffer_clear(&d->text);
    return text.data ? text : str_of("");
}

str keep(differ *d, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(&d->text, format, args);
    va_end(args);
    return take_text(d);
}

diff_value show_text(str text)
{
    return (diff_value){VALUE_TEXT, .text = text};
}

diff_value show_int(int64_t number)
{
    return (diff_value){VALUE_INT, .number = number};
}

void add_field(differ *d, diff_change *change, str name, field_role role, diff_value a,
               diff_value b)
{
    PUSH(d, &change->fields, (diff_field){name, role, {a, b}});
}

void gather_field(differ *d, diff_change *change, str owner, str name, diff_value a, diff_value b)
{
    if (change->count++ >= MOST_GATHERED)
        return;
    if (owner.size)
        name = keep(d, "%.*s: %.*s", STR_ARG(owner), STR_ARG(name));
    add_field(d, change, name, FIELD_OTHER, a, b);
}

diff_change *add_change(differ *d, const diff_change *change)
{
    diff_change *copy = arena_copy(d->memory, change, sizeof *change);
    if (!copy) {
        d->failed = true;
        return NULL;
    }
    const oxp_graph *graph = d->pairs.graphs.items[d->graph].of[change->kind == CHANGE_ADDED];
    if (graph->parent)
        copy->inside = node_label(graph->parent);
    else if (graph->function)
        copy->inside = graph->function->name;
    copy->graph = d->graph;
    copy->index = d->out->changes.count;
    PUSH(d, &d->out->changes, copy);
    return copy;
}

bool add_if_changed(differ *d, diff_change *change, const field_list *names)
{
    bool changed = change->fields.count > 0;
    if (!changed && !names->count)
        return false;
    change->kind = changed ? CHANGE_CHANGED : CHANGE_RENAMED;
    if (!changed) {
        change->fields = *names;
        change->cosmetic = true;
        change->of_weights = false;
        change->title = NULL;
    }
    add_change(d, change);
    return changed;
}

static bool has_own_name(const oxp_value *value)
{
    return map_get(&value->graph->values, value->name) == value;
}

void compare_names(differ *d, diff_change *change, field_list *names, str field,
                   const oxp_value *const values[SIDES])
{
    const oxp_value *a = values[SIDE_A], *b = values[SIDE_B];
    if (str_equal(a->name, b->name))
        return;
    diff_field renamed = {field, FIELD_OTHER, {show_text(a->name), show_text(b->name)}};
    if (has_own_name(a) && has_own_name(b)) {
        PUSH(d, names, renamed);
        return;
    }
    renamed.name = keep(d, "%.*s (defined twice)", STR_ARG(field));
    PUSH(d, &change->fields, renamed);
}

diff_change *hunk_leader(diff_change *change)
{
    while (change->joined) {
        if (change->joined->joined)
            change->joined = change->joined->joined;
        change = change->joined;
    }
    return change;
}

void join_changes(diff_change *a, diff_change *b)
{
    if (a && b && (a = hunk_leader(a)) != (b = hunk_leader(b)))
        b->joined = a;
}

void add_unchecked(differ *d, str name, const char *why)
{
    PUSH(d, &d->out->unchecked, (unchecked_part){name, why});
}

void count_pair(tally *row, bool has_a, bool has_b, bool same)
{
    if (!row)
        return;
    row->of[SIDE_A] += has_a;
    row->of[SIDE_B] += has_b;
    row->same += same;
}

/* The items of B under one key, as a chain through `next`, which counts from 1. */
typedef struct key_chain {
    size_t first;
    bool met;
} key_chain;

static key_chain *chain_of(differ *d, arena *scratch, str_map *chains, str key)
{
    key_chain *chain = map_get(chains, key);
    if (!chain && (chain = arena_alloc(scratch, 1, sizeof *chain)))
        absorb(d, map_put(scratch, chains, key, chain));
    d->failed |= !chain;
    return chain;
}

match_list match_keyed(differ *d, const keyed_list lists[SIDES])
{
    match_list matches = {0};
    arena scratch = {0};
    str_map chains = {0};
    const keyed_list *b = &lists[SIDE_B];
    size_t *next = arena_alloc(&scratch, b->count, sizeof *next);
    d->failed |= !next;
    for (size_t i = b->count; next && i-- > 0;) {
        key_chain *chain = chain_of(d, &scratch, &chains, b->items[i].key);
        if (chain) {
            next[i] = chain->first;
            chain->first = i + 1;
        }
    }
    for (int side = 0; side < SIDES && next; side++) {
        for (size_t i = 0; i < lists[side].count; i++) {
            key_chain *chain = chain_of(d, &scratch, &chains, lists[side].items[i].key);
            if (!chain || (side == SIDE_B && chain->first != i + 1))
                continue;
            item_match match = {{side == SIDE_A ? lists[side].items[i].item : NULL}, chain->met};
            if (chain->first) {
                match.of[SIDE_B] = b->items[chain->first - 1].item;
                chain->first = next[chain->first - 1];
            }
            chain->met = true;
            PUSH(d, &matches, match);
        }
    }
    arena_free(&scratch);
    return matches;
}
