/* Whether two ways to the same logits differ by rounding, by the file's fault or by the runtime's.
 */
#include "decode/decoding.h"
#include <math.h>
#include <stdio.h>

/* Two simulations round alike, to a few units of float32. */
#define TENSOR_LIMIT 0x1p-16
/* Two runs that each round by n differ by about 1.4 n, and by less than this many n at any step. */
#define ROUNDINGS 4
/* Past this many, a runtime is wrong although each of its calls was right alone. */
#define FAR_PAST_ROUNDING 64
/* Of the spread of the logits. Four-bit weights cost about as much. */
#define RUINED 0.25
/* In multiply-adds: what the simulator does in a second. */
#define LITTLE_WORK 2e10
/* A call costs the simulator as much as this many tokens, since it reads all weights. */
#define TOKENS_A_CALL 32

typedef struct survey {
    int64_t first, telling; /* positions: the first past the limit, and the one to look into */
    double worst;
    size_t compared;
} survey;

/* Where rounding makes all positions differ, a fault stands out from those before it, or else it is
 * still there at the last. */
static survey survey_positions(const playback *ours, const playback *plain)
{
    survey s = {-1, -1};
    int64_t last = -1;
    for (int64_t position = 0; position < ours->positions; position++) {
        double difference = playback_distance(ours, plain, position).relative;
        if (isnan(difference))
            continue;
        s.compared++;
        if (difference > LOGITS_LIMIT) {
            if (s.first >= 0 && difference > ROUNDINGS * s.worst)
                s.telling = position;
            s.first = s.first < 0 ? position : s.first;
            last = position;
        }
        s.worst = fmax(s.worst, difference);
    }
    s.telling = s.telling < 0 ? last : s.telling;
    return s;
}

/* A trial on the simulator, up to one position. */
typedef struct replay {
    exact_decoder *exact;
    playback ours, plain;
    int64_t position;
    logit_distance distance;
} replay;

static void replay_free(replay *r)
{
    playback_free(&r->ours);
    playback_free(&r->plain);
}

static script affordable(const decoding *d, script s, int64_t position)
{
    s = script_cut(s, position);
    double calls = (double)script_step(&s, position);
    return d->ours.work * calls * TOKENS_A_CALL > LITTLE_WORK ? script_shortened(s) : s;
}

static oxp_status replay_script(playback *out, const decoding *d, exact_decoder *exact, script s)
{
    return script_play(out, &s, exact->files, exact_runner(exact), d->options->watcher);
}

static oxp_status replay_trial(replay *r, const decoding *d, const trial *t, exact_decoder *exact,
                               int64_t position)
{
    r->exact = exact;
    r->position = position;
    OXP_TRY(replay_script(&r->ours, d, exact, affordable(d, t->ours, position)));
    OXP_TRY(replay_script(&r->plain, d, exact, affordable(d, t->plain, position)));
    r->distance = playback_distance(&r->ours, &r->plain, position);
    return OXP_OK;
}

static bool replay_differs(const replay *r)
{
    return r->distance.relative > LOGITS_LIMIT;
}

/* A step is lined up with a pass that ends where it does, unless that pass is itself not the start
 * of the whole one. */
static oxp_status line_up_with_pass(parting *out, decoding *d, const trial *t, const replay *r,
                                    double limit)
{
    script s = r->plain.script;
    s.first = s.end = r->ours.script.end;
    playback shorter = {0};
    oxp_status status = replay_script(&shorter, d, r->exact, s);
    bool looks_ahead = playback_distance(&shorter, &r->plain, r->position).relative >
                       playback_distance(&r->ours, &shorter, r->position).relative;
    if (!status && !shorter.failure)
        status = looks_ahead ? line_up(out, &d->memory, r->exact->sim, &shorter.last,
                                       &r->plain.last, CORNER_FIRST, limit)
                             : line_up(out, &d->memory, r->exact->sim, &r->ours.last, &shorter.last,
                                       t->at, limit);
    playback_free(&shorter);
    return status;
}

static oxp_status find_parting(parting *out, decoding *d, const trial *t, const replay *r,
                               double limit)
{
    simulator *sim = r->exact->sim;
    *out = (parting){0};
    if (r->ours.encoder.file &&
        corner_difference(r->ours.state.source, r->plain.state.source, t->at) > limit)
        return line_up(out, &d->memory, sim, &r->ours.encoder, &r->plain.encoder, t->at, limit);
    return t->against_pass
               ? line_up_with_pass(out, d, t, r, limit)
               : line_up(out, &d->memory, sim, &r->ours.last, &r->plain.last, t->at, limit);
}

/* Adds the node that made the past, in the call before. */
static oxp_status describe_hand_over(buffer *text, finding *f, decoding *d, const replay *r,
                                     const cache_link *link)
{
    const decoder_files *files = r->exact->files;
    bool by_first = link->cross || script_step(&r->ours.script, r->position) < 2;
    const cache_link *made =
        decoder_link_named(files->of[by_first ? FILE_FIRST : FILE_LATER], link->key);
    const oxp_value *present = made ? made->present : NULL;
    if (!present)
        return OXP_OK;
    const oxp_value *behind = cache_input_behind(present), *own = exact_origin(r->exact, present);
    buffer_printf(text, "; it reads \"%.*s\", which is fed from \"%.*s\"",
                  STR_ARG(link->past->name), STR_ARG(own->name));
    if (made != link)
        buffer_printf(text, " of %s", own->graph->model->path);
    if (behind && made->past && behind != made->past)
        buffer_printf(text, "; but that output extends \"%.*s\", so the outputs seem to be swapped",
                      STR_ARG(behind->name));
    return own->producer ? VEC_PUSH(&d->out->found.memory, &f->nodes, own->producer) : OXP_OK;
}

static oxp_status describe_parting(buffer *text, finding *f, decoding *d, const trial *t,
                                   const replay *r, const parting *p)
{
    f->tensor = exact_origin(r->exact, p->value);
    buffer_printf(text, "%s, \"%.*s\" is the first activation that differs from that of %s",
                  t->what, STR_ARG(f->tensor->name), t->yardstick);
    if (!isnan(p->difference))
        buffer_printf(text, ", by %.2g of its norm", p->difference);
    if (p->nodes.count > 1)
        buffer_printf(text, "; so do the positions or the mask that it is made with, from %.*s on",
                      STR_ARG(node_label(p->nodes.items[0])));
    if (t->property == PROPERTY_PADDING && t->at == CORNER_LAST && p->nodes.count > 1 &&
        !r->ours.last.file->of[PORT_POSITIONS])
        buffer_puts(text, "; the file takes no positions, so it has to count them from the mask");
    OXP_TRY(p->link ? describe_hand_over(text, f, d, r, p->link) : OXP_OK);
    for (size_t i = 0; i < p->nodes.count; i++) {
        oxp_node *node = exact_origin(r->exact, p->nodes.items[i]);
        if (!f->nodes.count || f->nodes.items[f->nodes.count - 1] != node)
            OXP_TRY(VEC_PUSH(&d->out->found.memory, &f->nodes, node));
    }
    return OXP_OK;
}

static oxp_status tell_broken(decoding *d, const trial *t, int64_t position, double difference)
{
    if (isinf(difference))
        return property_say(d, t->property, PROPERTY_BROKEN,
                            "%s, or in %s, the logits of %s are not finite", t->what, t->yardstick,
                            step_text(script_step(&t->ours, position)).text);
    return property_say(d, t->property, PROPERTY_BROKEN,
                        "%s, the logits of %s differ from those of %s by %.2g of their norm",
                        t->what, step_text(script_step(&t->ours, position)).text, t->yardstick,
                        difference);
}

static oxp_status blame_file(decoding *d, const trial *t, const replay *r, blame whose)
{
    parting p;
    OXP_TRY(
        find_parting(&p, d, t, r, whose == BLAME_PRECISION ? RUINED / ROUNDINGS : TENSOR_LIMIT));
    finding *f;
    OXP_TRY(decoding_culprit(&f, d, whose, "%s, no tensor can be named at which it parts from %s",
                             t->what, t->yardstick));
    buffer text = {0};
    oxp_status status = p.value ? describe_parting(&text, f, d, t, r, &p) : OXP_OK;
    if (p.value && whose == BLAME_PRECISION)
        buffer_puts(&text, "; without the file's rounding the two agree");
    if (!status && p.value)
        status = finding_text(&f->detail, &d->out->found, &text);
    buffer_free(&text);
    OXP_TRY(status);
    OXP_TRY(decoding_accuse(d, f,
                            (culprit_place){t->property, script_step(&t->ours, r->position),
                                            r->ours.last.file->model->path}));
    return tell_broken(d, t, r->position, r->distance.relative);
}

/* The fault shows in `r`. Names the first position from `earliest` at which it does. */
static oxp_status blame_earliest(decoding *d, const trial *t, replay *r, int64_t earliest)
{
    replay tried = {0};
    oxp_status status = OXP_OK;
    for (int64_t next = earliest; !status && earliest < r->position;
         next = (earliest + r->position) / 2) {
        status = replay_trial(&tried, d, t, r->exact, next);
        if (replay_differs(&tried)) {
            replay later = *r;
            *r = tried;
            tried = later;
        } else {
            earliest = next + 1;
        }
    }
    replay_free(&tried);
    return status ? status : blame_file(d, t, r, BLAME_MODEL);
}

/* The file has the property. Is the engine's difference more than its rounding? */
static oxp_status judge_runtime(trial_result *out, decoding *d, const trial *t, const replay *r,
                                const playback *ours, const playback *plain)
{
    double difference = playback_distance(ours, plain, r->position).relative;
    double rounding = fmin(playback_distance(ours, &r->ours, r->position).relative,
                           playback_distance(plain, &r->plain, r->position).relative);
    rounding = fmax(fmax(rounding, r->distance.relative), LOGITS_LIMIT / ROUNDINGS);
    if (isfinite(difference) && difference <= ROUNDINGS * rounding)
        return OXP_OK;
    culprit_place place = {t->property, script_step(&t->ours, r->position),
                           r->ours.last.file->model->path};
    call_verdict checked = {VERDICT_MATCH};
    const decoder_call *calls[] = {&r->ours.last, &r->plain.last, &r->ours.encoder};
    for (size_t i = 0; i < COUNT_OF(calls) && checked.verdict != VERDICT_MISMATCH; i++)
        OXP_TRY(calls[i]->file ? call_check(&checked, d, calls[i], true, NULL, place) : OXP_OK);
    arithmetic engines = engine_arithmetic(d->options->engine);
    bool coarse = d->ours.lowered || !arithmetic_is_float32(&engines);
    bool far = difference > FAR_PAST_ROUNDING * rounding &&
               (!coarse || playback_distance(ours, plain, r->position).centred > RUINED);
    if (checked.verdict != VERDICT_MISMATCH && !far)
        return OXP_OK;
    finding *f;
    if (checked.verdict != VERDICT_MISMATCH) {
        OXP_TRY(decoding_culprit(
            &f, d, BLAME_RUNTIME,
            "%s, the file agrees with %s on the simulator, but not on %s; no node is wrong alone",
            t->what, t->yardstick, engine_name(d->options->engine)));
        OXP_TRY(decoding_accuse(d, f, place));
    }
    out->state = PROPERTY_BROKEN;
    return tell_broken(d, t, r->position, difference);
}

static oxp_status look_into(trial_result *out, decoding *d, const trial *t, const survey *s,
                            replay r[2], const playback *ours, const playback *plain)
{
    OXP_TRY(replay_trial(&r[0], d, t, &d->exact, d->ours.lowered ? s->telling : s->first));
    if (!d->ours.lowered && !replay_differs(&r[0]) && s->telling != s->first)
        OXP_TRY(replay_trial(&r[0], d, t, &d->exact, s->telling));
    const playback *failed = r[0].ours.failure    ? &r[0].ours
                             : r[0].plain.failure ? &r[0].plain
                                                  : NULL;
    if (failed) {
        out->state = PROPERTY_UNDECIDED;
        return property_say(d, t->property, PROPERTY_UNDECIDED,
                            "%s, the logits differ from those of %s by %.2g of their norm, and the "
                            "simulator cannot tell why: %s",
                            t->what, t->yardstick, s->worst, oxp_error_message(failed->failure));
    }
    if (!replay_differs(&r[0]))
        return judge_runtime(out, d, t, &r[0], ours, plain);
    if (d->ours.lowered && !d->unrounded.files)
        OXP_TRY(exact_unrounded(&d->unrounded, &d->exact));
    OXP_TRY(d->ours.lowered ? replay_trial(&r[1], d, t, &d->unrounded, r[0].position) : OXP_OK);
    replay *tight = d->ours.lowered && !isnan(r[1].distance.relative) ? &r[1] : &r[0];
    if (!replay_differs(tight) && r[0].distance.centred <= RUINED)
        return judge_runtime(out, d, t, &r[0], ours, plain);
    out->state = PROPERTY_BROKEN;
    return replay_differs(tight) ? blame_earliest(d, t, tight, s->first)
                                 : blame_file(d, t, &r[0], BLAME_PRECISION);
}

static bool is_costly(const decoding *d, const trial *t)
{
    return t->ours.start || d->ours.work * (double)t->ours.tokens->count > LITTLE_WORK;
}

oxp_status trial_judge(trial_result *out, decoding *d, const trial *t, const playback *ours,
                       const playback *plain)
{
    *out = (trial_result){PROPERTY_BROKEN};
    if (ours->failure || plain->failure)
        return ours->failure ? failure_explain(d, t->property, t->what, ours)
                             : failure_explain(d, t->property, t->yardstick, plain);
    survey s = survey_positions(ours, plain);
    *out = (trial_result){s.compared ? PROPERTY_HOLDS : PROPERTY_MOOT, s.worst};
    property_finding *property = &d->out->properties[t->property];
    property->difference = fmax(property->difference, s.worst);
    out->by_analogy = s.first >= 0 && t->property == PROPERTY_LONG && is_costly(d, t) &&
                      s.worst <= ROUNDINGS * d->rounding;
    if (s.first < 0 || out->by_analogy)
        return OXP_OK;
    replay replays[2] = {0};
    oxp_status status = look_into(out, d, t, &s, replays, ours, plain);
    replay_free(&replays[0]);
    replay_free(&replays[1]);
    if (out->state == PROPERTY_HOLDS)
        d->rounding = fmax(d->rounding, s.worst);
    return status;
}

oxp_status trial_play(trial_result *out, decoding *d, const trial *t)
{
    playback ours = {0}, plain = {0};
    oxp_status status = decoding_play(&ours, d, &d->ours, &t->ours);
    if (!status)
        status = decoding_play(&plain, d, &d->ours, &t->plain);
    if (!status)
        status = trial_judge(out, d, t, &ours, &plain);
    playback_free(&ours);
    playback_free(&plain);
    return status;
}

short_text difference_text(double difference)
{
    short_text out;
    snprintf(out.text, sizeof out.text,
             difference == 0             ? ", exactly"
             : difference > LOGITS_LIMIT ? ", but for rounding of %.2g"
                                         : ", to %.2g",
             difference);
    return out;
}
