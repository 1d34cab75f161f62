/* Libraries that extend the runtime: custom operators, and providers that come as plugins. */
#include "base/file.h"
#include "engine/ort/worker/runtime.h"
#include "os/library.h"
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* onnxruntime-extensions from PyPI is a Python module too, and cannot be loaded without the
 * interpreter's symbols, though its operators call none. The file's name tells the version. */
static oxp_status load_python_for(arena *memory, const char *library)
{
    const char *tag = strstr(library, ".cpython-3");
    if (!tag)
        return OXP_OK;
    long minor = strtol(tag + strlen(".cpython-3"), NULL, 10);
    const char *name = arena_printf(memory, "libpython3.%ld.so.1.0", minor);
    const char *packages = strstr(library, "/lib/python3"), *own = name;
    const char *python = arena_printf(memory, "%.*s/bin/python3.%ld",
                                      packages ? (int)(packages - library) : 0, library, minor);
    os_path real;
    if (name && python && packages && os_real_path(&real, python)) {
        const char *bin = path_folder(memory, real.text);
        own = bin ? arena_printf(memory, "%s/../lib/%s", bin, name) : NULL;
    }
    if (!name || !python || !own)
        return error_memory();
    if (os_library_share(own) || os_library_share(name))
        return OXP_OK;
    return error_new(OXP_E_NO_RUNTIME,
                     "it is a Python module, and needs %s: install libpython3.%ld, or put its "
                     "folder in LD_LIBRARY_PATH",
                     name, minor);
}

oxp_status custom_ops_register(runtime *rt, OrtSessionOptions *options)
{
    for (size_t i = 0; i < rt->custom_ops.count; i++)
        OXP_TRY(error_context(
            ORT_CALL(rt, RegisterCustomOpsLibrary_V2, options, rt->custom_ops.items[i]),
            "--ort-custom-ops %s", rt->custom_ops.items[i]));
    return OXP_OK;
}

oxp_status custom_ops_load(runtime *rt, str request)
{
    wire_reader r = wire_read(request);
    for (wire_field f; message_next(&f, &r, REQUEST_CUSTOM_OPS);) {
        OXP_TRY(text_list_add(&rt->custom_ops, &rt->memory, f.bytes));
        const char *library = rt->custom_ops.items[rt->custom_ops.count - 1];
        oxp_status status = load_python_for(&rt->memory, library);
        /* The runtime would unload it with each session. */
        if (!status && !os_library_open(library))
            status = error_new(OXP_E_ARGUMENT, "%s", os_library_error());
        OXP_TRY(error_context(status, "--ort-custom-ops %s", library));
    }
    OrtSessionOptions *options;
    ORT_TRY(rt, CreateSessionOptions, &options);
    oxp_status status = custom_ops_register(rt, options);
    rt->api.ReleaseSessionOptions(options);
    return status;
}

static bool is_among(const OrtEpDevice *device, const OrtEpDevice *const *devices, size_t count)
{
    bool found = false;
    for (size_t i = 0; i < count; i++)
        found |= devices[i] == device;
    return found;
}

oxp_status plugin_load(runtime *rt, const char *library, const char *name, const char *hardware)
{
    static const char *const kinds[] = {[OrtHardwareDeviceType_CPU] = "cpu",
                                        [OrtHardwareDeviceType_GPU] = "gpu",
                                        [OrtHardwareDeviceType_NPU] = "npu"};
    if (!rt->api.RegisterExecutionProviderLibrary)
        return error_new(OXP_E_NO_RUNTIME, "plugins need ONNX Runtime 1.%d or later",
                         PLUGIN_API_VERSION);
    const OrtEpDevice *const *devices;
    size_t built_in, count;
    ORT_TRY(rt, GetEpDevices, rt->env, &devices, &built_in);
    const OrtEpDevice **before =
        arena_copy(&rt->memory, (const void *)devices, built_in * sizeof *devices);
    if (!before)
        return error_memory();
    ORT_TRY(rt, RegisterExecutionProviderLibrary, rt->env, "Plugin", library);
    ORT_TRY(rt, GetEpDevices, rt->env, &devices, &count);

    buffer offered = {0};
    for (size_t i = 0; !rt->provider.device && i < count; i++) {
        if (is_among(devices[i], before, built_in))
            continue;
        const char *its_name = rt->api.EpDevice_EpName(devices[i]);
        size_t type = rt->api.HardwareDevice_Type(rt->api.EpDevice_Device(devices[i]));
        const char *kind = type < COUNT_OF(kinds) ? kinds[type] : "other";
        buffer_printf(&offered, "%s%s:hardware=%s", offered.size ? ", " : "", its_name, kind);
        if ((!name || provider_is_called(its_name, name)) &&
            (!hardware || strcasecmp(hardware, kind) == 0)) {
            rt->provider.device = devices[i];
            rt->provider.name = its_name;
        }
    }
    oxp_status status = OXP_OK;
    if (!rt->provider.device)
        status = offered.size
                     ? error_new(OXP_E_NO_RUNTIME, "--ort-provider takes %s", buffer_text(&offered))
                     : error_new(OXP_E_NO_RUNTIME, "it finds no device on this machine");
    buffer_free(&offered);
    return status;
}
