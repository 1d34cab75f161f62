#include "engine/arithmetic.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Right products, sums and averages of ONNX Runtime 1.24.2 stay within 13 units, and the weakest of
 * 24 planted weight faults, a factor of 1.0001, measured 468. This lies near their geometric mean.
 */
#define RUNTIME_UNITS 64.0
/* Between two simulations only the rounding of results and of folded weights differs: a quarter of
 * the above covers a weight that was folded in four float32 steps, on both sides, twice over. */
#define SIMULATED_UNITS 16.0
#define TF32_ROUNDOFF 0x1p-11
/* An 8-bit step is about this share of a tensor's typical element. */
#define INT8_ROUNDOFF 0x1p-7
/* An exp that errs by more is no exp. */
#define LARGEST_FUNCTION_ERROR 0.1

arithmetic arithmetic_of_runtime(void)
{
    return (arithmetic){RUNTIME_UNITS, .keeps_float32 = true, .table_softmax = true,
                        .winograd = true};
}

arithmetic arithmetic_of_simulation(void)
{
    return (arithmetic){SIMULATED_UNITS, .keeps_float32 = true, .table_softmax = true};
}

/* In any letter case, and by their short names too. */
static bool is_named(str word, const char *name, const char *short_name)
{
    return (word.size == strlen(name) && str_has_suffix(word, name)) ||
           (short_name && is_named(word, short_name, NULL));
}

static dtype type_named(str word)
{
    return is_named(word, "float32", "fp32")    ? DT_FLOAT32
           : is_named(word, "float16", "fp16")  ? DT_FLOAT16
           : is_named(word, "bfloat16", "bf16") ? DT_BFLOAT16
           : is_named(word, "int8", NULL)       ? DT_INT8
                                                : DT_UNKNOWN;
}

static str trimmed(const char *from, const char *to)
{
    while (from < to && isspace((unsigned char)*from))
        from++;
    while (from < to && isspace((unsigned char)to[-1]))
        to--;
    return (str){from, (size_t)(to - from)};
}

static oxp_status read_setting(arithmetic *out, str key, str value)
{
    dtype type = type_named(value), coarse = type == DT_FLOAT32 ? DT_UNKNOWN : type;
    if (is_named(key, "weights", NULL)) {
        out->weights = coarse;
        return type
                   ? OXP_OK
                   : error_new(OXP_E_ARGUMENT, "weights= takes float32, float16, bfloat16 or int8");
    }
    if (is_named(key, "sums", NULL)) {
        out->sums = coarse;
        return dtype_is_float(type)
                   ? OXP_OK
                   : error_new(OXP_E_ARGUMENT, "sums= takes float32, float16 or bfloat16");
    }
    if (!is_named(key, "functions", NULL))
        return error_new(OXP_E_ARGUMENT, "\"%.*s\" is none of weights, sums and functions",
                         STR_ARG(key));
    if (str_to_double(&out->functions, value) && out->functions >= 0 &&
        out->functions <= LARGEST_FUNCTION_ERROR)
        return OXP_OK;
    return error_new(OXP_E_ARGUMENT, "functions= takes a relative error from 0 to %g, such as 1e-3",
                     LARGEST_FUNCTION_ERROR);
}

static oxp_status read_type(arithmetic *out, str word)
{
    dtype type = type_named(word);
    out->tf32 = is_named(word, "tf32", NULL);
    out->int8 = type == DT_INT8;
    out->coarsest = dtype_bits(type) == 16 ? type : DT_UNKNOWN;
    return type || out->tf32
               ? OXP_OK
               : error_new(OXP_E_ARGUMENT,
                           "\"%.*s\" is none of float32, tf32, float16, bfloat16 and int8",
                           STR_ARG(word));
}

static oxp_status read_spec(arithmetic *out, const char *at)
{
    for (bool typed = false;; at++) {
        const char *end = at + strcspn(at, ","), *equals = memchr(at, '=', (size_t)(end - at));
        if (!equals && typed)
            return error_new(OXP_E_ARGUMENT,
                             "after the type come only weights=, sums= and functions=");
        typed |= !equals;
        OXP_TRY(equals ? read_setting(out, trimmed(at, equals), trimmed(equals + 1, end))
                       : read_type(out, trimmed(at, end)));
        at = end;
        if (!*at)
            return OXP_OK;
    }
}

oxp_status arithmetic_parse(arithmetic *out, const char *spec)
{
    *out = arithmetic_of_runtime();
    return error_context(read_spec(out, spec), "--arithmetic %s", spec);
}

oxp_status arithmetic_of_converter(arithmetic *out, const char *spec)
{
    *out = arithmetic_of_runtime();
    OXP_TRY(error_context(read_spec(out, spec), "the arithmetic \"%s\"", spec));
    out->converted = out->coarsest != DT_UNKNOWN;
    return OXP_OK;
}

static void add_part(arithmetic_text *spec, const char *key, const char *value)
{
    size_t size = strlen(spec->text);
    (void)snprintf(spec->text + size, sizeof spec->text - size, "%s%s%s", size ? "," : "", key,
                   value);
}

arithmetic_text arithmetic_spec(const arithmetic *a)
{
    arithmetic_text spec = {""};
    if (a->int8 || a->coarsest || a->tf32)
        add_part(&spec, "", a->int8 ? "int8" : a->coarsest ? dtype_name(a->coarsest) : "tf32");
    if (a->weights && a->weights != (a->int8 ? DT_INT8 : a->coarsest))
        add_part(&spec, "weights=", dtype_name(a->weights));
    if (a->sums)
        add_part(&spec, "sums=", dtype_name(a->sums));
    if (a->functions > dtype_roundoff(DT_FLOAT64)) {
        /* Without a decimal point, which the locale would choose. */
        int exponent = (int)floor(log10(a->functions)) - 2;
        long digits = lround(a->functions / pow(10, exponent));
        for (; digits % 10 == 0; digits /= 10)
            exponent++;
        char number[32];
        (void)snprintf(number, sizeof number, "%lde%d", digits, exponent);
        add_part(&spec, "functions=", number);
    }
    return spec;
}

static double roundoff_of(dtype type)
{
    return type == DT_INT8 ? INT8_ROUNDOFF : dtype_roundoff(type);
}

static dtype coarser(dtype a, dtype b)
{
    return roundoff_of(b) > roundoff_of(a) ? b : a;
}

arithmetic arithmetic_with(arithmetic a, const arithmetic *more)
{
    a.coarsest = coarser(a.coarsest, more->coarsest);
    a.weights = coarser(a.weights, more->weights);
    a.sums = coarser(a.sums, more->sums);
    a.functions = fmax(a.functions, more->functions);
    a.tf32 |= more->tf32;
    a.int8 |= more->int8;
    a.saturates |= more->saturates;
    return a;
}

bool arithmetic_is_float32(const arithmetic *a)
{
    return arithmetic_roundoff(a) == 0;
}

double arithmetic_roundoff(const arithmetic *a)
{
    dtype type = coarser(coarser(a->coarsest, a->weights), a->int8 ? DT_INT8 : a->sums);
    return fmax(fmax(roundoff_of(type), a->functions), a->tf32 ? TF32_ROUNDOFF : 0);
}
