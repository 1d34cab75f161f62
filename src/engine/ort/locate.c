#include "engine/ort/locate.h"
#include "base/buffer.h"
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

static oxp_status locate_bundled(runtime_places *out, arena *memory, const char *own)
{
    static const char *const places[] = {
        "runtime/" LIBRARY,              /* from our Python package */
        "../onnxprobe/runtime/" LIBRARY, /* from the bin of `pip install --target` */
        "../lib*/python3*/*-packages/onnxprobe/runtime/" LIBRARY, /* from a wheel's command */
        NULL,
    };
    file_search s = {.own = own, .memory = memory}, package = s;
    OXP_TRY(search_each(&s, own, places));
    OXP_TRY(search_in(&package, s.found ? path_folder(memory, s.found) : NULL,
                      "../../onnxruntime/__init__.py"));
    os_path real;
    if (package.found && os_real_path(&real, package.found))
        out->bare_package = path_folder(memory, real.text);
    out->bundled = s.found;
    return OXP_OK;
}

oxp_status locate_runtime(runtime_places *out, arena *memory, const char *given)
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
    *out = (runtime_places){0};
    if (!given)
        given = search_variable("ONNXPROBE_ORT_LIBRARY");
    if (given)
        return locate_given(&out->library, memory, given);
    file_search s = {.memory = memory};
    OXP_TRY(search_own_folder(&s.own, memory));
    OXP_TRY(search_each(&s, s.own, near_us));
    OXP_TRY(search_each(&s, search_variable("VIRTUAL_ENV"), in_environment));
    OXP_TRY(search_each(&s, search_variable("CONDA_PREFIX"), in_environment));
    OXP_TRY(search_in(&s, s.own, "../lib/" LIBRARY));
    OXP_TRY(search_in(&s, search_variable("HOME"), ".local/" IN_PREFIX));
    OXP_TRY(search_each(&s, "", on_system));
    out->library = s.found;
    return locate_bundled(out, memory, s.own);
}

typedef struct library_folders {
    buffer list; /* each after a colon */
    const char *packages;
    arena *memory;
} library_folders;

static void add_folder(library_folders *f, const char *folder)
{
    f->list.failed |= !folder;
    if (folder && path_is_folder(folder) && !strpbrk(folder, ":;$"))
        buffer_printf(&f->list, ":%s", folder);
}

static bool add_nvidia_package(void *context, const char *name, bool regular)
{
    library_folders *f = context;
    if (!regular && name[0] != '.')
        add_folder(f, arena_printf(f->memory, "%s/nvidia/%s/lib", f->packages, name));
    return true;
}

/* `file` lies so many folders deep in a folder of Python packages, if pip has put it there. */
static void add_packages_around(library_folders *f, const char *file, int depth)
{
    if (!file || file[0] != '/')
        return;
    for (f->packages = file; f->packages && depth-- >= 0;)
        f->packages = path_folder(f->memory, f->packages);
    const char *nvidia = f->packages ? arena_printf(f->memory, "%s/nvidia", f->packages) : NULL;
    f->list.failed |= !nvidia;
    if (!nvidia)
        return;
    (void)os_list_folder(nvidia, add_nvidia_package, f);
    add_folder(f, arena_printf(f->memory, "%s/tensorrt_libs", f->packages));
}

oxp_status locate_gpu_libraries(const char **out, arena *memory, const char *library,
                                const char *plugin)
{
    library_folders f = {.memory = memory};
    add_packages_around(&f, library, 2);
    add_packages_around(&f, plugin, 1);
    const char *given = search_variable("LD_LIBRARY_PATH");
    *out = f.list.size ? arena_printf(memory, "LD_LIBRARY_PATH=%s%s", given ? given : "",
                                      buffer_text(&f.list) + !given)
                       : NULL;
    bool starved = f.list.failed || (f.list.size && !*out);
    buffer_free(&f.list);
    return starved ? error_memory() : OXP_OK;
}
