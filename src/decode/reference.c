/* The decoder against another, both on the reference's tokens. */
#include "decode/decoding.h"
#include <math.h>

/* The engine may lose this many times what the file does before it is checked itself. */
#define LOSS_OF_ENGINE 2

/* The first position past the limit, or -1. */
static int64_t first_apart(double *worst, const playback *ours, const playback *theirs)
{
    int64_t first = -1;
    for (int64_t position = ours->positions; position-- > 0;) {
        double difference = playback_distance(ours, theirs, position).relative;
        *worst = fmax(*worst, difference);
        first = difference > LOGITS_LIMIT ? position : first;
    }
    return first;
}

static bool either_is_lowered(const decoding *d)
{
    return d->ours.lowered || d->reference.lowered;
}

/* What `check` has made of the calls so far. */
typedef struct inquiry {
    decoding *d;
    call_verdict verdict;
    culprit_place place;
    playback ours, theirs;
} inquiry;

static oxp_status check_pair(inquiry *q, const decoder_call *ours, const decoder_call *theirs,
                             bool on_engine)
{
    call_verdict checked;
    if (!ours->file || (theirs && !theirs->file) || q->verdict.verdict == VERDICT_MISMATCH)
        return OXP_OK;
    OXP_TRY(call_check(&checked, q->d, ours, on_engine, theirs, q->place));
    q->verdict = checked.verdict == VERDICT_MATCH ? q->verdict : checked;
    return OXP_OK;
}

/* Compares the files that make the last call of `s`. */
static oxp_status check_last_call(inquiry *q, script s, bool with_encoder)
{
    decoding *d = q->d;
    if (q->verdict.verdict == VERDICT_MISMATCH)
        return OXP_OK;
    OXP_TRY(decoding_play(&q->ours, d, &d->ours, &s));
    OXP_TRY(decoding_play(&q->theirs, d, &d->reference, &s));
    OXP_TRY(with_encoder ? check_pair(q, &q->ours.encoder, &q->theirs.encoder, false) : OXP_OK);
    return check_pair(q, &q->ours.last, &q->theirs.last, false);
}

/* Whether the engine lies much further from the reference than the file does. */
static oxp_status engine_adds_loss(bool *out, decoding *d, const playback *ours,
                                   const playback *theirs)
{
    script s = ours->script;
    s.first = s.end;
    playback exact = {0};
    oxp_status status =
        script_play(&exact, &s, d->ours.files, exact_runner(&d->exact), d->options->watcher);
    double by_engine = 0, by_file = 0;
    for (int64_t position = 0; position < ours->positions; position++) {
        double difference = playback_distance(&exact, theirs, position).relative;
        by_file += isnan(difference) ? 0 : difference;
        by_engine += isnan(difference) ? 0 : playback_distance(ours, theirs, position).relative;
    }
    *out = exact.failure || by_engine > LOSS_OF_ENGINE * by_file;
    playback_free(&exact);
    return status;
}

/* One pass covers all steps where they take its path and agree with it. */
static oxp_status inquire(inquiry *q, const playback *ours, const playback *theirs,
                          int64_t position)
{
    decoding *d = q->d;
    script s = ours->script;
    bool own_path = decoder_has_step_path(d->ours.files) ||
                    decoder_has_step_path(d->reference.files) ||
                    d->out->properties[PROPERTY_CACHE].state != PROPERTY_HOLDS;
    if (s.start) {
        OXP_TRY(check_pair(q, &ours->last, &theirs->last, false));
    } else {
        script pass = s;
        pass.first = pass.end = either_is_lowered(d) ? s.end : MAX(position + 1, s.first);
        OXP_TRY(check_last_call(q, pass, true));
        if (own_path)
            OXP_TRY(check_last_call(
                q, script_cut(s, either_is_lowered(d) ? s.end - 1 : MAX(position, s.first)),
                false));
    }
    bool suspect = !d->options->on_simulator && q->verdict.verdict != VERDICT_MISMATCH;
    if (suspect && either_is_lowered(d))
        OXP_TRY(engine_adds_loss(&suspect, d, ours, theirs));
    OXP_TRY(suspect ? check_pair(q, &ours->encoder, NULL, true) : OXP_OK);
    return suspect ? check_pair(q, &ours->last, NULL, true) : OXP_OK;
}

static oxp_status conclude(inquiry *q, const char *where, double worst, double first)
{
    decoding *d = q->d;
    arithmetic engines = engine_arithmetic(d->options->engine);
    bool rounds = either_is_lowered(d) || !arithmetic_is_float32(&engines);
    if (q->verdict.verdict == VERDICT_MISMATCH ||
        (!rounds && q->verdict.verdict == VERDICT_INCOMPLETE) || isinf(worst) ||
        (!rounds && property_is_broken(d, PROPERTY_CACHE))) {
        finding *f;
        if (q->verdict.verdict != VERDICT_MISMATCH && !d->out->found.faults) {
            OXP_TRY(decoding_culprit(
                &f, d, BLAME_MODEL,
                "the logits differ from the reference's, and no node can be named%s%s",
                q->verdict.why ? ": " : "", q->verdict.why ? q->verdict.why : ""));
            OXP_TRY(decoding_accuse(d, f, q->place));
        }
        d->out->properties[PROPERTY_REFERENCE].step = q->place.step;
        return property_say(
            d, PROPERTY_REFERENCE, PROPERTY_BROKEN,
            "%s, the logits of %s differ from the reference's by %.2g of their norm", where,
            step_text(q->place.step).text, first);
    }
    if (q->verdict.verdict == VERDICT_INCOMPLETE)
        return property_say(d, PROPERTY_REFERENCE, PROPERTY_UNDECIDED,
                            "%s, the logits differ by up to %.2g of their norm, and it is not "
                            "known whether by rounding alone: %s",
                            where, worst, q->verdict.why);
    return property_say(
        d, PROPERTY_REFERENCE, PROPERTY_HOLDS,
        "%s, the files compute the same, and rounding moves the logits by up to %.2g of their norm",
        where, worst);
}

oxp_status reference_compare(decoding *d, const playback *ours, const playback *theirs,
                             const char *where)
{
    double worst = 0;
    int64_t position = first_apart(&worst, ours, theirs);
    property_finding *property = &d->out->properties[PROPERTY_REFERENCE];
    property->difference = fmax(property->difference, worst);
    if (position < 0)
        return property_say(d, PROPERTY_REFERENCE, PROPERTY_HOLDS, "%s, the logits agree%s", where,
                            difference_text(worst).text);
    inquiry q = {d, .place = {PROPERTY_REFERENCE, script_step(&ours->script, position),
                              ours->last.file->model->path}};
    oxp_status status = inquire(&q, ours, theirs, position);
    playback_free(&q.ours);
    playback_free(&q.theirs);
    return status ? status
                  : conclude(&q, where, worst, playback_distance(ours, theirs, position).relative);
}

static flip_cause cause_of_flip(const decoding *d, const step_finding *step,
                                const oxp_tensor *theirs, double size)
{
    dtype type = d->ours.files->of[FILE_FIRST]->of[PORT_LOGITS]->type.dtype;
    double spacing = 2 * dtype_roundoff(type) * fabs(theirs->f[step->reference_token]);
    if (step->margin <= fmax(spacing, LOGITS_LIMIT * size) || step->difference <= LOGITS_LIMIT)
        return FLIP_TIE;
    property_state state = d->out->properties[PROPERTY_REFERENCE].state;
    return state == PROPERTY_BROKEN      ? FLIP_FAULT
           : state == PROPERTY_UNDECIDED ? FLIP_UNDECIDED
           : either_is_lowered(d)        ? FLIP_QUANTISATION
                                         : FLIP_TIE;
}

static oxp_status record_step(step_finding *step, const decoding *d, const oxp_tensor *ours,
                              const oxp_tensor *theirs)
{
    size_t count = MIN(ours->count, theirs->count);
    oxp_tensor *probabilities;
    OXP_TRY(tensor_new(&probabilities, NULL, DT_FLOAT64, FORM_WIDE, 1, &(int64_t){(int64_t)count}));
    double our_sum = logits_normalise(probabilities->f, ours->f, count);
    double their_sum = logits_normalise(probabilities->f, theirs->f, count);
    step->divergence =
        logits_divergence(ours->f, our_sum, theirs->f, their_sum, probabilities->f, count);
    tensor_unref(probabilities);
    logit_distance distance = logits_distance(ours->f, theirs->f, count);
    step->difference = distance.relative;
    step->token = (int64_t)logits_top(ours->f, count);
    step->reference_token = (int64_t)logits_top(theirs->f, count);
    step->margin = theirs->f[step->reference_token] - theirs->f[step->token];
    step->flip = step->token == step->reference_token
                     ? FLIP_NONE
                     : cause_of_flip(d, step, theirs, distance.size);
    return OXP_OK;
}

oxp_status test_reference(decoding *d, const playback *theirs)
{
    if (d->stepped.failure)
        OXP_TRY(property_say(d, PROPERTY_REFERENCE, PROPERTY_BROKEN,
                             "the reference runs all steps, and the model does not"));
    else
        OXP_TRY(reference_compare(d, &d->stepped, theirs, "on the reference's tokens"));
    OXP_TRY(decoding_record_output(d, theirs));
    for (size_t i = 0; d->is_first && i < d->out->steps.count; i++) {
        int64_t position = d->usual.first - 1 + (int64_t)i;
        OXP_TRY(record_step(&d->out->steps.items[i], d, playback_logits(&d->stepped, position),
                            playback_logits(theirs, position)));
    }
    return OXP_OK;
}
