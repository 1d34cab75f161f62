/* Execution providers other than the CPU. */
#include "engine/ort/worker/runtime.h"
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SUFFIX "ExecutionProvider"

static size_t short_size(const char *name)
{
    size_t size = strlen(name);
    return str_has_suffix(str_of(name), SUFFIX) ? size - strlen(SUFFIX) : size;
}

bool provider_is_called(const char *name, const char *wish)
{
    size_t size = short_size(name);
    return size == short_size(wish) && strncasecmp(name, wish, size) == 0;
}

static oxp_status find_available(runtime *rt, const char *wish)
{
    char **names;
    int count;
    ORT_TRY(rt, GetAvailableProviders, &names, &count);
    buffer available = {0};
    for (int i = 0; i < count; i++) {
        if (provider_is_called(names[i], provider_is_called("TRT", wish) ? "TensorRT" : wish))
            rt->provider.name = names[i];
        buffer_printf(&available, "%s%.*s", i ? ", " : "", (int)short_size(names[i]), names[i]);
    }
    oxp_status status = OXP_OK;
    if (!rt->provider.name)
        status = error_new(
            OXP_E_NO_RUNTIME,
            "this ONNX Runtime has no provider \"%s\", only %s; name a build that has "
            "it, such as onnxruntime-gpu's, with --ort-library, or a plugin with --ort-plugin",
            wish, buffer_text(&available));
    buffer_free(&available);
    return status;
}

/* A comma that no "key=" follows belongs to the value, as in TensorRT's lists of shapes. */
static char *end_of_value(char *value)
{
    char *comma = strchr(value, ',');
    while (comma && comma[1 + strcspn(comma + 1, ",=")] != '=')
        comma = strchr(comma + 1, ',');
    return comma;
}

static oxp_status split_options(runtime *rt, char *text)
{
    while (text && *text) {
        char *sign = text + strcspn(text, ",=");
        if (*sign != '=' || sign == text)
            return error_new(OXP_E_ARGUMENT, "options go as NAME:key=value,key=value, not \"%s\"",
                             text);
        char *end = end_of_value(sign + 1);
        *sign = '\0';
        if (end)
            *end++ = '\0';
        OXP_TRY(VEC_PUSH(&rt->memory, &rt->provider.keys, text));
        OXP_TRY(VEC_PUSH(&rt->memory, &rt->provider.values, sign + 1));
        text = end;
    }
    return OXP_OK;
}

/* The last value given, or NULL. */
static const char *option_of(const provider *p, const char *key)
{
    const char *value = NULL;
    for (size_t i = 0; i < p->keys.count; i++)
        value = strcmp(p->keys.items[i], key) == 0 ? p->values.items[i] : value;
    return value;
}

static bool is_off(const char *value)
{
    return value && (!value[0] || strcmp(value, "0") == 0 || strcasecmp(value, "false") == 0);
}

static bool allows_tf32(const provider *p)
{
    const char *override = getenv("NVIDIA_TF32_OVERRIDE");
    bool is_nvidia = p->cuda || strcasestr(p->name, "CUDA") || strcasestr(p->name, "TensorRT");
    return is_nvidia && !is_off(option_of(p, "use_tf32")) &&
           !(override && strcmp(override, "0") == 0);
}

/* The coarsest type that the options allow. Without a calibration table, int8 only lets the
 * provider run the quantisers that the file has. */
static const char *arithmetic_of(const provider *p)
{
    static const struct {
        const char *key, *value, *also, *type;
    } switches[] = {
        {"trt_int8_enable", NULL, "trt_int8_calibration_table_name", "int8"},
        {"migraphx_int8_enable", NULL, "migraphx_int8_calibration_table_name", "int8"},
        {"trt_bf16_enable", .type = "bfloat16"},
        {"migraphx_bf16_enable", .type = "bfloat16"},
        {"trt_fp16_enable", .type = "float16"},
        {"migraphx_fp16_enable", .type = "float16"},
        {"precision", "FP16", .type = "float16"}, /* OpenVINO's */
    };
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const char *value = option_of(p, switches[i].key);
        if (value &&
            (switches[i].value ? strcasecmp(value, switches[i].value) == 0 : !is_off(value)) &&
            (!switches[i].also || option_of(p, switches[i].also)))
            return switches[i].type;
    }
    return NULL;
}

static oxp_status make_structs(runtime *rt)
{
    provider *p = &rt->provider;
    const char *const *keys = p->keys.items, *const *values = p->values.items;
    size_t count = p->keys.count;
    if (provider_is_called(p->name, "TensorRT")) {
        /* As its makers advise, CUDA takes the nodes that it leaves. */
        ORT_TRY(rt, CreateCUDAProviderOptions, &p->cuda);
        ORT_TRY(rt, CreateTensorRTProviderOptions, &p->tensorrt);
        ORT_TRY(rt, UpdateTensorRTProviderOptions, p->tensorrt, keys, values, count);
        for (size_t i = 0; i < count; i++)
            if (strcmp(keys[i], "device_id") == 0)
                ORT_TRY(rt, UpdateCUDAProviderOptions, p->cuda, &keys[i], &values[i], 1);
    } else if (provider_is_called(p->name, "CUDA")) {
        ORT_TRY(rt, CreateCUDAProviderOptions, &p->cuda);
        ORT_TRY(rt, UpdateCUDAProviderOptions, p->cuda, keys, values, count);
    } else if (provider_is_called(p->name, "Dnnl")) {
        ORT_TRY(rt, CreateDnnlProviderOptions, &p->dnnl);
        ORT_TRY(rt, UpdateDnnlProviderOptions, p->dnnl, keys, values, count);
    } else if (provider_is_called(p->name, "ROCM")) {
        ORT_TRY(rt, CreateROCMProviderOptions, &p->rocm);
        ORT_TRY(rt, UpdateROCMProviderOptions, p->rocm, keys, values, count);
    }
    return OXP_OK;
}

/* Older runtimes know these by their short names only. */
static const char *name_for_append(const char *name)
{
    static const char *const short_names[] = {"AZURE", "CoreML",  "OpenVINO", "QNN",
                                              "SNPE",  "VitisAI", "WebGPU",   "XNNPACK"};
    for (size_t i = 0; i < COUNT_OF(short_names); i++)
        if (provider_is_called(name, short_names[i]))
            return short_names[i];
    return name;
}

oxp_status provider_append(runtime *rt, OrtSessionOptions *options)
{
    const provider *p = &rt->provider;
    if (!p->name)
        return OXP_OK;
    if (p->device)
        return ORT_CALL(rt, SessionOptionsAppendExecutionProvider_V2, options, rt->env, &p->device,
                        1, p->keys.items, p->values.items, p->keys.count);
    if (p->tensorrt)
        ORT_TRY(rt, SessionOptionsAppendExecutionProvider_TensorRT_V2, options, p->tensorrt);
    if (p->cuda)
        return ORT_CALL(rt, SessionOptionsAppendExecutionProvider_CUDA_V2, options, p->cuda);
    if (p->dnnl)
        return ORT_CALL(rt, SessionOptionsAppendExecutionProvider_Dnnl, options, p->dnnl);
    if (p->rocm)
        return ORT_CALL(rt, SessionOptionsAppendExecutionProvider_ROCM, options, p->rocm);
    return ORT_CALL(rt, SessionOptionsAppendExecutionProvider, options, name_for_append(p->name),
                    p->keys.items, p->values.items, p->keys.count);
}

/* Appending loads the provider's own library, which is where a missing driver shows. */
static oxp_status try_out(runtime *rt)
{
    OrtSessionOptions *options;
    OXP_TRY(rt->provider.device ? OXP_OK : make_structs(rt));
    rt->provider.tf32 = allows_tf32(&rt->provider);
    rt->provider.arithmetic = arithmetic_of(&rt->provider);
    ORT_TRY(rt, CreateSessionOptions, &options);
    oxp_status status = provider_append(rt, options);
    rt->api.ReleaseSessionOptions(options);
    return status;
}

/* Removes an option that is ours, and gives its value or NULL. */
static const char *take_option(provider *p, const char *key)
{
    const char *value = option_of(p, key);
    size_t kept = 0;
    for (size_t i = 0; i < p->keys.count; i++) {
        p->keys.items[kept] = p->keys.items[i];
        p->values.items[kept] = p->values.items[i];
        kept += strcmp(p->keys.items[i], key) != 0;
    }
    p->keys.count = p->values.count = kept;
    return value;
}

oxp_status provider_choose(runtime *rt, const char *wish, const char *plugin)
{
    char *name = arena_printf(&rt->memory, "%s", wish ? wish : "");
    if (!name)
        return error_memory();
    char *colon = strchr(name, ':');
    if (colon) {
        *colon = '\0';
        OXP_TRY(split_options(rt, colon + 1));
    }
    if (!plugin && provider_is_called("CPU", name))
        return rt->provider.keys.count ? error_new(OXP_E_ARGUMENT, "the CPU takes no options")
                                       : OXP_OK;
    OXP_TRY(plugin ? plugin_load(rt, plugin, name[0] ? name : NULL,
                                 take_option(&rt->provider, "hardware"))
                   : find_available(rt, name));
    return error_context(try_out(rt), "%s cannot be used", rt->provider.name);
}
