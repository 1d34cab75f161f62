#include "sim/support/gguf.h"

#include "tensor/dtype.h"

#include <math.h>

static float number(const uint8_t *bytes, dtype type)
{
    double value;
    dtype_widen(&value, type, bytes, 0, 1);
    return (float)value;
}

static float half(const uint8_t *bytes)
{
    return number(bytes, DT_FLOAT16);
}

static int signed_byte(uint8_t byte)
{
    return byte < 128 ? byte : byte - 256;
}

/* Codes fill the low bits of a run of bytes, then the next bits up, and then the next run. */
static int code(const uint8_t *bytes, unsigned i, unsigned bits, unsigned run)
{
    unsigned planes = 8 / bits, plane = i / run;
    return bytes[plane / planes * run + i % run] >> (plane % planes * bits) & ((1 << bits) - 1);
}

static float q4_0(const uint8_t *b, unsigned i)
{
    return half(b) * (float)(code(b + 2, i, 4, 16) - 8);
}

static float q4_1(const uint8_t *b, unsigned i)
{
    return half(b) * (float)code(b + 4, i, 4, 16) + half(b + 2);
}

static float q5_0(const uint8_t *b, unsigned i)
{
    return half(b) * (float)(code(b + 6, i, 4, 16) + 16 * code(b + 2, i, 1, 1) - 16);
}

static float q5_1(const uint8_t *b, unsigned i)
{
    return half(b) * (float)(code(b + 8, i, 4, 16) + 16 * code(b + 4, i, 1, 1)) + half(b + 2);
}

static float q8_0(const uint8_t *b, unsigned i)
{
    return half(b) * (float)signed_byte(b[2 + i]);
}

static float q8_1(const uint8_t *b, unsigned i)
{
    return half(b) * (float)signed_byte(b[4 + i]);
}

static float q2_k(const uint8_t *b, unsigned i)
{
    int pair = b[i / 16];
    return half(b + 80) * (float)(pair & 15) * (float)code(b + 16, i, 2, 32) -
           half(b + 82) * (float)(pair >> 4);
}

static float q3_k(const uint8_t *b, unsigned i)
{
    int scale = code(b + 96, i / 16, 4, 8) + 16 * code(b + 104, i / 16, 2, 4) - 32;
    return half(b + 108) * (float)scale *
           (float)(code(b + 32, i, 2, 32) + 4 * code(b, i, 1, 32) - 4);
}

/* Eight scales and eight offsets of six bits: four of each whole, the rest in two parts. */
static float with_six_bit_scales(const uint8_t *b, unsigned i, int value)
{
    const uint8_t *fields = b + 4 + i / 32 % 4;
    int scale = i < 128 ? fields[0] & 63 : (fields[8] & 15) + 16 * (fields[0] >> 6);
    int offset = i < 128 ? fields[4] & 63 : (fields[8] >> 4) + 16 * (fields[4] >> 6);
    return half(b) * (float)scale * (float)value - half(b + 2) * (float)offset;
}

static float q4_k(const uint8_t *b, unsigned i)
{
    return with_six_bit_scales(b, i, code(b + 16, i, 4, 32));
}

static float q5_k(const uint8_t *b, unsigned i)
{
    return with_six_bit_scales(b, i, code(b + 48, i, 4, 32) + 16 * code(b + 16, i, 1, 32));
}

static float q6_k(const uint8_t *b, unsigned i)
{
    int value = code(b, i, 4, 64) + 16 * code(b + 128, i, 2, 32) - 32;
    return half(b + 208) * (float)signed_byte(b[192 + i / 16]) * (float)value;
}

static float q8_k(const uint8_t *b, unsigned i)
{
    return number(b, DT_FLOAT32) * (float)signed_byte(b[4 + i]);
}

static const float uneven_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

static float iq4_nl(const uint8_t *b, unsigned i)
{
    return half(b) * uneven_levels[code(b + 2, i, 4, 16)];
}

static float iq4_xs(const uint8_t *b, unsigned i)
{
    int scale = code(b + 4, i / 32, 4, 1) + 16 * code(b + 2, i / 32, 2, 1) - 32;
    return half(b) * (float)scale * uneven_levels[code(b + 8, i, 4, 16)];
}

/* A byte is a fraction of 256 in base three. The bytes come in runs of 32, 16 and 4. */
static float tq1_0(const uint8_t *b, unsigned i)
{
    static const unsigned powers[] = {1, 3, 9, 27, 81};
    unsigned first = i < 160 ? 0 : i < 240 ? 32 : 48, run = i < 160 ? 32 : i < 240 ? 16 : 4;
    unsigned within = i - 5 * first;
    int digit = (int)((b[first + within % run] * powers[within / run] & 255) * 3 >> 8);
    return half(b + 52) * (float)(digit - 1);
}

static float tq2_0(const uint8_t *b, unsigned i)
{
    return half(b + 64) * (float)(code(b, i, 2, 32) - 1);
}

/* Twice a float4e2m1, without its negative zero. */
static const float doubled_levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static float mxfp4(const uint8_t *b, unsigned i)
{
    return ldexpf(1, b[0] - 128) * doubled_levels[code(b + 1, i, 4, 16)];
}

static float nvfp4(const uint8_t *b, unsigned i)
{
    int byte = b[i / 16], exponent = byte >> 3 & 15, fraction = byte & 7;
    float scale =
        exponent ? ldexpf((float)(8 + fraction), exponent - 11) : ldexpf((float)fraction, -10);
    return (byte == 127 ? 0 : scale) * doubled_levels[code(b + 4, i, 4, 8)];
}

static float q1_0(const uint8_t *b, unsigned i)
{
    return code(b + 2, i, 1, 1) ? half(b) : -half(b);
}

static float q2_0(const uint8_t *b, unsigned i)
{
    return half(b) * (float)(code(b + 2, i, 2, 1) - 1);
}

static const gguf_format formats[] = {
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
};

const gguf_format *gguf_format_named(str name)
{
    for (size_t k = 0; k < COUNT_OF(formats); k++)
        if (str_is(name, formats[k].name))
            return &formats[k];
    return NULL;
}
