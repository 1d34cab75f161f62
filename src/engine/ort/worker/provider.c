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

static bool is_called(const char *name, const char *wish)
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
        if (is_called(names[i], is_called("TRT", wish) ? "TensorRT" : wish))
            rt->provider.name = names[i];
        buffer_printf(&available, "%s%.*s", i ? ", " : "", (int)short_size(names[i]), names[i]);
    }
    oxp_status status = OXP_OK;
    if (!rt->provider.name)
        status =
            error_new(OXP_E_NO_RUNTIME,
                      "this ONNX Runtime has no provider \"%s\", only %s; name a build that has "
                      "it, such as onnxruntime-gpu's, with --ort-library",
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

static bool allows_tf32(const provider *p)
{
    const char *override = getenv("NVIDIA_TF32_OVERRIDE");
    if (override && strcmp(override, "0") == 0)
        return false;
    bool allowed = p->cuda != NULL;
    for (size_t i = 0; i < p->keys.count; i++)
        if (strcmp(p->keys.items[i], "use_tf32") == 0)
            allowed = !strchr("0fF", p->values.items[i][0]);
    return allowed;
}

static oxp_status make_structs(runtime *rt)
{
    provider *p = &rt->provider;
    const char *const *keys = p->keys.items, *const *values = p->values.items;
    size_t count = p->keys.count;
    if (is_called(p->name, "TensorRT")) {
        /* As its makers advise, CUDA takes the nodes that it leaves. */
        ORT_TRY(rt, CreateCUDAProviderOptions, &p->cuda);
        ORT_TRY(rt, CreateTensorRTProviderOptions, &p->tensorrt);
        ORT_TRY(rt, UpdateTensorRTProviderOptions, p->tensorrt, keys, values, count);
        for (size_t i = 0; i < count; i++)
            if (strcmp(keys[i], "device_id") == 0)
                ORT_TRY(rt, UpdateCUDAProviderOptions, p->cuda, &keys[i], &values[i], 1);
    } else if (is_called(p->name, "CUDA")) {
        ORT_TRY(rt, CreateCUDAProviderOptions, &p->cuda);
        ORT_TRY(rt, UpdateCUDAProviderOptions, p->cuda, keys, values, count);
    } else if (is_called(p->name, "Dnnl")) {
        ORT_TRY(rt, CreateDnnlProviderOptions, &p->dnnl);
        ORT_TRY(rt, UpdateDnnlProviderOptions, p->dnnl, keys, values, count);
    } else if (is_called(p->name, "ROCM")) {
        ORT_TRY(rt, CreateROCMProviderOptions, &p->rocm);
        ORT_TRY(rt, UpdateROCMProviderOptions, p->rocm, keys, values, count);
    }
    p->tf32 = allows_tf32(p);
    return OXP_OK;
}

/* Older runtimes know these by their short names only. */
static const char *name_for_append(const char *name)
{
    static const char *const short_names[] = {"AZURE", "CoreML",  "OpenVINO", "QNN",
                                              "SNPE",  "VitisAI", "WebGPU",   "XNNPACK"};
    for (size_t i = 0; i < COUNT_OF(short_names); i++)
        if (is_called(name, short_names[i]))
            return short_names[i];
    return name;
}

oxp_status provider_append(runtime *rt, OrtSessionOptions *options)
{
    const provider *p = &rt->provider;
    if (!p->name)
        return OXP_OK;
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
    OXP_TRY(make_structs(rt));
    ORT_TRY(rt, CreateSessionOptions, &options);
    oxp_status status = provider_append(rt, options);
    rt->api.ReleaseSessionOptions(options);
    return status;
}

oxp_status provider_choose(runtime *rt, const char *wish)
{
    char *name = arena_copy(&rt->memory, wish, strlen(wish));
    if (!name)
        return error_memory();
    char *colon = strchr(name, ':');
    if (colon) {
        *colon = '\0';
        OXP_TRY(split_options(rt, colon + 1));
    }
    if (is_called("CPU", name))
        return rt->provider.keys.count ? error_new(OXP_E_ARGUMENT, "the CPU takes no options")
                                       : OXP_OK;
    OXP_TRY(find_available(rt, name));
    return error_context(try_out(rt), "%s cannot be used", rt->provider.name);
}
