#include "io/raw.h"

#include <inttypes.h>
#include <math.h>

#define MOST_PROBES 4096
/* Random bits are beyond these sizes in half of all float32 values, and data hardly ever. */
#define HUGE_VALUE 1e15
#define TINY_VALUE 1e-25
/* Two int32 make an int64 beyond the first, and a float32 near 1 an int32 beyond the second. */
#define HUGE_INT64 0x1p32
#define HUGE_INT32 0x1p29

static bool is_odd(dtype type, double value)
{
    double size = fabs(value);
    if (dtype_is_integer(type))
        return size >= (dtype_bits(type) == 64 ? HUGE_INT64 : HUGE_INT32);
    /* Attention masks hold the type's extremes on purpose. */
    if (size == 0 || size >= dtype_largest(type))
        return false;
    return type == DT_FLOAT16 ? !(size < 16384) : !(size > TINY_VALUE && size < HUGE_VALUE);
}

typedef struct verdict {
    bool plausible;
    double example; /* of an odd value */
} verdict;

static verdict judge_as(dtype type, const void *bytes, size_t size)
{
    size_t count = size / dtype_stored_size(type, 1), probes = MIN(count, MOST_PROBES), odd = 0;
    verdict v = {0};
    for (size_t i = 0; i < probes; i++) {
        union {
            double f;
            int64_t i;
        } wide;
        /* In pairs, since the two halves of a wider number differ in kind. */
        dtype_widen(&wide, type, bytes, MIN(i / 2 * (count / probes) * 2 + i % 2, count - 1), 1);
        double value = dtype_is_integer(type) ? (double)wide.i : wide.f;
        if (is_odd(type, value) && odd++ == 0)
            v.example = value;
    }
    v.plausible = odd * (dtype_is_integer(type) ? 2 : 25) <= probes;
    return v;
}

static const dtype usual_types[] = {DT_FLOAT32, DT_FLOAT64, DT_INT64,
                                    DT_INT32,   DT_FLOAT16, DT_UINT8};

dtype raw_type_that_fits(const oxp_tensor *raw, size_t size, dtype not_this, size_t count)
{
    for (size_t i = 0; i < COUNT_OF(usual_types); i++) {
        dtype type = usual_types[i];
        size_t width = dtype_stored_size(type, 1);
        if (type != not_this && size % width == 0 && (!count || size / width == count) &&
            judge_as(type, raw->data, size).plausible)
            return type;
    }
    return DT_UNKNOWN;
}

void raw_warn_of_type(const monitor *watcher, str name, const oxp_tensor *typed, bool guessed)
{
    dtype type = typed->type;
    if (!watcher || !(dtype_is_float(type) || dtype_is_integer(type)) || dtype_bits(type) < 8)
        return;
    size_t size = tensor_bytes(typed);
    int64_t batch = guessed && typed->rank > 1 ? typed->dims[0] : 1;
    verdict own = judge_as(type, typed->data, size);
    if (own.plausible && batch <= 1)
        return;
    dtype likely = raw_type_that_fits(typed, size, type, typed->count / (size_t)MAX(batch, 1));
    if (!likely && !own.plausible)
        likely = raw_type_that_fits(typed, size, type, 0);
    buffer text = {0};
    buffer_printf(&text, "the raw file for \"%.*s\" is read as %s%s", STR_ARG(name),
                  dtype_name(type), SHAPE_OF(typed));
    if (batch > 1)
        buffer_printf(&text, ", a batch of %" PRId64 " only by its size", batch);
    if (!own.plausible)
        buffer_printf(&text, ", which gives values such as %.3g", own.example);
    if (likely)
        buffer_printf(&text, "; it %s %s", own.plausible ? "may be one sample of" : "is likely",
                      dtype_name(likely));
    buffer_puts(&text, own.plausible ? "; --shape confirms the batch"
                                     : "; save it as .npy, which holds its type");
    monitor_warn(watcher, "%s", buffer_text(&text));
    buffer_free(&text);
}
