#include "model/fields.h"

uint32_t attr_value_field(int type)
{
    static const uint8_t fields[] = {0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 22, 23, 14, 15};
    return type >= 0 && (size_t)type < COUNT_OF(fields) ? fields[type] : 0;
}

bool message_next(wire_field *out, wire_reader *r, uint32_t number)
{
    while (wire_next(out, r))
        if (field_is_bytes(out, number))
            return true;
    return false;
}

str message_bytes(str message, uint32_t number)
{
    str last = {0};
    wire_reader r = wire_read(message);
    for (wire_field f; message_next(&f, &r, number);)
        last = f.bytes;
    return last;
}

int64_t message_int(str message, uint32_t number, int64_t fallback)
{
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);)
        if (f.number == number && f.type == WIRE_VARINT)
            fallback = (int64_t)f.value;
    return fallback;
}

size_t message_count(str message, uint32_t number)
{
    size_t count = 0;
    wire_reader r = wire_read(message);
    for (wire_field f; message_next(&f, &r, number);)
        count++;
    return count;
}

oxp_status message_check(str message)
{
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);)
        continue;
    return wire_status(&r);
}

str domain_normal(str domain)
{
    return !domain.size || str_is(domain, "ai.onnx") ? str_of("") : domain;
}
