/* Running both sides over windows of text. Only one call's logits exist at a time. */
#include "eval/text.h"

#include "base/pool.h"
#include "engine/decoder_session.h"
#include "engine/logits.h"
#include <math.h>
#include <string.h>

/* Where one side is in a window. */
typedef struct text_side {
    decoder_files files;
    decoder_session session;
    decoder_state state;
    decoder_call call;
    call_logits logits;
    int64_t first, end; /* the columns that those are of */
    bool by_steps;      /* it takes one token a call, or gives only the last one's logits */
} text_side;

typedef struct text_runner {
    eval_job *job;
    text_side sides[SIDES];
    thread_pool *pool;
    oxp_tensor *tokens, *scratch; /* three rows of logits for each thread */
    const sample *window;
    int64_t column; /* the first that is being scored */
    prediction *predictions;
    logit_distance *distances;
} text_runner;

static oxp_status run_call(text_runner *r, text_side *side, int64_t end)
{
    const decoder_ports *file = side->files.of[FILE_FIRST];
    int64_t first = decoder_state_length(&side->state), width = end - first;
    tensor_unref(r->tokens);
    r->tokens = NULL;
    OXP_TRY(token_rows_new(&r->tokens, MAX(file->batch, 1), width));
    for (size_t at = 0; at < r->tokens->count; at++)
        r->tokens->i[at] = r->window->tokens[first + (int64_t)at % width];
    OXP_TRY(decoder_step(&side->call, &side->state, &side->files,
                         decoder_session_runner(&side->session), r->tokens));
    OXP_TRY(call_logits_of(&side->logits, &side->call));
    side->first = call_logits_first(&side->logits, &side->call, end);
    side->end = end;
    return OXP_OK;
}

static void rewind_side(text_side *side)
{
    decoder_call_free(&side->call);
    decoder_state_free(&side->state);
    side->end = 0;
}

/* Makes it hold the logits of r->column. */
static oxp_status advance(text_runner *r, text_side *side)
{
    if (r->column < side->end)
        return OXP_OK;
    OXP_TRY(
        run_call(r, side, side->by_steps ? r->column + 1 : (int64_t)r->window->token_count - 1));
    if (side->first <= r->column)
        return OXP_OK;
    side->by_steps = true;
    rewind_side(side);
    return run_call(r, side, 1);
}

static size_t shared_ids(const text_runner *r)
{
    return MIN(r->sides[CANDIDATE].logits.vocabulary,
               r->sides[r->job->side_count - 1].logits.vocabulary);
}

static void score_columns(void *context, size_t begin, size_t end, size_t worker)
{
    text_runner *r = context;
    size_t room = (size_t)r->scratch->dims[2], ids = shared_ids(r);
    double *rows[SIDES] = {r->scratch->f + 3 * worker * room,
                           r->scratch->f + (3 * worker + 1) * room};
    double *probabilities = rows[REFERENCE] + room, sums[SIDES];
    for (int64_t column = r->column + (int64_t)begin; column < r->column + (int64_t)end; column++) {
        prediction *p = &r->predictions[column];
        for (int side = 0; side < SIDES; side++) {
            const text_side *s = &r->sides[MIN(side, r->job->side_count - 1)];
            call_logits_read(rows[side], &s->logits, 0, column - s->first);
            sums[side] = logits_normalise(probabilities, rows[side], ids);
            double surprise = sums[side] - rows[side][r->window->tokens[column + 1]];
            p->surprise[side] = isnan(surprise) ? INFINITY : surprise;
            p->top[side] = (int64_t)logits_top(rows[side], ids);
        }
        p->divergence = logits_divergence(rows[CANDIDATE], sums[CANDIDATE], rows[REFERENCE],
                                          sums[REFERENCE], probabilities, ids);
        r->distances[column] = logits_distance(rows[CANDIDATE], rows[REFERENCE], ids);
    }
}

static oxp_status make_room(text_runner *r, int64_t end)
{
    size_t most = MAX(r->sides[CANDIDATE].logits.vocabulary, r->sides[REFERENCE].logits.vocabulary);
    for (int64_t column = r->column; column < end; column++)
        if ((size_t)r->window->tokens[column + 1] >= shared_ids(r))
            return error_new(OXP_E_ARGUMENT,
                             "a token has the id %lld, and the logits are of %zu; is this the "
                             "model's tokenizer?",
                             (long long)r->window->tokens[column + 1], shared_ids(r));
    if (r->scratch && (size_t)r->scratch->dims[2] >= most)
        return OXP_OK;
    tensor_unref(r->scratch);
    r->scratch = NULL;
    return tensor_new(&r->scratch, NULL, DT_FLOAT64, FORM_WIDE, 3,
                      (int64_t[]){(int64_t)pool_size(r->pool), 3, (int64_t)most});
}

static void fill_record(eval_record *record, const text_runner *r, size_t count)
{
    *record = (eval_record){sample_fingerprint(r->window), 1, .cosine = 1, .task = TASK_TEXT,
                            .detail_count = (double)(count * PREDICTION_WORDS)};
    for (size_t i = 0; i < count; i++) {
        record->harm += r->predictions[i].divergence / (double)count;
        record->error += r->distances[i].centred / (double)count;
        record->max_abs = fmax(record->max_abs, r->distances[i].max_abs);
        record->cosine = fmin(record->cosine, r->distances[i].cosine);
    }
}

static oxp_status run_window(eval_record *record, const int64_t **details, text_runner *r)
{
    size_t count = r->window->token_count - 1;
    OXP_TRY(ARENA_NEW(&r->predictions, &r->job->memory, count));
    *details = (const int64_t *)r->predictions;
    for (int side = 0; side < SIDES; side++)
        rewind_side(&r->sides[side]);
    for (int64_t end = r->column = 0; r->column < (int64_t)count; r->column = end) {
        end = (int64_t)count;
        for (int side = 0; side < r->job->side_count; side++) {
            OXP_TRY(advance(r, &r->sides[side]));
            end = MIN(end, r->sides[side].end);
        }
        OXP_TRY(make_room(r, end));
        pool_for(r->pool, (size_t)(end - r->column), 1, score_columns, r);
    }
    fill_record(record, r, count);
    return OXP_OK;
}

static oxp_status run_windows(eval_part *part, text_runner *r, engine *const engines[SIDES],
                              size_t first)
{
    eval_job *job = r->job;
    OXP_TRY(pool_new(&r->pool, job->options.engine.threads));
    OXP_TRY(ARENA_NEW(&r->distances, &job->memory, (size_t)job->options.context));
    for (int side = 0; side < job->side_count; side++) {
        text_side *s = &r->sides[side];
        OXP_TRY(decoder_files_open(&s->files, job->sides[side].model, &job->options.inputs, false));
        s->session = (decoder_session){&s->files, engines[side]};
        s->by_steps = s->files.of[FILE_FIRST]->length == 1;
    }
    for (size_t i = 0; i < part->count; i++) {
        r->window = &job->data.samples.items[first + i];
        OXP_TRY(run_window(&part->records[i], &part->details[i], r));
        OXP_TRY(monitor_tick(job->options.engine.watcher, "evaluating", i + 1, part->count));
    }
    return OXP_OK;
}

oxp_status text_run(eval_part *part, eval_job *job, engine *const engines[SIDES], size_t first)
{
    text_runner r = {job};
    oxp_status status = run_windows(part, &r, engines, first);
    for (int side = 0; side < SIDES; side++) {
        part->inference_seconds += r.sides[side].session.seconds;
        rewind_side(&r.sides[side]);
        decoder_session_close(&r.sides[side].session);
        decoder_files_free(&r.sides[side].files);
    }
    tensor_unref(r.tokens);
    tensor_unref(r.scratch);
    if (r.pool)
        pool_free(r.pool);
    return status;
}
