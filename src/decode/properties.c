/* The trials of the cache, the batch and the padding. */
#include "decode/decoding.h"
#include <math.h>
#include <string.h>

enum {
    FEW_STEPS = 3, /* the second reads what a step has written, and the third shows it again */
    CHUNK = 3,
    PADDED = 3,
};

static const decoder_ports *first_file(const decoding *d)
{
    return d->ours.files->of[FILE_FIRST];
}

static bool takes_chunks(const decoding *d)
{
    const decoder_ports *file = first_file(d);
    return file->takes_past && !decoder_has_step_path(d->ours.files) &&
           !(file->grouped_attention && file->batch > 1);
}

static void record_steps(decoding *d, const playback *pass)
{
    for (size_t step = 0; d->is_first && step < d->out->steps.count; step++)
        d->out->steps.items[step].cache_difference =
            playback_distance(&d->stepped, pass, d->usual.first - 1 + (int64_t)step).relative;
}

static oxp_status compare_with_pass(decoding *d, playback *pass, playback *chunked)
{
    trial t = {PROPERTY_CACHE, "step by step", "one pass", d->usual, d->usual, CORNER_LAST, true};
    t.plain.first = t.plain.end;
    trial_result steps, chunks = {PROPERTY_MOOT};
    OXP_TRY(decoding_play(pass, d, &d->ours, &t.plain));
    record_steps(d, pass);
    OXP_TRY(decoding_record_output(d, pass));
    OXP_TRY(trial_judge(&steps, d, &t, &d->stepped, pass));
    if (steps.state == PROPERTY_HOLDS && takes_chunks(d) && d->usual.end > CHUNK) {
        t.what = "with several tokens on a past";
        t.ours.first = t.ours.end - CHUNK;
        t.ours.stride = CHUNK;
        OXP_TRY(decoding_play(chunked, d, &d->ours, &t.ours));
        OXP_TRY(trial_judge(&chunks, d, &t, chunked, pass));
    }
    if (steps.state != PROPERTY_HOLDS)
        return OXP_OK;
    long long count = (long long)(d->usual.end - d->usual.first);
    return property_say(
        d, PROPERTY_CACHE, PROPERTY_HOLDS,
        d->ours.files->of[FILE_LATER]->takes_past
            ? "%lld step%s and one pass agree%s"
            : "it has no cache, and no later token changes the logits of %lld step%s%s",
        count, count == 1 ? "" : "s",
        difference_text(fmax(steps.difference, chunks.difference)).text);
}

oxp_status test_cache(decoding *d)
{
    if (first_file(d)->length == 1)
        return property_say(d, PROPERTY_CACHE,
                            d->reference.files ? PROPERTY_MOOT : PROPERTY_UNDECIDED,
                            "it takes one token at a time, so only a reference can test its cache");
    playback pass = {0}, chunked = {0};
    oxp_status status = compare_with_pass(d, &pass, &chunked);
    playback_free(&pass);
    playback_free(&chunked);
    return status;
}

/* A fault of the steps is not to show once more. */
static script with_few_steps(const decoding *d)
{
    script s = d->usual;
    s.end = MIN(s.end, s.first + (property_is_broken(d, PROPERTY_CACHE) ? 0 : FEW_STEPS));
    return s;
}

/* Where our row goes among rows of other tokens. */
typedef struct arrangement {
    int64_t rows, row, before, after;
} arrangement;

static oxp_status arrange_tokens(oxp_tensor **out, decoding *d, const decoder_ports *file,
                                 const oxp_tensor *own, int64_t length, arrangement a)
{
    int64_t width = a.before + length + a.after;
    OXP_TRY(decoding_draw(out, d, file, a.rows, width, 1));
    for (int64_t column = 0; column < width; column++)
        (*out)->i[a.row * width + column] =
            column < a.before || column >= a.before + length ? PADDING : own->i[column - a.before];
    return OXP_OK;
}

/* The other rows of features are ours backwards. */
static oxp_status arrange_features(oxp_tensor **out, decoding *d, const oxp_tensor *own,
                                   arrangement a)
{
    int64_t dims[MAX_RANK];
    memcpy(dims, own->dims, (size_t)own->rank * sizeof *dims);
    dims[0] = a.rows;
    size_t size = own->count / (size_t)own->dims[0];
    OXP_TRY(tensor_new(out, NULL, DT_FLOAT64, FORM_WIDE, own->rank, dims));
    for (size_t at = 0; at < (*out)->count; at++)
        (*out)->f[at] =
            tensor_double_at(own, at / size == (size_t)a.row ? at % size : size - 1 - at % size);
    return decoding_hold(d, *out);
}

static const decoder_ports *text_encoder(const decoding *d)
{
    const decoder_ports *encoder = d->ours.files->of[FILE_ENCODER];
    return encoder && encoder->of[PORT_TOKENS] ? encoder : NULL;
}

static oxp_status arrange(script *out, decoding *d, const script *alone, arrangement a,
                          int64_t source_padding)
{
    *out = *alone;
    out->row = a.row;
    out->padding = a.before;
    out->first += a.before + a.after;
    out->end += a.before + a.after;
    OXP_TRY(arrange_tokens(&out->tokens, d, first_file(d), alone->tokens, alone->end, a));
    oxp_tensor *source = NULL;
    if (text_encoder(d))
        OXP_TRY(arrange_tokens(&source, d, text_encoder(d), alone->source, alone->source->dims[1],
                               (arrangement){a.rows, a.row, 0, source_padding}));
    else if (alone->source)
        OXP_TRY(arrange_features(&source, d, alone->source, a));
    out->source = source;
    return OXP_OK;
}

oxp_status test_batch(decoding *d)
{
    int64_t rows = first_file(d)->batch ? first_file(d)->batch : 2;
    if (rows == 1 || d->ours.files->of[FILE_LATER]->batch == 1)
        return property_say(d, PROPERTY_BATCH, PROPERTY_MOOT, "it takes one row at a time");
    trial t = {PROPERTY_BATCH, NULL, "the row alone", .plain = with_few_steps(d)};
    trial_result result = {PROPERTY_HOLDS};
    double worst = 0;
    for (t.at = CORNER_LAST; t.at <= CORNER_FIRST && result.state == PROPERTY_HOLDS; t.at++) {
        t.what = t.at == CORNER_LAST ? "in the last row of a batch" : "in the first row of a batch";
        OXP_TRY(arrange(&t.ours, d, &t.plain,
                        (arrangement){rows, t.at == CORNER_LAST ? rows - 1 : 0}, 0));
        OXP_TRY(trial_play(&result, d, &t));
        worst = fmax(worst, result.difference);
    }
    return result.state == PROPERTY_HOLDS
               ? property_say(d, PROPERTY_BATCH, PROPERTY_HOLDS,
                              "a row beside another and that row alone agree%s",
                              difference_text(worst).text)
               : OXP_OK;
}

/* A fault of the batch is not to show as one of the padding. */
static int64_t padded_rows(const decoding *d)
{
    int64_t fixed = MAX(first_file(d)->batch, d->ours.files->of[FILE_LATER]->batch);
    return fixed ? fixed : property_is_broken(d, PROPERTY_BATCH) ? 1 : 2;
}

oxp_status padding_trial(trial *out, decoding *d, const script *alone)
{
    int64_t rows = padded_rows(d);
    *out = (trial){PROPERTY_PADDING, "with padding on the left", "the row alone", .plain = *alone};
    return arrange(&out->ours, d, alone, (arrangement){rows, rows - 1, PADDED}, 0);
}

static oxp_status test_source_padding(decoding *d)
{
    trial t = {PROPERTY_PADDING, "with a padded source", "the row alone",
               .plain = with_few_steps(d), .at = CORNER_FIRST};
    OXP_TRY(arrange(&t.ours, d, &t.plain, (arrangement){padded_rows(d)}, PADDED));
    trial_result result;
    OXP_TRY(trial_play(&result, d, &t));
    return result.state == PROPERTY_HOLDS
               ? property_say(d, PROPERTY_PADDING, PROPERTY_HOLDS,
                              "a row with a padded source and that row alone agree%s",
                              difference_text(result.difference).text)
               : OXP_OK;
}

/* GroupQueryAttention is told each row's length, and takes that many tokens from the front. */
static oxp_status test_right_padding(decoding *d, double left)
{
    trial t = {PROPERTY_PADDING, "with padding on the right", "the row alone", .plain = d->usual,
               .at = CORNER_FIRST};
    t.plain.end = t.plain.first;
    OXP_TRY(arrange(&t.ours, d, &t.plain, (arrangement){padded_rows(d), 0, 0, PADDED}, 0));
    trial_result result;
    OXP_TRY(trial_play(&result, d, &t));
    return property_say(
        d, PROPERTY_PADDING, PROPERTY_LIMITED,
        "GroupQueryAttention assumes right padding: on the left, it changes the logits by %.2g of "
        "their norm%s%s",
        left, result.state == PROPERTY_HOLDS ? "; a right-padded row and that row alone agree" : "",
        result.state == PROPERTY_HOLDS ? difference_text(result.difference).text : "");
}

static oxp_status test_left_padding(decoding *d, playback *padded, playback *alone)
{
    script s = with_few_steps(d);
    trial t;
    OXP_TRY(padding_trial(&t, d, &s));
    OXP_TRY(decoding_play(padded, d, &d->ours, &t.ours));
    OXP_TRY(decoding_play(alone, d, &d->ours, &t.plain));
    const oxp_node *grouped = first_file(d)->grouped_attention;
    double left =
        padded->failure ? INFINITY : playback_distance(padded, alone, s.first - 1).relative;
    /* With a bias, which is its input 10, it can be told of any padding. */
    if (grouped && !node_input(grouped, 10) && left > LOGITS_LIMIT)
        return test_right_padding(d, left);
    trial_result result;
    OXP_TRY(trial_judge(&result, d, &t, padded, alone));
    return result.state == PROPERTY_HOLDS
               ? property_say(d, PROPERTY_PADDING, PROPERTY_HOLDS,
                              "a left-padded row and that row alone agree%s",
                              difference_text(result.difference).text)
               : OXP_OK;
}

oxp_status test_padding(decoding *d)
{
    const decoder_ports *file = first_file(d), *encoder = text_encoder(d);
    if (encoder && encoder->of[PORT_MASK] && !encoder->length)
        return test_source_padding(d);
    if (!file->of[PORT_MASK])
        return property_say(d, PROPERTY_PADDING, PROPERTY_MOOT, "it takes no mask");
    int64_t longest = with_few_steps(d).end + PADDED;
    if ((file->capacity && longest > file->capacity) ||
        (file->config.context > 0 && longest > file->config.context))
        return property_say(d, PROPERTY_PADDING, PROPERTY_UNDECIDED,
                            "the prompt leaves no room for padding");
    playback padded = {0}, alone = {0};
    oxp_status status = test_left_padding(d, &padded, &alone);
    playback_free(&padded);
    playback_free(&alone);
    return status;
}
