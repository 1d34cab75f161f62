#include "engine/ort/worker/runtime.h"
#include "os/library.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

static const char *next_word(const char *at)
{
    at += strcspn(at, SPACES);
    return at + strspn(at, SPACES);
}

static bool is_source_location(const char *word, size_t size)
{
    size_t digits = 0;
    while (digits < size && isdigit((unsigned char)word[size - 1 - digits]))
        digits++;
    str file = {word, size - digits};
    return digits > 0 && (str_has_suffix(file, ".cc:") || str_has_suffix(file, ".h:") ||
                          str_has_suffix(file, ".cpp:"));
}

static const char *past_brackets(const char *at, char open, char close)
{
    for (int depth = 0; *at; at++) {
        depth += (*at == open) - (*at == close);
        if (depth == 0)
            return at + 1;
    }
    return at;
}

/* Past the C++ function that follows a source location: a whole signature, or a bare name. */
static const char *past_function(const char *at)
{
    const char *open = strchr(at, '('), *scope = strstr(at, "::");
    if (!open || !scope || scope > open)
        return next_word(at);
    at = past_brackets(open, '(', ')');
    while (*at == '(' || *at == ':' || *at == '<')
        at = *at == ':' ? at + 1 : past_brackets(at, *at, *at == '(' ? ')' : '>');
    at = next_word(at);
    if (strncmp(at, "const ", strlen("const ")) == 0)
        at = next_word(at);
    return strncmp(at, "[with ", strlen("[with ")) == 0 ? next_word(past_brackets(at, '[', ']'))
                                                        : at;
}

oxp_status runtime_status(const runtime *rt, OrtStatus *status)
{
    if (!status)
        return OXP_OK;
    /* Its messages run over several lines, and tell where in its own source they arose. */
    buffer line = {0};
    for (const char *at = rt->api.GetErrorMessage(status); *at;) {
        size_t size = strcspn(at, SPACES);
        if (is_source_location(at, size)) {
            at = past_function(next_word(at));
            continue;
        }
        buffer_puts(&line, line.size && size ? " " : "");
        buffer_add(&line, at, size);
        at = next_word(at);
    }
    oxp_status error = error_new(OXP_E_RUNTIME, "%s", buffer_text(&line));
    buffer_free(&line);
    rt->api.ReleaseStatus(status);
    return error;
}

oxp_status request_text(const char **out, arena *memory, str request, uint32_t number)
{
    str text = message_bytes(request, number);
    *out = text.data ? arena_copy(memory, text.data, text.size) : NULL;
    return *out || !text.data ? OXP_OK : error_memory();
}

oxp_status text_list_add(text_list *list, arena *memory, str text)
{
    const char *copy = arena_copy(memory, text.data, text.size);
    return copy ? VEC_PUSH(memory, list, copy) : error_memory();
}

void runtime_log_to(runtime *rt, buffer *reply)
{
    os_lock(&rt->log_lock);
    rt->log = reply;
    os_unlock(&rt->log_lock);
}

static void on_log(void *context, OrtLoggingLevel severity, const char *category, const char *log,
                   const char *location, const char *message)
{
    (void)severity;
    (void)category;
    (void)log;
    (void)location;
    runtime *rt = context;
    os_lock(&rt->log_lock);
    if (rt->log &&
        (strstr(message, "GraphTransformer ") == message || strstr(message, " placed on [")))
        wire_put_bytes(rt->log, REPLY_LOG_LINE, str_of(message));
    os_unlock(&rt->log_lock);
}

void exit_starved(size_t size)
{
    fprintf(stderr, "\n%zu bytes were needed at once\n", size);
    _Exit(WORKER_STARVED);
}

/* The runtime would write through a NULL, and our want of memory would look like its crash. */
static void *allocator_alloc(OrtAllocator *self, size_t size)
{
    void *memory = heap_alloc(&((runtime *)self)->heap, size);
    if (!memory && ((runtime *)self)->heap.shared.on_disk) {
        fprintf(stderr, "\nthe disk has no room for %zu more bytes; set TMPDIR\n", size);
        _Exit(WORKER_STARVED);
    }
    if (!memory)
        exit_starved(size);
    return memory;
}

static void allocator_free(OrtAllocator *self, void *memory)
{
    heap_free(&((runtime *)self)->heap, memory);
}

static const OrtMemoryInfo *allocator_info(const OrtAllocator *self)
{
    return ((const runtime *)self)->cpu;
}

static oxp_status load(runtime *rt, buffer *reply, const char *path, bool for_plugin)
{
    os_library *library = os_library_open(path);
    if (!library)
        return error_new(OXP_E_IO, "%s", os_library_error());
    const OrtApiBase *(*get_base)(void);
    if (!os_library_function((void *)&get_base, library, "OrtGetApiBase"))
        return error_new(OXP_E_IO, "%s is not ONNX Runtime's library", path);
    const OrtApiBase *base = get_base();
    void *const *table = (void *const *)base->GetApi(OLDEST_API_VERSION);
    if (!table)
        return error_new(OXP_E_IO, "%s is ONNX Runtime %s, and 1.%d or later is needed", path,
                         base->GetVersionString(), OLDEST_API_VERSION);
    bool has_plugins = for_plugin && base->GetApi(PLUGIN_API_VERSION);
#define SLOT(position, name, result, parameters)       \
    if ((position) < FIRST_PLUGIN_SLOT || has_plugins) \
        memcpy((void *)&rt->api.name, (const void *)&table[position], sizeof table[0]);
#include "engine/ort/worker/ort_slots.inc"
#undef SLOT

    os_path real;
    wire_put_bytes(reply, REPLY_LIBRARY,
                   str_of(os_library_path(&real, library) ? real.text : path));
    wire_put_bytes(reply, REPLY_VERSION, str_of(base->GetVersionString()));
    return OXP_OK;
}

/* Sessions share one pool, so that making one starts no thread. It sleeps rather than spins, since
 * the simulator wants the cores between runs. */
static oxp_status create_env(runtime *rt, OrtThreadingOptions *threading)
{
    ORT_TRY(rt, SetGlobalIntraOpNumThreads, threading, rt->threads);
    ORT_TRY(rt, SetGlobalInterOpNumThreads, threading, 1);
    ORT_TRY(rt, SetGlobalSpinControl, threading, 0);
    ORT_TRY(rt, CreateEnvWithCustomLoggerAndGlobalThreadPools, on_log, rt, ORT_LOGGING_LEVEL_FATAL,
            "onnxprobe", threading, &rt->env);
    ORT_TRY(rt, DisableTelemetryEvents, rt->env);
    ORT_TRY(rt, CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault, &rt->cpu);
    rt->allocator = (OrtAllocator){OLDEST_API_VERSION, allocator_alloc, allocator_free,
                                   allocator_info, allocator_alloc};
    return ORT_CALL(rt, RegisterAllocator, rt->env, &rt->allocator);
}

oxp_status runtime_open(runtime *rt, buffer *reply, str request)
{
    if (message_int(request, REQUEST_PROTOCOL, 0) != PROTOCOL_VERSION)
        return error_new(OXP_E_IO,
                         "onnxprobe-worker is from another release; install onnxprobe again");
    const char *library, *wish, *plugin;
    OXP_TRY(request_text(&library, &rt->memory, request, REQUEST_LIBRARY));
    OXP_TRY(request_text(&wish, &rt->memory, request, REQUEST_PROVIDER));
    OXP_TRY(request_text(&plugin, &rt->memory, request, REQUEST_PLUGIN));
    OXP_TRY(load(rt, reply, library ? library : "", plugin != NULL));
    int64_t threads = message_int(request, REQUEST_THREADS, 0);
    rt->threads = threads > 0 ? (int)threads : (int)cpu_count();

    OrtThreadingOptions *threading;
    ORT_TRY(rt, CreateThreadingOptions, &threading);
    oxp_status status = create_env(rt, threading);
    rt->api.ReleaseThreadingOptions(threading);
    OXP_TRY(status);
    OXP_TRY(custom_ops_load(rt, request));
    if (plugin)
        OXP_TRY(error_context(provider_choose(rt, wish, plugin), "--ort-plugin %s", plugin));
    else if (wish)
        OXP_TRY(error_context(provider_choose(rt, wish, NULL), "--ort-provider"));
    if (rt->provider.arithmetic)
        wire_put_bytes(reply, REPLY_ARITHMETIC, str_of(rt->provider.arithmetic));
    if (rt->provider.name)
        wire_put_bytes(reply, REPLY_PROVIDER, str_of(rt->provider.name));
    wire_put_int(reply, REPLY_TF32, rt->provider.tf32);
    return OXP_OK;
}
