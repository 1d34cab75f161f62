/* Whether two partners read the same thing. A node that was put in or taken out changes what the
 * next one reads, but that is one edit, and the entry is the node's own. */
#include "diff/differ.h"

enum {
    MOST_SEARCHED = 256 /* nodes; a longer detour is reported as new wiring too */
};

/* The entry of the node that gives it, if only this side has that node. */
static diff_change *unpaired_source(const differ *d, int side, const oxp_value *value)
{
    const oxp_node *producer = value->producer;
    return producer && !d->pairs.nodes[side][producer->id] ? d->node_changes[side][producer->id]
                                                           : NULL;
}

/* Whether `value` comes from `origin` through nodes that only this side has. */
static bool descends_from(differ *d, int side, const oxp_value *value, const oxp_value *origin)
{
    const oxp_node *queue[MOST_SEARCHED] = {value->producer};
    size_t count = 1;
    d->visits[side][value->producer->id] = ++d->visit;
    for (size_t next = 0; next < count; next++) {
        const oxp_node *node = queue[next];
        size_t reads = MIN(node->inputs.count + node->captures.count, (size_t)MOST_SEARCHED);
        for (size_t i = 0; i < reads; i++) {
            const oxp_value *read = i < node->inputs.count
                                        ? node->inputs.items[i]
                                        : node->captures.items[i - node->inputs.count];
            if (read == origin)
                return true;
            if (read && count < MOST_SEARCHED && unpaired_source(d, side, read) &&
                d->visits[side][read->producer->id] != d->visit) {
                d->visits[side][read->producer->id] = d->visit;
                queue[count++] = read->producer;
            }
        }
    }
    return false;
}

static bool is_detour(differ *d, const oxp_value *const values[SIDES], const oxp_node *reader)
{
    diff_change *sources[SIDES];
    for (int side = 0; side < SIDES; side++)
        sources[side] = unpaired_source(d, side, values[side]);
    int side = sources[SIDE_B] ? SIDE_B : SIDE_A;
    if (!sources[side])
        return false;
    if (!sources[!side]) {
        const oxp_value *direct = values[!side], *origin = d->pairs.values[!side][direct->id];
        /* Or a stored tensor is now computed, as by DequantizeLinear. */
        if (!value_is_stored(direct) && !(origin && descends_from(d, side, values[side], origin)))
            return false;
    }
    join_changes(sources[SIDE_A], sources[SIDE_B]);
    if (reader && !sources[side]->context.size) {
        str text = describe_node(d, SIDE_B, reader);
        sources[side]->context = keep(d, "%.*s  %.*s", STR_ARG(node_label(reader)), STR_ARG(text));
    }
    return true;
}

wiring_verdict compare_wiring(differ *d, const oxp_value *const values[SIDES],
                              const oxp_node *reader)
{
    const oxp_value *a = values[SIDE_A], *b = values[SIDE_B];
    if (!a || !b)
        return a == b ? WIRING_SAME : WIRING_OTHER;
    if (d->pairs.values[SIDE_A][a->id] == b)
        return WIRING_SAME;
    if (!value_is_defined(a) && !value_is_defined(b))
        return str_equal(a->name, b->name) ? WIRING_SAME : WIRING_OTHER;
    if (!value_is_stored(a) || !value_is_stored(b))
        return is_detour(d, values, reader) ? WIRING_DETOUR : WIRING_OTHER;
    /* One that is an input too can be fed, so its values do not settle what is read. */
    if (a->is_input || b->is_input || a->damage || b->damage || !stored_agree(d, values))
        return WIRING_WEIGHTS;
    d->copied_reads[SIDE_A][a->id] += reader != NULL;
    d->copied_reads[SIDE_B][b->id] += reader != NULL;
    return WIRING_COPY;
}

static diff_value show_read(differ *d, const oxp_value *value, bool needs_more)
{
    if (!value)
        return (diff_value){0};
    if (!needs_more)
        return show_text(value->name);
    str more = value_is_stored(value) ? describe_stored(d, value)
               : value->producer      ? node_label(value->producer)
                                      : str_of(value->is_input ? "an input" : "nothing");
    return show_text(keep(d, "%.*s (%s%.*s)", STR_ARG(value->name),
                          value_is_stored(value) ? "" : "from ", STR_ARG(more)));
}

void add_wiring(differ *d, diff_change *change, str field, wiring_verdict verdict,
                const oxp_value *const values[SIDES])
{
    if (verdict != WIRING_WEIGHTS && verdict != WIRING_OTHER)
        return;
    const oxp_value *a = values[SIDE_A], *b = values[SIDE_B];
    bool namesakes = a && b && str_equal(a->name, b->name);
    add_field(d, change, field, FIELD_WIRING,
              show_read(d, a, namesakes || (a && value_is_setting(a))),
              show_read(d, b, namesakes || (b && value_is_setting(b))));
    change->of_weights |= verdict == WIRING_WEIGHTS;
}
