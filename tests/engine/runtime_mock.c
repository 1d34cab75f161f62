/* The real ONNX Runtime, made to claim a CUDA provider, so that what the worker hands such a
 * provider is tested without a GPU, and to go wrong as the environment says. It prints freely, as
 * real providers do. */
#include "engine/ort/worker/ort_api.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TABLE_SIZE 280

enum {
#define SLOT(position, name, result, parameters) AT_##name = (position),
#include "engine/ort/worker/ort_slots.inc"
#undef SLOT
};

static void *table[TABLE_SIZE];
static ort_api real;
static OrtLoggingFunction logger;
static void *logger_context;

static void note(const char *key, const char *value)
{
    FILE *notes = fopen(getenv("MOCK_NOTES"), "a");
    if (!notes)
        abort();
    fprintf(notes, "%s=%s\n", key, value);
    fclose(notes);
    puts("noise on standard output");
    fflush(stdout);
}

static OrtStatus *available(char ***names, int *count)
{
    static char *list[] = {"CUDAExecutionProvider", "CPUExecutionProvider"};
    *names = list;
    *count = 2;
    return NULL;
}

static OrtStatus *create_options(OrtCUDAProviderOptionsV2 **out)
{
    *out = (OrtCUDAProviderOptionsV2 *)table;
    return NULL;
}

static OrtStatus *update_options(OrtCUDAProviderOptionsV2 *options, const char *const *keys,
                                 const char *const *values, size_t count)
{
    (void)options;
    for (size_t i = 0; i < count; i++)
        note(keys[i], values[i]);
    return NULL;
}

static OrtStatus *append(OrtSessionOptions *session, const OrtCUDAProviderOptionsV2 *options)
{
    (void)session;
    (void)options;
    note("appended", "CUDA");
    note("libraries", getenv("LD_LIBRARY_PATH") ? getenv("LD_LIBRARY_PATH") : "");
    logger(logger_context, ORT_LOGGING_LEVEL_VERBOSE, "", "", "",
           " Node(s) placed on [CUDAExecutionProvider]. Number of nodes: 7");
    return NULL;
}

static OrtStatus *create_env(OrtLoggingFunction function, void *context, OrtLoggingLevel level,
                             const char *name, const OrtThreadingOptions *threads, OrtEnv **out)
{
    logger = function;
    logger_context = context;
    note("telemetry disabled", getenv("ORT_DISABLE_TELEMETRY"));
    return real.CreateEnvWithCustomLoggerAndGlobalThreadPools(function, context, level, name,
                                                              threads, out);
}

static _Thread_local bool optimises;

static OrtStatus *set_level(OrtSessionOptions *options, GraphOptimizationLevel level)
{
    optimises = level != ORT_DISABLE_ALL;
    return real.SetSessionGraphOptimizationLevel(options, level);
}

/* MOCK_OPTIMISER, or MOCK_LOADER for any session, says what a model with a Sin makes it do. */
static OrtStatus *create_session(const OrtEnv *env, const void *model, size_t size,
                                 const OrtSessionOptions *options, OrtSession **out)
{
    static const char sine[] = "\x22\x03Sin";
    const char *deed =
        getenv(optimises && !getenv("MOCK_LOADER") ? "MOCK_OPTIMISER" : "MOCK_LOADER");
    bool meanwhile = gettid() != getpid();
    if (meanwhile)
        note("made meanwhile", optimises ? "optimised" : "plain");
    if (deed && memmem(model, size, sine, strlen(sine))) {
        if (strcmp(deed, "crash") == 0)
            abort();
        while (meanwhile && strcmp(deed, "hang") == 0)
            pause();
        size = strcmp(deed, "refuse") == 0 ? 1 : size;
    }
    return real.CreateSessionFromArray(env, model, size, options, out);
}

/* MOCK_ELEMENT is a place and a value for the float32 tensor "y". */
static void alter(const char *const *wanted, size_t count, OrtValue **outputs)
{
    char *text = getenv("MOCK_ELEMENT");
    for (size_t i = 0; text && i < count; i++) {
        void *data;
        if (strcmp(wanted[i], "y") != 0 || real.GetTensorMutableData(outputs[i], &data))
            continue;
        size_t place = strtoul(text, &text, 10);
        ((float *)data)[place] = strtof(text, NULL);
    }
}

/* MOCK_FLAT is how many elements "y" has. It then comes as a vector. */
static OrtStatus *flatten(const char *const *wanted, OrtValue **outputs)
{
    const char *text = getenv("MOCK_FLAT");
    if (!text || strcmp(wanted[0], "y") != 0)
        return NULL;
    int64_t length = strtol(text, NULL, 10);
    OrtMemoryInfo *cpu;
    void *data;
    if (real.CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu) ||
        real.GetTensorMutableData(outputs[0], &data))
        abort();
    return real.CreateTensorWithDataAsOrtValue(cpu, data, (size_t)length * sizeof(float), &length,
                                               1, (ONNXTensorElementDataType)1, outputs);
}

/* With MOCK_KILLED it ends as if by the OOM killer, once. */
static OrtStatus *run(OrtSession *session, const OrtRunOptions *options, const char *const *names,
                      const OrtValue *const *inputs, size_t count, const char *const *wanted,
                      size_t wanted_count, OrtValue **outputs)
{
    const char *mark = getenv("MOCK_KILLED");
    if (mark && open(mark, O_CREAT | O_EXCL, 0600) >= 0)
        raise(SIGKILL);
    OrtStatus *status =
        real.Run(session, options, names, inputs, count, wanted, wanted_count, outputs);
    if (!status)
        alter(wanted, wanted_count, outputs);
    return status ? status : flatten(wanted, outputs);
}

static const void *get_api(uint32_t version)
{
    (void)version;
    return (const void *)table;
}

static const char *get_version(void)
{
    return getenv("MOCK_VERSION");
}

const OrtApiBase *OrtGetApiBase(void);
const OrtApiBase *OrtGetApiBase(void)
{
    static const OrtApiBase base = {get_api, get_version};
    const OrtApiBase *(*real_base)(void) =
        dlsym(dlopen(getenv("MOCK_OF"), RTLD_NOW), "OrtGetApiBase");
    memcpy((void *)table, real_base()->GetApi(OLDEST_API_VERSION), sizeof table);
#define SLOT(position, name, result, parameters) \
    if ((position) < TABLE_SIZE)                 \
        memcpy((void *)&real.name, (const void *)(table + (position) % TABLE_SIZE), sizeof *table);
#include "engine/ort/worker/ort_slots.inc"
#undef SLOT
    table[AT_CreateEnvWithCustomLoggerAndGlobalThreadPools] = create_env;
    table[AT_SetSessionGraphOptimizationLevel] = set_level;
    table[AT_CreateSessionFromArray] = create_session;
    table[AT_Run] = run;
    table[AT_GetAvailableProviders] = available;
    table[AT_CreateCUDAProviderOptions] = create_options;
    table[AT_UpdateCUDAProviderOptions] = update_options;
    table[AT_SessionOptionsAppendExecutionProvider_CUDA_V2] = append;
    return &base;
}
