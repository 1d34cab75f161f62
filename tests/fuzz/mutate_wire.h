/* Mutations that keep protobuf's nested lengths right, so that most of them get past the parser. */
#ifndef OXP_TESTS_FUZZ_MUTATE_WIRE_H
#define OXP_TESTS_FUZZ_MUTATE_WIRE_H

#include "base/checked.h"
#include "base/random.h"
#include "base/wire.h"
#include <math.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static int64_t awkward_int(rng *dice, uint64_t old)
{
    static const int powers[] = {7, 8, 15, 16, 20, 31, 32, 39, 40, 53, 61, 62, 63, 63};
    uint64_t draw = rng_next(dice), nudge = (draw >> 8) % 3 - 1;
    uint64_t large = ((uint64_t)1 << powers[(draw >> 16) % COUNT_OF(powers)]) + nudge;
    const uint64_t choices[] = {0,     old + nudge, (draw >> 8) % 9 - 3, (draw >> 8) % 28,
                                large, -large};
    return (int64_t)choices[draw % 251 % COUNT_OF(choices)];
}

static float awkward_float(rng *dice)
{
    static const float all[] = {0,      -1,    0.5F,  2,    1e-6F,    1e-40F,    3e9F,
                                -3e18F, 1e19F, 3e38F, 1e4F, INFINITY, -INFINITY, NAN};
    return all[rng_next(dice) % COUNT_OF(all)];
}

/* The payload may be text, or raw elements. */
static void mutate_payload(buffer *out, str old, rng *dice)
{
    size_t room = old.size + 16, start = out->size, draw = rng_next(dice);
    uint8_t *bytes = buffer_extend(out, room);
    if (!bytes)
        return;
    memcpy(bytes, old.data, old.size);
    int64_t whole = awkward_int(dice, 0);
    float real = awkward_float(dice);
    size_t size = old.size;
    if (size && size % 8 == 0 && draw % 4 < 2)
        memcpy(bytes + (draw >> 8) % (size / 8) * 8, &whole, 8);
    else if (size && size % 4 == 0 && draw % 4 < 3)
        memcpy(bytes + (draw >> 8) % (size / 4) * 4, &real, 4);
    else
        size = LLVMFuzzerMutate(bytes, size, room);
    out->size = start + size;
}

/* One of the fields, the longer ones more often. False if `message` is none. */
static bool pick_field(wire_field *out, str message, rng *dice)
{
    wire_reader r = wire_read(message);
    size_t total = 0;
    for (wire_field f; wire_next(&f, &r);) {
        size_t weight = 4 + MIN(f.source.size, 100);
        total += weight;
        if (rng_next(dice) % total < weight)
            *out = f;
    }
    return total && !r.problem;
}

static void mutate_message(buffer *out, str message, rng *dice, int depth)
{
    wire_field f = {0};
    if (depth > 20 || !pick_field(&f, message, dice)) {
        mutate_payload(out, message, dice);
        return;
    }
    size_t before = (size_t)(f.source.data - message.data), after = before + f.source.size;
    size_t action = rng_next(dice) % (f.type == WIRE_BYTES ? 30 : 8);
    buffer_add(out, message.data, action == 0 ? after : before);
    if (action == 1) {
        /* The field is dropped. */
    } else if (f.type == WIRE_VARINT) {
        wire_put_int(out, f.number, awkward_int(dice, f.value));
    } else if (f.type != WIRE_BYTES) {
        wire_put_float(out, f.number, awkward_float(dice));
    } else {
        size_t opened = wire_open(out, action == 2 ? 1 + rng_next(dice) % 25 : f.number);
        if (action != 3)
            mutate_message(out, f.bytes, dice, depth + 1);
        wire_close(out, opened);
    }
    buffer_add(out, message.data + after, message.size - after);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    rng dice = {seed};
    if (rng_next(&dice) % 8 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    buffer changed = {0};
    mutate_message(&changed, (str){(const char *)data, size}, &dice, 0);
    if (!changed.failed && changed.size <= max_size) {
        size = changed.size;
        memcpy(data, buffer_text(&changed), size);
    }
    buffer_free(&changed);
    return size;
}

#endif
