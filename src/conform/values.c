/* The numbers in a case's inputs. They depend on the seed, the operator and the input's place, and
 * not on other choices, so dropping an attribute leaves them as they were. */
#include "conform/draft.h"

#include <string.h>

static bool spreads(const char *spread, const char *name)
{
    return strcmp(spread, name) == 0;
}

static double draw_float(rng *r, const char *spread, size_t position)
{
    double x = rng_normal(r);
    if (spreads(spread, "infinite") && position % 3 == 1)
        return copysign(INFINITY, x);
    return spreads(spread, "large")    ? 60 * x /* past 88, where float32's exp overflows */
           : spreads(spread, "wide")   ? 5 * x
           : spreads(spread, "tiny")   ? x / 1000
           : spreads(spread, "ties")   ? round(3 * x) / 2
           : spreads(spread, "offset") ? 1000 + x /* where E[x^2] - E[x]^2 cancels */
                                       : 1.5 * x;
}

static double float_within(value_domain domain, double x)
{
    switch (domain) {
    case VALUES_POSITIVE:
        return x == 0 ? 1 : fabs(x);
    case VALUES_NONZERO:
        return x == 0 ? 1 : x;
    case VALUES_WITHIN_ONE:
        return 0.96 * x / (1 + fabs(x));
    case VALUES_ABOVE_ONE:
        return 1.1 + fabs(x);
    case VALUES_FACTOR:
        return copysign(1 + fmod(fabs(x), 2), x);
    default:
        return x;
    }
}

/* The specification leaves an overflow open. Large values leave room for a sum of a few in 8 bits,
 * and of many in more; there they still have more digits than a float32 or a float64. */
static int64_t draw_integer(rng *r, dtype type, const char *spread, value_domain domain)
{
    uint64_t bits = rng_next(r);
    if (type == DT_BOOL)
        return (int64_t)(bits & 1);
    bool is_signed = dtype_is_signed(type);
    int64_t least = domain != VALUES_ANY, most = 9;
    if (domain == VALUES_FACTOR)
        most = 3;
    else if (spreads(spread, "large"))
        most = dtype_max(type) / (dtype_bits(type) > 8 ? 32 : 4);
    else if (spreads(spread, "ties"))
        most = 2;
    int64_t size = least + (int64_t)((bits >> 1) % (uint64_t)(most - least + 1));
    return is_signed && domain != VALUES_POSITIVE && (bits & 1) ? -size : size;
}

static oxp_tensor *add_input(rng *r, draft *d, dtype type, case_shape shape)
{
    size_t slot = d->input_count++;
    *r = (rng){rng_mix(d->source->seed ^ str_hash(str_of(d->source->op_type))) + slot};
    if (!d->error)
        draft_keep(
            d, tensor_new(&d->inputs[slot].tensor, NULL, type, FORM_WIDE, shape.rank, shape.dims));
    return d->error ? NULL : d->inputs[slot].tensor;
}

static double representable(const draft *d, dtype type, double x)
{
    return dtype_round(type, d->source->grid ? dtype_round(d->source->grid, x) : x);
}

oxp_tensor *add_data(draft *d, dtype type, case_shape shape, value_domain domain)
{
    rng r;
    oxp_tensor *t = add_input(&r, d, type, shape);
    const char *spread = domain == VALUES_FACTOR ? "ordinary" : d->spread;
    for (size_t i = 0; t && i < t->count; i++) {
        if (dtype_is_float(type))
            t->f[i] = representable(d, type, float_within(domain, draw_float(&r, spread, i)));
        else
            t->i[i] = draw_integer(&r, type, spread, domain);
    }
    return t;
}

oxp_tensor *add_weight(draft *d, dtype type, case_shape shape, value_domain domain)
{
    const char *spread = d->spread;
    d->spread = "ordinary";
    oxp_tensor *t = add_data(d, type, shape, domain);
    d->spread = spread;
    make_last_constant(d, true);
    return t;
}

oxp_tensor *add_between(draft *d, dtype type, case_shape shape, double low, double high)
{
    rng r;
    oxp_tensor *t = add_input(&r, d, type, shape);
    for (size_t i = 0; t && i < t->count; i++) {
        if (dtype_is_float(type))
            t->f[i] = representable(d, type, low + (high - low) * rng_uniform(&r));
        else
            t->i[i] = (int64_t)floor(low + (high - low + 1) * rng_uniform(&r));
    }
    return t;
}

void make_last_constant(draft *d, bool is_constant)
{
    d->inputs[d->input_count - 1].is_constant = is_constant;
}

void omit_input(draft *d)
{
    d->input_count++;
}
