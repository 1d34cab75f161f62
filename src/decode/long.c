/* The trials past each window, and at the end of each table. */
#include "decode/decoding.h"
#include "model/traits.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In multiply-adds. A pass may take a runtime two seconds, and one with padding a tenth of that. */
#define MOST_WORK 1e11
#define MOST_PADDED_WORK 1e10
#define LONGEST_PASS 4096 /* whose scores take 64 MiB a head */
#define MOST_CACHE_BYTES ((size_t)1 << 30)
enum {
    MOST_LENGTHS = 8,
    STEPS_ACROSS = 8, /* from two tokens before a window's end */
    STEPS_AT_END = 3,
    KEPT_POSITIONS = 12,
    REPEATED_STEPS = 2,
};

typedef struct long_test {
    decoding *d;
    int64_t length, steps;
    const input_variation *table; /* that it overruns on purpose, or NULL */
    const char *where;
    playback ours, plain, theirs;
    decoder_state starts[2];
    trial_result result;
    bool is_past_end, met_reference;
} long_test;

static void long_test_free(long_test *t)
{
    playback_free(&t->ours);
    playback_free(&t->plain);
    playback_free(&t->theirs);
    decoder_state_free(&t->starts[0]);
    decoder_state_free(&t->starts[1]);
}

/* Repeats `t` along an axis. */
static oxp_status repeat_along(oxp_tensor **out, const oxp_tensor *t, int axis, int64_t length)
{
    int64_t dims[MAX_RANK];
    memcpy(dims, t->dims, (size_t)t->rank * sizeof *dims);
    dims[axis] = length;
    OXP_TRY(tensor_new(out, NULL, t->type, t->form, t->rank, dims));
    size_t lines = shape_span(t, 0, axis), from = tensor_bytes(t) / lines,
           to = tensor_bytes(*out) / lines;
    for (size_t line = 0; line < lines; line++)
        for (size_t at = 0; at < to; at += from)
            memcpy((char *)(*out)->data + line * to + at, (const char *)t->data + line * from,
                   MIN(from, to - at));
    return OXP_OK;
}

/* The axis along which it has all tokens so far, or -1. */
static int growing_axis(const decoder_ports *file, const named_tensor *entry, int64_t seen)
{
    const cache_link *link = decoder_link_named(file, entry->name);
    const oxp_tensor *t = entry->tensor;
    int axis = link && link->past && !link->cross ? link->length_axis : -1;
    return axis >= 0 && axis < t->rank && t->count && t->dims[axis] == seen &&
                   dtype_bits(t->type) >= 8
               ? axis
               : -1;
}

/* What a decoder must do holds for any past, so a real one that is repeated will do. */
static oxp_status repeat_state(decoder_state *out, const decoder_state *state,
                               const decoder_ports *file, int64_t length)
{
    out->source = tensor_ref(state->source);
    out->source_mask = tensor_ref(state->source_mask);
    OXP_TRY(repeat_along(&out->tokens, state->tokens, 1, length));
    OXP_TRY(tensor_set_new(&out->cache));
    for (size_t i = 0; i < state->cache->entries.count; i++) {
        const named_tensor *entry = &state->cache->entries.items[i];
        int axis = growing_axis(file, entry, decoder_state_length(state));
        oxp_tensor *longer = NULL;
        OXP_TRY(axis < 0 ? OXP_OK : repeat_along(&longer, entry->tensor, axis, length));
        oxp_status status =
            tensor_set_add(out->cache, entry->name, longer ? longer : entry->tensor);
        tensor_unref(longer);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static size_t cache_bytes(const decoding *d, int64_t length)
{
    const decoder_state *state = &d->stepped.state;
    size_t bytes = 0;
    for (size_t i = 0; i < state->cache->entries.count; i++)
        bytes += tensor_bytes(state->cache->entries.items[i].tensor);
    return bytes / (size_t)decoder_state_length(state) * (size_t)length;
}

/* A call holds its past and its present, and a test two calls and what they start from. */
static bool has_room(const decoding *d, int64_t length, bool with_logits)
{
    size_t logits =
        with_logits
            ? (size_t)length * playback_logits(&d->stepped, d->usual.end - 1)->count * sizeof(float)
            : 0;
    size_t cache = cache_bytes(d, length), most = d->options->max_memory;
    return cache <= MOST_CACHE_BYTES && (!most || 5 * cache + 2 * logits <= most / 2);
}

static bool tests_reference(const decoding *d)
{
    return d->reference.files && d->out->properties[PROPERTY_REFERENCE].state == PROPERTY_HOLDS;
}

/* It has no one pass, so only the reference can judge it. */
static bool takes_one_token(const decoding *d)
{
    return d->ours.files->of[FILE_FIRST]->length == 1;
}

static oxp_status compare_with_reference(long_test *t, script s)
{
    decoding *d = t->d;
    if (!tests_reference(d) || t->ours.failure)
        return OXP_OK;
    OXP_TRY(decoding_play(&t->theirs, d, &d->reference, &s));
    t->met_reference = !t->theirs.failure;
    return t->met_reference ? reference_compare(d, &t->ours, &t->theirs, t->where) : OXP_OK;
}

static oxp_status judge_against_pass(long_test *t, script s, const char *how)
{
    decoding *d = t->d;
    trial steps = {PROPERTY_LONG,
                   arena_printf(&d->memory, "%s %s", how, t->where),
                   "one pass",
                   s,
                   s,
                   CORNER_LAST,
                   true};
    steps.plain.first = s.end;
    OXP_TRY(steps.what ? decoding_play(&t->ours, d, &d->ours, &steps.ours) : error_memory());
    t->is_past_end = t->ours.failure && table_overrun(&d->ours, t->length) &&
                     (t->table || !d->reference.files || table_overrun(&d->reference, t->length));
    if (t->is_past_end || (takes_one_token(d) && !t->ours.failure))
        return OXP_OK;
    OXP_TRY(decoding_play(&t->plain, d, &d->ours, &steps.plain));
    OXP_TRY(trial_judge(&t->result, d, &steps, &t->ours, &t->plain));
    playback_free(&t->plain);
    return OXP_OK;
}

static oxp_status try_padded(long_test *t, script s)
{
    decoding *d = t->d;
    trial padded;
    /* The padded row ends where the plain one did. */
    OXP_TRY(padding_trial(&padded, d, &s));
    s.first -= padded.ours.padding;
    s.end -= padded.ours.padding;
    OXP_TRY(padding_trial(&padded, d, &s));
    padded.property = PROPERTY_LONG;
    padded.what = arena_printf(&d->memory, "%s %s", padded.what, t->where);
    double before = t->result.difference;
    OXP_TRY(padded.what ? trial_play(&t->result, d, &padded) : error_memory());
    t->result.difference = fmax(t->result.difference, before);
    return OXP_OK;
}

static oxp_status try_real(long_test *t)
{
    decoding *d = t->d;
    script s = d->usual;
    OXP_TRY(decoding_draw(&s.tokens, d, d->ours.files->of[FILE_FIRST], s.tokens->dims[0], t->length,
                          2));
    s.end = t->length;
    s.first = s.end - t->steps;
    s.kept_from = s.end - KEPT_POSITIONS;
    OXP_TRY(judge_against_pass(t, s, "step by step"));
    OXP_TRY(compare_with_reference(t, s));
    bool pads = t->result.state == PROPERTY_HOLDS && !d->ours.files->of[FILE_ENCODER] &&
                d->out->properties[PROPERTY_PADDING].state == PROPERTY_HOLDS &&
                d->ours.work * (double)t->length <= MOST_PADDED_WORK;
    return pads ? try_padded(t, s) : OXP_OK;
}

static oxp_status try_repeated(long_test *t)
{
    decoding *d = t->d;
    script s = {.start = &t->starts[0], .first = 1, .stride = 1, .end = REPEATED_STEPS};
    OXP_TRY(decoding_draw(&s.tokens, d, d->ours.files->of[FILE_FIRST], d->usual.tokens->dims[0],
                          s.end, 2));
    OXP_TRY(repeat_state(&t->starts[0], &d->stepped.state, d->ours.files->of[FILE_LATER],
                         t->length - s.end));
    OXP_TRY(judge_against_pass(t, s, "step by step on a repeated past"));
    /* Two roundings of a past that no model has made may lie any way apart. */
    if (!tests_reference(d) || d->ours.lowered || d->reference.lowered)
        return OXP_OK;
    decoder_state_free(&t->starts[0]);
    OXP_TRY(repeat_state(&t->starts[1], &d->reference_state, d->reference.files->of[FILE_LATER],
                         t->length - s.end));
    s.start = &t->starts[1];
    return compare_with_reference(t, s);
}

typedef struct long_summary {
    buffer tried, untried;
    buffer unjudged; /* it ran there, with nothing to be held against */
    double worst;
    bool by_analogy, repeats;
    int64_t end; /* past which the file cannot go, or 0 */
    VEC(int64_t) lengths;
} long_summary;

static oxp_status try_length(long_summary *summary, long_test t)
{
    decoding *d = t.d;
    const decoder_ports *file = d->ours.files->of[FILE_FIRST];
    bool known = t.length <= d->usual.end || (summary->end && t.length > summary->end) ||
                 (file->capacity && t.length > file->capacity) ||
                 property_is_broken(d, PROPERTY_LONG);
    for (size_t i = 0; i < summary->lengths.count; i++)
        known |= summary->lengths.items[i] == t.length;
    if (known)
        return OXP_OK;
    OXP_TRY(VEC_PUSH(&d->memory, &summary->lengths, t.length));
    bool few = summary->lengths.count <= 2 * MOST_LENGTHS;
    bool real = few && t.length <= LONGEST_PASS && d->ours.work * (double)t.length <= MOST_WORK &&
                has_room(d, t.length, true);
    bool repeated = few && !real && !t.table && file->takes_past &&
                    !decoder_has_step_path(d->ours.files) && !file->capacity &&
                    !(file->grouped_attention && file->batch > 1) && has_room(d, t.length, false);
    t.where = arena_printf(&d->memory, "at %lld tokens", (long long)t.length);
    oxp_status status = !t.where   ? error_memory()
                        : real     ? try_real(&t)
                        : repeated ? try_repeated(&t)
                                   : OXP_OK;
    bool judged = t.met_reference || t.ours.failure || !takes_one_token(d);
    buffer *list = !real && !repeated ? &summary->untried
                   : judged           ? &summary->tried
                                      : &summary->unjudged;
    if (t.is_past_end)
        summary->end = table_overrun(&d->ours, t.length)->length;
    else if (real || !t.table)
        buffer_printf(list, "%s%lld", list->size ? ", " : "", (long long)t.length);
    summary->repeats |= repeated;
    summary->worst = fmax(summary->worst, t.result.difference);
    summary->by_analogy |= t.result.by_analogy;
    long_test_free(&t);
    return status;
}

/* A table may end the sequence, or only the distances that it tells apart, as T5's does. */
static oxp_status try_variation(long_summary *summary, decoding *d, const input_variation *v)
{
    int64_t context = d->ours.files->of[FILE_FIRST]->config.context;
    if (!v->table) {
        int64_t length = v->length - 4 + STEPS_ACROSS;
        return context > 0 && length > context && v->length - 2 >= context
                   ? OXP_OK
                   : try_length(summary, (long_test){d, context > 0 ? MIN(length, context) : length,
                                                     STEPS_ACROSS});
    }
    OXP_TRY(try_length(summary, (long_test){d, v->length, STEPS_AT_END}));
    bool promised = context > v->length;
    bool ends = v->length == context ||
                node_among(v->holder, "RotaryEmbedding ms:RotaryEmbedding ms:GroupQueryAttention");
    return ends && !promised
               ? OXP_OK
               : try_length(summary,
                            (long_test){d, promised ? MIN(v->length + 2, context) : v->length + 2,
                                        STEPS_AT_END, promised ? NULL : v});
}

static oxp_status note_lost_window(decoding *d)
{
    const decoder_config *config = &d->ours.files->of[FILE_FIRST]->config;
    bool held = config->window <= 0 || (config->context > 0 && config->window >= config->context) ||
                config->window < 16;
    for (size_t i = 0; i < d->ours.lengths.count; i++)
        held |= llabs(d->ours.lengths.items[i].length - 2 - config->window) <= 2;
    return held ? OXP_OK
                : findings_note(&d->out->found, NULL,
                                "%s has a sliding window of %lld tokens, and the graph holds no "
                                "such number; compare it with a reference",
                                config->file, (long long)config->window);
}

static oxp_status try_all(long_summary *s, decoding *d)
{
    for (size_t i = 0; i < d->ours.lengths.count; i++)
        OXP_TRY(try_variation(s, d, &d->ours.lengths.items[i]));
    for (size_t i = 0; i < d->reference.lengths.count; i++)
        OXP_TRY(try_variation(s, d, &d->reference.lengths.items[i]));
    int64_t capacity = d->ours.files->of[FILE_FIRST]->capacity;
    OXP_TRY(capacity > STEPS_AT_END ? try_length(s, (long_test){d, capacity, STEPS_AT_END})
                                    : OXP_OK);
    OXP_TRY(buffer_status(&s->tried));
    OXP_TRY(buffer_status(&s->untried));
    if (s->untried.size)
        OXP_TRY(
            findings_note(&d->out->found, NULL,
                          "sequences of %s tokens were not tried, since that would cost too much",
                          s->untried.data));
    OXP_TRY(buffer_status(&s->unjudged));
    if (s->unjudged.size)
        OXP_TRY(findings_note(&d->out->found, NULL,
                              "at %s tokens it ran, but was not compared with the reference",
                              s->unjudged.data));
    if (!s->tried.size && s->unjudged.size)
        return property_say(d, PROPERTY_LONG, PROPERTY_MOOT,
                            "it has no one pass to be held against");
    if (!s->tried.size)
        return property_say(
            d, PROPERTY_LONG, s->untried.size ? PROPERTY_MOOT : PROPERTY_HOLDS,
            s->untried.size
                ? "its windows and tables are longer than %lld tokens, and too long to try"
                : "the graph has no window or table that goes past the %lld tokens that were run",
            (long long)d->usual.end);
    if (takes_one_token(d))
        return property_say(d, PROPERTY_LONG, PROPERTY_MOOT,
                            "it was held against the reference at %s tokens", s->tried.data);
    OXP_TRY(property_say(d, PROPERTY_LONG, PROPERTY_HOLDS,
                         "steps and one pass agree at %s tokens%s%s%s", s->tried.data,
                         s->repeats ? " (on a repeated past)" : "", difference_text(s->worst).text,
                         s->by_analogy ? ", as at the usual length" : ""));
    return s->end ? property_say(d, PROPERTY_LONG, PROPERTY_HOLDS,
                                 "a table ends the sequence at %lld", (long long)s->end)
                  : OXP_OK;
}

oxp_status test_long(decoding *d)
{
    OXP_TRY(note_lost_window(d));
    if ((takes_one_token(d) && !tests_reference(d)) || property_is_broken(d, PROPERTY_CACHE))
        return property_say(d, PROPERTY_LONG, PROPERTY_MOOT, "it rests on the cache's test");
    long_summary summary = {0};
    oxp_status status = try_all(&summary, d);
    buffer_free(&summary.tried);
    buffer_free(&summary.untried);
    buffer_free(&summary.unjudged);
    return status;
}
