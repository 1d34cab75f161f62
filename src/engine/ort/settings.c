#include "engine/ort/settings.h"

#include "base/words.h"
#include "engine/remote/protocol.h"

#include <string.h>
#include <strings.h>

#define LEVEL_KEY "graph_optimization_level"
#define PASSES_KEY "optimization.disable_specified_optimizers"

#define LEVEL_SETTING(name)                                          \
    {                                                                \
        LEVEL_KEY, name, "set the graph optimisation level to " name \
    }
static const engine_setting levels[] = {
    LEVEL_SETTING("ORT_DISABLE_ALL"),
    LEVEL_SETTING("ORT_ENABLE_BASIC"),
    LEVEL_SETTING("ORT_ENABLE_EXTENDED"),
    LEVEL_SETTING("ORT_ENABLE_ALL"),
};

const engine_setting ort_unsaturated = {
    "session.x64quantprecision",
    "1",
    "session.x64quantprecision=1, which keeps the 8-bit kernels",
};

static bool has_key(const engine_setting *setting, const char *key)
{
    return strcmp(setting->key, key) == 0;
}

/* By its name in the runtime, or in --ort-level. */
static bool find_level(ort_level *out, const char *wish)
{
    const char *names = ORT_LEVELS;
    int level = LEVEL_NONE;
    for (str name; wish && words_next(&name, &names); level++) {
        if (str_is(name, wish) || strcasecmp(wish, levels[level].value) == 0) {
            *out = (ort_level)level;
            return true;
        }
    }
    return false;
}

oxp_status ort_review_config(const engine *e)
{
    const setting_list *config = &e->options.ort.config;
    ort_level level;
    for (size_t i = 0; i < config->count; i++)
        if (has_key(&config->items[i], LEVEL_KEY) && !find_level(&level, config->items[i].value))
            return error_new(OXP_E_ARGUMENT,
                             "--ort-config " LEVEL_KEY " takes ORT_DISABLE_ALL, ORT_ENABLE_BASIC, "
                             "ORT_ENABLE_EXTENDED or ORT_ENABLE_ALL, not \"%s\"",
                             config->items[i].value);
    return OXP_OK;
}

ort_level ort_deployed_level(const engine *e)
{
    const setting_list *config = &e->options.ort.config;
    ort_level level = LEVEL_ALL;
    (void)find_level(&level, e->options.ort.level);
    for (size_t i = 0; i < config->count; i++)
        if (has_key(&config->items[i], LEVEL_KEY))
            (void)find_level(&level, config->items[i].value);
    return level;
}

static void put_entry(buffer *message, const char *key, const char *value)
{
    wire_put_bytes(message, REQUEST_CONFIG_KEY, str_of(key));
    wire_put_bytes(message, REQUEST_CONFIG_VALUE, str_of(value));
}

/* Passes that are off add up, where any other entry replaces an earlier one. */
static void put_setting(buffer *message, buffer *passes, const engine_setting *setting)
{
    if (has_key(setting, PASSES_KEY))
        buffer_printf(passes, "%s%s", passes->size && setting->value[0] ? ";" : "", setting->value);
    else if (!has_key(setting, LEVEL_KEY))
        put_entry(message, setting->key, setting->value);
}

void ort_put_optimisation(buffer *message, const engine *e, const engine_request *request)
{
    ort_level level = request->optimised ? ort_deployed_level(e) : LEVEL_NONE;
    if (request->setting && has_key(request->setting, LEVEL_KEY))
        (void)find_level(&level, request->setting->value);
    wire_put_int(message, REQUEST_LEVEL, level);

    buffer passes = {0};
    for (size_t i = 0; i < e->options.ort.config.count; i++)
        put_setting(message, &passes, &e->options.ort.config.items[i]);
    if (request->setting)
        put_setting(message, &passes, request->setting);
    if (passes.size)
        put_entry(message, PASSES_KEY, buffer_text(&passes));
    message->failed |= passes.failed;
    buffer_free(&passes);
}

oxp_status ort_without_passes(engine_setting *out, arena *memory, const pass_list *passes)
{
    buffer names = {0};
    for (size_t i = 0; i < passes->count; i++)
        if (passes->items[i])
            buffer_printf(&names, "%s%s", names.size ? ";" : "", passes->items[i]);
    const char *advice =
        names.failed ? NULL : arena_printf(memory, PASSES_KEY "=%s", buffer_text(&names));
    buffer_free(&names);
    if (!advice)
        return error_memory();
    *out = (engine_setting){PASSES_KEY, advice + sizeof PASSES_KEY, advice};
    return OXP_OK;
}

oxp_status ort_workarounds(setting_list *out, arena *memory, const engine *e)
{
    for (int level = (int)ort_deployed_level(e); level-- > 0;)
        OXP_TRY(VEC_PUSH(memory, out, levels[level]));
    return OXP_OK;
}
