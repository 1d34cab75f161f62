/* Recognisers of text or speech that were trained with CTC: the strings of a greedy decoding. */
#include "eval/tasks.h"
#include "inputs/names.h"
#include "io/unicode.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

#define FEWEST_CLASSES 4
#define NOT_A_NUMBER (-1) /* the class of a frame that holds a NaN */
/* CTC gives short spikes between blanks. Even a dense line leaves a fifth of the frames blank,
 * while a model that labels every frame keeps a class for long. */
#define LEAST_BLANK_SHARE 0.2
#define LONGEST_MEAN_SPIKE 3

typedef VEC(int64_t) class_run;

/* A sample's details: each of these as its length and its classes, with repeats merged and blanks
 * kept, since only all samples together tell which class the blank is. The length -1 stands for the
 * reference's. */
enum {
    PATH_REFERENCE,
    PATH_CANDIDATE,
    PATH_SETTLED, /* the candidate's, with the reference's choice wherever that was nearly a tie */
    PATHS
};

typedef struct frames {
    const oxp_tensor *scores;
    size_t count, classes;
    int64_t *best;
    double usual_lead;
    bool normalised; /* probabilities, or their logarithms */
} frames;

/* [1, frames, classes] or [frames, 1, classes]. */
static frames frames_of(const oxp_tensor *t, bool asked)
{
    bool numbers =
        t->kind == KIND_TENSOR && (dtype_is_float(t->type) || (asked && dtype_is_integer(t->type)));
    if (!numbers || t->count == 0 ||
        !(t->rank == 3 ? t->dims[0] == 1 || t->dims[1] == 1 : asked && t->rank == 2))
        return (frames){0};
    size_t classes = (size_t)t->dims[t->rank - 1], count = t->count / classes;
    bool fits = asked ? classes > 1 : classes >= FEWEST_CLASSES && count > 1;
    return fits ? (frames){t, count, classes} : (frames){0};
}

static oxp_status find_best(frames *f, arena *scratch)
{
    double *row;
    OXP_TRY(ARENA_NEW(&row, scratch, f->classes));
    OXP_TRY(ARENA_NEW(&f->best, scratch, f->count));
    for (size_t t = 0; t < f->count; t++) {
        tensor_read_doubles(row, f->scores, t * f->classes, f->classes);
        double best = -INFINITY, second = -INFINITY, sum = 0, exponentials = 0;
        bool nan = false, negative = false;
        for (size_t c = 0; c < f->classes; c++) {
            nan |= isnan(row[c]);
            second = MAX(second, MIN(row[c], best));
            f->best[t] = row[c] > best ? (int64_t)c : f->best[t];
            best = MAX(row[c], best);
        }
        for (size_t c = 0; t == 0 && c < f->classes; c++) {
            negative |= row[c] < 0;
            sum += row[c];
            exponentials += exp(row[c]);
        }
        f->normalised |= t == 0 && fabs((negative ? exponentials : sum) - 1) < 0.05;
        f->best[t] = nan ? NOT_A_NUMBER : f->best[t];
        f->usual_lead += isfinite(best - second) ? (best - second) / (double)f->count : 0;
    }
    return OXP_OK;
}

static oxp_status add_path(scoring *s, const int64_t *best, size_t count, const frames *reference)
{
    size_t length_at = s->details.count;
    if (reference && count == reference->count &&
        !memcmp(best, reference->best, count * sizeof *best))
        return score_add_detail(s, -1);
    OXP_TRY(score_add_detail(s, 0));
    for (size_t t = 0; t < count; t++)
        OXP_TRY(t == 0 || best[t] != best[t - 1] ? score_add_detail(s, best[t]) : OXP_OK);
    s->details.items[length_at] = (int64_t)(s->details.count - length_at - 1);
    return OXP_OK;
}

static void settle_ties(frames *ours, const frames *theirs)
{
    for (size_t t = 0; ours->count == theirs->count && t < ours->count; t++) {
        if (ours->best[t] < 0 || theirs->best[t] < 0)
            continue;
        double gap =
            tensor_double_at(theirs->scores, t * theirs->classes + (size_t)theirs->best[t]) -
            tensor_double_at(theirs->scores, t * theirs->classes + (size_t)ours->best[t]);
        if (gap <= TIE_SHARE * theirs->usual_lead)
            ours->best[t] = theirs->best[t];
    }
}

static double vote_on(const scoring *s, const frames *f, str name, ctc_record *record)
{
    double spikes = 0;
    int64_t last = (int64_t)f->classes - 1;
    for (size_t t = 0; t < f->count; t++) {
        record->first_wins += f->best[t] == 0;
        record->last_wins += f->best[t] == last;
    }
    double blanks = MAX(record->first_wins, record->last_wins), count = (double)f->count;
    int64_t blank = record->last_wins > record->first_wins ? last : 0;
    for (size_t t = 0; t < f->count; t++)
        spikes += f->best[t] != blank && (t == 0 || f->best[t] != f->best[t - 1]);
    if (name_has_word(name, "hidden embedding embeddings embeds feature features latent") ||
        !(s->image.channels || dtype_is_float(s->input->type)))
        return -1;
    if ((f->normalised && s->image.channels) || name_has_word(name, "ctc"))
        return 1;
    if (spikes == 0)
        return 0;
    return blanks >= LEAST_BLANK_SHARE * count && count - blanks <= LONGEST_MEAN_SPIKE * spikes
               ? 1
               : -1;
}

typedef struct strings {
    class_run paths[PATHS];
} strings;

static oxp_status read_strings(strings *out, arena *scratch, detail_reader r, int64_t blank)
{
    *out = (strings){0};
    for (size_t p = 0; p < PATHS; p++) {
        int64_t length = detail_next(&r);
        if (length < 0)
            out->paths[p] = out->paths[PATH_REFERENCE];
        for (; length > 0 && r.left > 0; length--) {
            int64_t class = detail_next(&r);
            OXP_TRY(class == blank ? OXP_OK : VEC_PUSH(scratch, &out->paths[p], class));
        }
    }
    return OXP_OK;
}

/* Levenshtein's. A NaN equals nothing. */
static oxp_status edit_distance(size_t *out, arena *scratch, const class_run *a, const class_run *b)
{
    size_t *row;
    OXP_TRY(ARENA_NEW(&row, scratch, b->count + 1));
    for (size_t j = 0; j <= b->count; j++)
        row[j] = j;
    for (size_t i = 0; i < a->count; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b->count; j++) {
            size_t replaced =
                diagonal + (a->items[i] != b->items[j - 1] || a->items[i] == NOT_A_NUMBER);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    *out = row[b->count];
    return OXP_OK;
}

static int64_t blank_of(const eval_job *job, const ctc_record *r)
{
    if (job->options.blank >= 0)
        return job->options.blank;
    return r->last_wins > r->first_wins ? double_to_int(r->classes) - 1 : 0;
}

static oxp_status score(scoring *s)
{
    bool asked = s->job->options.task == TASK_CTC;
    size_t output = 0, outputs = s->job->sides[REFERENCE].outputs.count;
    while (output < outputs && !frames_of(s->outputs[REFERENCE][output], asked).count)
        output++;
    if (output == outputs)
        return OXP_OK;
    frames theirs = frames_of(s->outputs[REFERENCE][output], asked);
    frames ours = frames_of(s->outputs[CANDIDATE][output], true);
    OXP_TRY(find_best(&theirs, &s->scratch));
    int64_t unreadable = NOT_A_NUMBER;
    if (ours.classes == theirs.classes)
        OXP_TRY(find_best(&ours, &s->scratch));
    else
        ours = (frames){.count = 1, .best = &unreadable};
    OXP_TRY(add_path(s, theirs.best, theirs.count, NULL));
    OXP_TRY(add_path(s, ours.best, ours.count, &theirs));
    settle_ties(&ours, &theirs);
    OXP_TRY(add_path(s, ours.best, ours.count, &theirs));

    eval_record *record = s->record;
    record->task = TASK_CTC;
    record->ctc = (ctc_record){(double)theirs.classes};
    record->vote = vote_on(s, &theirs, s->job->output_names[output], &record->ctc);
    score_only_output(s, &record->rest, output);
    strings read;
    size_t edits;
    OXP_TRY(read_strings(&read, &s->scratch, (detail_reader){s->details.items, s->details.count},
                         blank_of(s->job, &record->ctc)));
    OXP_TRY(edit_distance(&edits, &s->scratch, &read.paths[PATH_CANDIDATE],
                          &read.paths[PATH_REFERENCE]));
    record->harm = (double)edits;
    return OXP_OK;
}

typedef struct speller {
    const class_list *alphabet; /* NULL: classes are written as numbers */
    size_t classes;
    int64_t blank;
} speller;

/* An alphabet may leave out the blank, and PaddleOCR's also the space that is its last class. */
static void spell(buffer *out, const speller *how, const class_run *run)
{
    size_t letters = how->alphabet ? how->alphabet->names.count : 0;
    for (size_t i = 0; i < run->count; i++) {
        int64_t class = run->items[i];
        size_t position = (size_t) class - (letters<how->classes &&class> how->blank);
        if (class == NOT_A_NUMBER)
            buffer_puts(out, "<NaN>");
        else if (!how->alphabet)
            buffer_printf(out, "%s%" PRId64, i ? " " : "", class);
        else if (position < letters)
            buffer_add(out, how->alphabet->names.items[position].data,
                       how->alphabet->names.items[position].size);
        else
            buffer_putc(out, ' ');
    }
}

static oxp_status characters_of(class_run *out, arena *scratch, str text)
{
    buffer composed = {0};
    utf8_add_spelled(&composed, text_trimmed(text), SPELL_COMPOSED);
    oxp_status status = buffer_status(&composed);
    *out = (class_run){0};
    for (str rest = buffer_str(&composed); rest.size > 0 && !status;)
        status = VEC_PUSH(scratch, out, utf8_take(&rest));
    buffer_free(&composed);
    return status;
}

typedef struct ctc_tally {
    tally *t;
    speller how;
    bool labelled;
    size_t label_characters, label_edits[SIDES];
} ctc_tally;

static oxp_status hold_against_label(ctc_tally *c, arena *scratch, size_t index)
{
    class_run label, spoken;
    bool right[SIDES];
    OXP_TRY(characters_of(&label, scratch, c->t->job->data.samples.items[index].label_text));
    c->label_characters += label.count;
    for (int side = 0; side < SIDES; side++) {
        size_t edits;
        OXP_TRY(characters_of(&spoken, scratch, str_of(c->t->summary->ctc.strings[index][side])));
        OXP_TRY(edit_distance(&edits, scratch, &spoken, &label));
        c->label_edits[side] += edits;
        right[side] = edits == 0;
    }
    tally_hit(c->t, right);
    return OXP_OK;
}

static oxp_status add_sample(ctc_tally *c, arena *scratch, size_t index)
{
    const tally *t = c->t;
    ctc_summary *out = &t->summary->ctc;
    strings read;
    size_t edits, settled_edits;
    OXP_TRY(read_strings(&read, scratch, details_of(t->all, index), out->blank));
    const class_run *theirs = &read.paths[PATH_REFERENCE];
    OXP_TRY(edit_distance(&edits, scratch, &read.paths[PATH_CANDIDATE], theirs));
    OXP_TRY(edit_distance(&settled_edits, scratch, &read.paths[PATH_SETTLED], theirs));
    out->characters += theirs->count;
    out->edits += edits;
    out->tied += edits > 0 && settled_edits == 0;
    OXP_TRY(edits > 0 ? tally_flipped(t, index) : OXP_OK);
    for (int side = 0; side < SIDES; side++) {
        buffer text = {0};
        spell(&text, &c->how, side == REFERENCE ? theirs : &read.paths[PATH_CANDIDATE]);
        out->strings[index][side] =
            text.failed ? NULL : arena_copy(&t->job->memory, text.data, text.size);
        buffer_free(&text);
        if (!out->strings[index][side])
            return error_memory();
    }
    return c->labelled ? hold_against_label(c, scratch, index) : OXP_OK;
}

static oxp_status prepare(ctc_tally *c)
{
    const tally *t = c->t;
    const dataset *data = &t->job->data;
    ctc_record total = {0};
    for (size_t i = 0; i < t->used.count; i++) {
        const ctc_record *r = &t->all->records[t->used.items[i]].ctc;
        total = (ctc_record){r->classes, total.first_wins + r->first_wins,
                             total.last_wins + r->last_wins};
    }
    size_t classes = (size_t)double_to_int(total.classes), letters = data->alphabet.names.count;
    t->summary->ctc.blank = blank_of(t->job, &total);
    bool fits = letters <= classes && letters + 2 >= classes && letters > 0;
    c->how = (speller){fits ? &data->alphabet : NULL, classes, t->summary->ctc.blank};
    c->labelled = data->transcribed && fits;
    if (t->job->options.data.classes && !fits)
        return error_new(OXP_E_ARGUMENT,
                         "%s names %zu characters, but the model scores %zu classes",
                         t->job->options.data.classes, letters, classes);
    if (t->summary->ctc.blank >= (int64_t)classes)
        return error_new(OXP_E_ARGUMENT, "--blank must be one of the model's classes, 0 to %zu",
                         classes - 1);
    if (data->transcribed && !fits)
        OXP_TRY(
            tally_note(t, "the labels are not used: give the model's characters with --classes"));
    return ARENA_NEW(&t->summary->ctc.strings, &t->job->memory, t->all->count);
}

static oxp_status add_up(tally *t)
{
    eval_summary *s = t->summary;
    ctc_tally c = {t};
    OXP_TRY(prepare(&c));
    for (size_t i = 0; i < t->used.count; i++) {
        arena scratch = {0};
        oxp_status status = add_sample(&c, &scratch, t->used.items[i]);
        arena_free(&scratch);
        OXP_TRY(status);
    }
    s->loss = t->disagreement = (double)(s->flipped.count - s->ctc.tied) / (double)s->scored;
    t->unseen = s->ctc.characters ? NULL : "the reference reads no character";
    if (s->ctc.tied > 0)
        OXP_TRY(tally_note(
            t, "%zu of the %zu differing strings differ only where the reference is nearly tied",
            s->ctc.tied, s->flipped.count));
    if (!c.labelled)
        return tally_share_headline(t, s->ctc.tied ? "strings differ, near ties aside"
                                                   : "strings differ");
    for (int side = 0; side < SIDES; side++)
        s->ctc.label_cer[side] = (double)c.label_edits[side] / (double)MAX(c.label_characters, 1);
    tally_accuracy(t);
    return tally_drop_headline(t, "the share of right strings");
}

const task_rules ctc_rules = {"ctc", score, add_up, "a score for each frame and class"};
