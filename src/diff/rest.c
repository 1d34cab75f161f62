/* Whatever else two messages hold: descriptions, rare fields, and fields newer than this program.
 */
#include "diff/differ.h"

#include <inttypes.h>

enum {
    KEY_FIELD = 1, /* of a property, an import, an attribute and an annotation alike */
    TENSOR_DOC_STRING = 12,
    TENSOR_METADATA = 16,
};

typedef struct rest_reader {
    wire_reader wire;
    message_kind kind;
    uint32_t handled, seen;
    str whole;
} rest_reader;

static bool next_field(wire_field *f, rest_reader *r)
{
    while (wire_next(f, &r->wire)) {
        const field_rule *rule = rule_of(r->kind, f);
        if (!rule)
            return true;
        uint32_t bit = FIELD_BIT(f->number), again = r->seen & bit;
        r->seen |= bit;
        if (!(r->handled & bit) && (again || !field_is_default(rule, f)))
            return true;
        /* Protobuf merges a single message that comes in parts, but the loader reads the last.
         * Only the bytes of the whole can then show that two are equal. */
        if (again && rule->holds && !(rule->flags & IS_REPEATED)) {
            *f = (wire_field){0, WIRE_BYTES, 0, r->whole, r->whole};
            r->wire = wire_read((str){0});
            return true;
        }
    }
    return false;
}

static rest_reader read_rest(message_kind kind, str message, uint32_t handled)
{
    return (rest_reader){wire_read(message), kind, handled, 0, message};
}

static bool is_keyed(const field_rule *rule)
{
    return rule && (rule->holds == MESSAGE_PAIR || rule->holds == MESSAGE_OPSET ||
                    rule->holds == MESSAGE_ATTRIBUTE || rule->holds == MESSAGE_ANNOTATION);
}

static str name_of(differ *d, const field_rule *rule, const wire_field *f)
{
    if (!rule)
        return f->number ? keep(d, "unknown field %" PRIu32, f->number) : str_of("encoding");
    if (!is_keyed(rule))
        return str_of(rule->name);
    str key = message_bytes(f->bytes, KEY_FIELD);
    if (rule->holds == MESSAGE_OPSET && !domain_normal(key).size)
        key = str_of("ai.onnx");
    buffer_printf(&d->text, "%s.", rule->name);
    buffer_add(&d->text, key.data, key.size);
    return take_text(d);
}

static digest digest_of(differ *d, int side, const field_rule *rule, const wire_field *f)
{
    if (is_keyed(rule))
        return message_digest(&d->digesters[side], rule->holds, f->bytes, FIELD_BIT(KEY_FIELD));
    return field_digest(&d->digesters[side], (digest){0}, rule, f);
}

static diff_value show_field(differ *d, const field_rule *rule, const wire_field *f)
{
    if (!f)
        return (diff_value){0};
    if (f->type == WIRE_VARINT)
        return show_int((int64_t)f->value);
    if (rule && rule->holds == MESSAGE_OPSET)
        return show_int(message_int(f->bytes, OPSET_VERSION, 0));
    if (rule && rule->holds == MESSAGE_PAIR)
        return show_text(message_bytes(f->bytes, PAIR_VALUE));
    if (rule && rule->flags & IS_DESCRIPTIVE)
        return show_text(f->bytes);
    field_format(&d->text, rule, f);
    return show_text(take_text(d));
}

field_list differing_fields(differ *d, message_kind kind, const str messages[SIDES],
                            uint32_t handled, tally *row)
{
    keyed_list lists[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        rest_reader r = read_rest(kind, messages[side], handled);
        for (wire_field f; next_field(&f, &r) && !d->failed;) {
            const wire_field *copy = arena_copy(d->memory, &f, sizeof f);
            d->failed |= !copy;
            if (copy)
                PUSH(d, &lists[side], (keyed_item){name_of(d, rule_of(kind, &f), &f), copy});
        }
    }
    field_list fields = {0};
    match_list matches = match_keyed(d, lists);
    for (size_t i = 0; i < matches.count; i++) {
        const wire_field *a = matches.items[i].of[SIDE_A], *b = matches.items[i].of[SIDE_B];
        const field_rule *rule = rule_of(kind, a ? a : b);
        bool same =
            a && b && digests_equal(digest_of(d, SIDE_A, rule, a), digest_of(d, SIDE_B, rule, b));
        count_pair(row, a, b, same);
        if (same)
            continue;
        field_role role = rule && rule->flags & IS_DESCRIPTIVE ? FIELD_DESCRIPTION : FIELD_OTHER;
        PUSH(d, &fields,
             (diff_field){name_of(d, rule, a ? a : b),
                          role,
                          {show_field(d, rule, a), show_field(d, rule, b)}});
    }
    return fields;
}

static bool spelled_alike(message_kind kind, const str messages[SIDES], uint32_t handled)
{
    rest_reader a = read_rest(kind, messages[SIDE_A], handled);
    rest_reader b = read_rest(kind, messages[SIDE_B], handled);
    for (wire_field x, y;;) {
        bool more = next_field(&x, &a);
        if (more != next_field(&y, &b) || (more && !str_equal(x.source, y.source)))
            return false;
        if (!more)
            return true;
    }
}

void compare_rest(differ *d, diff_change *change, str owner, message_kind kind,
                  const str messages[SIDES], uint32_t handled)
{
    if (spelled_alike(kind, messages, handled))
        return;
    field_list fields = differing_fields(d, kind, messages, handled, NULL);
    for (size_t i = 0; i < fields.count; i++) {
        const diff_field *f = &fields.items[i];
        if (f->role == FIELD_DESCRIPTION)
            gather_field(d, &d->descriptions, owner, f->name, f->of[SIDE_A], f->of[SIDE_B]);
        else
            PUSH(d, &change->fields, *f);
    }
}

void compare_tensor_rest(differ *d, diff_change *change, str owner, const str messages[SIDES],
                         const bool sparse[SIDES])
{
    const uint32_t read = ~(FIELD_BIT(TENSOR_DOC_STRING) | FIELD_BIT(TENSOR_METADATA));
    str outer[SIDES] = {0}, indices[SIDES], values[SIDES];
    for (int side = 0; side < SIDES; side++) {
        outer[side] = sparse[side] ? messages[side] : (str){0};
        indices[side] = message_bytes(outer[side], SPARSE_INDICES);
        values[side] = sparse[side] ? message_bytes(outer[side], SPARSE_VALUES) : messages[side];
    }
    compare_rest(d, change, owner, MESSAGE_SPARSE, outer, UINT32_MAX);
    compare_rest(d, change, owner, MESSAGE_TENSOR, indices, read);
    compare_rest(d, change, owner, MESSAGE_TENSOR, values, read);
}

bool declared_types_differ(differ *d, diff_value out[SIDES], const str infos[SIDES])
{
    str types[SIDES], texts[SIDES];
    for (int side = 0; side < SIDES; side++)
        types[side] = message_bytes(infos[side], INFO_TYPE);
    if (str_equal(types[SIDE_A], types[SIDE_B]) ||
        digests_equal(message_digest(&d->digesters[SIDE_A], MESSAGE_TYPE, types[SIDE_A], 0),
                      message_digest(&d->digesters[SIDE_B], MESSAGE_TYPE, types[SIDE_B], 0)))
        return false;
    for (int side = 0; side < SIDES; side++)
        texts[side] = describe_declared(d, infos[side]);
    bool look_alike = str_equal(texts[SIDE_A], texts[SIDE_B]);
    for (int side = 0; side < SIDES; side++) {
        wire_field whole = {INFO_TYPE, WIRE_BYTES, .bytes = types[side]};
        out[side] = !types[side].size ? (diff_value){0}
                    : look_alike      ? show_field(d, rule_of(MESSAGE_INFO, &whole), &whole)
                                      : show_text(texts[side]);
    }
    return true;
}
