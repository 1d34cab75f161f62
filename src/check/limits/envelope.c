#include "check/limits/envelope.h"

#include "check/limits/emulation.h"
#include "check/limits/integer_bias.h"
#include "check/limits/similarity.h"
#include "check/limits/spread.h"
#include "tensor/stats.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIECE = 512,
    MEDIAN_OF = 1001,
};

/* Two right runs drift by amounts that are alike, but independent. The ratio of two normal draws
 * exceeds this at 4% of the elements, and those are left to the typical drift and to more samples.
 */
#define DRIFT_FACTOR 16.0
/* Roundoffs of an element that its tensor's typical drift may add: 2.4e-4 in float32, a quarter of
 * the limit past which the check looks inside a run. */
#define NEGLIGIBLE_ROUNDOFFS 0x1p12
/* A limit that swallows the value is void only above this share of what went in: a centred mean of
 * float32 data loses a hundredth of it, and 16-bit data a few roundoffs. */
#define VOID_SHARE 1e-4
#define VOID_ROUNDOFFS 8
/* Draws lie between half and all of their size, so three of them show an element's spread to within
 * a small factor. A quarter of the elements cannot all have had weak draws, nor can six be this
 * far short. */
#define HOPELESS_RATIO 1e3
/* The norm of a right result's error may be this many times that of a sample's: the made-up errors
 * are independent, and those of trained weights are not. Where few elements dominate, the samples'
 * norms vary, and so many of their standard deviations are added. */
#define NORM_FACTOR 1.6
#define NORM_SIGMAS 2.0
enum {
    MOST_HALVINGS = 8,
    SAMPLES_FOR_NORM = 2,
    SAMPLES_FOR_MOST = 3,
    SAMPLES_FOR_ALL = 6,
    MANY_ELEMENTS = 32,
    /* A pair of strong draws misses a bend that rounding can reach one time in three. Twelve pairs
     * do so once in 500,000, and rounding takes fewer than one element in 200 across. */
    SAMPLES_AT_A_BEND = 32,
    ELEMENTS_A_BEND = 200,
    /* With more than one element in so many put down to flips that no run showed, the rest is too
     * little to judge by. */
    MOST_UNCONFIRMED = 4,
};

oxp_status envelope_add_targets(envelope *e, oxp_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!values[i] || pointer_get(&e->target_of, values[i]))
            continue;
        envelope_target *target;
        OXP_TRY(ARENA_NEW(&target, &e->memory, 1));
        target->value = values[i];
        OXP_TRY(VEC_PUSH(&e->memory, &e->targets, target));
        OXP_TRY(VEC_PUSH(&e->memory, &e->values, values[i]));
        OXP_TRY(pointer_put(&e->memory, &e->target_of, values[i], target));
    }
    return OXP_OK;
}

envelope_target *envelope_find(const envelope *e, const oxp_value *value)
{
    return value ? pointer_get(&e->target_of, value) : NULL;
}

void envelope_free(envelope *e)
{
    for (size_t i = 0; i < e->targets.count; i++) {
        tensor_unref(e->targets.items[i]->right);
        node_result_free(&e->targets.items[i]->origin);
        bulk_free(e->targets.items[i]->spread);
        for (size_t k = 0; k < e->targets.items[i]->leaps.count; k++)
            tensor_unref(e->targets.items[i]->leaps.items[k]);
    }
    decisions_free(&e->decisions);
    arena_free(&e->memory);
    *e = (envelope){0};
}

/* Keeps what judging one output of a call needs. */
static oxp_status keep_bounds(envelope_target *target, const node_result *result, size_t slot)
{
    node_result *kept = &target->origin;
    node_result_free(kept);
    OXP_TRY(ARENA_NEW(&kept->outputs, &kept->memory, 1));
    OXP_TRY(ARENA_NEW(&kept->scales, &kept->memory, 1));
    kept->count = 1;
    kept->scales[0] = tensor_ref(result->scales[slot]);
    kept->rounding = result->rounding;
    kept->terms = result->terms;
    for (size_t i = 0; i < result->leeways.count; i++) {
        leeway allowed = result->leeways.items[i];
        if (allowed.output != slot)
            continue;
        allowed.output = 0;
        OXP_TRY(VEC_PUSH(&kept->memory, &kept->leeways, allowed));
    }
    return OXP_OK;
}

static bool can_overflow(const envelope *e, dtype type)
{
    return dtype_is_coarse(type) || (e->watches_float32 && type == DT_FLOAT32);
}

bool envelope_decides_at(const envelope *e, const oxp_node *node, const frame *scope)
{
    return node->graph == e->window.graph && roles_computes(&e->referee->roles, node) &&
           node_decides(node, scope);
}

static oxp_status clean_stand_in(void *context, bool *done, oxp_tensor **outputs,
                                 const oxp_node *node, const frame *scope)
{
    envelope *e = context;
    e->running = node;
    e->decides = e->decides || envelope_decides_at(e, node, scope);
    /* A mask of -inf is meant, and so is all that it is added to. */
    e->finite_inputs = true;
    for (size_t i = 0; !e->overflowed && i < node->inputs.count; i++) {
        const oxp_tensor *input = frame_get(scope, node->inputs.items[i]);
        if (input && can_overflow(e, input->type) &&
            (input->count <= PIECE || !value_constant(node->inputs.items[i])))
            e->finite_inputs &= tensor_is_finite(input);
    }
    return referee_stand_in(done, outputs, e->referee, node, scope);
}

static bool makes_target(void *context, const oxp_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++)
        if (envelope_find(context, node->outputs.items[i]))
            return true;
    return false;
}

/* A NaN from inputs and weights alone arises at any precision. */
static bool reads_a_result(const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        if (input && (input->producer || input->graph->parent) && !value_constant(input))
            return true;
    }
    return false;
}

static oxp_status after_clean_node(void *context, const oxp_node *node, node_result *result)
{
    envelope *e = context;
    e->running = node->graph->parent;
    if (e->executed)
        e->executed(e->executed_context, node);
    for (size_t i = 0; i < result->count; i++) {
        const oxp_tensor *output = result->outputs[i];
        e->coarse |= output && dtype_is_coarse(output->type);
        if (!e->overflowed && output && can_overflow(e, output->type) &&
            roles_have(&e->referee->roles, node_output(node, i), ROLE_DATA) &&
            !node_has_body(node)) {
            bool only_moves = result->rounding == ROUNDING_EXACT && !node_is(node, "Cast");
            if (!only_moves && e->finite_inputs && !tensor_is_finite(output) &&
                (reads_a_result(node) || tensor_statistics(output).inf)) {
                e->overflowed = node;
                e->overflowed_type = output->type;
                e->overflow_is_nan = !tensor_statistics(output).inf;
            }
        }
        envelope_target *target = envelope_find(e, node_output(node, i));
        if (target)
            OXP_TRY(keep_bounds(target, result, i));
    }
    return OXP_OK;
}

typedef struct clean_run {
    envelope *e;
    tensor_sink also;
} clean_run;

static oxp_status take_right(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    const clean_run *run = context;
    envelope_target *target = envelope_find(run->e, value);
    if (target) {
        tensor_unref(target->right);
        target->right = tensor_ref(tensor);
    }
    return run->also.take ? run->also.take(run->also.context, value, tensor) : OXP_OK;
}

oxp_status envelope_simulate_part(envelope *e, const window *part, const frame *scope,
                                  const value_list *wanted, tensor_sink sink)
{
    sim_hooks hooks = {.bounds_for = makes_target,
                       .stand_in = clean_stand_in,
                       .after_node = after_clean_node,
                       .context = e};
    clean_run run = {e, sink};
    return sim_run_window(e->referee->sim, part, scope, wanted->items, wanted->count,
                          (tensor_sink){take_right, &run}, &hooks);
}

oxp_status envelope_simulate(envelope *e)
{
    return envelope_simulate_part(e, &e->window, e->scope, &e->values, (tensor_sink){0});
}

expectation envelope_expects(const envelope *e, const envelope_target *target)
{
    const oxp_node *producer = target->value->producer;
    bool no_choice = e->model.in_order && producer && target->origin.leeways.count &&
                     node_has_trait(producer, TRAIT_SCATTERS);
    return (expectation){
        .value = target->right,
        .model = e->model,
        .origin = target->origin.count && !no_choice ? &target->origin : NULL,
        .node = producer,
        .spread = target->spread,
    };
}

/* An element that a Relu has cut off has no spread until a strong draw lifts it past the bend. So a
 * few wrong ones, which err less than others of the tensor may, have only had bad luck so far. */
static bool may_be_at_a_bend(const envelope_target *target, const judgement *j)
{
    if (j->misshapen || !target->spread || j->wrong > j->count / ELEMENTS_A_BEND ||
        target->spread[j->worst] > j->worst_error / 2)
        return false;
    double widest = 0;
    for (size_t i = 0; i < j->count; i++)
        widest = fmax(widest, target->spread[i]);
    return j->worst_error <= widest;
}

/* More samples raise a smooth limit by a small factor, at the few elements that had weak draws. */
static bool is_hopeless(const envelope *e, const envelope_target *target, const judgement *j)
{
    if (e->varies && e->samples < SAMPLES_AT_A_BEND && may_be_at_a_bend(target, j))
        return false;
    if ((j->misshapen && !e->decides) || !e->varies || e->samples >= MOST_SAMPLES)
        return true;
    bool smooth = !e->decides && (!e->steps || e->model.converted);
    return smooth && e->samples >= SAMPLES_FOR_MOST &&
           ((j->wrong >= MANY_ELEMENTS && j->wrong > j->count / 4) ||
            (e->samples >= SAMPLES_FOR_ALL && j->ratio > HOPELESS_RATIO));
}

double envelope_excess(const envelope *e, const oxp_value *value, const oxp_tensor *candidate,
                       const judgement *j)
{
    const envelope_target *target = envelope_find(e, value);
    const oxp_tensor *right = target->right;
    if (!target->distances || !tensor_holds_numbers(right) || !dtype_is_float(right->type) ||
        !same_structure(candidate, right))
        return NAN;
    double squares = 0;
    for (size_t i = 0; i < right->count; i++) {
        double error = tensor_double_at(candidate, i) - tensor_double_at(right, i);
        if (isfinite(error) && !(j && j->marks && j->marks[i] == MARK_EXCUSED))
            squares += error * error;
    }
    double step = e->model.step   ? e->model.step
                  : e->model.int8 ? grid_step_of(candidate, right)
                                  : 0;
    double mean = target->distance_sum / (double)target->distances;
    return sqrt(squares / (mean * mean + (double)right->count * step * step / 12));
}

static bool exceeds_norm(const envelope *e, const envelope_target *target,
                         const oxp_tensor *candidate, const judgement *j, double factor)
{
    double count = (double)target->distances, mean = target->distance_sum / count;
    double variation = sqrt(fmax(target->distance_squares / count / (mean * mean) - 1, 0));
    return envelope_excess(e, target->value, candidate, j) >
           factor * (1 + (e->samples >= MOST_SAMPLES ? NORM_SIGMAS * variation : 0));
}

oxp_status envelope_accepts_norm(bool *out, envelope *e, const oxp_value *value,
                                 const oxp_tensor *candidate, const judgement *j, double factor)
{
    const envelope_target *target = envelope_find(e, value);
    OXP_TRY(spread_survey(e));
    while (e->varies && e->samples < MOST_SAMPLES &&
           (e->samples < SAMPLES_FOR_NORM || exceeds_norm(e, target, candidate, j, factor)))
        OXP_TRY(spread_draw_sample(e));
    *out = !exceeds_norm(e, target, candidate, j, factor);
    return OXP_OK;
}

/* Judges again with narrower and narrower spreads, to show the elements that lie furthest out. */
static oxp_status show_excess(judgement *out, const envelope *e, const envelope_target *target,
                              const oxp_tensor *candidate)
{
    size_t count = target->right->count;
    double *spread = bulk_new(count, sizeof *spread);
    if (!spread)
        return error_memory();
    oxp_status status = OXP_OK;
    expectation expected = envelope_expects(e, target);
    expected.spread = spread;
    for (int halvings = 1; !status && judgement_passes(out) && halvings <= MOST_HALVINGS;
         halvings++) {
        for (size_t i = 0; i < count; i++)
            spread[i] = ldexp(target->spread[i], -halvings);
        judgement_free(out);
        status = judge(out, sim_pool(e->referee->sim), candidate, &expected);
    }
    bulk_free(spread);
    return status;
}

/* An element's limit must leave room for the worst of many, which in 8 bits is much. The norm of a
 * tensor's error varies far less, so it has a limit of its own there. */
static oxp_status hold_to_norm(judgement *j, envelope *e, const envelope_target *target,
                               const oxp_tensor *candidate)
{
    bool fits = true;
    if (e->samples && (e->model.int8 || e->model.weights == DT_INT8))
        OXP_TRY(envelope_accepts_norm(&fits, e, target->value, candidate, j, NORM_FACTOR));
    return fits ? OXP_OK : show_excess(j, e, target, candidate);
}

static oxp_status judge_by_samples(judgement *out, envelope *e, const oxp_value *value,
                                   const oxp_tensor *candidate, const oxp_tensor *alternative)
{
    envelope_target *target = envelope_find(e, value);
    for (;;) {
        expectation expected = envelope_expects(e, target);
        expected.alternative = alternative;
        OXP_TRY(decisions_judge(out, sim_pool(e->referee->sim), candidate, &expected, &e->decisions,
                                &target->leaps, e->samples >= MOST_SAMPLES));
        target->guessed = out->flips.unconfirmed > out->count / MOST_UNCONFIRMED;
        if (e->coarse || e->referee->roles.quantised || !arithmetic_is_float32(&e->model))
            out->flips.in_float32 = 0;
        if (judgement_passes(out))
            return hold_to_norm(out, e, target, candidate);
        oxp_status status = spread_survey(e);
        if (!status && spread_take_stragglers(e, target, candidate, out)) {
            judgement_free(out);
            continue;
        }
        if (!status && is_hopeless(e, target, out))
            return OXP_OK;
        judgement_free(out);
        OXP_TRY(status);
        OXP_TRY(spread_draw_sample(e));
    }
}

static oxp_status judge_with_integer_biases(judgement *out, const envelope *e, oxp_value *value,
                                            const oxp_tensor *candidate)
{
    frame scope = {.outer = e->scope};
    envelope rounded = {e->referee, e->model, e->window, &scope};
    judgement other = {0};
    oxp_status status = integer_biases_round(&scope, &e->window);
    if (!status && scope.count) {
        status = envelope_add_targets(&rounded, &value, 1);
        status = status ? status : envelope_simulate(&rounded);
        status = status ? status : judge_by_samples(&other, &rounded, value, candidate, NULL);
    }
    if (!status && scope.count)
        judgement_take_if_it_passes(out, &other);
    envelope_free(&rounded);
    frame_clear(&scope);
    return status;
}

oxp_status envelope_judge(judgement *out, envelope *e, const oxp_value *value,
                          const oxp_tensor *candidate, const oxp_tensor *alternative)
{
    OXP_TRY(judge_by_samples(out, e, value, candidate, alternative));
    if (!judgement_passes(out) && !out->misshapen && e->referee->roles.quantised)
        OXP_TRY(judge_with_integer_biases(out, e, envelope_find(e, value)->value, candidate));
    if (judgement_passes(out) || out->misshapen || e->model.weights != DT_FLOAT16)
        return OXP_OK;
    /* Tiny weights may have become 0, which errors at random do not cover. */
    oxp_tensor *flushed;
    OXP_TRY(emulate(&flushed, e, envelope_find(e, value)->value,
                    (emulation){TO_FLOAT16_FLUSHED, WEIGHTS}));
    judgement other = {0};
    oxp_status status = judge_by_samples(&other, e, value, candidate, flushed);
    tensor_unref(flushed);
    if (status)
        judgement_free(out);
    else
        judgement_take_if_it_passes(out, &other);
    return status;
}

double envelope_sensitivity(const envelope *e, const oxp_value *value)
{
    expectation expected = envelope_expects(e, envelope_find(e, value));
    return expectation_sensitivity(&expected);
}

oxp_status envelope_accepts(bool *out, envelope *e, const oxp_value *value,
                            const oxp_tensor *candidate, const oxp_tensor *alternative)
{
    judgement j;
    OXP_TRY(envelope_judge(&j, e, value, candidate, alternative));
    *out = judgement_passes(&j);
    judgement_free(&j);
    return OXP_OK;
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return count ? values[count / 2] : 0;
}

oxp_status envelope_learn(envelope *e, const oxp_value *value, const oxp_tensor *proved)
{
    envelope_target *target = envelope_find(e, value);
    const oxp_tensor *right = target->right;
    if (right->kind != KIND_TENSOR || !dtype_is_float(right->type) ||
        !same_structure(proved, right))
        return OXP_OK;
    OXP_TRY(spread_widen(target, proved, DRIFT_FACTOR));

    /* An element's own drift may be near zero by chance, so each also gets the tensor's typical
     * drift, as far as that is negligible beside the element itself. */
    double some[MEDIAN_OF];
    size_t count = MIN(right->count, MEDIAN_OF);
    for (size_t k = 0; k < count; k++)
        some[k] = target->spread[scattered_place(k, MEDIAN_OF, right->count)];
    double typical = median(some, count),
           share = NEGLIGIBLE_ROUNDOFFS * accumulation_roundoff(right->type);
    for (size_t i = 0; i < right->count; i++) {
        double negligible = share * fabs(tensor_double_at(right, i));
        target->spread[i] =
            fmax(target->spread[i], isfinite(negligible) ? fmin(typical, negligible) : 0);
    }
    return OXP_OK;
}

/* The median limit, as it is or divided by the element's magnitude. */
static double median_limit(const envelope *e, const oxp_value *value, bool relative)
{
    const envelope_target *target = envelope_find(e, value);
    const oxp_tensor *right = target->right;
    if (!target->spread || right->kind != KIND_TENSOR || !dtype_is_float(right->type))
        return 0;
    expectation expected = envelope_expects(e, target);
    double some[MEDIAN_OF];
    size_t count = 0;
    for (size_t k = 0; k < MIN(right->count, MEDIAN_OF); k++) {
        size_t at = scattered_place(k, MEDIAN_OF, right->count);
        double element = tensor_double_at(right, at), limit;
        expectation_limits(&limit, &expected, &element, at, 1);
        if (element != 0 && isfinite(element))
            some[count++] = relative ? limit / fabs(element) : limit;
    }
    return median(some, count);
}

double envelope_looseness(const envelope *e, const oxp_value *value)
{
    return median_limit(e, value, true);
}

bool envelope_is_void(const envelope *e, const oxp_value *value)
{
    if (envelope_find(e, value)->guessed)
        return true;
    if (envelope_looseness(e, value) < 1)
        return false;
    /* The mean of centred data is all rounding too, but its limit is tiny beside what went in. */
    double magnitude = 0;
    for (size_t i = 0; i < e->inputs.count; i++) {
        const oxp_tensor *input = frame_get(e->scope, e->inputs.items[i]);
        if (input && dtype_is_float(input->type) &&
            roles_have(&e->referee->roles, e->inputs.items[i], ROLE_DATA)) {
            tensor_stats stats = tensor_statistics(input);
            magnitude = fmax(magnitude, hypot(stats.mean, stats.std));
        }
    }
    dtype type = envelope_find(e, value)->right->type;
    return median_limit(e, value, false) >
           fmax(VOID_SHARE, VOID_ROUNDOFFS * dtype_roundoff(type)) * magnitude;
}
