#include "inputs/decoder/feed.h"

#include "base/random.h"
#include <string.h>

#define FEW_IDS 10 /* that any model takes */

oxp_status token_rows_new(oxp_tensor **out, int64_t rows, int64_t length)
{
    return tensor_new(out, NULL, DT_INT64, FORM_WIDE, 2, (int64_t[]){rows, length});
}

oxp_status token_rows_cut(oxp_tensor **out, const oxp_tensor *rows, int64_t first, int64_t end)
{
    OXP_TRY(token_rows_new(out, rows->dims[0], end - first));
    for (int64_t row = 0; row < rows->dims[0] && end > first; row++)
        memcpy((*out)->i + row * (end - first), rows->i + row * rows->dims[1] + first,
               (size_t)(end - first) * sizeof(int64_t));
    return OXP_OK;
}

static oxp_status token_rows_join(oxp_tensor **out, const oxp_tensor *before,
                                  const oxp_tensor *tokens)
{
    int64_t seen = before ? before->dims[1] : 0, added = tokens->dims[1];
    OXP_TRY(token_rows_new(out, tokens->dims[0], seen + added));
    for (int64_t row = 0, *to = (*out)->i; row < tokens->dims[0]; row++)
        for (int64_t at = 0; at < seen + added; at++)
            *to++ = at < seen ? before->i[row * seen + at] : tokens->i[row * added + at - seen];
    return OXP_OK;
}

int64_t token_drawn(const decoder_ports *d, uint64_t seed, uint64_t place)
{
    uint64_t ids = d->vocabulary ? (uint64_t)d->vocabulary : FEW_IDS;
    return (int64_t)(rng_mix(rng_mix(seed + 1) + place) % ids);
}

oxp_status token_ids_review(const oxp_tensor *ids, const decoder_ports *d)
{
    for (size_t i = 0; i < ids->count; i++) {
        int64_t id = tensor_int_at(ids, i);
        if (id < 0 || (d->vocabulary && id >= d->vocabulary))
            return error_new(OXP_E_ARGUMENT,
                             "token %zu has the id %lld, which is not among the %lld of \"%.*s\"; "
                             "is this the model's tokenizer?",
                             i, (long long)id, (long long)d->vocabulary,
                             STR_ARG(d->of[PORT_TOKENS]->name));
    }
    return OXP_OK;
}

oxp_status decoder_state_copy(decoder_state *out, const decoder_state *state)
{
    *out = (decoder_state){tensor_ref(state->tokens), NULL, tensor_ref(state->source),
                           tensor_ref(state->source_mask)};
    OXP_TRY(tensor_set_new(&out->cache));
    for (size_t i = 0; state->cache && i < state->cache->entries.count; i++)
        OXP_TRY(tensor_set_add(out->cache, state->cache->entries.items[i].name,
                               state->cache->entries.items[i].tensor));
    return OXP_OK;
}

void decoder_state_free(decoder_state *state)
{
    tensor_unref(state->tokens);
    tensor_set_free(state->cache);
    tensor_unref(state->source);
    tensor_unref(state->source_mask);
    *state = (decoder_state){0};
}

int64_t decoder_state_length(const decoder_state *state)
{
    return state->tokens ? state->tokens->dims[1] : 0;
}

void decoder_call_free(decoder_call *call)
{
    frame_clear(&call->inputs);
    frame_clear(&call->outputs);
    *call = (decoder_call){0};
}

/* The tokens of a call, and those before them. */
typedef struct feeding {
    decoder_call *call;
    const decoder_ports *d;
    const decoder_state *state;
    oxp_tensor *all;
    int64_t rows, past, length;
    int64_t forgotten; /* tokens that a sliding cache has dropped, and the mask with it */
} feeding;

static int64_t token_at(const feeding *f, int64_t row, int64_t column)
{
    return column < f->all->dims[1] ? f->all->i[row * f->all->dims[1] + column] : PADDING;
}

static oxp_status hand_over(decoder_call *call, const oxp_value *input, const oxp_tensor *t)
{
    bool fits = t->kind == KIND_TENSOR && (input->type.rank < 0 || input->type.rank == t->rank);
    for (int axis = 0; fits && axis < input->type.rank; axis++)
        fits = input->type.dims[axis].size < 0 || input->type.dims[axis].size == t->dims[axis];
    if (!fits) {
        buffer type = {0};
        type_format(&type, &input->type);
        call->misfit = input;
        oxp_status error = error_new(OXP_E_INVALID, "%s: \"%.*s\" takes %s, and is handed %s",
                                     input->graph->model->path, STR_ARG(input->name),
                                     buffer_text(&type), SHAPE_OF(t));
        buffer_free(&type);
        return error;
    }
    if (t->type == input->type.dtype || !input->type.dtype)
        return frame_put(&call->inputs, input, t);
    oxp_tensor *typed;
    OXP_TRY(tensor_convert(&typed, t, input->type.dtype));
    oxp_status status = frame_put(&call->inputs, input, typed);
    tensor_unref(typed);
    return status;
}

/* Takes `t`. */
static oxp_status hand_over_new(decoder_call *call, const oxp_value *input, oxp_tensor *t)
{
    oxp_status status = hand_over(call, input, t);
    tensor_unref(t);
    return status;
}

static oxp_status feed_tokens(const feeding *f, const oxp_value *input)
{
    /* For a file that takes embeddings, each id stands for a row of noise. */
    bool embeds = dtype_is_float(input->type.dtype) && input->type.rank == 3;
    int64_t width = !embeds                        ? 1
                    : input->type.dims[2].size > 0 ? input->type.dims[2].size
                                                   : f->d->config.hidden_size;
    if (width < 1)
        return decoder_unclear(f->d, "the width of \"%.*s\" is not known", STR_ARG(input->name));
    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, DT_FLOAT64, FORM_WIDE, 2 + embeds,
                       (int64_t[]){f->rows, f->length, width}));
    for (int64_t at = 0; at < f->rows * f->length; at++) {
        int64_t id = MAX(token_at(f, at / f->length, f->past + at % f->length), 0);
        rng random = {rng_mix((uint64_t)id + 1)};
        for (int64_t k = 0; k < width; k++)
            t->f[at * width + k] = embeds ? rng_normal(&random) : (double)id;
    }
    return hand_over_new(f->call, input, t);
}

/* A mask with a row for each new token is causal too. There padding sees itself, since a row that
 * sees nothing gives NaN. */
static oxp_status feed_mask(const feeding *f, const oxp_value *input)
{
    int rank = MIN(MAX(input->type.rank, 2), 4);
    int64_t queries = rank > 2 ? f->length : 1, dims[4] = {f->rows, 1, 1, 1};
    int64_t width = f->d->capacity ? f->d->capacity : f->past + f->length - f->forgotten;
    bool additive = rank > 2 && dtype_is_float(input->type.dtype);
    dims[rank - 2] = rank > 2 ? queries : f->rows;
    dims[rank - 1] = width;
    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, DT_FLOAT64, FORM_WIDE, rank, dims));
    for (int64_t at = 0; at < f->rows * queries * width; at++) {
        int64_t key = f->forgotten + at % width, query = f->past + at / width % queries;
        bool seen = token_at(f, at / width / queries, key) != PADDING;
        seen = rank > 2 ? key == query || (seen && key < query) : seen;
        t->f[at] = !additive ? seen : seen ? 0 : -dtype_largest(input->type.dtype);
    }
    return hand_over_new(f->call, input, t);
}

/* Leading axes, such as the three of a multimodal rotation, all get the same. */
static oxp_status feed_positions(const feeding *f, const oxp_value *input, port_role role)
{
    int rank = input->type.rank < 1 || input->type.rank > 3 ? 2 : input->type.rank;
    int64_t dims[3] = {rank == 3 ? MAX(input->type.dims[0].size, 1) : 1, f->rows, f->length};
    if (rank == 1 || (input->type.rank == rank && input->type.dims[rank - 2].size == 1))
        dims[1] = 1;
    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, DT_INT64, FORM_WIDE, rank, dims + 3 - rank));
    bool skips_padding = role == PORT_POSITIONS && dims[1] == f->rows;
    for (int64_t line = 0; line < dims[0] * dims[1]; line++) {
        for (int64_t column = 0, count = 0; column < f->past + f->length; column++) {
            bool counts = !skips_padding || token_at(f, line % dims[1], column) != PADDING;
            if (column >= f->past)
                t->i[line * f->length + column - f->past] =
                    role == PORT_TOKEN_TYPES ? 0 : counts * count;
            count += counts;
        }
    }
    return hand_over_new(f->call, input, t);
}

static oxp_status feed_filled(const feeding *f, const oxp_value *input, int rank,
                              const int64_t *dims, double value)
{
    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, DT_FLOAT64, FORM_WIDE, rank, dims));
    for (size_t i = 0; i < t->count; i++)
        t->f[i] = value;
    return hand_over_new(f->call, input, t);
}

static oxp_status feed_number(const feeding *f, const oxp_value *input, int64_t number)
{
    return feed_filled(f, input, input->type.rank > 0, (int64_t[]){1}, (double)number);
}

static oxp_status feed_port(const feeding *f, const oxp_value *input, port_role role)
{
    const oxp_tensor *source = f->state->source;
    switch (role) {
    case PORT_TOKENS:
        return feed_tokens(f, input);
    case PORT_MASK:
        return feed_mask(f, input);
    case PORT_POSITIONS:
    case PORT_CACHE_POSITIONS:
    case PORT_TOKEN_TYPES:
        return feed_positions(f, input, role);
    case PORT_BRANCH:
        return feed_number(f, input, f->past > 0);
    case PORT_PAST_LENGTH:
        return feed_number(f, input, f->past);
    case PORT_TOTAL_LENGTH:
        return feed_number(f, input, f->past + f->length);
    case PORT_LOGITS_KEPT:
        return feed_number(f, input, 0);
    case PORT_SOURCE:
        return source ? hand_over(f->call, input, source) : OXP_OK;
    default:
        if (f->state->source_mask)
            return hand_over(f->call, input, f->state->source_mask);
        return source && source->rank == 3 ? feed_filled(f, input, 2, source->dims, 1) : OXP_OK;
    }
}

static const oxp_tensor *cached(const decoder_state *state, const cache_link *link)
{
    return state->cache ? tensor_set_find(state->cache, link->key) : NULL;
}

static oxp_status feed_past(const feeding *f, const cache_link *link)
{
    if (cached(f->state, link))
        return hand_over(f->call, link->past, cached(f->state, link));
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < link->past->type.rank; axis++)
        dims[axis] = link->dims[axis] >= 0      ? link->dims[axis]
                     : axis == link->batch_axis ? f->rows
                                                : 0;
    return feed_filled(f, link->past, link->past->type.rank, dims, 0);
}

static int64_t tokens_forgotten(const feeding *f)
{
    int64_t longest = -1;
    for (size_t i = 0; i < f->d->cache.count; i++) {
        const cache_link *link = &f->d->cache.items[i];
        const oxp_tensor *t = link->past && !link->cross ? cached(f->state, link) : NULL;
        if (t && link->length_axis >= 0 && link->length_axis < t->rank)
            longest = MAX(longest, t->dims[link->length_axis]);
    }
    return longest >= 0 && longest < f->past && !f->d->capacity ? f->past - longest : 0;
}

static oxp_status feed_all(feeding *f)
{
    const frame *inputs = &f->call->inputs;
    f->forgotten = tokens_forgotten(f);
    for (port_role role = PORT_TOKENS; role < PORT_LOGITS; role++)
        if (f->d->of[role] && !frame_own(inputs, f->d->of[role]))
            OXP_TRY(feed_port(f, f->d->of[role], role));
    for (size_t i = 0; i < f->d->cache.count; i++)
        if (f->d->cache.items[i].past && !frame_own(inputs, f->d->cache.items[i].past))
            OXP_TRY(feed_past(f, &f->d->cache.items[i]));
    return OXP_OK;
}

oxp_status decoder_feed(decoder_call *out, const decoder_ports *file, const decoder_state *state,
                        const oxp_tensor *tokens)
{
    out->file = file;
    feeding f = {out, file, state, .rows = tokens->dims[0]};
    OXP_TRY(token_rows_join(&f.all, state->tokens, tokens));
    f.past = file->takes_past ? decoder_state_length(state) : 0;
    /* A file of one length is padded on the right. */
    f.length = MAX(f.all->dims[1] - f.past, file->takes_past ? 0 : file->length);
    oxp_status status = feed_all(&f);
    tensor_unref(f.all);
    return status;
}

static const oxp_tensor *given_for(const decoder_files *files, const oxp_value *input)
{
    return files->inputs->given ? tensor_set_find(files->inputs->given, input->name) : NULL;
}

/* One row that was given serves every row of a batch. */
static oxp_status feed_given(decoder_call *call, const decoder_files *files, int64_t rows)
{
    const value_list *inputs = &call->file->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_value *input = inputs->items[i];
        const oxp_tensor *given = given_for(files, input);
        if (!given || frame_own(&call->inputs, input))
            continue;
        if (rows == 1 || given->kind != KIND_TENSOR || given->rank < 1 || given->dims[0] != 1 ||
            input->type.rank < 1 || input->type.dims[0].size >= 0) {
            OXP_TRY(hand_over(call, input, given));
            continue;
        }
        int64_t dims[MAX_RANK];
        memcpy(dims, given->dims, (size_t)given->rank * sizeof *dims);
        dims[0] = rows;
        oxp_tensor *t;
        OXP_TRY(tensor_new(&t, NULL, DT_FLOAT64, FORM_WIDE, given->rank, dims));
        for (int64_t row = 0; row < rows; row++)
            tensor_read_doubles(t->f + (size_t)row * given->count, given, 0, given->count);
        OXP_TRY(hand_over_new(call, input, t));
    }
    return OXP_OK;
}

/* Past the first call, a merged file's outputs for the encoder's keys are dummies. */
static oxp_status collect_cache(oxp_tensors *out, const decoder_state *state,
                                const decoder_call *call)
{
    for (size_t i = 0; i < call->file->cache.count; i++) {
        const cache_link *link = &call->file->cache.items[i];
        const oxp_tensor *t = link->cross ? cached(state, link) : NULL;
        t = t || !link->present ? t : frame_own(&call->outputs, link->present);
        OXP_TRY(t ? tensor_set_add(out, link->key, t) : OXP_OK);
    }
    return OXP_OK;
}

oxp_status decoder_step(decoder_call *call, decoder_state *state, const decoder_files *files,
                        decoder_runner runner, const oxp_tensor *tokens)
{
    decoder_call_free(call);
    OXP_TRY(decoder_feed(call, files->of[state->tokens ? FILE_LATER : FILE_FIRST], state, tokens));
    OXP_TRY(feed_given(call, files, tokens->dims[0]));
    OXP_TRY(runner.run(runner.context, call));
    decoder_state next = {NULL, NULL, tensor_ref(state->source), tensor_ref(state->source_mask)};
    oxp_status status = token_rows_join(&next.tokens, state->tokens, tokens);
    if (!status)
        status = tensor_set_new(&next.cache);
    if (!status)
        status = collect_cache(next.cache, state, call);
    decoder_state_free(status ? &next : state);
    if (!status)
        *state = next;
    return status;
}

oxp_status decoder_encode(decoder_call *call, decoder_state *state, const decoder_files *files,
                          decoder_runner runner, const oxp_tensor *source)
{
    const decoder_ports *encoder = files->of[FILE_ENCODER];
    decoder_call_free(call);
    if (!encoder) {
        state->source = tensor_ref(source);
        return OXP_OK;
    }
    call->file = encoder;
    OXP_TRY(encoder->of[PORT_TOKENS] ? decoder_feed(call, encoder, state, source)
                                     : hand_over(call, inputs_at(encoder->model, 0), source));
    OXP_TRY(feed_given(call, files, source->dims[0]));
    OXP_TRY(runner.run(runner.context, call));
    state->source = tensor_ref(frame_own(&call->outputs, encoder->model->graph->outputs.items[0]));
    if (encoder->of[PORT_TOKENS] && encoder->of[PORT_MASK])
        state->source_mask = tensor_ref(frame_own(&call->inputs, encoder->of[PORT_MASK]));
    return OXP_OK;
}

oxp_status decoder_require_complete(const decoder_files *files)
{
    for (file_role role = FILE_ENCODER; role < FILE_ROLES; role++) {
        const decoder_ports *d = files->of[role];
        if (!d)
            continue;
        if (role == FILE_ENCODER ? !d->model->graph->outputs.count || !inputs_at(d->model, 0)
                                 : !d->of[PORT_LOGITS])
            return decoder_unclear(
                d, role == FILE_ENCODER
                       ? "an encoder needs an input and an output"
                       : "no output seems to hold the logits; name it with --port logits=NAME");
        const oxp_value *input;
        for (size_t i = 0; (input = inputs_at(d->model, i)); i++) {
            bool features = role == FILE_ENCODER && !i && !d->of[PORT_TOKENS];
            if (!features && !decoder_knows_input(d, input) && !given_for(files, input))
                return decoder_unclear(
                    d,
                    "it is unclear what the input \"%.*s\" is for; say so with "
                    "--port ROLE=NAME or --cache INPUT=OUTPUT, or give it with -i",
                    STR_ARG(input->name));
        }
    }
    return OXP_OK;
}
