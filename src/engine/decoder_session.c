#include "engine/decoder_session.h"

static oxp_status run(void *context, decoder_call *call)
{
    decoder_session *s = context;
    file_role role = FILE_ENCODER;
    while (role < FILE_LATER && s->files->of[role] != call->file)
        role++;
    engine_request request = engine_request_deployed(call->file->model);
    request.timed = true;
    if (!s->plans[role])
        OXP_TRY(engine_prepare(&s->plans[role], s->engine, &request, &call->inputs));
    OXP_TRY(engine_plan_run(s->plans[role], &call->inputs, frame_sink(&call->outputs)));
    s->seconds += engine_plan_seconds(s->plans[role]);
    return OXP_OK;
}

decoder_runner decoder_session_runner(decoder_session *session)
{
    return (decoder_runner){run, session};
}

void decoder_session_close(decoder_session *session)
{
    for (int role = 0; role < FILE_ROLES; role++) {
        engine_plan_free(session->plans[role]);
        session->plans[role] = NULL;
    }
}

oxp_status call_logits_of(call_logits *out, const decoder_call *call)
{
    const oxp_value *port = call->file->of[PORT_LOGITS];
    const oxp_tensor *t = frame_own(&call->outputs, port),
                     *tokens = frame_own(&call->inputs, call->file->of[PORT_TOKENS]);
    if (!t || t->kind != KIND_TENSOR || !dtype_is_float(t->type) || t->rank < 2 || t->rank > 3)
        return decoder_unclear(call->file,
                               "\"%.*s\" holds no logits; name them with --port logits=NAME",
                               STR_ARG(port->name));
    *out = (call_logits){t, t->rank == 3 ? t->dims[1] : 1, (size_t)t->dims[t->rank - 1]};
    if (t->count && t->dims[0] == tokens->dims[0] &&
        (out->positions == 1 || out->positions == tokens->dims[1]))
        return OXP_OK;
    return error_new(OXP_E_INVALID, "%s: the logits \"%.*s\" have the shape %s, for tokens of %s",
                     call->file->model->path, STR_ARG(port->name), SHAPE_OF(t), SHAPE_OF(tokens));
}

int64_t call_logits_first(const call_logits *l, const decoder_call *call, int64_t end)
{
    /* A file of one length has its padding after the last column. */
    return (call->file->takes_past ? end : MAX(end, l->positions)) - l->positions;
}

void call_logits_read(double *out, const call_logits *l, int64_t row, int64_t position)
{
    tensor_read_doubles(out, l->tensor, (size_t)(row * l->positions + position) * l->vocabulary,
                        l->vocabulary);
}
