#include "engine/ort/locate.h"
#include "base/file.h"
#include "engine/remote/search.h"
#include "os/path.h"
#include <string.h>

#define LIBRARY "libonnxruntime.so*"
#define IN_PACKAGES "onnxruntime/capi/" LIBRARY
#define IN_PREFIX "lib*/python3*/*-packages/" IN_PACKAGES

oxp_status locate_worker(const char **out, arena *memory)
{
    static const char *const places[] = {
        "onnxprobe-worker",                         /* a build tree, or a Python package */
        "../libexec/onnxprobe/onnxprobe-worker",    /* from bin or lib */
        "../../libexec/onnxprobe/onnxprobe-worker", /* from lib/x86_64-linux-gnu */
        "../onnxprobe/onnxprobe-worker",            /* from the bin of `pip install --target` */
        "../lib*/python3*/*-packages/onnxprobe/onnxprobe-worker", /* from a wheel's command */
        NULL,
    };
    file_search s = {.found = search_variable("ONNXPROBE_WORKER"), .memory = memory};
    if (s.found) {
        *out = arena_copy(memory, s.found, strlen(s.found));
        return *out ? OXP_OK : error_memory();
    }
    OXP_TRY(search_own_folder(&s.own, memory));
    OXP_TRY(search_each(&s, s.own, places));
    *out = s.found;
    if (!s.found)
        return error_new(
            OXP_E_NO_RUNTIME,
            "onnxprobe-worker, which runs ONNX Runtime, is not installed with %s; install "
            "onnxprobe again, name it with ONNXPROBE_WORKER, or use --engine sim",
            s.own);
    return OXP_OK;
}

static oxp_status locate_given(const char **out, arena *memory, const char *given)
{
    static const char *const places[] = {
        LIBRARY, "lib*/" LIBRARY, "capi/" LIBRARY, IN_PACKAGES, IN_PREFIX, NULL,
    };
    file_search s = {.memory = memory};
    if (path_is_folder(given))
        OXP_TRY(search_each(&s, given, places));
    else if (path_exists(given) || !strchr(given, '/'))
        s.found = given; /* a bare name that is no file here is for the dynamic loader */
    if (!s.found)
        return error_new(OXP_E_NO_RUNTIME,
                         "ONNX Runtime was not found at %s; " HOW_TO_GET_THE_RUNTIME, given);
    os_path real;
    *out = arena_printf(memory, "%s", os_real_path(&real, s.found) ? real.text : s.found);
    return *out ? OXP_OK : error_memory();
}

oxp_status locate_runtime(const char **out, arena *memory, const char *given)
{
    static const char *const near_us[] = {
        "../" IN_PACKAGES,     /* from our Python package */
        "../" IN_PREFIX,       /* from an environment's bin or lib */
        "../.venv/" IN_PREFIX, /* from a build tree */
        NULL,
    };
    static const char *const in_environment[] = {IN_PREFIX, "lib/" LIBRARY, NULL};
    static const char *const on_system[] = {
        "usr/local/" IN_PREFIX, "usr/local/lib*/" LIBRARY,      "usr/" IN_PREFIX,
        "usr/lib*/" LIBRARY,    "usr/lib/*-linux-gnu/" LIBRARY, NULL,
    };
    if (!given)
        given = search_variable("ONNXPROBE_ORT_LIBRARY");
    if (given)
        return locate_given(out, memory, given);
    file_search s = {.memory = memory};
    OXP_TRY(search_own_folder(&s.own, memory));
    OXP_TRY(search_each(&s, s.own, near_us));
    OXP_TRY(search_each(&s, search_variable("VIRTUAL_ENV"), in_environment));
    OXP_TRY(search_each(&s, search_variable("CONDA_PREFIX"), in_environment));
    OXP_TRY(search_in(&s, s.own, "../lib/" LIBRARY));
    OXP_TRY(search_in(&s, search_variable("HOME"), ".local/" IN_PREFIX));
    OXP_TRY(search_each(&s, "", on_system));
    *out = s.found;
    return OXP_OK;
}
