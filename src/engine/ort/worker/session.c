/* Making sessions, and seeing inside an optimised one. */
#include "base/map.h"
#include "engine/ort/worker/runtime.h"
#include "os/mapping.h"
#include <stdio.h>

typedef struct session_settings {
    GraphOptimizationLevel level;
    const char *folder;
    text_list config;    /* keys and values in turn */
    const char *save_to; /* the optimised model, which is all that the session is for */
    bool timed, log, cpu_only;
} session_settings;

static oxp_status configure(OrtSessionOptions *options, runtime *rt, const session_settings *s)
{
    ORT_TRY(rt, SetSessionGraphOptimizationLevel, options, s->level);
    ORT_TRY(rt, SetSessionLogSeverityLevel, options,
            s->log ? ORT_LOGGING_LEVEL_VERBOSE : ORT_LOGGING_LEVEL_FATAL);
    ORT_TRY(rt, AddSessionConfigEntry, options, "session.use_env_allocators", "1");
    if (s->timed) {
        ORT_TRY(rt, SetIntraOpNumThreads, options, rt->threads);
        ORT_TRY(rt, AddSessionConfigEntry, options, "session.force_spinning_stop", "1");
    } else {
        ORT_TRY(rt, DisablePerSessionThreads, options);
    }
    if (s->folder)
        ORT_TRY(rt, AddSessionConfigEntry, options,
                "session.model_external_initializers_file_folder_path", s->folder);
    for (size_t i = 0; i + 1 < s->config.count; i += 2)
        OXP_TRY(error_context(ORT_CALL(rt, AddSessionConfigEntry, options, s->config.items[i],
                                       s->config.items[i + 1]),
                              "--ort-config %s", s->config.items[i]));
    if (s->save_to) {
        ORT_TRY(rt, SetOptimizedModelFilePath, options, s->save_to);
        ORT_TRY(rt, AddSessionConfigEntry, options, "session.disable_prepacking", "1");
    }
    OXP_TRY(custom_ops_register(rt, options));
    return s->cpu_only ? OXP_OK : provider_append(rt, options);
}

static oxp_status create(OrtSession **out, runtime *rt, str model, const session_settings *settings)
{
    OrtSessionOptions *options;
    ORT_TRY(rt, CreateSessionOptions, &options);
    oxp_status status = configure(options, rt, settings);
    if (!status)
        status =
            ORT_CALL(rt, CreateSessionFromArray, rt->env, model.data, model.size, options, out);
    rt->api.ReleaseSessionOptions(options);
    return status;
}

oxp_status session_evaluate(OrtValue **out, runtime *rt, str model, const char *output)
{
    OrtSession *session = NULL;
    OXP_TRY(create(&session, rt, model, &(session_settings){.cpu_only = true}));
    *out = NULL;
    oxp_status status = ORT_CALL(rt, Run, session, NULL, NULL, NULL, 0, &output, 1, out);
    rt->api.ReleaseSession(session);
    return status;
}

/* Puts `mark` under field `inner` of each message in field `outer` of the graph. */
static oxp_status mark_names(str_map *names, arena *memory, str graph, uint32_t outer,
                             uint32_t inner, void *mark)
{
    wire_reader items = wire_read(graph);
    for (wire_field item; message_next(&item, &items, outer);) {
        wire_reader r = wire_read(item.bytes);
        for (wire_field f; message_next(&f, &r, inner);)
            OXP_TRY(map_put(memory, names, f.bytes, mark));
    }
    return OXP_OK;
}

/* Writes the fields that, put after `model`, make outputs of the candidates that it still has.
 * Protobuf merges a second `graph` into the first. */
static oxp_status expose_survivors(buffer *suffix, buffer *reply, arena *memory, str request,
                                   str model)
{
    str graph = message_bytes(model, MODEL_GRAPH);
    str_map names = {0};
    char hidden, exposed;
    /* A value that was folded lives on as an initializer. */
    OXP_TRY(mark_names(&names, memory, graph, GRAPH_INITIALIZER, TENSOR_NAME, &hidden));
    OXP_TRY(mark_names(&names, memory, graph, GRAPH_NODE, NODE_OUTPUT, &hidden));
    OXP_TRY(mark_names(&names, memory, graph, GRAPH_OUTPUT, INFO_NAME, &exposed));
    size_t opened = wire_open(suffix, MODEL_GRAPH);
    int64_t position = 0;
    wire_reader r = wire_read(request);
    for (wire_field f; message_next(&f, &r, REQUEST_CANDIDATE); position++) {
        const char *state = map_get(&names, f.bytes);
        if (state)
            wire_put_int(reply, REPLY_SURVIVOR, position);
        if (state != &hidden)
            continue;
        size_t output = wire_open(suffix, GRAPH_OUTPUT);
        wire_put_bytes(suffix, INFO_NAME, f.bytes);
        wire_close(suffix, output);
    }
    wire_close(suffix, opened);
    return buffer_status(suffix);
}

static oxp_status map_whole(str *out, os_file file)
{
    size_t size = (size_t)os_file_facts(file).size;
    const char *data = os_map(file, 0, size, OS_MAP_SHARED);
    if (!data)
        return error_new(OXP_E_RUNTIME, "the optimised model was not saved");
    *out = (str){data, size};
    return OXP_OK;
}

static oxp_status expose_in_file(os_file file, buffer *reply, arena *memory, str request)
{
    str model = {0};
    buffer suffix = {0};
    OXP_TRY(map_whole(&model, file));
    oxp_status status = expose_survivors(&suffix, reply, memory, request, model);
    if (!status && !os_write_at(file, suffix.data, suffix.size, model.size))
        status = error_errno("the optimised model");
    os_unmap(model.data, model.size);
    buffer_free(&suffix);
    return status;
}

/* Exposing a tensor stops the fusions around it. So the model is optimised as it is and saved, and
 * the saved graph runs with nothing more done to it. */
static oxp_status create_from_saved(OrtSession **out, runtime *rt, buffer *reply, arena *memory,
                                    str request, str model, session_settings settings, os_file file)
{
    os_file_path path = os_path_of_file(file);
    settings.save_to = path.text;
    OrtSession *saver = NULL;
    OXP_TRY(create(&saver, rt, model, &settings));
    rt->api.ReleaseSession(saver);
    OXP_TRY(expose_in_file(file, reply, memory, request));

    str saved = {0};
    OXP_TRY(map_whole(&saved, file));
    settings = (session_settings){
        .level = ORT_DISABLE_ALL, .folder = settings.folder, .config = settings.config};
    oxp_status status = create(out, rt, saved, &settings);
    os_unmap(saved.data, saved.size);
    return status;
}

static oxp_status create_as_asked(OrtSession **out, runtime *rt, buffer *reply, arena *memory,
                                  str request, str model)
{
    static const GraphOptimizationLevel levels[] = {ORT_DISABLE_ALL, ORT_ENABLE_BASIC,
                                                    ORT_ENABLE_EXTENDED, ORT_ENABLE_ALL};
    session_settings settings = {
        .level = levels[(uint64_t)message_int(request, REQUEST_LEVEL, 0) % COUNT_OF(levels)],
        .timed = message_int(request, REQUEST_TIMED, 0),
        .log = message_int(request, REQUEST_LOG, 0),
    };
    OXP_TRY(request_text(&settings.folder, memory, request, REQUEST_FOLDER));
    wire_reader r = wire_read(request);
    for (wire_field f; wire_next(&f, &r);)
        if (f.number == REQUEST_CONFIG_KEY || f.number == REQUEST_CONFIG_VALUE)
            OXP_TRY(text_list_add(&settings.config, memory, f.bytes));
    if (!message_int(request, REQUEST_LOOK_INSIDE, 0))
        return create(out, rt, model, &settings);
    /* A file without a name leaves nothing behind, however the worker ends. */
    os_file file = os_memory_file("onnxprobe-optimised");
    if (file < 0)
        return error_errno("cannot make room for the optimised model");
    oxp_status status = create_from_saved(out, rt, reply, memory, request, model, settings, file);
    os_close(file);
    return status;
}

oxp_status session_create(OrtSession **out, runtime *rt, buffer *reply, str request, str model)
{
    arena memory = {0};
    buffer log = {0};
    bool logs = message_int(request, REQUEST_LOG, 0);
    if (logs)
        runtime_log_to(rt, &log);
    oxp_status status = create_as_asked(out, rt, reply, &memory, request, model);
    if (logs)
        runtime_log_to(rt, NULL);
    buffer_add(reply, log.data, log.failed ? 0 : log.size);
    buffer_free(&log);
    arena_free(&memory);
    return status;
}
