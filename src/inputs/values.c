/* Making up the elements of an input that suit its role. */
#include "base/random.h"
#include "inputs/role.h"

#define CONTAINER_ITEMS 3
#define SMALL_INTEGER 10

typedef struct filler {
    const input_job *job;
    input_role role;
    rng random;
} filler;

static double draw_integer(filler *f, double low, double high)
{
    double first = ceil(low), last = fmax(first, floor(high));
    return fmin(last, first + floor(rng_uniform(&f->random) * (last - first + 1)));
}

static double draw_between(filler *f, dtype type, double low, double high)
{
    if (dtype_is_integer(type))
        return draw_integer(f, low, high);
    double share = rng_uniform(&f->random);
    return low * (1 - share) + high * share;
}

static double draw_data(filler *f, const oxp_tensor *t, size_t index)
{
    const oxp_attr *keys = f->role.vocabulary;
    if (keys && keys->type == ATTR_INTS && dtype_is_integer(t->type))
        return (double)keys->ints[rng_next(&f->random) % keys->count];
    if (t->type == DT_BOOL) {
        /* A lone condition takes each branch in turn, and no row is wholly masked out. */
        if (t->count == 1)
            return f->job->sample % 2 == 0;
        return index % (size_t)t->dims[t->rank - 1] == 0 || rng_next(&f->random) % 2;
    }
    /* A lone number is mostly a count or a factor. */
    if (t->count == 1)
        return draw_between(f, t->type, 0.5, dtype_is_integer(t->type) ? 4 : 1.5);
    if (dtype_is_float(t->type)) {
        double value = rng_normal(&f->random);
        return dtype_is_signed(t->type) ? value : fabs(value);
    }
    if (dtype_bits(t->type) <= 8)
        return draw_integer(f, (double)dtype_min(t->type), (double)dtype_max(t->type));
    return draw_integer(f, dtype_is_signed(t->type) ? -SMALL_INTEGER : 0, SMALL_INTEGER);
}

/* Rows are padded on the right, by different amounts, so that the mask has something to do. With a
 * cache of past tokens nothing is padded, since runtimes take the cache's length from the mask. */
static size_t kept_length(const filler *f, const oxp_tensor *t, size_t row, size_t width)
{
    size_t batch = t->rank > 1 ? row / shape_span(t, 1, t->rank - 1) : 0;
    if (f->job->past_length > 0)
        return width;
    static const size_t eighths[] = {2, 0, 3, 1};
    return width - width * eighths[(batch + f->job->sample) % COUNT_OF(eighths)] / 8;
}

static double element(filler *f, const oxp_tensor *t, size_t index)
{
    const input_role *role = &f->role;
    size_t width = t->rank > 0 ? (size_t)t->dims[t->rank - 1] : 1, column = index % width;
    size_t row = index / width;
    switch (role->kind) {
    case USE_INTERVAL:
        return draw_between(f, t->type, role->low, role->high);
    case USE_MASK:
        return column < kept_length(f, t, row, width) ? role->kept : role->dropped;
    case USE_LENGTHS:
        return index == 0 ? role->high : draw_integer(f, fmax(1, role->high / 2), role->high);
    case USE_INDEX:
        return draw_integer(f, role->low, role->high);
    case USE_DISTINCT_INDEX:
        /* Which of two updates to one place wins is not specified. Shifting each row by one keeps
         * both the rows and the columns free of repeats, as far as the table allows. */
        return role->high -
               fmod((double)(column + row + f->job->sample), role->high - role->low + 1);
    case USE_TOKEN_TYPES:
        return 2 * column >= width ? role->high : 0;
    case USE_COUNTING:
        return fmin(role->low + (double)column, role->high);
    case USE_LISTED:
        return index < role->listed_count ? role->listed[index] : role->low;
    case USE_DATA:
        break;
    }
    return draw_data(f, t, index);
}

static str word_at(const filler *f, size_t index)
{
    static const char *const words[] = {"one",           "Two", "three",
                                        "the quick fox", "42",  "caf\xc3\xa9"};
    const oxp_attr *keys = f->role.vocabulary;
    if (keys && keys->type == ATTR_STRINGS)
        return keys->strings[index % keys->count];
    return str_of(words[index % COUNT_OF(words)]);
}

static oxp_status fill(filler *f, oxp_tensor *t)
{
    switch (dtype_class_of(t->type)) {
    case CLASS_STRING:
        for (size_t i = 0; i < t->count; i++)
            t->s[i] = word_at(f, rng_next(&f->random));
        return tensor_own_strings(t);
    case CLASS_COMPLEX:
        for (size_t i = 0; i < 2 * t->count; i++)
            t->f[i] = rng_normal(&f->random);
        break;
    case CLASS_FLOAT:
        for (size_t i = 0; i < t->count; i++)
            t->f[i] = element(f, t, i);
        break;
    default: {
        int64_t highest = t->type == DT_UINT64 ? INT64_MAX : dtype_max(t->type);
        for (size_t i = 0; i < t->count; i++) {
            int64_t value = double_to_int(element(f, t, i));
            t->i[i] = MIN(MAX(value, dtype_min(t->type)), highest);
        }
    }
    }
    dtype_round_all(t->type, t->data, t->count);
    return OXP_OK;
}

static oxp_status make_tensor(oxp_tensor **out, filler *f, dtype type, int rank,
                              const int64_t *dims)
{
    if (dtype_class_of(type) == CLASS_NONE)
        return error_new(OXP_E_ARGUMENT, "it has no declared type; give it with -i");
    OXP_TRY(tensor_new(out, NULL, type, FORM_WIDE, rank, dims));
    return fill(f, *out);
}

static oxp_status make_keys(oxp_tensor **out, filler *f, dtype type)
{
    const oxp_attr *keys = f->role.vocabulary;
    int64_t count = keys ? (int64_t)MIN(keys->count, CONTAINER_ITEMS) : CONTAINER_ITEMS;
    if (type != DT_STRING && !dtype_is_integer(type))
        return error_new(OXP_E_INVALID, "a map's keys cannot be %s", dtype_name(type));
    OXP_TRY(tensor_new(out, NULL, type, FORM_WIDE, 1, &count));
    for (int64_t i = 0; i < count; i++) {
        if (type == DT_STRING)
            (*out)->s[i] = word_at(f, (size_t)i);
        else
            (*out)->i[i] = keys && keys->type == ATTR_INTS ? keys->ints[i] : i;
    }
    return type == DT_STRING ? tensor_own_strings(*out) : OXP_OK;
}

static oxp_status make_value(oxp_tensor **out, filler *f, const value_type *type,
                             const input_slot *slot)
{
    static const int64_t unknown_shape[] = {4};
    if (type->kind == KIND_TENSOR) {
        bool shaped = type == slot->type && slot->rank >= 0;
        return make_tensor(out, f, type->dtype, shaped ? slot->rank : 1,
                           shaped ? slot->dims : unknown_shape);
    }
    if (!type->element)
        return error_new(OXP_E_ARGUMENT, "its items have no declared type; give it with -i");
    oxp_tensor *items[CONTAINER_ITEMS] = {0};
    /* Only the innermost sequence gets several, or deep nesting would multiply them. */
    size_t count = type->kind == KIND_MAP                 ? 2
                   : type->element->kind == KIND_SEQUENCE ? 1
                                                          : CONTAINER_ITEMS;
    oxp_status status = OXP_OK;
    if (type->kind == KIND_MAP) {
        status = make_keys(&items[0], f, type->dtype);
        if (!status && items[0])
            status = make_tensor(&items[1], f, type->element->dtype, 1, items[0]->dims);
    }
    for (size_t i = 0; type->kind == KIND_SEQUENCE && i < count && !status; i++)
        status = make_value(&items[i], f, type->element, slot);
    if (!status)
        status =
            tensor_container(out, type->kind, type->dtype, (const oxp_tensor *const *)items, count);
    for (size_t i = 0; i < count; i++)
        tensor_unref(items[i]);
    return status;
}

static oxp_status apply_range(input_role *role, const input_range *range, dtype type)
{
    if (!dtype_is_float(type) && !dtype_is_integer(type))
        return error_new(OXP_E_ARGUMENT, "--range is for numbers, not for %s", dtype_name(type));
    double low = range->low, high = range->high;
    if (dtype_is_integer(type)) {
        low = fmax(ceil(low), (double)dtype_min(type));
        high = fmin(floor(high), (double)(type == DT_UINT64 ? INT64_MAX : dtype_max(type)));
    } else {
        low = fmax(low, -dtype_largest(type));
        high = fmin(high, dtype_largest(type));
    }
    if (low > high)
        return error_new(OXP_E_ARGUMENT, "--range %g:%g holds no %s", range->low, range->high,
                         dtype_name(type));
    *role = (input_role){.kind = USE_INTERVAL, .low = low, .high = high};
    return OXP_OK;
}

oxp_status input_generate(oxp_tensor **out, input_job *job, const input_slot *slot)
{
    /* Each input has a stream of its own, so that giving one does not change the others. */
    uint64_t stream = rng_mix(rng_mix(job->options->seed + 1) + job->sample);
    filler f = {.job = job, .random = {rng_mix(stream ^ str_hash(slot->value->name))}};
    if (slot->range)
        OXP_TRY(apply_range(&f.role, slot->range, slot->type->dtype));
    else
        OXP_TRY(input_role_of(&f.role, job, slot));
    return make_value(out, &f, &slot->value->type, slot);
}
