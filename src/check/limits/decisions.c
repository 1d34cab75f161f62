#include "check/limits/decisions.h"

#include "check/limits/similarity.h"
#include "model/traits.h"
#include <math.h>
#include <stdlib.h>

#define ROUNDS "Floor Ceil Round Sign"
#define COMPARES "Less LessOrEqual Greater GreaterOrEqual Equal"
#define TREES "ml:TreeEnsemble ml:TreeEnsembleRegressor ml:TreeEnsembleClassifier"
#define ORDERS \
    "TopK ArgMax ArgMin Hardmax NonMaxSuppression NonZero ml:LinearClassifier ml:SVMClassifier"

static const char FLIPPED[] = "rounding made a decision fall the other way";

typedef enum choice_state {
    CHOICE_FIRM,
    CHOICE_OPEN, /* it has flipped under noise */
    CHOICE_TIED, /* its input lies exactly on the boundary */
} choice_state;

typedef struct decision {
    const oxp_node *node;
    bool in_float32;
    size_t count;          /* of its choices: one for each element, or for each row of a tree */
    size_t open, tied;     /* those that have flipped, by their kind */
    unsigned char *states; /* a choice_state for each; NULL while all are firm */
} decision;

static bool casts_to_integers(const oxp_node *node)
{
    return node_is(node, "Cast") && node_is_discontinuous(node);
}

/* TopK's values and a classifier's scores follow their inputs smoothly. */
static bool is_choice(const oxp_node *node, size_t slot)
{
    return node_output(node, slot) && (node_among(node, TREES) || slot == node_is(node, "TopK"));
}

bool node_decides(const oxp_node *node, const frame *scope)
{
    if (!node_among(node, ROUNDS " " COMPARES " " TREES " " ORDERS " ml:Binarizer") &&
        !casts_to_integers(node))
        return false;
    const oxp_tensor *input = frame_get(scope, node_input(node, 0));
    return tensor_holds_numbers(input) && dtype_is_float(input->type) && input->count &&
           is_choice(node, node_is(node, "TopK"));
}

static bool is_tied(const oxp_node *node, const oxp_tensor *x, const oxp_tensor *other, size_t at)
{
    double value = tensor_double_at(x, at);
    if (other)
        return value == tensor_double_at(other, at % other->count);
    return node_is(node, "Round") ? 2 * value == floor(2 * value) : value == floor(value);
}

static oxp_status mark_ties(decision *d, const frame *scope, arena *memory)
{
    const oxp_node *node = d->node;
    const oxp_tensor *x = frame_get(scope, node_input(node, 0));
    const oxp_tensor *other =
        node_among(node, COMPARES) ? frame_get(scope, node_input(node, 1)) : NULL;
    if (other && other->count > x->count) {
        const oxp_tensor *smaller = x;
        x = other;
        other = smaller;
    }
    bool elementwise = other ? other->count : node_among(node, ROUNDS) || casts_to_integers(node);
    if (!elementwise)
        return OXP_OK;
    d->count = x->count;
    OXP_TRY(ARENA_NEW(&d->states, memory, d->count));
    for (size_t i = 0; i < d->count; i++)
        d->states[i] = is_tied(node, x, other, i) ? CHOICE_TIED : CHOICE_FIRM;
    return OXP_OK;
}

oxp_status decisions_enter(decision_set *set, const oxp_node *node, const frame *scope)
{
    decision *d;
    OXP_TRY(ARENA_NEW(&d, &set->memory, 1));
    *d = (decision){node, frame_get(scope, node_input(node, 0))->type == DT_FLOAT32};
    OXP_TRY(VEC_PUSH(&set->memory, &set->nodes, d));
    OXP_TRY(pointer_put(&set->memory, &set->of_node, node, d));
    return mark_ties(d, scope, &set->memory);
}

oxp_status decisions_keep(decision_set *set, const oxp_node *node, const node_result *result)
{
    decision *d = pointer_get(&set->of_node, node);
    if (!d)
        return OXP_OK;
    for (size_t slot = 0; slot < result->count; slot++)
        if (is_choice(node, slot))
            OXP_TRY(frame_put(&set->chosen, node_output(node, slot), result->outputs[slot]));
    const oxp_tensor *first = result->outputs[node_is(node, "TopK")];
    bool by_rows = node_among(node, TREES " NonMaxSuppression") && first->rank;
    size_t count = MAX(by_rows ? (size_t)first->dims[0] : first->count, 1);
    if (d->states && d->count == count)
        return OXP_OK;
    d->count = count;
    return ARENA_NEW(&d->states, &set->memory, count);
}

static void open_choice(decision *d, size_t at)
{
    d->open += d->states[at] == CHOICE_FIRM;
    d->tied += d->states[at] == CHOICE_TIED;
    d->states[at] = CHOICE_OPEN;
}

void decisions_hold(bool *flipped, decision_set *set, const oxp_node *node, node_result *result)
{
    decision *d = pointer_get(&set->of_node, node);
    for (size_t slot = 0; d && slot < result->count; slot++) {
        const oxp_tensor *held = frame_own(&set->chosen, node_output(node, slot));
        oxp_tensor *noisy = result->outputs[slot];
        if (!held || tensor_equal(held, noisy))
            continue;
        *flipped = true;
        bool lined_up = tensor_holds_numbers(held) && shape_equal(held, noisy);
        for (size_t i = 0; lined_up && i < held->count; i++)
            if (tensor_double_at(held, i) != tensor_double_at(noisy, i))
                open_choice(d, i / MAX(held->count / d->count, 1));
        if (!d->open && !d->tied)
            open_choice(d, 0);
        result->outputs[slot] = tensor_ref(held);
        tensor_unref(noisy);
    }
}

void decisions_free(decision_set *set)
{
    frame_clear(&set->chosen);
    arena_free(&set->memory);
    *set = (decision_set){0};
}

typedef struct leap_search {
    oxp_tensor **leaps; /* the numbers of those with the candidate's shape */
    size_t count;
    double widest; /* of the spreads */
    bool last_resort;
    size_t width, last_row; /* elements in a row of the candidate */
    size_t elements, rows, unconfirmed;
} leap_search;

static bool leap_explains(leap_search *s, size_t at, double got, double wanted, double limit)
{
    double low = wanted, high = wanted;
    size_t moves = 0;
    for (size_t k = 0; k < s->count; k++) {
        double other = tensor_double_at(s->leaps[k], at), move = fabs(other - wanted);
        if (move <= limit)
            continue;
        /* Both have their own rounding, and the element may have come from another place. */
        double room = fmax(2 * limit, fmin(2 * s->widest + limit * fabs(other / wanted), move / 4));
        if (got == other || (isfinite(other) && fabs(got - other) <= room))
            return true;
        moves += isfinite(other) && (other < low - room || other > high + room);
        low = fmin(low, other);
        high = fmax(high, other);
    }
    double span = high - low;
    bool near = s->last_resort && moves > 1 && got >= low - span && got <= high + span;
    s->unconfirmed += near;
    return near;
}

static const char *excuse_leap(void *context, size_t at, double got, double wanted, double limit)
{
    leap_search *s = context;
    if (!leap_explains(s, at, got, wanted, limit))
        return NULL;
    s->rows += !s->elements++ || at / s->width != s->last_row;
    s->last_row = at / s->width;
    return FLIPPED;
}

/* The flips are those of the node that has the largest share of its choices open. */
static void count_flips(judgement *j, const decision_set *set, const leap_search *s)
{
    const decision *most = NULL;
    for (size_t i = 0; i < set->nodes.count; i++) {
        const decision *d = set->nodes.items[i];
        if (d->open + d->tied && (!most || d->open * most->count > most->open * d->count))
            most = d;
    }
    if (!most)
        return;
    size_t seen = node_among(most->node, TREES) ? s->rows : s->elements;
    size_t flips = MIN(seen, most->open + most->tied);
    bool counts = most->in_float32 && !node_among(most->node, ORDERS);
    j->flips = (flip_count){most->node, flips, most->count,
                            counts ? flips - MIN(flips, most->tied) : 0, s->unconfirmed};
}

static oxp_status judge_among(judgement *out, thread_pool *pool, const oxp_tensor *candidate,
                              expectation expected, leap_search *s)
{
    expected.excuse = excuse_leap;
    expected.excuse_context = s;
    if (same_structure(candidate, expected.value) || !s->count || candidate->kind != KIND_TENSOR)
        return judge(out, pool, candidate, &expected);
    /* A choice has changed how many elements there are, so one of the leaps stands in. */
    double *spread = bulk_new(candidate->count, sizeof *spread);
    if (!spread)
        return error_memory();
    for (size_t i = 0; i < candidate->count; i++)
        spread[i] = 2 * s->widest;
    expectation other = {s->leaps[0], expected.model, .spread = spread, .excuse = excuse_leap,
                         .excuse_context = s};
    oxp_status status = judge(out, pool, candidate, &other);
    bool passes = judgement_passes(out);
    bulk_free(spread);
    judgement_free(out);
    OXP_TRY(status);
    s->rows = s->elements = MAX(s->elements, 1);
    *out = (judgement){.excused = 1, .excuse = FLIPPED, .sensitivity = out->sensitivity};
    return passes ? OXP_OK : judge(out, pool, candidate, &expected);
}

static oxp_status judge_labels(judgement *out, const oxp_tensor *candidate, const leap_list *leaps,
                               leap_search *s)
{
    for (size_t i = 0; out->marks && i < out->count; i++) {
        for (size_t k = 0; out->marks[i] == MARK_WRONG && k < leaps->count; k++) {
            if (!same_structure(leaps->items[k], candidate) ||
                !str_equal(leaps->items[k]->s[i], candidate->s[i]))
                continue;
            out->marks[i] = MARK_EXCUSED;
            out->excuse = FLIPPED;
            out->excused++;
            out->wrong--;
            s->rows = ++s->elements;
        }
        out->worst = out->marks[i] == MARK_WRONG ? i : out->worst;
    }
    out->worst_error = out->ratio = out->wrong ? out->ratio : 0;
    return OXP_OK;
}

oxp_status decisions_judge(judgement *out, thread_pool *pool, const oxp_tensor *candidate,
                           const expectation *expected, const decision_set *set,
                           const leap_list *leaps, bool last_resort)
{
    if (!leaps->count)
        return judge(out, pool, candidate, expected);
    leap_search s = {calloc(leaps->count, sizeof *s.leaps), .last_resort = last_resort};
    oxp_status status = s.leaps ? OXP_OK : error_memory();
    for (size_t k = 0; !status && k < leaps->count; k++)
        if (same_structure(leaps->items[k], candidate))
            status = numbers_of(&s.leaps[s.count++], leaps->items[k]);
    size_t numbers = count_numbers(expected->value);
    size_t rows = candidate->kind != KIND_TENSOR ? candidate->count
                  : candidate->rank              ? (size_t)candidate->dims[0]
                                                 : 1;
    s.width = MAX(count_numbers(candidate) / MAX(rows, 1), 1);
    for (size_t i = 0; expected->spread && i < numbers; i++)
        s.widest = fmax(s.widest, expected->spread[i]);
    bool labels = candidate->kind == KIND_TENSOR && candidate->type == DT_STRING;
    if (!status)
        status = labels ? judge(out, pool, candidate, expected)
                        : judge_among(out, pool, candidate, *expected, &s);
    if (!status && labels)
        status = judge_labels(out, candidate, leaps, &s);
    if (!status)
        count_flips(out, set, &s);
    for (size_t k = 0; k < s.count; k++)
        tensor_unref(s.leaps[k]);
    free(s.leaps);
    return status;
}
