#include "api/options.h"
#include "base/words.h"
#include "io/unicode.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_LIMIT 0.01

oxp_status oxp_options_new(oxp_options **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? OXP_OK : error_memory();
}

void oxp_options_free(oxp_options *options)
{
    if (options)
        arena_free(&options->memory);
    free(options);
}

static oxp_status add_entry(oxp_options *options, option entry)
{
    if (!options || !entry.key)
        return error_new(OXP_E_ARGUMENT, "an option needs a key, and options to be added to");
    arena *memory = &options->memory;
    entry.key = arena_copy(memory, entry.key, strlen(entry.key));
    if (!entry.key)
        return error_memory();
    if (entry.text) {
        entry.text = arena_copy(memory, entry.text, strlen(entry.text));
        if (!entry.text)
            return error_memory();
    }
    return VEC_PUSH(memory, &options->entries, entry);
}

oxp_status oxp_options_add(oxp_options *options, const char *key, const char *value)
{
    return add_entry(options, (option){.key = key, .text = value});
}

oxp_status oxp_options_add_tensors(oxp_options *options, const char *key,
                                   const struct oxp_tensors *tensors)
{
    if (!tensors)
        return error_new(OXP_E_ARGUMENT, "the tensors for an option must not be NULL");
    return add_entry(options, (option){.key = key, .tensors = tensors});
}

oxp_status oxp_options_add_model(oxp_options *options, const char *key,
                                 const struct oxp_model *model)
{
    if (!model)
        return error_new(OXP_E_ARGUMENT, "the model for an option must not be NULL");
    return add_entry(options, (option){.key = key, .model = model});
}

void oxp_options_on_progress(oxp_options *options, oxp_progress_fn callback, void *context)
{
    options->watcher.progress = callback;
    options->watcher.progress_context = context;
}

void oxp_options_on_warning(oxp_options *options, oxp_warning_fn callback, void *context)
{
    options->watcher.warning = callback;
    options->watcher.warning_context = context;
}

const monitor *options_monitor(const oxp_options *options)
{
    return options ? &options->watcher : NULL;
}

static oxp_status accept_key(const char *key, const char *keys)
{
    str nearest = {0};
    size_t least = strlen(key) / 3 + 2;
    for (str known; words_next(&known, &keys);) {
        if (str_is(known, key))
            return OXP_OK;
        size_t distance = str_distance(known, str_of(key));
        if (distance < least) {
            least = distance;
            nearest = known;
        }
    }
    if (nearest.size)
        return error_new(OXP_E_ARGUMENT, "unknown option --%s; did you mean --%.*s?", key,
                         STR_ARG(nearest));
    return error_new(OXP_E_ARGUMENT, "unknown option --%s", key);
}

oxp_status options_accept(const oxp_options *options, const char *keys)
{
    for (size_t i = 0; options && i < options->entries.count; i++)
        OXP_TRY(accept_key(options->entries.items[i].key, keys));
    /* Were only the last to count, a match would seem to vouch for the others too. */
    static const char *const references[] = {"against", "verify-against", "recording"};
    for (size_t i = 0; i < COUNT_OF(references); i++)
        if (option_next(options, references[i], NULL) != option_find(options, references[i]))
            return error_new(OXP_E_ARGUMENT,
                             "--%s is given more than once; give one model, or one file or folder "
                             "with all of the tensors",
                             references[i]);
    return OXP_OK;
}

oxp_status options_pick(oxp_options *out, const oxp_options *options, const char *keys)
{
    out->watcher = options->watcher;
    for (size_t i = 0; i < options->entries.count; i++)
        if (words_have(keys, str_of(options->entries.items[i].key)))
            OXP_TRY(VEC_PUSH(&out->memory, &out->entries, options->entries.items[i]));
    return OXP_OK;
}

const option *option_find(const oxp_options *options, const char *key)
{
    for (size_t i = options ? options->entries.count : 0; i-- > 0;)
        if (strcmp(options->entries.items[i].key, key) == 0)
            return &options->entries.items[i];
    return NULL;
}

const option *option_next(const oxp_options *options, const char *key, const option *after)
{
    if (!options)
        return NULL;
    const option *entries = options->entries.items;
    for (size_t i = after ? (size_t)(after - entries) + 1 : 0; i < options->entries.count; i++)
        if (strcmp(entries[i].key, key) == 0)
            return &entries[i];
    return NULL;
}

bool option_switch(const oxp_options *options, const char *key)
{
    const option *entry = option_find(options, key);
    /* A caller of the C API who writes "false" must not get the opposite. */
    return entry &&
           !(entry->text && (!strcasecmp(entry->text, "false") || !strcmp(entry->text, "0")));
}

const char *option_text(const oxp_options *options, const char *key)
{
    const option *entry = option_find(options, key);
    return entry ? entry->text : NULL;
}

PRINTF_LIKE(2, 3) static oxp_status refuse_value(const option *entry, const char *wanted, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, wanted);
    buffer_vprintf(&text, wanted, args);
    va_end(args);
    if (entry->text)
        buffer_printf(&text, ", not \"%.200s\"", entry->text);
    oxp_status error = error_new(OXP_E_ARGUMENT, "--%s takes %s", entry->key, buffer_text(&text));
    buffer_free(&text);
    return error;
}

oxp_status option_int(int64_t *out, const oxp_options *options, const char *key, int64_t low,
                      int64_t high)
{
    const option *entry = option_find(options, key);
    if (!entry)
        return OXP_OK;
    int64_t value;
    if (str_to_int(&value, str_of(entry->text)) && value >= low && value <= high) {
        *out = value;
        return OXP_OK;
    }
    if (high < INT64_MAX)
        return refuse_value(entry, "a whole number from %" PRId64 " to %" PRId64, low, high);
    if (low > INT64_MIN)
        return refuse_value(entry, "a whole number of at least %" PRId64, low);
    return refuse_value(entry, "a whole number");
}

oxp_status option_double(double *out, const oxp_options *options, const char *key, double low,
                         double high)
{
    const option *entry = option_find(options, key);
    if (!entry)
        return OXP_OK;
    double value;
    if (str_to_double(&value, str_of(entry->text)) && value >= low && value <= high) {
        *out = value;
        return OXP_OK;
    }
    if (high < 1e300)
        return refuse_value(entry, "a number from %g to %g", low, high);
    if (low > -1e300)
        return refuse_value(entry, "a number of at least %g", low);
    return refuse_value(entry, "a number");
}

oxp_status option_percentage(double *out, const oxp_options *options, const char *key,
                             const monitor *watcher)
{
    const option *entry = option_find(options, key);
    *out = DEFAULT_LIMIT;
    if (!entry)
        return OXP_OK;
    str text = str_of(entry->text);
    bool marked = str_has_suffix(text, "%");
    double percent;
    if (!str_to_double(&percent, text_trimmed((str){text.data, text.size - marked})) ||
        !(percent >= 0 && percent <= 100))
        return error_new(OXP_E_ARGUMENT, "--%s takes a percentage such as 0.5%%, not \"%.*s\"", key,
                         STR_ARG(text));
    if (!marked && percent > 0 && percent < 1)
        monitor_warn(watcher, "--%s %g is read as %g%%, not as a fraction", key, percent, percent);
    *out = percent / 100;
    return OXP_OK;
}

/* Takes "K", "MB", "GiB" and the like off the end. Each is a power of 1024. */
static double take_unit(str *text)
{
    static const char *const units[] = {"k", "m", "g", "t"};
    bool in_bytes = str_has_suffix(*text, "b");
    text->size -= in_bytes;
    str number = *text;
    number.size -= in_bytes && str_has_suffix(number, "i");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (str_has_suffix(number, units[i])) {
            text->size = number.size - 1;
            return ldexp(1, 10 * (int)(i + 1));
        }
    }
    return 1;
}

oxp_status option_size(size_t *out, const oxp_options *options, const char *key)
{
    const option *entry = option_find(options, key);
    if (!entry)
        return OXP_OK;
    str text = str_of(entry->text);
    double unit = take_unit(&text);
    double count;
    if (!str_to_double(&count, text) || !(count * unit >= 1 && count * unit < (double)SIZE_MAX))
        return refuse_value(entry, "a size such as 512M or 1.5G");
    *out = (size_t)(count * unit);
    return OXP_OK;
}

oxp_status option_choice(int *out, const oxp_options *options, const char *key, const char *choices)
{
    const option *entry = option_find(options, key);
    if (!entry)
        return OXP_OK;
    buffer listed = {0};
    int position = 0;
    for (str choice; words_next(&choice, &choices); position++) {
        if (str_equal(choice, str_of(entry->text))) {
            buffer_free(&listed);
            *out = position;
            return OXP_OK;
        }
        bool is_last = !choices[strspn(choices, " ")];
        if (position > 0)
            buffer_puts(&listed, is_last ? " or " : ", ");
        buffer_add(&listed, choice.data, choice.size);
    }
    oxp_status error = refuse_value(entry, "%s", buffer_text(&listed));
    buffer_free(&listed);
    return error;
}
