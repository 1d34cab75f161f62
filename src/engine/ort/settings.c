#include "engine/ort/settings.h"

#include "base/words.h"
#include "engine/remote/protocol.h"

#define LEVEL_KEY "graph_optimization_level"
#define PASSES_KEY "optimization.disable_specified_optimizers"

#define LEVEL_SETTING(name)                                          \
    {                                                                \
        LEVEL_KEY, name, "set the graph optimisation level to " name \
    }
static const engine_setting lower_levels[LEVEL_ALL] = {
    LEVEL_SETTING("ORT_DISABLE_ALL"),
    LEVEL_SETTING("ORT_ENABLE_BASIC"),
    LEVEL_SETTING("ORT_ENABLE_EXTENDED"),
};

ort_level ort_deployed_level(const engine *e)
{
    const char *names = ORT_LEVELS;
    int level = LEVEL_NONE;
    for (str name; words_next(&name, &names); level++)
        if (str_equal(name, str_of(e->options.ort.level)))
            return (ort_level)level;
    return LEVEL_ALL;
}

static bool sets(const engine_request *request, const char *key)
{
    return request->setting && str_is(str_of(request->setting->key), key);
}

void ort_put_optimisation(buffer *message, const engine *e, const engine_request *request)
{
    int level = request->optimised ? (int)ort_deployed_level(e) : LEVEL_NONE;
    for (int lower = 0; sets(request, LEVEL_KEY) && lower < LEVEL_ALL; lower++)
        if (str_is(str_of(request->setting->value), lower_levels[lower].value))
            level = lower;
    wire_put_int(message, REQUEST_LEVEL, level);
    if (sets(request, PASSES_KEY) && request->setting->value[0])
        wire_put_bytes(message, REQUEST_DISABLED, str_of(request->setting->value));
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
        OXP_TRY(VEC_PUSH(memory, out, lower_levels[level]));
    return OXP_OK;
}
