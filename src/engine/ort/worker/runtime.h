/* ONNX Runtime, loaded into the worker. */
#ifndef OXP_ENGINE_ORT_WORKER_RUNTIME_H
#define OXP_ENGINE_ORT_WORKER_RUNTIME_H

#include "engine/ort/worker/heap.h"
#include "engine/ort/worker/ort_api.h"

typedef VEC(const char *) text_list;

typedef struct provider {
    const char *name; /* as the runtime spells it; NULL for the CPU */
    text_list keys, values;
    bool tf32;
    const char *arithmetic;    /* the type that its options ask for, or NULL */
    const OrtEpDevice *device; /* of a plugin */
    /* These providers take their options in a struct, which is made once. */
    OrtCUDAProviderOptionsV2 *cuda;
    OrtTensorRTProviderOptionsV2 *tensorrt;
    OrtDnnlProviderOptions *dnnl;
    OrtROCMProviderOptions *rocm;
} provider;

typedef struct runtime {
    OrtAllocator allocator; /* first, so that its functions can find the rest */
    ort_api api;
    OrtEnv *env;
    OrtMemoryInfo *cpu;
    int threads;
    provider provider;
    text_list custom_ops; /* libraries */
    shared_heap heap;
    os_mutex log_lock;
    buffer *log; /* the reply that log lines go to, or NULL */
    arena memory;
} runtime;

/* runtime.c */

OXP_CHECKED oxp_status runtime_open(runtime *rt, buffer *reply, str request);
/* Takes `status`, which may be NULL. */
OXP_CHECKED oxp_status runtime_status(const runtime *rt, OrtStatus *status);
#define ORT_CALL(rt, name, ...) runtime_status((rt), (rt)->api.name(__VA_ARGS__))
#define ORT_TRY(rt, name, ...) OXP_TRY(ORT_CALL(rt, name, __VA_ARGS__))
_Noreturn void exit_starved(size_t size);
OXP_CHECKED oxp_status text_list_add(text_list *list, arena *memory, str text);
void runtime_log_to(runtime *rt, buffer *reply);
/* A field of a request with a NUL after it, or NULL when it is absent. */
OXP_CHECKED oxp_status request_text(const char **out, arena *memory, str request, uint32_t number);

/* provider.c */

/* From NAME[:key=value,...]. Fails unless this runtime, or the library `plugin`, has it and accepts
 * its options. Either may be NULL. */
OXP_CHECKED oxp_status provider_choose(runtime *rt, const char *wish, const char *plugin);
bool provider_is_called(const char *name, const char *wish);
OXP_CHECKED oxp_status provider_append(runtime *rt, OrtSessionOptions *options);

/* plugin.c */

OXP_CHECKED oxp_status custom_ops_load(runtime *rt, str request);
OXP_CHECKED oxp_status custom_ops_register(runtime *rt, OrtSessionOptions *options);
/* Takes the first of the plugin's devices that has this name and kind; NULL is any. */
OXP_CHECKED oxp_status plugin_load(runtime *rt, const char *library, const char *name,
                                   const char *hardware);

/* session.c */

OXP_CHECKED oxp_status session_create(OrtSession **out, runtime *rt, buffer *reply, str request,
                                      str model);
/* The one output of a model that has no input. */
OXP_CHECKED oxp_status session_evaluate(OrtValue **out, runtime *rt, str model, const char *output);

/* values.c */

/* The value borrows the tensor's elements. An empty optional gives NULL. */
OXP_CHECKED oxp_status value_to_ort(OrtValue **out, runtime *rt, const oxp_tensor *tensor);
/* Takes `value`, which may be NULL for an empty optional. The tensor keeps it alive. */
OXP_CHECKED oxp_status value_from_ort(oxp_tensor **out, runtime *rt, OrtValue *value);

#endif
