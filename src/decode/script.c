#include "decode/script.h"

#include "check/limits/referee.h"
#include "engine/decoder_session.h"
#include <math.h>

int64_t script_step(const script *s, int64_t position)
{
    int64_t column = position + s->padding;
    return column < s->first ? 0 : 1 + (column - s->first) / s->stride;
}

script script_cut(script s, int64_t position)
{
    s.end = MIN(s.end, s.first + script_step(&s, position) * s.stride);
    s.kept_from = position;
    s.generates = false;
    return s;
}

script script_shortened(script s)
{
    s.first = s.start || s.stride > 1 ? s.first : MAX(s.first, s.end - 2);
    return s;
}

static oxp_status keep_logits(playback *p, int64_t end)
{
    const script *s = &p->script;
    call_logits l;
    OXP_TRY(call_logits_of(&l, &p->last));
    int64_t first = call_logits_first(&l, &p->last, end);
    for (int64_t column = MAX(p->last_column, first); column < end; column++) {
        int64_t position = column - s->padding;
        if (position < s->kept_from ||
            s->tokens->i[s->row * s->tokens->dims[1] + column] == PADDING)
            continue;
        OXP_TRY(tensor_new(&p->logits[position], NULL, DT_FLOAT64, FORM_WIDE, 1,
                           &(int64_t){(int64_t)l.vocabulary}));
        call_logits_read(p->logits[position]->f, &l, s->row, column - first);
    }
    return OXP_OK;
}

static oxp_status play_call(playback *p, const decoder_files *files, decoder_runner runner,
                            int64_t end)
{
    const script *s = &p->script;
    oxp_tensor *tokens;
    OXP_TRY(token_rows_cut(&tokens, s->tokens, p->last_column, end));
    oxp_status status = decoder_step(&p->last, &p->state, files, runner, tokens);
    tensor_unref(tokens);
    OXP_TRY(status);
    OXP_TRY(keep_logits(p, end));
    const oxp_tensor *newest = playback_logits(p, end - 1);
    for (int64_t row = 0;
         s->generates && newest && end >= s->first && end < s->end && row < s->tokens->dims[0];
         row++)
        s->tokens->i[row * s->tokens->dims[1] + end] = (int64_t)logits_top(
            newest->f, s->ids ? MIN((size_t)s->ids, newest->count) : newest->count);
    return OXP_OK;
}

static oxp_status play(playback *p, const decoder_files *files, decoder_runner runner,
                       const monitor *watcher)
{
    const script *s = &p->script;
    if (s->start)
        OXP_TRY(decoder_state_copy(&p->state, s->start));
    else if (s->source)
        OXP_TRY(decoder_encode(&p->encoder, &p->state, files, runner, s->source));
    for (int64_t column = 0, end; column < s->end; column = end) {
        const decoder_ports *file = files->of[p->state.tokens ? FILE_LATER : FILE_FIRST];
        end = file->takes_past && file->length == 1 ? column + 1
              : column                              ? MIN(column + s->stride, s->end)
                                                    : MIN(s->first, s->end);
        p->last_column = column;
        OXP_TRY(monitor_tick(watcher, "decoding", (uint64_t)column, (uint64_t)s->end));
        OXP_TRY(play_call(p, files, runner, end));
    }
    return OXP_OK;
}

oxp_status script_play(playback *out, const script *s, const decoder_files *files,
                       decoder_runner runner, const monitor *watcher)
{
    playback_free(out);
    out->script = *s;
    OXP_TRY(ARENA_NEW(&out->logits, &out->memory, (size_t)(s->end - s->padding)));
    out->positions = s->end - s->padding;
    oxp_status status = play(out, files, runner, watcher);
    if (!runtime_failed(status) && !simulator_declined(status))
        return status;
    out->failure = status;
    return OXP_OK;
}

void playback_free(playback *p)
{
    for (int64_t i = 0; i < p->positions; i++)
        tensor_unref(p->logits[i]);
    decoder_call_free(&p->encoder);
    decoder_call_free(&p->last);
    decoder_state_free(&p->state);
    oxp_error_free(p->failure);
    arena_free(&p->memory);
    *p = (playback){0};
}

const decoder_call *playback_failed_call(const playback *p)
{
    return p->last.file ? &p->last : &p->encoder;
}

const oxp_tensor *playback_logits(const playback *p, int64_t position)
{
    return position >= 0 && position < p->positions ? p->logits[position] : NULL;
}

logit_distance playback_distance(const playback *ours, const playback *theirs, int64_t position)
{
    const oxp_tensor *a = playback_logits(ours, position), *b = playback_logits(theirs, position);
    return a && b ? logits_distance(a->f, b->f, MIN(a->count, b->count))
                  : (logit_distance){NAN, NAN, NAN, NAN, NAN};
}
