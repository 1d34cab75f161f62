#include "check/limits/spread.h"

#include "check/limits/similarity.h"
#include <float.h>
#include <math.h>

enum {
    PIECE = 512,
    /* An element that moves in every other sample stays put in this many once in 16 times. */
    SAMPLES_FOR_STRAGGLERS = 4,
    MOVED_A_STRAGGLER = 16,
};

/* A limit is this many times the spread that noise of strength 1 gives. Such noise is an eighth of
 * a node's units, or one roundoff of a coarse type, so this covers the 4 roundoffs that storing may
 * cost, and 5% for the draws that fall short of their size. */
#define SPREAD_FACTOR 4.2
/* A tie that falls the other way is known exactly; the rest is for the rounding after it. */
#define TIE_FACTOR 1.25

oxp_status spread_widen(envelope_target *target, const oxp_tensor *sample, double factor)
{
    double squares = 0;
    oxp_tensor *right = NULL, *other = NULL;
    oxp_status status = numbers_of(&right, target->right);
    if (!status)
        status = numbers_of(&other, sample);
    if (!status && !target->spread)
        target->spread = bulk_new(right->count, sizeof *target->spread);
    if (!status && !target->spread)
        status = error_memory();
    for (size_t first = 0; !status && first < right->count; first += PIECE) {
        double x[PIECE], y[PIECE], *spread = target->spread + first;
        size_t count = MIN(right->count - first, PIECE);
        tensor_read_doubles(x, right, first, count);
        tensor_read_doubles(y, other, first, count);
        for (size_t i = 0; i < count; i++) {
            double distance = factor * fabs(x[i] - y[i]);
            if (!(distance <= DBL_MAX))
                continue;
            spread[i] = MAX(spread[i], distance);
            squares += distance * distance;
        }
    }
    target->last_distance = sqrt(squares) / factor;
    tensor_unref(right);
    tensor_unref(other);
    return status;
}

typedef struct noisy_run {
    envelope *e;
    noise_source source;
    size_t calls;
    bool free_choice; /* the nodes that decide are not held to their choices */
    bool only_ties;
    bool flipped, misshapen;
} noisy_run;

static oxp_status noisy_stand_in(void *context, bool *done, oxp_tensor **outputs,
                                 const oxp_node *node, const frame *scope)
{
    return referee_stand_in(done, outputs, ((noisy_run *)context)->e->referee, node, scope);
}

static oxp_status after_noisy_node(void *context, const oxp_node *node, node_result *result)
{
    noisy_run *run = context;
    /* Each trip of a loop errs anew. */
    noise_source source = run->source;
    source.seed += (uint64_t)run->calls++ << 32;
    if (!run->free_choice)
        decisions_hold(&run->flipped, &run->e->decisions, node, result);
    return run->only_ties ? noise_on_ties(&source, node, result)
                          : noise_on_result(&source, node, result);
}

static oxp_status take_sample(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    noisy_run *run = context;
    envelope_target *target = envelope_find(run->e, value);
    if (!target->right)
        return OXP_OK;
    if (run->free_choice) {
        OXP_TRY(VEC_PUSH(&run->e->memory, &target->leaps, (oxp_tensor *)tensor));
        tensor_ref(tensor);
        return OXP_OK;
    }
    if (!same_structure(tensor, target->right)) {
        run->misshapen = true;
        return OXP_OK;
    }
    if (run->only_ties)
        return spread_widen(target, tensor, TIE_FACTOR);
    /* Integers move by whole steps, and no further than they were seen to. */
    if (dtype_is_integer(tensor->type) && !roles_have(run->source.roles, value, ROLE_QUANTISED))
        return spread_widen(target, tensor, 1);
    /* Noise on quantised values has one strength only. */
    bool quantised = run->source.model.converted && run->source.roles->quantised;
    double factor = SPREAD_FACTOR / (quantised ? 2 : fabs(run->source.strength));
    /* Errors on a grid are drawn at their true size, and the others at about twice that. */
    factor *= run->source.model.int8 || run->source.model.weights == DT_INT8 ? 2 : 1;
    OXP_TRY(
        spread_widen(target, tensor, dtype_is_integer(tensor->type) && !quantised ? 1 : factor));
    double distance = target->last_distance / fabs(run->source.strength);
    target->distances++;
    target->distance_sum += distance;
    target->distance_squares += distance * distance;
    return OXP_OK;
}

static oxp_status shake_inputs(frame *shaken, envelope *e, const noise_source *source)
{
    for (size_t i = 0; i < e->inputs.count; i++) {
        const oxp_value *value = e->inputs.items[i];
        const oxp_tensor *tensor = frame_get(e->scope, value);
        if (!noise_touches_input(source, value, tensor))
            continue;
        oxp_tensor *noisy;
        OXP_TRY(noise_on_input(&noisy, source, value, tensor));
        oxp_status status = frame_put(shaken, value, noisy);
        tensor_unref(noisy);
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* The first samples are weak and count many times over, which finds smooth errors soon. Later ones
 * are as strong as the limit itself and come in opposite pairs, so that each tie flips in one. */
static noise_source source_for(const envelope *e, size_t sample)
{
    bool paired = sample >= 4;
    double strength = sample >= 8 ? 4 : paired ? 2 : 1;
    return (noise_source){e->referee->sim,
                          &e->referee->roles,
                          e->model,
                          paired ? sample / 2 + 2 : sample,
                          paired && sample % 2 ? -strength : strength,
                          e->large_only};
}

static oxp_status run_noisy(noisy_run *run)
{
    envelope *e = run->e;
    sim_hooks hooks = {
        .bounds = true, .stand_in = noisy_stand_in, .after_node = after_noisy_node, .context = run};
    frame shaken = {.outer = e->scope};
    oxp_status status = run->only_ties ? OXP_OK : shake_inputs(&shaken, e, &run->source);
    if (!status)
        status = sim_run_window(e->referee->sim, &e->window, &shaken, e->values.items,
                                e->values.count, (tensor_sink){take_sample, run}, &hooks);
    frame_clear(&shaken);
    if (!error_is(status, OXP_E_INVALID) && !error_is(status, OXP_E_LIMIT))
        return status;
    run->misshapen = true;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status spread_draw_sample(envelope *e)
{
    /* Where a sum lands between two steps throughout, as erf + 1 does, chance leaves one element in
     * 4,096 unmoved by all samples. */
    if (e->samples == 1 && e->referee->roles.quantised && !e->model.converted)
        OXP_TRY(run_noisy(&(noisy_run){e, source_for(e, 0), .only_ties = true}));
    noisy_run held = {.e = e, .source = source_for(e, e->samples++)};
    OXP_TRY(run_noisy(&held));
    /* The noise has reached a size that is computed from data. */
    e->large_only |= held.misshapen;
    return held.flipped ? run_noisy(&(noisy_run){e, held.source, .free_choice = true}) : OXP_OK;
}

static oxp_status enter_decision(void *context, bool *done, oxp_tensor **outputs,
                                 const oxp_node *node, const frame *scope)
{
    envelope *e = context;
    if (envelope_decides_at(e, node, scope))
        OXP_TRY(decisions_enter(&e->decisions, node, scope));
    return referee_stand_in(done, outputs, e->referee, node, scope);
}

static oxp_status keep_decision(void *context, const oxp_node *node, node_result *result)
{
    return decisions_keep(&((envelope *)context)->decisions, node, result);
}

/* Most envelopes need no sample, so the first simulation has not kept the choices. */
static oxp_status find_decisions(envelope *e)
{
    sim_hooks hooks = {.stand_in = enter_decision, .after_node = keep_decision, .context = e};
    return sim_run_window(e->referee->sim, &e->window, e->scope, NULL, 0, (tensor_sink){0}, &hooks);
}

oxp_status spread_survey(envelope *e)
{
    if (e->surveyed)
        return OXP_OK;
    e->surveyed = true;
    OXP_TRY(window_inputs(&e->inputs, &e->memory, &e->window));
    for (size_t i = 0; i < e->values.count; i++)
        if (!window_produces(&e->window, e->values.items[i]))
            OXP_TRY(VEC_PUSH(&e->memory, &e->inputs, e->values.items[i]));
    noise_source source = source_for(e, 0);
    for (size_t i = 0; i < e->inputs.count; i++)
        e->varies |= noise_touches_input(&source, e->inputs.items[i],
                                         frame_get(e->scope, e->inputs.items[i]));
    e->varies |= e->window.count > 1 || (e->window.count && node_has_body(e->window.nodes[0])) ||
                 (e->model.converted && e->referee->roles.quantised);
    for (size_t i = 0; i < e->window.count; i++)
        e->steps |= node_is_discontinuous(e->window.nodes[i]) &&
                    roles_computes(&e->referee->roles, e->window.nodes[i]);
    return e->decides && e->varies ? find_decisions(e) : OXP_OK;
}

bool spread_take_stragglers(const envelope *e, envelope_target *target, const oxp_tensor *candidate,
                            const judgement *j)
{
    const oxp_tensor *right = target->right;
    size_t quantisers = 0, moved = 0;
    for (size_t n = 0; n < e->window.count; n++)
        quantisers += node_has_trait(e->window.nodes[n], TRAIT_QUANTISES) ||
                      node_has_trait(e->window.nodes[n], TRAIT_QLINEAR);
    if (quantisers < 2 || e->model.converted || e->samples < SAMPLES_FOR_STRAGGLERS || !j->marks ||
        !target->spread || !tensor_holds_numbers(right) || j->count != right->count)
        return false;
    double largest = 0;
    bool lacks_room = false;
    for (size_t i = 0; i < right->count; i++) {
        double error = j->marks[i] == MARK_WRONG
                           ? fabs(tensor_double_at(candidate, i) - tensor_double_at(right, i))
                           : 0;
        largest = isnan(error) ? INFINITY : fmax(largest, error);
        lacks_room |= error > target->spread[i];
    }
    for (size_t i = 0; i < right->count; i++)
        moved += target->spread[i] >= largest;
    if (!lacks_room || j->wrong * MOVED_A_STRAGGLER > moved)
        return false;
    for (size_t i = 0; i < right->count; i++)
        target->spread[i] =
            j->marks[i] == MARK_WRONG ? fmax(target->spread[i], largest) : target->spread[i];
    return true;
}
