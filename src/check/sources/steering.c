/* Looking for a model input that shows a suspect. Each try is screened by simulating both models up
 * to the suspect, which costs far less than a check. */
#include "base/random.h"
#include "check/samples.h"
#include "check/sources/two_models.h"
#include <math.h>

/* Ten times what two right float32 networks drift apart by. A check then has the last word. */
#define APART 2e-4
/* For all suspects together: a second and a half, or six tries of a large model. */
#define LEAST_WORK 3e10
#define SIMULATIONS 12
/* For one long sequence, when nothing shorter will do. */
#define LENGTH_WORK 1e11
enum {
    MOST_CHECKS = 4, /* of tries that passed the screen, for one suspect */
    DRAWS = 96,
    CLIMBS = 80, /* steps towards each goal */
    FARTHEST_SOURCE = 8,
    DRAWN_BATCH = 8,
};

static const double amplitudes[] = {1, 3, 8, 1, 30, 0.3, 100, 1e-2, 1e3, 1e-4, 1e5, 3};

/* Where the tensor before a suspect is pushed. */
typedef enum goal {
    GOAL_HIGHEST,
    GOAL_LOWEST,
    GOAL_WAKE, /* the elements that have never been positive */
    GOALS
} goal;

typedef struct steering {
    variation_list variations;
    double spent;
    size_t next; /* among the suspects */
    /* The rest is of the present suspect. */
    size_t tries, checks;
    window behind[2];
    oxp_value *target; /* or NULL */
    bool *woken;       /* by its element */
    size_t woken_count;
    frame best;
    double best_score;
    rng random;
    arena memory;
} steering;

void steering_free(steering *s)
{
    if (!s)
        return;
    frame_clear(&s->best);
    arena_free(&s->memory);
}

static oxp_value *before_choices(oxp_value *value, const value_roles *roles)
{
    for (size_t i = 0;
         i < FARTHEST_SOURCE &&
         node_among(
             value->producer,
             "Relu Clip Cast Identity Not Squeeze Reshape Less LessOrEqual Greater GreaterOrEqual");
         i++)
        value = node_input(value->producer,
                           !roles_have(roles, node_input(value->producer, 0), ROLE_DATA) &&
                               node_input(value->producer, 1));
    return value;
}

static oxp_status start_suspect(steering *s, checker *c, const suspect *wanted)
{
    reference_state *state = c->reference;
    s->tries = s->checks = s->woken_count = 0;
    s->target = wanted->ports.count ? wanted->ports.items[0] : NULL;
    const value_roles *roles = &compared_referee(&state->sides[OURS])->roles;
    for (size_t n = 0; n < wanted->nodes.count; n++)
        if (node_is(wanted->nodes.nodes[n], "If") &&
            roles_have(roles, node_input(wanted->nodes.nodes[n], 0), ROLE_DATA))
            s->target = node_input(wanted->nodes.nodes[n], 0);
    s->target = s->target ? before_choices(s->target, roles) : NULL;
    OXP_TRY(window_behind(&s->behind[OURS], &s->memory, wanted->value->graph, &wanted->value, 1,
                          NULL, NULL));
    return window_behind(&s->behind[THEIRS], &s->memory, wanted->theirs->graph, &wanted->theirs, 1,
                         NULL, NULL);
}

/* The probe itself, wherever one of its tensors is an input under another shape or type. */
static oxp_status feed_probe(frame *inputs, checker *c, const suspect *wanted)
{
    for (size_t i = 0; i < wanted->ports.count; i++) {
        const oxp_value *source = wanted->ports.items[i];
        const oxp_tensor *probe = frame_own(&wanted->probe, source);
        while (source->producer &&
               (node_only_views(source->producer) || node_among(source->producer, "Cast Clip")))
            source = node_input(source->producer, 0);
        const oxp_tensor *usual = frame_own(inputs, source = findings_origin(c->found, source));
        if (!tensor_holds_numbers(probe) || !usual || usual->count != probe->count)
            continue;
        oxp_tensor *typed, *shaped = NULL;
        OXP_TRY(tensor_convert(&typed, probe, usual->type));
        oxp_status status = tensor_reshaped(&shaped, typed, usual->rank, usual->dims);
        if (!status)
            status = frame_put(inputs, source, shaped);
        tensor_unref(typed);
        tensor_unref(shaped);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_status mutate(frame *inputs, steering *s, const checker *c)
{
    const value_list *ports = &c->model->graph->inputs;
    double growth = exp(0.3 * rng_normal(&s->random)),
           stride = pow(2, -4 * rng_uniform(&s->random));
    for (size_t i = 0; i < ports->count; i++) {
        const oxp_tensor *parent = frame_own(&s->best, ports->items[i]);
        input_domain domain = c->domains[ports->items[i]->id];
        if (!parent || !dtype_is_float(parent->type) ||
            (domain.kind != DOMAIN_FREE && domain.kind != DOMAIN_INTERVAL))
            continue;
        tensor_stats stats = tensor_statistics(parent);
        double size = stride * fmax(hypot(stats.mean, stats.std), 1e-3),
               shift = size * rng_normal(&s->random) / 4;
        oxp_tensor *child;
        OXP_TRY(tensor_new(&child, NULL, parent->type, FORM_WIDE, parent->rank, parent->dims));
        for (size_t k = 0; k < child->count; k++) {
            double value =
                growth * tensor_double_at(parent, k) + shift + size * rng_normal(&s->random);
            child->f[k] = dtype_round(
                child->type,
                domain.kind == DOMAIN_FREE ? value : fmin(fmax(value, domain.low), domain.high));
        }
        oxp_status status = frame_put(inputs, ports->items[i], child);
        tensor_unref(child);
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* The step of the climb that the present try is; or SIZE_MAX. */
static size_t climbing_step(const steering *s)
{
    size_t before = 1 + s->variations.count + DRAWS;
    return s->tries >= before ? s->tries - before : SIZE_MAX;
}

/* First the probe, then the usual variations, then other draws, then a climb towards each goal. */
static oxp_status propose(check_sample *out, steering *s, checker *c, const suspect *wanted,
                          const frame *usual)
{
    size_t draw = s->tries - 1 - s->variations.count;
    input_variation v = {"the values that tell a suspect from the reference's nodes", VARY_SWITCH};
    if (s->tries > s->variations.count) {
        bool climbs = climbing_step(s) != SIZE_MAX;
        v = (input_variation){climbs ? "an input that was steered towards a suspect"
                                     : "another draw, to reach a suspect",
                              VARY_VALUES,
                              .amplitude = climbs ? 1 : amplitudes[draw % COUNT_OF(amplitudes)]};
        v.batch = !climbs && draw / COUNT_OF(amplitudes) % 2 &&
                          c->reference->work * DRAWN_BATCH * DRAWS < LEAST_WORK
                      ? DRAWN_BATCH
                      : 0;
        const input_variation *flip =
            &s->variations.items[rng_next(&s->random) % MAX(s->variations.count, 1)];
        v.input = climbs ? NULL : flip->input;
        v.setting = flip->setting;
    } else if (s->tries) {
        v = s->variations.items[s->tries - 1];
    }
    OXP_TRY(sample_vary(out, c, &v, v.kind == VARY_VALUES ? s->tries : 0));
    if (sample_estimate_work(c, &out->inputs, usual, c->reference->work, v.length) >
        fmax(LENGTH_WORK, SIMULATIONS * c->reference->work))
        frame_clear(&out->inputs);
    if (climbing_step(s) % CLIMBS == 0) {
        frame_clear(&s->best);
        s->best_score = -INFINITY;
    }
    return !s->tries                      ? feed_probe(&out->inputs, c, wanted)
           : climbing_step(s) != SIZE_MAX ? mutate(&out->inputs, s, c)
                                          : OXP_OK;
}

static oxp_status climb(steering *s, const checker *c, const frame *inputs,
                        const oxp_tensor *target)
{
    size_t step = climbing_step(s);
    if (!tensor_holds_numbers(target))
        return OXP_OK;
    if (!s->woken_count)
        OXP_TRY(ARENA_NEW(&s->woken, &s->memory, s->woken_count = target->count));
    double score = -INFINITY;
    goal towards = (goal)(step / CLIMBS);
    for (size_t i = 0; i < target->count && target->count == s->woken_count; i++) {
        double value = tensor_double_at(target, i);
        /* Once the element that it climbed for wakes, the climb goes on for another. */
        s->best_score =
            towards == GOAL_WAKE && value > 0 && !s->woken[i] ? -INFINITY : s->best_score;
        s->woken[i] |= value > 0;
        if (towards != GOAL_WAKE || !s->woken[i])
            score = fmax(score, towards == GOAL_LOWEST ? -value : value);
    }
    if (step == SIZE_MAX || !(score > s->best_score) || !isfinite(score))
        return OXP_OK;
    s->best_score = score;
    return frame_copy(&s->best, inputs, &c->model->graph->inputs);
}

/* An input that a model refuses leaves it without its result. */
static oxp_status run_side(frame *results, steering *s, checker *c, int side, const frame *inputs,
                           const value_list *wanted)
{
    frame fed = {0};
    envelope none = {compared_referee(&c->reference->sides[side])};
    oxp_status status = two_models_feed(&fed, c->reference, side, inputs, false);
    if (!status)
        status = envelope_simulate_part(&none, &s->behind[side], &fed, wanted, frame_sink(results));
    envelope_free(&none);
    frame_clear(&fed);
    if (!simulator_declined(status) && !runtime_failed(status) && !error_is(status, OXP_E_ARGUMENT))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status screen(bool *shows, steering *s, checker *c, const suspect *wanted,
                         const frame *inputs)
{
    frame results = {0};
    oxp_value *ours[] = {wanted->value, s->target}, *theirs[] = {wanted->theirs};
    double before = sim_work(c->referee.sim);
    oxp_status status = run_side(&results, s, c, THEIRS, inputs, &(value_list){theirs, 1});
    const oxp_tensor *other = frame_own(&results, wanted->theirs);
    if (!status && other)
        status = run_side(&results, s, c, OURS, inputs, &(value_list){ours, 2});
    const oxp_tensor *own = frame_own(&results, wanted->value);
    double apart = fmax(APART, inexact_gap(&c->reference->inexact));
    *shows = other && (!own || (tensor_is_finite(own) == tensor_is_finite(other) &&
                                !tensors_close(own, other, apart)));
    if (!status && s->target)
        status = climb(s, c, inputs, frame_own(&results, s->target));
    frame_clear(&results);
    s->spent += sim_work(c->referee.sim) - before;
    return status;
}

static bool is_shown(const checker *c, const suspect *wanted)
{
    for (size_t n = 0; n < wanted->nodes.count; n++)
        if (findings_accuse(c->found, wanted->nodes.nodes[n]))
            return true;
    return false;
}

/* Tries inputs until one passes the screen, which is then in `out`, or there are none left. */
static oxp_status pursue(bool *found, check_sample *out, steering *s, checker *c,
                         const suspect *wanted, const frame *usual)
{
    double allowed = fmax(LEAST_WORK, SIMULATIONS * c->reference->work);
    size_t last = 1 + s->variations.count + DRAWS + (s->target ? GOALS * CLIMBS : 0);
    size_t number = out->number;
    for (*found = false;
         !*found && s->tries < last && s->checks < MOST_CHECKS && (s->spent < allowed || !s->tries);
         s->tries++) {
        sample_free(out);
        OXP_TRY(monitor_tick(c->options->watcher, "looking for an input that shows a difference", 0,
                             0));
        oxp_status status = propose(out, s, c, wanted, usual);
        if (!status && out->inputs.count)
            status = screen(found, s, c, wanted, &out->inputs);
        if (!error_is(status, OXP_E_ARGUMENT) && !error_is(status, OXP_E_LIMIT))
            OXP_TRY(status);
        oxp_error_free(status);
    }
    s->checks += *found;
    out->number = number;
    out->skips_runtime = true;
    return OXP_OK;
}

static oxp_status open_steering(checker *c, const frame *usual)
{
    OXP_TRY(ARENA_NEW(&c->reference->steering, &c->reference->memory, 1));
    steering *s = c->reference->steering;
    OXP_TRY(variations_list(&s->variations, &s->memory, c->model, usual));
    OXP_TRY(variations_of_lengths(&s->variations, &s->memory, c->model));
    return variations_of_lengths(&s->variations, &s->memory, c->options->reference);
}

oxp_status reference_next_witness(bool *done, check_sample *out, checker *c, const frame *usual)
{
    reference_state *state = c->reference;
    *done = true;
    if (!state || !state->known.suspects.count)
        return OXP_OK;
    OXP_TRY(state->steering ? OXP_OK : open_steering(c, usual));
    for (steering *s = state->steering; s->next < state->known.suspects.count;
         s->next++, s->tries = s->checks = 0) {
        suspect *wanted = state->known.suspects.items[s->next];
        /* A difference under other masks that shows only at padded positions has had its note. */
        wanted->is_open &=
            !is_shown(c, wanted) &&
            !(s->checks && (c->sample.failed || (c->sample.is_padding && wanted->only_masks)));
        if (!wanted->is_open)
            continue;
        bool found;
        OXP_TRY(s->tries ? OXP_OK : start_suspect(s, c, wanted));
        OXP_TRY(pursue(&found, out, s, c, wanted, usual));
        if (!(*done = !found))
            return OXP_OK;
    }
    return OXP_OK;
}
