#include "api/job.h"
#include "sim/device/device.h"
#include <onnxprobe/run.h>
#include <stdlib.h>

struct oxp_session {
    const oxp_model *model;
    engine_request request;
    monitor watcher;
    engine *engine;
    engine_plan *plan; /* made by the first run, which brings the inputs' types */
};

static oxp_status start(oxp_session *session, const oxp_options *options)
{
    OXP_TRY(options_accept(options, ENGINE_KEYS "seed "));
    run_setup setup;
    oxp_status status = run_setup_read(&setup, options, session->model);
    if (!status) {
        if (setup.engine.watcher)
            session->watcher = *setup.engine.watcher;
        setup.engine.watcher = &session->watcher;
        session->request = engine_request_deployed(session->model);
        session->request.timed = true;
        session->request.leaves_on_device = true;
        status = run_setup_open_engine(&session->engine, &setup);
    }
    run_setup_free(&setup);
    return status;
}

oxp_status oxp_session_new(oxp_session **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    oxp_session *session = calloc(1, sizeof *session);
    if (!session)
        return error_memory();
    session->model = model;
    oxp_status status = model_require_unchanged(model);
    if (!status)
        status = start(session, options);
    if (status)
        oxp_session_free(session);
    else
        *out = session;
    return status;
}

/* One run. The fields after `given` are those of oxp_session_run_on_gpu, or empty. */
typedef struct session_call {
    oxp_session *session;
    const oxp_tensors *given;
    const oxp_gpu_array *arrays;
    size_t array_count;
    oxp_gpu_room_fn room;
    void *context;
    frame inputs, results;
} session_call;

static oxp_status add_array(oxp_tensors *all, device *d, const oxp_gpu_array *array, bool to_host)
{
    dtype type = dtype_from_name(str_of(array->type));
    if (!device_holds(type))
        return error_new(OXP_E_ARGUMENT, "an input on the GPU cannot be \"%.*s\"",
                         STR_ARG(str_of(array->type)));
    oxp_tensor *there, *here = NULL;
    OXP_TRY(device_import(&there, d, array->address, type, array->rank, array->dims));
    oxp_status status = to_host ? device_download(&here, d, NULL, there) : OXP_OK;
    if (!status)
        status = tensor_set_add(all, (str){array->name, array->name_size}, here ? here : there);
    tensor_unref(there);
    tensor_unref(here);
    return status;
}

static oxp_status merge_inputs(oxp_tensors *all, const session_call *call, bool to_host)
{
    size_t count = call->given ? call->given->entries.count : 0;
    for (size_t arrays = 0, tensors = 0; arrays < call->array_count || tensors < count;) {
        if (arrays < call->array_count &&
            (tensors == count || call->arrays[arrays].position <= arrays + tensors)) {
            OXP_TRY(add_array(all, engine_device(call->session->engine), &call->arrays[arrays++],
                              to_host));
        } else {
            const named_tensor *entry = &call->given->entries.items[tensors++];
            OXP_TRY(tensor_set_add(all, entry->name, entry->tensor));
        }
    }
    return OXP_OK;
}

static oxp_status make_inputs(session_call *call, bool to_host)
{
    oxp_session *session = call->session;
    oxp_tensors *all;
    OXP_TRY(tensor_set_new(&all));
    input_options options = {.given = all, .given_only = true, .watcher = &session->watcher};
    oxp_status status = merge_inputs(all, call, to_host);
    status = status ? status : inputs_make(&call->inputs, NULL, session->model, &options, 0);
    tensor_set_free(all);
    if (!error_is(status, OXP_E_UNSUPPORTED) || !call->array_count || to_host)
        return status;
    /* An array has another type than its input. */
    oxp_error_free(status);
    return make_inputs(call, true);
}

static oxp_status leave_on_gpu(const session_call *call, str name, const oxp_tensor *t)
{
    oxp_gpu_array wanted = {name.data, name.size, 0, dtype_name(t->type), t->rank, t->dims};
    void *room = call->room(call->context, &wanted);
    if (!room)
        return error_new(OXP_E_MEMORY, "the GPU has no room for the output \"%.*s\"",
                         STR_ARG(name));
    return device_export(room, engine_device(call->session->engine), t);
}

static oxp_status add_output(oxp_tensors *out, const session_call *call, str name,
                             const oxp_tensor *t)
{
    if (t->form == FORM_DEVICE && call->room && t->count)
        return leave_on_gpu(call, name, t);
    /* Widening takes it out of the memory that later runs reuse and that a fork would share. */
    oxp_tensor *own;
    OXP_TRY(t->form == FORM_DEVICE
                ? device_download(&own, engine_device(call->session->engine), NULL, t)
                : tensor_to_form(&own, NULL, t, FORM_WIDE));
    oxp_status status = tensor_set_add(out, name, own);
    tensor_unref(own);
    return status;
}

static oxp_status run(oxp_tensors **out, session_call *call)
{
    oxp_session *session = call->session;
    OXP_TRY(job_reads_tensors(call->given));
    OXP_TRY(make_inputs(call, false));
    if (!session->plan)
        OXP_TRY(engine_prepare(&session->plan, session->engine, &session->request, &call->inputs));
    OXP_TRY(engine_plan_run(session->plan, &call->inputs, frame_sink(&call->results)));
    OXP_TRY(tensor_set_new(out));
    const value_list *outputs = &session->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *output = outputs->items[i];
        const oxp_tensor *result = frame_own(&call->results, output);
        OXP_TRY(result ? add_output(*out, call, output->name, result) : OXP_OK);
        frame_drop(&call->results, output);
    }
    return call->room ? device_wait(engine_device(session->engine)) : OXP_OK;
}

static oxp_status run_job(oxp_tensors **out, session_call call)
{
    *out = NULL;
    job_files files;
    oxp_status status = job_begin(&files, call.session->model, NULL);
    status = status ? status : run(out, &call);
    frame_clear(&call.results);
    frame_clear(&call.inputs);
    return job_end_with_tensors(&files, out, status);
}

oxp_status oxp_session_run(oxp_tensors **out, oxp_session *session, const oxp_tensors *inputs)
{
    return run_job(out, (session_call){session, inputs});
}

oxp_status oxp_session_run_on_gpu(oxp_tensors **out, oxp_session *session,
                                  const oxp_tensors *inputs, const oxp_gpu_array *arrays,
                                  size_t count, oxp_gpu_room_fn room, void *context)
{
    *out = NULL;
    if (!engine_device(session->engine))
        return error_new(OXP_E_ARGUMENT,
                         "the session has no GPU: it needs the engine sim, and a device");
    return run_job(out, (session_call){session, inputs, arrays, count, room, context});
}

void oxp_session_free(oxp_session *session)
{
    if (!session)
        return;
    engine_plan_free(session->plan);
    engine_close(session->engine);
    free(session);
}
