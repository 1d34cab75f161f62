/* A whole test of a decoder: its prompt, its properties and its verdict. */
#include "check/runtime/footprint.h"
#include "decode/decoding.h"
#include "model/traits.h"
#include <math.h>
#include <string.h>

enum {
    DRAWN_PROMPT = 8,
    KEPT_OF_PROMPT = 16, /* positions, whose logits are compared too */
};

static oxp_status count_work(void *context, oxp_node *node)
{
    double *work = context;
    if (node_among(node, "ms:MatMulNBits ms:MatMulBnb4")) {
        *work += (double)node_int(node, "K", 0) * (double)node_int(node, "N", 0);
        return OXP_OK;
    }
    for (size_t i = 0;
         !node_among(node, "Gather ms:GatherBlockQuantized Slice") && i < node->inputs.count; i++) {
        const oxp_tensor *weight = node_input(node, i) ? value_constant(node_input(node, i)) : NULL;
        *work += weight && product_factors(node) < 3 ? (double)weight->count : 0;
    }
    return OXP_OK;
}

static size_t weight_bytes(const decoder_files *files)
{
    size_t bytes = 0;
    for (int role = 0; files && role < FILE_ROLES; role++)
        if (files->of[role] && (role != FILE_LATER || files->of[role] != files->of[FILE_FIRST]))
            bytes += graph_weight_bytes(files->of[role]->model->graph);
    return bytes;
}

/* A runtime holds its weights, and a packed copy of them. */
static oxp_status open_side(decoder_side *side, decoding *d, const decoder_files *files)
{
    const decode_options *o = d->options;
    const decoder_ports *first = files->of[FILE_FIRST], *later = files->of[FILE_LATER];
    OXP_TRY(decoder_require_complete(files));
    if (first->length > 1 && first->takes_past)
        return decoder_unclear(first,
                               "it takes exactly %lld tokens a call, so it cannot take steps",
                               (long long)first->length);
    *side = (decoder_side){files, {files, o->engine}, {o->engine, o->max_memory / 4}};
    bool fits = !o->max_memory ||
                2 * (weight_bytes(o->files) + weight_bytes(o->reference)) <= o->max_memory;
    side->runner = fits ? decoder_session_runner(&side->session) : staged_runner(&side->staged);
    OXP_TRY(decoder_is_lowered(&side->lowered, files));
    OXP_TRY(graph_walk(later->model->graph, count_work, &side->work));
    side->work /= later->of[PORT_BRANCH] ? 2 : 1;
    OXP_TRY(variations_of_lengths(&side->lengths, &d->memory, first->model));
    return later == first ? OXP_OK
                          : variations_of_lengths(&side->lengths, &d->memory, later->model);
}

static oxp_status repeat_row(oxp_tensor **out, decoding *d, const oxp_tensor *row, int64_t rows,
                             int64_t length)
{
    OXP_TRY(token_rows_new(out, rows, length));
    for (size_t at = 0; at < (*out)->count; at++)
        (*out)->i[at] = at % (size_t)length < row->count ? row->i[at % (size_t)length] : 0;
    return decoding_hold(d, *out);
}

/* The given tensor, or else one that is drawn as for `run`. */
static oxp_status make_features(decoding *d, const oxp_value *input)
{
    const oxp_tensors *given = d->options->inputs->given;
    input_options how = {.seed = d->options->inputs->seed, .simulator = d->options->simulator};
    d->usual.source = given ? tensor_set_find(given, input->name) : NULL;
    if (!d->usual.source && given && given->entries.count == 1 &&
        !given->entries.items[0].name.size)
        d->usual.source = given->entries.items[0].tensor;
    if (d->usual.source) {
        const oxp_tensor *t = d->usual.source;
        int64_t rows = MAX(d->ours.files->of[FILE_FIRST]->batch, 1);
        return t->kind == KIND_TENSOR && dtype_is_float(t->type) && t->rank >= 2 && t->count &&
                       t->dims[0] == rows
                   ? OXP_OK
                   : error_new(OXP_E_ARGUMENT,
                               "\"%.*s\" must be given as floats, in a batch of %lld",
                               STR_ARG(input->name), (long long)rows);
    }
    frame drawn = {0};
    oxp_status status = inputs_make(&drawn, NULL, input->graph->model, &how, 0);
    if (!status)
        status = decoding_hold(d, tensor_ref(d->usual.source = frame_own(&drawn, input)));
    frame_clear(&drawn);
    return status
               ? status
               : findings_note(&d->out->found, NULL, "\"%.*s\" is noise; give a real one with -i",
                               STR_ARG(input->name));
}

/* A text is for the encoder where that reads tokens, and the decoder then starts from one. */
static oxp_status make_prompt(oxp_tensor **prompt, decoding *d)
{
    const decoder_ports *file = d->ours.files->of[FILE_FIRST],
                        *encoder = d->ours.files->of[FILE_ENCODER];
    bool encodes_text = encoder && encoder->of[PORT_TOKENS];
    const decoder_ports *reader = encodes_text ? encoder : file;
    *prompt = d->options->inputs->text.ids;
    OXP_TRY(*prompt ? token_ids_review(*prompt, reader) : OXP_OK);
    if (!*prompt && (encodes_text || !file->of[PORT_SOURCE]))
        OXP_TRY(decoding_draw(prompt, d, reader, 1, DRAWN_PROMPT, 0));
    if (encodes_text) {
        oxp_tensor *source;
        OXP_TRY(repeat_row(&source, d, *prompt, MAX(file->batch, 1), (*prompt)->dims[1]));
        d->usual.source = source;
        *prompt = NULL;
    } else if (file->of[PORT_SOURCE]) {
        OXP_TRY(make_features(d, encoder ? inputs_at(encoder->model, 0) : file->of[PORT_SOURCE]));
    }
    if (*prompt)
        return OXP_OK;
    OXP_TRY(decoding_draw(prompt, d, file, 1, 1, 0));
    int64_t start = MAX(file->config.start_token, 0);
    (*prompt)->i[0] = !file->vocabulary || start < file->vocabulary ? start : 0;
    return OXP_OK;
}

static int64_t most_tokens(const decoder_files *files, int64_t most)
{
    const decoder_ports *file = files ? files->of[FILE_FIRST] : NULL;
    if (file && file->config.context > 0)
        most = MIN(most, file->config.context);
    if (file && !file->takes_past && file->length > 1)
        most = MIN(most, file->length);
    return file && file->capacity ? MIN(most, file->capacity) : most;
}

static oxp_status end_early(decoding *d, int64_t end)
{
    if (end <= d->usual.first)
        return error_new(
            OXP_E_ARGUMENT,
            "%s takes %lld tokens, and the prompt has %lld, which leaves no room for a step",
            d->ours.files->of[FILE_FIRST]->model->path, (long long)end, (long long)d->usual.first);
    d->usual.end = end;
    return findings_note(&d->out->found, NULL,
                         "the model ends at %lld tokens, so %lld steps were run", (long long)end,
                         (long long)(end - d->usual.first));
}

static oxp_status write_script(decoding *d)
{
    const decode_options *o = d->options;
    const decoder_ports *file = o->files->of[FILE_FIRST];
    int64_t theirs = o->reference ? o->reference->of[FILE_FIRST]->vocabulary : 0;
    d->usual = (script){.stride = 1,
                        .ids = theirs && file->vocabulary ? MIN(theirs, file->vocabulary)
                                                          : MAX(theirs, file->vocabulary)};
    oxp_tensor *prompt;
    OXP_TRY(make_prompt(&prompt, d));
    d->usual.first = prompt->dims[1];
    d->usual.kept_from = MAX(d->usual.first - KEPT_OF_PROMPT, 0);
    d->usual.end = d->usual.first + o->steps;
    int64_t most = most_tokens(o->reference, most_tokens(o->files, d->usual.end));
    OXP_TRY(most < d->usual.end ? end_early(d, most) : OXP_OK);
    return repeat_row(&d->usual.tokens, d, prompt, MAX(file->batch, 1), d->usual.end);
}

/* Fills in the tokens after the prompt. A table that ends before the steps do is the model's
 * limit, unless its config promises more. */
static oxp_status generate(playback *out, decoding *d, const decoder_side *side)
{
    script s = d->usual;
    s.generates = true;
    OXP_TRY(decoding_play(out, d, side, &s));
    int64_t reached = MAX(out->last_column + 1, s.first);
    const input_variation *table = out->failure ? table_overrun(side, reached) : NULL;
    if (table) {
        OXP_TRY(end_early(d, reached == s.first ? table->length : reached - 1));
        OXP_TRY(decoding_play(out, d, side, &d->usual));
    }
    out->script.generates = false;
    return OXP_OK;
}

static oxp_status list_tokens(token_list *out, decoding *d, const int64_t *ids, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        OXP_TRY(VEC_PUSH(&d->out->found.memory, out, ids[i]));
    return OXP_OK;
}

static oxp_status list_choices(token_list *out, decoding *d, const playback *p)
{
    const oxp_tensor *logits;
    for (int64_t at = d->usual.first - 1; (logits = playback_logits(p, at)); at++) {
        size_t ids = d->usual.ids ? MIN((size_t)d->usual.ids, logits->count) : logits->count;
        OXP_TRY(VEC_PUSH(&d->out->found.memory, out, (int64_t)logits_top(logits->f, ids)));
    }
    return OXP_OK;
}

/* What our side says when it is left to itself, which is known already unless a token flipped. */
static oxp_status generate_alone(decoding *d)
{
    decode_findings *out = d->out;
    if (!out->generated.count || !memcmp(out->generated.items, out->reference_generated.items,
                                         out->generated.count * sizeof(int64_t)))
        return OXP_OK;
    script s = d->usual;
    s.generates = true;
    OXP_TRY(token_rows_cut(&s.tokens, d->usual.tokens, 0, s.end));
    OXP_TRY(decoding_hold(d, s.tokens));
    playback alone = {0};
    out->generated.count = 0;
    oxp_status status = decoding_play(&alone, d, &d->ours, &s);
    if (!status)
        status = list_choices(&out->generated, d, &alone);
    playback_free(&alone);
    return status;
}

static oxp_status record_tokens(decoding *d, const playback *theirs)
{
    decode_findings *out = d->out;
    const decoder_ports *encoder = d->ours.files->of[FILE_ENCODER];
    if (encoder && encoder->of[PORT_TOKENS])
        OXP_TRY(list_tokens(&out->source, d, d->usual.source->i, d->usual.source->dims[1]));
    OXP_TRY(list_tokens(&out->prompt, d, d->usual.tokens->i, d->usual.first));
    OXP_TRY(list_choices(&out->generated, d, &d->stepped));
    for (size_t i = 0; i < out->generated.count; i++)
        OXP_TRY(VEC_PUSH(&out->found.memory, &out->steps,
                         (step_finding){out->generated.items[i], -1, NAN, NAN, NAN, NAN}));
    OXP_TRY(list_choices(&out->reference_generated, d, theirs));
    return d->reference.files ? generate_alone(d) : OXP_OK;
}

static oxp_status run_steps(decoding *d, playback *theirs)
{
    if (!d->reference.files)
        return generate(&d->stepped, d, &d->ours);
    OXP_TRY(generate(theirs, d, &d->reference));
    if (theirs->failure)
        return error_new(oxp_error_code(theirs->failure), "the reference cannot be run: %s",
                         oxp_error_message(theirs->failure));
    OXP_TRY(decoder_state_copy(&d->reference_state, &theirs->state));
    return decoding_play(&d->stepped, d, &d->ours, &d->usual);
}

/* The properties compare a file with itself, and say nothing of one that is only called once. */
static oxp_status check_files(decoding *d)
{
    const decoder_files *files = d->ours.files;
    if (d->options->on_simulator ||
        (!files->of[FILE_ENCODER] && files->of[FILE_FIRST] == files->of[FILE_LATER]))
        return OXP_OK;
    playback prefill = {0};
    script s = script_cut(d->usual, 0);
    oxp_status status = decoding_play(&prefill, d, &d->ours, &s);
    const decoder_call *calls[FILE_ROLES] = {&prefill.encoder, &prefill.last, &d->stepped.last};
    for (int role = d->is_first ? FILE_ENCODER : FILE_FIRST; !status && role < FILE_ROLES; role++) {
        call_verdict checked = {VERDICT_MATCH};
        culprit_place place = {PROPERTY_FILES,
                               role == FILE_LATER ? d->usual.end - d->usual.first : 0};
        if (calls[role]->file)
            status = call_check(&checked, d, calls[role], true, NULL, place);
        if (!status && checked.verdict != VERDICT_MATCH)
            status = property_say(
                d, PROPERTY_FILES,
                checked.verdict == VERDICT_MISMATCH ? PROPERTY_BROKEN : PROPERTY_UNDECIDED,
                "%s: %s", calls[role]->file->model->path,
                checked.verdict == VERDICT_MISMATCH ? "it fails its check" : checked.why);
    }
    playback_free(&prefill);
    return status ? status
                  : property_say(d, PROPERTY_FILES, PROPERTY_HOLDS,
                                 "each file passes its check, on what the one before it gave");
}

static oxp_status test_properties(decoding *d, playback *theirs)
{
    OXP_TRY(run_steps(d, theirs));
    OXP_TRY(d->is_first ? record_tokens(d, theirs) : OXP_OK);
    if (d->stepped.failure) {
        OXP_TRY(failure_explain(d, PROPERTY_CACHE, "step by step", &d->stepped));
        for (property_kind other = PROPERTY_PADDING; other <= PROPERTY_LONG; other++)
            OXP_TRY(property_say(d, other, PROPERTY_MOOT, "it needs the steps to run"));
        return d->reference.files ? test_reference(d, theirs) : OXP_OK;
    }
    OXP_TRY(test_cache(d));
    OXP_TRY(test_batch(d));
    OXP_TRY(test_padding(d));
    OXP_TRY(d->reference.files ? test_reference(d, theirs) : OXP_OK);
    playback_free(theirs);
    OXP_TRY(test_long(d));
    return check_files(d);
}

static oxp_status list_files(decoding *d)
{
    decode_findings *out = d->out;
    for (int role = 0; role < FILE_ROLES; role++) {
        const decoder_ports *file = d->ours.files->of[role];
        bool known = !file;
        for (size_t i = 0; !known && i < out->tested_files.count; i++)
            known = strcmp(out->tested_files.items[i], file->model->path) == 0;
        OXP_TRY(known ? OXP_OK
                      : VEC_PUSH(&out->found.memory, &out->tested_files, file->model->path));
    }
    return OXP_OK;
}

static void decide(decode_findings *out)
{
    property_state gravest = PROPERTY_ABSENT;
    for (int property = 0; property < PROPERTY_KINDS; property++)
        gravest = MAX(gravest, out->properties[property].state);
    out->found.verdict = gravest == PROPERTY_BROKEN      ? VERDICT_MISMATCH
                         : gravest == PROPERTY_UNDECIDED ? VERDICT_INCOMPLETE
                                                         : VERDICT_MATCH;
    out->found.samples = 1;
    for (size_t i = 0; i < out->found.outputs.count; i++)
        out->found.outputs.items[i].agrees = gravest != PROPERTY_BROKEN;
}

static oxp_status decode(decoding *d, playback *theirs)
{
    const decode_options *o = d->options;
    if (d->is_first) {
        const decoder_ports *file = o->files->of[FILE_LATER];
        check_findings *found = &d->out->found;
        OXP_TRY(findings_init(found, file->model));
        /* It is calls that are judged here, so no node counts as checked, or as idle. */
        memset(found->coverage, 0, file->model->node_count * sizeof *found->coverage);
        d->out->files = o->files;
    }
    OXP_TRY(sim_new(&d->exact.sim, &o->simulator));
    OXP_TRY(open_side(&d->ours, d, o->files));
    OXP_TRY(o->reference ? open_side(&d->reference, d, o->reference) : OXP_OK);
    if (o->reference && (!o->reference->of[FILE_ENCODER] != !o->files->of[FILE_ENCODER]))
        return error_new(OXP_E_ARGUMENT, "only one of the two sides has an encoder beside it");
    OXP_TRY(list_files(d));
    OXP_TRY(write_script(d));
    OXP_TRY(test_properties(d, theirs));
    decide(d->out);
    return OXP_OK;
}

oxp_status decode_model(decode_findings *out, const decode_options *options)
{
    decoding d = {options, out, .exact = {options->files}, .is_first = !out->files};
    playback theirs = {0};
    oxp_status status = decode(&d, &theirs);
    playback_free(&theirs);
    playback_free(&d.stepped);
    decoder_state_free(&d.reference_state);
    decoder_session_close(&d.ours.session);
    decoder_session_close(&d.reference.session);
    exact_free(&d.unrounded);
    if (d.exact.sim)
        sim_free(d.exact.sim);
    for (size_t i = 0; i < d.held.count; i++)
        tensor_unref(d.held.items[i]);
    arena_free(&d.memory);
    return status;
}

void decode_findings_free(decode_findings *found)
{
    findings_free(&found->found);
    *found = (decode_findings){0};
}
