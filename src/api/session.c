#include "api/job.h"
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

static oxp_status run(frame *results, frame *inputs, oxp_session *session, const oxp_tensors *given)
{
    input_options options = {.given = given, .given_only = true, .watcher = &session->watcher};
    OXP_TRY(inputs_make(inputs, NULL, session->model, &options, 0));
    if (!session->plan)
        OXP_TRY(engine_prepare(&session->plan, session->engine, &session->request, inputs));
    return engine_plan_run(session->plan, inputs, frame_sink(results));
}

static oxp_status collect(oxp_tensors **out, const value_list *outputs, const frame *results)
{
    OXP_TRY(tensor_set_new(out));
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *output = outputs->items[i];
        if (tensor_set_find(*out, output->name))
            continue;
        /* Widening takes it out of the memory that later runs reuse and that a fork would share. */
        oxp_tensor *own;
        OXP_TRY(tensor_to_form(&own, NULL, frame_get(results, output), FORM_WIDE));
        oxp_status status = tensor_set_add(*out, output->name, own);
        tensor_unref(own);
        OXP_TRY(status);
    }
    return OXP_OK;
}

oxp_status oxp_session_run(oxp_tensors **out, oxp_session *session, const oxp_tensors *inputs)
{
    *out = NULL;
    frame fed = {0}, results = {0};
    job_files files;
    oxp_status status = job_begin(&files, session->model, NULL);
    if (!status)
        status = job_reads_tensors(inputs);
    if (!status)
        status = run(&results, &fed, session, inputs);
    if (!status)
        status = collect(out, &session->model->graph->outputs, &results);
    frame_clear(&results);
    frame_clear(&fed);
    return job_end_with_tensors(&files, out, status);
}

void oxp_session_free(oxp_session *session)
{
    if (!session)
        return;
    engine_plan_free(session->plan);
    engine_close(session->engine);
    free(session);
}
