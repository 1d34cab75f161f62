#include "sim/device/libraries.h"

#include "os/library.h"
#include <stdio.h>
#include <stdlib.h>

enum {
    OLDEST_CUDA = 11
};

typedef struct symbol {
    const char *name;
    size_t offset;
} symbol;

#define SYMBOL(result, name, parameters) {#name, offsetof(cuda_api, name)},

static oxp_status bind(cuda_api *api, os_library *library, const char *title, const symbol *symbols)
{
    while (symbols->name &&
           os_library_function((char *)api + symbols->offset, library, symbols->name))
        symbols++;
    os_library_close(library);
    return symbols->name
               ? error_new(OXP_E_NO_RUNTIME, "%s lacks %s: it must be of CUDA 11.5 or later", title,
                           symbols->name)
               : OXP_OK;
}

oxp_status cuda_load_driver(cuda_api *api)
{
    static const symbol symbols[] = {DRIVER_CALLS(SYMBOL){0}};
    os_library *driver = os_library_open("libcuda.so.1");
    if (!driver)
        return error_new(OXP_E_NO_RUNTIME,
                         "no CUDA GPU: the NVIDIA driver does not load (%s)" USE_THE_CPU,
                         os_library_error());
    return bind(api, driver, "the NVIDIA driver", symbols);
}

typedef struct toolkit_library {
    const char *title, *stem, *variable, *package;
    const char *after_11; /* what follows that number in the file's name */
    const symbol *symbols;
} toolkit_library;

static os_library *load_under(const char *folder, const char *pattern, const char *file)
{
    os_path full, newest;
    if (!folder || !*folder ||
        snprintf(full.text, sizeof full.text, "%s/%s/%s", folder, pattern, file) >=
            (int)sizeof full.text)
        return NULL;
    return os_newest_match(&newest, full.text, NULL, NULL) ? os_library_open(newest.text) : NULL;
}

static os_library *load_installed(const char *file)
{
    static const char *const roots[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"};
    os_library *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(roots); i++) {
        library = load_under(getenv(roots[i]), "lib/python3*/site-packages/nvidia/*/lib", file);
        library = library ? library : load_under(getenv(roots[i]), "lib*", file);
    }
    library = library ? library : os_library_open(file);
    return library ? library : load_under("/usr/local", "cuda*/lib64", file);
}

/* One that is loaded already, by PyTorch for instance, comes before any other. */
static os_library *find(const toolkit_library *wanted, int newest)
{
    os_library *library = NULL;
    for (int loaded = 1; loaded >= 0; loaded--) {
        for (int major = newest; !library && major >= OLDEST_CUDA; major--) {
            char file[64];
            snprintf(file, sizeof file, "%s.so.%d%s", wanted->stem, major,
                     major == 11 ? wanted->after_11 : "");
            library = loaded ? os_library_find(file) : load_installed(file);
        }
    }
    return library;
}

static oxp_status load(cuda_api *api, const toolkit_library *wanted, int major)
{
    const char *path = getenv(wanted->variable);
    bool named = path && *path;
    os_library *library = named ? os_library_open(path) : find(wanted, major);
    if (library)
        return bind(api, library, wanted->title, wanted->symbols);
    if (named)
        return error_new(OXP_E_NO_RUNTIME, "%s: %s", wanted->variable, os_library_error());
    /* From CUDA 13 on, the packages' names hold no version. */
    return error_new(OXP_E_NO_RUNTIME,
                     "%s was not found for this driver, which runs CUDA %d and older: install that "
                     "toolkit, or `pip install %s%s%d%s` in the active environment, or set %s to "
                     "its file",
                     wanted->title, major, wanted->package, major < 13 ? "-cu" : "~=", major,
                     major < 13 ? "" : ".0", wanted->variable);
}

oxp_status cuda_load_toolkit(cuda_api *api, int driver_version)
{
    static const symbol cublas[] = {CUBLAS_CALLS(SYMBOL){0}}, nvrtc[] = {NVRTC_CALLS(SYMBOL){0}};
    static const toolkit_library libraries[] = {
        {"cuBLAS", "libcublas", "ONNXPROBE_CUBLAS_LIBRARY", "nvidia-cublas", "", cublas},
        {"NVRTC", "libnvrtc", "ONNXPROBE_NVRTC_LIBRARY", "nvidia-cuda-nvrtc", ".2", nvrtc},
    };
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        OXP_TRY(load(api, &libraries[i], driver_version / 1000));
    return OXP_OK;
}
