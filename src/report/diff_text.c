/* A summary, then a unified diff with one example of each kind of edit. */
#include "report/diff_report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    LINE_BYTES = 120,
    VALUE_BYTES = 60,
    SHOWN_GROUPS = 40,
    SHOWN_NODES = 3,   /* on each side of a hunk */
    SHOWN_ENTRIES = 8, /* of a group that is not about nodes */
    FEW_GROUPS = 4,    /* with more than these, one weight stands for its group too */
    SHOWN_UNCHECKED = 3,
};

typedef struct printer {
    text_out t;
    const json_t *root;
    bool unfolded;
    buffer line;
} printer;

static const char *const sides[SIDES] = {"a", "b"};

static size_t at_most(const printer *p, size_t count, size_t limit)
{
    /* A line that says "1 more" might as well show it. */
    return p->unfolded || count <= limit + 1 ? count : limit;
}

static bool is(const json_t *change, const char *key, const char *text)
{
    return strcmp(get_text(change, key), text) == 0;
}

static void add_cut(printer *p, buffer *to, str text, size_t limit)
{
    size_t size = p->unfolded || text.size <= limit ? text.size : limit - 3;
    while (size < text.size && size && (text.data[size] & 0xC0) == 0x80)
        size--;
    buffer_add(to, text.data, size);
    buffer_puts(to, size < text.size ? "..." : "");
}

/* Lines about a change's values are never cut: the end may be where they differ. */
static void end_line(printer *p, char sign, bool may_cut)
{
    text_style style = sign == '-'   ? STYLE_REMOVED
                       : sign == '+' ? STYLE_GOOD
                       : sign == '~' ? STYLE_WARNING
                                     : STYLE_DIM;
    buffer text = {0};
    add_cut(p, &text, buffer_str(&p->line), may_cut ? LINE_BYTES - 2 : SIZE_MAX);
    text_styled(p->t, style, "%c %s\n", sign, buffer_text(&text));
    p->t.out->failed |= text.failed || p->line.failed;
    buffer_free(&text);
    buffer_clear(&p->line);
}

static void add_value(printer *p, const json_t *value, size_t skipped)
{
    if (json_is_array(value)) {
        buffer_putc(&p->line, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_puts(&p->line, i ? "," : "");
            add_value(p, json_array_get(value, i), 0);
        }
        buffer_putc(&p->line, ']');
    } else if (json_is_integer(value)) {
        buffer_printf(&p->line, "%" PRId64, get_int(value, NULL));
    } else if (json_is_real(value)) {
        double number = json_real_value(value);
        attr_format(&p->line, &(oxp_attr){.type = ATTR_FLOAT, .count = 1, .floats = &number});
    } else if (json_is_string(value)) {
        buffer_puts(&p->line, skipped ? "..." : *get_text(value, NULL) ? "" : "\"\"");
        add_cut(p, &p->line, str_of(get_text(value, NULL) + skipped), VALUE_BYTES);
    } else {
        buffer_puts(&p->line, "(unset)");
    }
}

/* Two long texts are shown from a little before they part. */
static void add_side(printer *p, const json_t *field, int side)
{
    const char *a = get_text(field, "a"), *b = get_text(field, "b");
    size_t shared = 0;
    while (a[shared] && a[shared] == b[shared])
        shared++;
    size_t skipped = !p->unfolded && shared > VALUE_BYTES - 10 ? shared - 20 : 0;
    while (skipped && (a[skipped] & 0xC0) == 0x80)
        skipped--;
    add_value(p, get_json(field, sides[side]), skipped);
}

static void add_name(printer *p, const json_t *change, int side)
{
    bool says_where = is(change, "what", "node") || !get_json(change, "inside");
    buffer_puts(&p->line, get_text(change, sides[side]));
    if (!says_where)
        buffer_printf(&p->line, " in %s", get_text(change, "inside"));
}

static void print_whole(printer *p, const json_t *change, int side)
{
    add_name(p, change, side);
    buffer_printf(&p->line, "  %s", get_text(change, side == SIDE_A ? "a_text" : "b_text"));
    end_line(p, "-+"[side], !is(change, "kind", "changed"));
}

static void add_weights(printer *p, const json_t *weights)
{
    const char *separator = "";
    if (get_json(weights, "differing")) {
        buffer_printf(&p->line, "%s of %s", text_count(get_int(weights, "differing")).text,
                      text_plural(get_int(weights, "count"), "value").text);
        buffer_printf(&p->line, " differ, by up to %s",
                      text_number(get_number(weights, "max_abs")).text);
        if (!isnan(get_number(weights, "relative")))
            buffer_printf(&p->line, ", relative %s",
                          text_number(get_number(weights, "relative")).text);
        separator = "; ";
    }
    if (get_json(weights, "relation"))
        buffer_printf(&p->line, "%s%s", separator, get_text(weights, "relation"));
}

static void print_fields(printer *p, const json_t *change)
{
    for (int side = 0; side < SIDES; side++) {
        add_name(p, change, side);
        buffer_putc(&p->line, ' ');
        for (size_t i = 0; i < get_count(change, "fields"); i++) {
            const json_t *field = get_item(change, "fields", i);
            buffer_printf(&p->line, " %s=", get_text(field, "field"));
            add_side(p, field, side);
        }
        end_line(p, "-+"[side], false);
    }
    if (get_json(change, "weights")) {
        add_weights(p, get_json(change, "weights"));
        end_line(p, ' ', false);
    }
}

static void add_transition(printer *p, const json_t *field)
{
    add_side(p, field, SIDE_A);
    buffer_puts(&p->line, " -> ");
    add_side(p, field, SIDE_B);
}

static void print_more(printer *p, size_t count)
{
    if (count)
        text_styled(p->t, STYLE_DIM, "  and %s more\n", text_count((int64_t)count).text);
}

static void print_gathered(printer *p, const json_t *change)
{
    size_t shown = p->unfolded ? get_count(change, "fields") : 1;
    size_t more = (size_t)get_int(change, "count") - shown;
    for (size_t i = 0; i < shown; i++) {
        const json_t *field = get_item(change, "fields", i);
        buffer_printf(&p->line, "%s  ", get_text(field, "field"));
        add_transition(p, field);
        if (more && i + 1 == shown)
            buffer_printf(&p->line, ", and %s more", text_count((int64_t)more).text);
        end_line(p, '~', false);
    }
}

static void print_metadata(printer *p, const json_t *change)
{
    const json_t *field = get_item(change, "fields", 0);
    bool added = is(change, "kind", "added"), changed = is(change, "kind", "changed");
    add_name(p, change, added);
    buffer_puts(&p->line, "  ");
    if (changed)
        add_transition(p, field);
    else
        add_side(p, field, added);
    for (size_t i = 1; i < get_count(change, "fields"); i++)
        buffer_printf(&p->line, "%s%s", i == 1 ? ", with another version of " : ", ",
                      get_text(get_item(change, "fields", i), "field"));
    end_line(p, changed ? '~' : "-+"[added], false);
}

static void print_weight(printer *p, const json_t *change)
{
    const char *a = get_text(change, "a_text"), *b = get_text(change, "b_text");
    add_name(p, change, SIDE_A);
    if (!is(change, "a", get_text(change, "b")))
        buffer_printf(&p->line, " -> %s", get_text(change, "b"));
    buffer_printf(&p->line, "  %s", a);
    if (strcmp(a, b) != 0)
        buffer_printf(&p->line, " -> %s", b);
    /* The type and the shape are in the texts, and so are the values where they are few. */
    for (size_t i = 0; i < get_count(change, "fields"); i++) {
        const json_t *field = get_item(change, "fields", i);
        if (is(field, "field", "values") || is(field, "field", "dtype") ||
            is(field, "field", "shape"))
            continue;
        buffer_printf(&p->line, "  %s ", get_text(field, "field"));
        add_transition(p, field);
    }
    if (get_json(change, "weights") && get_int(get_json(change, "weights"), "count") > 1) {
        buffer_puts(&p->line, "  ");
        add_weights(p, get_json(change, "weights"));
    }
    end_line(p, '~', false);
}

static void print_entry(printer *p, const json_t *change)
{
    if (is(change, "kind", "renamed")) {
        for (size_t i = 0; i < get_count(change, "fields") && (!i || p->unfolded); i++) {
            buffer_puts(&p->line, i ? ", " : "");
            add_transition(p, get_item(change, "fields", i));
        }
        end_line(p, '~', false);
    } else if (get_json(change, "count")) {
        print_gathered(p, change);
    } else if (is(change, "what", "metadata") && get_count(change, "fields")) {
        print_metadata(p, change);
    } else if (!is(change, "kind", "changed")) {
        print_whole(p, change, is(change, "kind", "added"));
    } else if (is(change, "what", "initializer")) {
        print_weight(p, change);
    } else {
        print_fields(p, change);
    }
}

static const json_t *member(const printer *p, const json_t *hunk, size_t i)
{
    return get_item(p->root, "changes", (size_t)json_integer_value(json_array_get(hunk, i)));
}

static bool is_node_of_side(const json_t *change, int side)
{
    return is(change, "what", "node") && is(change, "kind", side == SIDE_A ? "removed" : "added");
}

/* The weights of nodes that came or went are in those nodes' lines. */
static void print_replacement(printer *p, const json_t *hunk)
{
    const char *context = "";
    for (int side = 0; side < SIDES; side++) {
        size_t count = 0, done = 0;
        for (size_t i = 0; i < json_array_size(hunk); i++)
            count += is_node_of_side(member(p, hunk, i), side);
        size_t shown = at_most(p, count, SHOWN_NODES);
        for (size_t i = 0; i < json_array_size(hunk); i++) {
            const json_t *change = member(p, hunk, i);
            if (!is_node_of_side(change, side))
                continue;
            if (done++ < shown)
                print_whole(p, change, side);
            context = get_json(change, "context") ? get_text(change, "context") : context;
        }
        print_more(p, count - shown);
    }
    if (*context) {
        buffer_puts(&p->line, context);
        end_line(p, ' ', true);
    }
}

static void print_hunk(printer *p, const json_t *hunk)
{
    const json_t *first = member(p, hunk, 0);
    if (is_node_of_side(first, SIDE_A) || is_node_of_side(first, SIDE_B))
        print_replacement(p, hunk);
    else
        print_entry(p, first);
}

static double severity(const printer *p, const json_t *hunk)
{
    double relative = get_number(get_json(member(p, hunk, 0), "weights"), "relative");
    return isnan(relative) ? 0 : relative;
}

/* The weights that changed most come first; all else keeps its order. */
static void print_worst(printer *p, const json_t *hunks, size_t shown)
{
    double ceiling = INFINITY;
    size_t last = SIZE_MAX;
    for (size_t k = 0; k < shown; k++) {
        size_t best = 0;
        double highest = -1;
        for (size_t i = 0; i < json_array_size(hunks); i++) {
            double value = severity(p, json_array_get(hunks, i));
            bool waits = !k || value < ceiling || (value == ceiling && i > last);
            if (waits && value > highest) {
                highest = value;
                best = i;
            }
        }
        print_hunk(p, json_array_get(hunks, best));
        ceiling = highest;
        last = best;
    }
}

static void print_group(printer *p, const json_t *group)
{
    const json_t *hunks = get_json(group, "hunks"), *first = member(p, json_array_get(hunks, 0), 0);
    size_t count = json_array_size(hunks);
    bool listed = is(first, "what", "metadata") && !is(first, "kind", "renamed");
    if (count > 1 && !listed)
        buffer_printf(&p->line, "%s times, ", text_count((int64_t)count).text);
    text_styled(p->t, STYLE_NAME, "@@ %s%s @@\n", buffer_text(&p->line), get_text(group, "title"));
    buffer_clear(&p->line);
    /* One example stands for a repeated edit. */
    bool repeats = is(first, "what", "node") || (get_bool(first, "cosmetic") && !listed) ||
                   (is(first, "what", "initializer") && get_count(p->root, "groups") > FEW_GROUPS);
    size_t shown = repeats && !p->unfolded ? 1 : at_most(p, count, SHOWN_ENTRIES);
    for (size_t i = 0; i < count && shown == count; i++)
        print_hunk(p, json_array_get(hunks, i));
    if (shown < count)
        print_worst(p, hunks, shown);
    if (!repeats)
        print_more(p, count - shown);
}

static void print_verdict(printer *p)
{
    const json_t *root = p->root;
    bool identical = get_bool(root, "identical"), equivalent = get_bool(root, "equivalent");
    bool narrowed = !is(root, "scope", "all") || get_int(root, "within_threshold") > 0;
    if (get_json(root, "error"))
        text_styled(p->t, STYLE_WARNING, "INCOMPLETE");
    else if (identical)
        text_styled(p->t, STYLE_GOOD, narrowed ? "SAME" : "IDENTICAL");
    else
        text_styled(p->t, equivalent ? STYLE_WARNING : STYLE_BAD,
                    equivalent ? "EQUIVALENT" : "DIFFERENT");
    /* Rounded down, so that 1 means the same computation. */
    text_printf(p->t, "  similarity %.3f", floor(get_number(root, "similarity") * 1000) / 1000);
    if (get_json(root, "error"))
        text_printf(p->t, "; %s", get_text(root, "error"));
    else if (equivalent && !identical)
        text_printf(p->t, "; only names, order, storage or descriptions differ");
    if (is(root, "scope", "weights-only"))
        text_printf(p->t, "; only weights are listed");
    else if (is(root, "scope", "ignore-weights"))
        text_printf(p->t, "; the weights' values were not compared");
    if (get_int(root, "within_threshold"))
        text_printf(p->t, "; %s within the threshold of %s",
                    text_plural(get_int(root, "within_threshold"), "weight").text,
                    text_number(get_number(root, "threshold")).text);
    text_printf(p->t, "\n");
}

static void print_summary(printer *p)
{
    static const summary_row order[] = {ROW_NODES,   ROW_INITIALIZERS, ROW_INPUTS,
                                        ROW_OUTPUTS, ROW_GRAPH_MISC,   ROW_MODEL_MISC};
    static const char *const keys[] = {"a", "b", "same"};
    table rows = table_start(p->t, "  ", "lrrrrrr");
    table_heading(&rows, "\tnodes\tinitializers\tinputs\toutputs\tgraph fields\tmodel fields");
    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        table_cell(&rows, STYLE_DIM, "%s", k < SIDES ? (k ? "+++" : "---") : "same");
        for (size_t i = 0; i < COUNT_OF(order); i++) {
            const json_t *row = get_json(get_json(p->root, "summary"), diff_summary_keys[order[i]]);
            bool all = get_int(row, "same") == MAX(get_int(row, "a"), get_int(row, "b"));
            table_cell(&rows,
                       k < SIDES ? STYLE_PLAIN
                       : all     ? STYLE_GOOD
                                 : STYLE_BAD,
                       "%s", text_count(get_int(row, keys[k])).text);
        }
    }
    table_finish(&rows);
}

static void print(printer *p)
{
    text_styled(p->t, STYLE_BOLD, "--- %s\n", get_text(p->root, "a"));
    text_styled(p->t, STYLE_BOLD, "+++ %s\n", get_text(p->root, "b"));
    print_verdict(p);
    print_summary(p);
    size_t count = get_count(p->root, "groups"), shown = at_most(p, count, SHOWN_GROUPS);
    if (count)
        text_printf(p->t, "\n");
    for (size_t i = 0; i < shown; i++)
        print_group(p, get_item(p->root, "groups", i));
    if (shown < count)
        text_printf(p->t, "\nand %s more kinds of change; --all shows them\n",
                    text_count((int64_t)(count - shown)).text);
    count = get_count(p->root, "unchecked");
    shown = at_most(p, count, SHOWN_UNCHECKED);
    if (count)
        text_styled(p->t, STYLE_WARNING, "\nnot compared:\n");
    for (size_t i = 0; i < shown; i++) {
        const json_t *part = get_item(p->root, "unchecked", i);
        text_printf(p->t, "  %s: %s\n", get_text(part, "name"), get_text(part, "why"));
    }
    print_more(p, count - shown);
    p->t.out->failed |= p->line.failed;
    buffer_free(&p->line);
}

void diff_print_folded(buffer *out, const json_t *root, bool colour)
{
    print(&(printer){{out, colour}, root, false});
}

void diff_print_unfolded(buffer *out, const json_t *root, bool colour)
{
    print(&(printer){{out, colour}, root, true});
}
