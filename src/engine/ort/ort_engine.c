/* ONNX Runtime as an engine: a plan is a session in the worker, made from a window. */
#include "base/pointer_map.h"
#include "engine/ort/link.h"
#include "model/window_proto.h"
#include <stdlib.h>
#include <string.h>

typedef struct ort_plan {
    engine_plan common;
    window_proto proto; /* without its bytes, which are made again if the worker dies */
    value_list fetched; /* its outputs, then the values that survived the optimiser */
    value_list passed;  /* wanted, but not produced */
    int64_t session;
    uint64_t generation; /* of the worker that holds the session; 0 when there is none */
    bool in_the_making;  /* the worker has only begun it */
    bool typed_outputs;  /* the runtime could not infer them all */
    buffer request, reply;
} ort_plan;

static oxp_status open_runtime(engine *e)
{
    return ort_link_open((ort_engine *)e);
}

static oxp_status await_runtime(engine *e)
{
    return ort_link_await((ort_engine *)e);
}

static void close_runtime(engine *e)
{
    process_stop(&((ort_engine *)e)->process);
}

static ort_engine *engine_of(const ort_plan *plan)
{
    return (ort_engine *)plan->common.engine;
}

static const oxp_model *model_of(const ort_plan *plan)
{
    return plan->common.request.window.graph->model;
}

static bool has_session(const ort_plan *plan)
{
    const worker_process *process = &engine_of(plan)->process;
    return process_is_running(process) && plan->generation == process->generation;
}

static void drop_session(ort_plan *plan)
{
    if (has_session(plan))
        ort_link_close_session(engine_of(plan), plan->session);
    plan->generation = 0;
    plan->fetched = plan->passed = (value_list){0};
    window_proto_free(&plan->proto);
}

/* Starts `fetched` and `passed`, and gives the other values that looking inside may find. */
static oxp_status sort_values(value_list *candidates, ort_plan *plan)
{
    const engine_request *request = &plan->common.request;
    arena *memory = &plan->proto.memory;
    pointer_map listed = {0};
    value_list products = {0};
    for (size_t i = 0; i < request->wanted_count; i++) {
        oxp_value *value = request->wanted[i];
        if (!value || pointer_get(&listed, value))
            continue;
        OXP_TRY(pointer_put(memory, &listed, value, value));
        OXP_TRY(VEC_PUSH(memory,
                         window_produces(&request->window, value) ? &plan->fetched : &plan->passed,
                         value));
    }
    if (request->look_inside)
        OXP_TRY(window_products(&products, memory, &request->window));
    for (size_t i = 0; i < products.count; i++) {
        oxp_value *value = products.items[i];
        if (!pointer_get(&listed, value) && !memchr(value->name.data, 0, value->name.size))
            OXP_TRY(VEC_PUSH(memory, candidates, value));
    }
    return OXP_OK;
}

static void put_settings(buffer *b, const ort_plan *plan, const value_list *candidates)
{
    const engine_request *request = &plan->common.request;
    ort_put_optimisation(b, plan->common.engine, request);
    wire_put_int(b, REQUEST_TIMED, request->timed);
    wire_put_int(b, REQUEST_LOG, engine_of(plan)->accelerator != NULL);
    wire_put_int(b, REQUEST_LOOK_INSIDE, request->look_inside);
    if (plan->proto.folder)
        wire_put_bytes(b, REQUEST_FOLDER, str_of(plan->proto.folder));

    for (size_t i = 0; i < candidates->count; i++)
        wire_put_bytes(b, REQUEST_CANDIDATE, candidates->items[i]->name);
}

static oxp_status adopt_session(ort_plan *plan, const value_list *candidates)
{
    ort_engine *e = engine_of(plan);
    const engine_request *request = &plan->common.request;
    str reply = buffer_str(&plan->reply);
    plan->session = message_int(reply, REPLY_SESSION, 0);
    plan->generation = e->process.generation;
    wire_reader r = wire_read(reply);
    for (wire_field f; wire_next(&f, &r);)
        if (f.number == REPLY_SURVIVOR && f.value < candidates->count)
            OXP_TRY(VEC_PUSH(&plan->proto.memory, &plan->fetched, candidates->items[f.value]));
    if (e->accelerator)
        ort_note_placement(e, reply,
                           request->window.graph == model_of(plan)->graph &&
                               request->window.count == request->window.graph->nodes.count);
    return OXP_OK;
}

static oxp_status try_session(ort_plan *plan, const frame *example, bool weights_inside)
{
    ort_engine *e = engine_of(plan);
    const engine_request *request = &plan->common.request;
    window_proto_options options = {
        .purpose = weights_inside ? WINDOW_EMBEDDED : WINDOW_SKELETON,
        .wanted = request->wanted,
        .wanted_count = request->wanted_count,
        .example = example,
        .annotations = request->annotations,
        .fixed_shapes = request->fixed_shapes,
        .typed_outputs = plan->typed_outputs,
        .newest_ir_version = e->newest_ir_version,
    };
    value_list candidates = {0};
    drop_session(plan);
    OXP_TRY(sort_values(&candidates, plan));
    if (plan->fetched.count == 0)
        return OXP_OK;
    OXP_TRY(window_to_proto(&plan->proto, &request->window, &options));
    plan->in_the_making = request->ahead && !request->look_inside;
    OXP_TRY(ort_link_begin(e, &plan->request, plan->in_the_making ? ASK_BEGIN : ASK_PREPARE));
    put_settings(&plan->request, plan, &candidates);
    oxp_status status =
        ort_link_prepare(e, &plan->reply, &plan->request, buffer_str(&plan->proto.bytes));
    buffer_free(&plan->proto.bytes);
    return status ? status : adopt_session(plan, &candidates);
}

/* The version number alone keeps a runtime from many a model that it could run. */
static bool learn_newest_ir_version(ort_plan *plan, const oxp_error *refusal)
{
    static const char phrase[] = "max supported IR version: ";
    ort_engine *e = engine_of(plan);
    const char *at =
        error_is(refusal, OXP_E_RUNTIME) ? strstr(oxp_error_message(refusal), phrase) : NULL;
    long newest = at && !e->newest_ir_version ? strtol(at + strlen(phrase), NULL, 10) : 0;
    if (newest <= 0)
        return false;
    e->newest_ir_version = newest;
    monitor_warn(e->common.options.watcher,
                 "%s has IR version %lld, which %s refuses to load; it is run as version %ld",
                 model_of(plan)->path, (long long)model_of(plan)->ir_version, e->common.name,
                 newest);
    return true;
}

/* Some operators infer no type for an optional output, and rely on the file to declare it. */
static bool learn_to_type_outputs(ort_plan *plan, const oxp_error *refusal)
{
    if (plan->typed_outputs || plan->common.request.annotations ||
        !error_is(refusal, OXP_E_RUNTIME) || !strcasestr(oxp_error_message(refusal), "type"))
        return false;
    return plan->typed_outputs = true;
}

/* Releases differ in which files they take: some refuse hard links, or data that is not aligned. */
static bool blames_external_data(const ort_plan *plan, const oxp_error *refusal)
{
    static const char *const signs[] = {"external", "model_path", "hard link", "symbolic link",
                                        "file"};
    if (!plan->proto.folder || !error_is(refusal, OXP_E_RUNTIME))
        return false;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strcasestr(oxp_error_message(refusal), signs[i]))
            return true;
    return false;
}

static oxp_status in_context(oxp_status status, const ort_plan *plan, const char *deed)
{
    if (error_is(status, OXP_E_RUNTIME))
        status = error_context(status, "%s %s", plan->common.engine->name, deed);
    return error_is(status, OXP_E_CANCELLED) ? status
                                             : error_context(status, "%s", model_of(plan)->path);
}

static oxp_status prepare_plan(engine_plan *common, const frame *example)
{
    ort_plan *plan = (ort_plan *)common;
    ort_engine *e = engine_of(plan);
    oxp_status status = try_session(plan, example, e->needs_weights_inside);
    if (learn_newest_ir_version(plan, status)) {
        oxp_error_free(status);
        status = try_session(plan, example, e->needs_weights_inside);
    }
    if (learn_to_type_outputs(plan, status)) {
        oxp_error_free(status);
        status = try_session(plan, example, e->needs_weights_inside);
    }
    if (blames_external_data(plan, status)) {
        oxp_status second = try_session(plan, example, true);
        e->needs_weights_inside = !second;
        /* Weights too large to embed leave the first refusal as the thing to tell. */
        bool first_stands = error_is(second, OXP_E_LIMIT);
        oxp_error_free(first_stands ? second : status);
        status = first_stands ? status : second;
    }
    return in_context(status, plan, "refused the model");
}

static oxp_status put_port(ort_plan *plan, uint32_t number, arena *scratch, const oxp_value *value)
{
    str name;
    OXP_TRY(window_port_name(&name, scratch, value));
    wire_put_bytes(&plan->request, number, name);
    return OXP_OK;
}

static oxp_status find_input(const oxp_tensor **out, const frame *inputs, const oxp_value *value)
{
    *out = frame_get(inputs, value);
    return *out
               ? OXP_OK
               : error_new(OXP_E_ARGUMENT, "there is no tensor for \"%.*s\"", STR_ARG(value->name));
}

/* Gives a tensor for each of `fetched`. They are all read before any sink is called, since a sink
 * may use the engine. */
static oxp_status compute(oxp_tensor **results, ort_plan *plan, arena *scratch, const frame *inputs)
{
    ort_engine *e = engine_of(plan);
    OXP_TRY(ort_link_begin(e, &plan->request, ASK_RUN));
    wire_put_int(&plan->request, REQUEST_SESSION, plan->session);
    for (size_t i = 0; i < plan->proto.inputs.count; i++) {
        const oxp_tensor *tensor;
        OXP_TRY(find_input(&tensor, inputs, plan->proto.inputs.items[i]));
        OXP_TRY(put_port(plan, REQUEST_FEED_NAME, scratch, plan->proto.inputs.items[i]));
        OXP_TRY(shared_memory_put(e->process.shared, &plan->request, REQUEST_FEED, tensor));
    }
    for (size_t i = 0; i < plan->fetched.count; i++)
        OXP_TRY(put_port(plan, REQUEST_FETCH, scratch, plan->fetched.items[i]));
    OXP_TRY(ort_link_ask(e, &plan->reply, &plan->request));

    str reply = buffer_str(&plan->reply);
    plan->common.seconds = (double)message_int(reply, REPLY_NANOSECONDS, 0) * 1e-9;
    wire_reader r = wire_read(reply);
    for (size_t i = 0; i < plan->fetched.count; i++) {
        wire_field f = {0};
        (void)message_next(&f, &r, REPLY_VALUE);
        OXP_TRY(shared_memory_get(&results[i], e->process.shared, f.bytes));
    }
    return OXP_OK;
}

static oxp_status fetch(ort_plan *plan, const frame *inputs, tensor_sink sink)
{
    arena scratch = {0};
    oxp_tensor **results;
    OXP_TRY(ARENA_NEW(&results, &scratch, plan->fetched.count));
    oxp_status status = in_context(compute(results, plan, &scratch, inputs), plan, "failed");
    for (size_t i = 0; i < plan->fetched.count; i++) {
        if (!status)
            status = sink.take(sink.context, plan->fetched.items[i], results[i]);
        tensor_unref(results[i]);
    }
    arena_free(&scratch);
    return status;
}

/* A session that was refused is made again, since prepare_plan may know a way round. */
static oxp_status await_session(ort_plan *plan)
{
    ort_engine *e = engine_of(plan);
    plan->in_the_making = false;
    OXP_TRY(ort_link_begin(e, &plan->request, ASK_AWAIT));
    wire_put_int(&plan->request, REQUEST_SESSION, plan->session);
    oxp_status status = ort_link_ask(e, &plan->reply, &plan->request);
    plan->generation = status ? 0 : plan->generation;
    if (!error_is(status, OXP_E_RUNTIME))
        return in_context(status, plan, "refused the model");
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status run_plan(engine_plan *common, const frame *inputs, tensor_sink sink)
{
    ort_plan *plan = (ort_plan *)common;
    if (has_session(plan) && plan->in_the_making)
        OXP_TRY(await_session(plan));
    if (!has_session(plan) || !window_proto_takes(&plan->proto, inputs))
        OXP_TRY(prepare_plan(common, inputs));
    if (plan->fetched.count > 0)
        OXP_TRY(fetch(plan, inputs, sink));
    for (size_t i = 0; i < plan->passed.count; i++) {
        const oxp_tensor *tensor;
        OXP_TRY(find_input(&tensor, inputs, plan->passed.items[i]));
        OXP_TRY(sink.take(sink.context, plan->passed.items[i], tensor));
    }
    return OXP_OK;
}

static void release_plan(engine_plan *common)
{
    ort_plan *plan = (ort_plan *)common;
    drop_session(plan);
    buffer_free(&plan->request);
    buffer_free(&plan->reply);
}

const engine_backend ort_backend = {
    .name = "ort",
    .can = {.runs_unoptimised = true,
            .shows_inner = true,
            .shows_optimised = true,
            .names_passes = true},
    .engine_size = sizeof(ort_engine),
    .plan_size = sizeof(ort_plan),
    .open = open_runtime,
    .await = await_runtime,
    .close = close_runtime,
    .prepare = prepare_plan,
    .run = run_plan,
    .release = release_plan,
    .passes = ort_list_passes,
    .without_passes = ort_without_passes,
    .workarounds = ort_workarounds,
    .unsaturated = &ort_unsaturated,
};
