#include "engine/ort/locate.h"
#include "base/buffer.h"
#include "base/file.h"
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY "libonnxruntime.so*"
#define IN_PACKAGES "onnxruntime/capi/" LIBRARY
#define IN_PREFIX "lib*/python3*/*-packages/" IN_PACKAGES

static const char *environment(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

/* The folder of the command or the shared library that this code is part of. */
static oxp_status own_folder(const char **out, arena *memory)
{
    static const char here = 0;
    Dl_info info;
    struct link_map *object = NULL;
    bool shared = dladdr1(&here, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    char *file = realpath(shared ? object->l_name : "/proc/self/exe", NULL);
    if (!file)
        return error_errno("cannot tell where onnxprobe is installed");
    *out = path_folder(memory, file);
    free(file);
    return *out ? OXP_OK : error_memory();
}

typedef struct search {
    const char *found;
    const char *own; /* a file of the owner of this folder is as good as our own */
    arena *memory;
} search;

/* Code is not run from a file that another user left where we happen to look. */
static bool is_trusted(const search *s, const char *path)
{
    struct stat file, own;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return false;
    return !s->own || file.st_uid == 0 || file.st_uid == geteuid() ||
           (stat(s->own, &own) == 0 && own.st_uid == file.st_uid);
}

/* Unless something was found already, takes the newest match of `pattern` under `folder`. */
static oxp_status look(search *s, const char *folder, const char *pattern)
{
    if (s->found || !folder)
        return OXP_OK;
    buffer whole = {0};
    for (const char *c = folder; *c; c++) {
        buffer_puts(&whole, strchr("*?[\\", *c) ? "\\" : "");
        buffer_putc(&whole, *c);
    }
    buffer_printf(&whole, "/%s", pattern);
    glob_t matches = {0};
    int failure = whole.failed ? GLOB_NOSPACE : glob(whole.data, 0, NULL, &matches);
    const char *best = NULL;
    for (size_t i = 0; !failure && i < matches.gl_pathc; i++)
        if (is_trusted(s, matches.gl_pathv[i]) &&
            (!best || strverscmp(matches.gl_pathv[i], best) > 0))
            best = matches.gl_pathv[i];
    if (best && !(s->found = arena_copy(s->memory, best, strlen(best))))
        failure = GLOB_NOSPACE;
    globfree(&matches);
    buffer_free(&whole);
    return failure == GLOB_NOSPACE ? error_memory() : OXP_OK;
}

static oxp_status look_each(search *s, const char *folder, const char *const *patterns)
{
    for (; *patterns; patterns++)
        OXP_TRY(look(s, folder, *patterns));
    return OXP_OK;
}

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
    search s = {.found = environment("ONNXPROBE_WORKER"), .memory = memory};
    if (s.found) {
        *out = arena_copy(memory, s.found, strlen(s.found));
        return *out ? OXP_OK : error_memory();
    }
    OXP_TRY(own_folder(&s.own, memory));
    OXP_TRY(look_each(&s, s.own, places));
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
    search s = {.memory = memory};
    if (path_is_folder(given))
        OXP_TRY(look_each(&s, given, places));
    else if (path_exists(given) || !strchr(given, '/'))
        s.found = given; /* a bare name that is no file here is for the dynamic loader */
    if (!s.found)
        return error_new(OXP_E_NO_RUNTIME,
                         "ONNX Runtime was not found at %s; " HOW_TO_GET_THE_RUNTIME, given);
    char *resolved = realpath(s.found, NULL);
    *out = arena_printf(memory, "%s", resolved ? resolved : s.found);
    free(resolved);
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
        given = environment("ONNXPROBE_ORT_LIBRARY");
    if (given)
        return locate_given(out, memory, given);
    search s = {.memory = memory};
    OXP_TRY(own_folder(&s.own, memory));
    OXP_TRY(look_each(&s, s.own, near_us));
    OXP_TRY(look_each(&s, environment("VIRTUAL_ENV"), in_environment));
    OXP_TRY(look_each(&s, environment("CONDA_PREFIX"), in_environment));
    OXP_TRY(look(&s, s.own, "../lib/" LIBRARY));
    OXP_TRY(look(&s, environment("HOME"), ".local/" IN_PREFIX));
    OXP_TRY(look_each(&s, "", on_system));
    *out = s.found;
    return OXP_OK;
}
