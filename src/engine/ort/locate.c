#include "engine/ort/locate.h"
#include "base/buffer.h"
#include "base/file.h"
#include "os/library.h"
#include "os/process.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
    os_path own;
    if (!os_own_path(&own))
        return error_errno("cannot tell where onnxprobe is installed");
    *out = path_folder(memory, own.text);
    return *out ? OXP_OK : error_memory();
}

typedef struct search {
    const char *found;
    const char *own; /* a file of the owner of this folder is as good as our own */
    arena *memory;
} search;

/* Code is not run from a file that another user left where we happen to look. */
static bool is_trusted(const void *context, const char *path)
{
    const search *s = context;
    os_facts file = os_path_facts(path);
    return file.kind == OS_REGULAR && (!s->own || file.owner == 0 || file.owner == os_own_user() ||
                                       file.owner == os_path_facts(s->own).owner);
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
    os_path newest;
    bool starved = whole.failed;
    if (!starved && os_newest_match(&newest, whole.data, is_trusted, s))
        starved = !(s->found = arena_printf(s->memory, "%s", newest.text));
    else
        starved |= errno == ENOMEM;
    buffer_free(&whole);
    return starved ? error_memory() : OXP_OK;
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
