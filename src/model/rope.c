#include "model/rope.h"

#include "model/fields.h"
#include <string.h>

#define COMPARED_BYTES 256

oxp_status rope_add(rope *r, str borrowed)
{
    if (!borrowed.size)
        return OXP_OK;
    r->size += borrowed.size;
    if (r->pieces.count > r->sealed) {
        str *last = &r->pieces.items[r->pieces.count - 1];
        if (last->data + last->size == borrowed.data) {
            last->size += borrowed.size;
            return OXP_OK;
        }
    }
    return VEC_PUSH(&r->memory, &r->pieces, borrowed);
}

static oxp_status keep_bytes(str *out, rope *r, buffer *b)
{
    *out = (str){b->failed ? NULL : arena_copy(&r->memory, buffer_text(b), b->size), b->size};
    buffer_free(b);
    return out->data ? OXP_OK : error_memory();
}

oxp_status rope_take(rope *r, buffer *b)
{
    str kept;
    OXP_TRY(keep_bytes(&kept, r, b));
    return rope_add(r, kept);
}

oxp_status rope_add_elements(rope *r, const oxp_tensor *t)
{
    OXP_TRY(VEC_PUSH(&r->memory, &r->tensors, NULL));
    oxp_tensor **stored = &r->tensors.items[r->tensors.count - 1];
    OXP_TRY(tensor_to_form(stored, NULL, t, FORM_STORED));
    return rope_add(r, (str){(*stored)->data, tensor_bytes(*stored)});
}

void rope_flatten(char *out, const rope *r)
{
    for (size_t i = 0; i < r->pieces.count; i++) {
        memcpy(out, r->pieces.items[i].data, r->pieces.items[i].size);
        out += r->pieces.items[i].size;
    }
}

void rope_free(rope *r)
{
    for (size_t i = 0; i < r->tensors.count; i++)
        tensor_unref(r->tensors.items[i]);
    arena_free(&r->memory);
    *r = (rope){0};
}

static bool same_payload(const rope *r, size_t first, uint64_t size, str old)
{
    if (size != old.size || r->pieces.count - first > 1)
        return false;
    return !size || r->pieces.items[first].data == old.data ||
           (size <= COMPARED_BYTES && str_equal(r->pieces.items[first], old));
}

/* The header's place is held until the payload's size is known. A field that comes out the same
 * folds back into its source, so that an untouched message is one piece. */
static oxp_status put_field(rope *r, const field_rule *rule, size_t index, const wire_field *old,
                            void *context)
{
    size_t header = r->pieces.count, sealed = r->sealed;
    uint64_t start = r->size;
    OXP_TRY(VEC_PUSH(&r->memory, &r->pieces, (str){0}));
    r->sealed = header + 1;
    OXP_TRY(rule->put(context, rule->owner, index, old ? old->bytes : (str){0}));
    uint64_t size = r->size - start;
    r->sealed = sealed;
    if (old && same_payload(r, header + 1, size, old->bytes)) {
        r->pieces.count = header;
        r->size = start;
        return rope_add(r, old->source);
    }
    if (old && size == old->bytes.size) {
        r->pieces.items[header] = (str){old->source.data, old->source.size - size};
        r->size += r->pieces.items[header].size;
        return OXP_OK;
    }
    buffer head = {0};
    wire_put_header(&head, rule->number, size);
    OXP_TRY(keep_bytes(&r->pieces.items[header], r, &head));
    r->size += r->pieces.items[header].size;
    return OXP_OK;
}

typedef struct merger {
    rope *rope;
    const field_rule *rules;
    size_t count;
    size_t written[MAX_FIELD_RULES];
    size_t ahead[MAX_FIELD_RULES]; /* occurrences that the source has still to show */
    void *context;
} merger;

static size_t rule_for(const merger *m, const wire_field *f)
{
    size_t k = 0;
    while (k < m->count && !(m->rules[k].put && field_is_bytes(f, m->rules[k].number)))
        k++;
    return k;
}

/* Occurrences that the source has no place for go before the first field with a higher number. */
static oxp_status put_surplus(merger *m, uint32_t below)
{
    for (size_t k = 0; k < m->count && m->rules[k].number < below; k++)
        while (m->rules[k].put && !m->ahead[k] && m->written[k] < m->rules[k].count)
            OXP_TRY(put_field(m->rope, &m->rules[k], m->written[k]++, NULL, m->context));
    return OXP_OK;
}

oxp_status rope_merge(rope *r, str source, const field_rule *rules, size_t count, void *context)
{
    merger m = {r, rules, count, .context = context};
    wire_reader reader = wire_read(source);
    for (wire_field f; wire_next(&f, &reader);) {
        size_t k = rule_for(&m, &f);
        if (k < count)
            m.ahead[k]++;
    }
    OXP_TRY(wire_status(&reader));
    reader = wire_read(source);
    for (wire_field f; wire_next(&f, &reader);) {
        OXP_TRY(put_surplus(&m, f.number));
        size_t k = rule_for(&m, &f);
        if (k == count) {
            OXP_TRY(rope_add(r, f.source));
            continue;
        }
        m.ahead[k]--;
        if (m.written[k] < rules[k].count)
            OXP_TRY(put_field(r, &rules[k], m.written[k]++, &f, context));
    }
    return put_surplus(&m, UINT32_MAX);
}
