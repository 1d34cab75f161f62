#include "check/precision/inexact.h"

#include "base/random.h"
#include "check/limits/similarity.h"
#include "check/precision/restore.h"
#include "check/sharpness.h"
#include "tensor/stats.h"
#include <math.h>

enum {
    PIECE = 512,
    DRAWS = 3,
    FEW = 8,
};
/* A 16-bit weight moves a result by a few roundoffs, an 8-bit one by a few hundredths and a 4-bit
 * one by a tenth; two unrelated tensors have a gap of 0.6. */
#define FINE_GAP 0.03
#define COARSE_GAP 0.3
/* The real rounding is one more draw like ours. Its rms varies little, and its largest error more.
 */
#define RMS_FACTOR 2.0
#define LARGEST_FACTOR 3.0

static bool is_fine(const rounded_weight *w)
{
    return dtype_bits(w->coding.type) >= 16;
}

static bool is_inexact(const rounded_weight *w, bool probing)
{
    return w && !w->is_original &&
           (w->state == WEIGHT_ORPHAN || (probing && w->state == WEIGHT_RESCALED));
}

double inexact_gap(const inexact_models *m)
{
    double gap = m->tuned ? COARSE_GAP : 0;
    for (size_t side = 0; side < COUNT_OF(m->sides); side++) {
        const unrounded_model *u = m->sides[side];
        gap = u && u->still_rounds.count ? COARSE_GAP : gap;
        for (size_t i = 0; u && i < u->weights.count; i++)
            if (is_inexact(u->weights.items[i], true))
                gap = fmax(gap, is_fine(u->weights.items[i]) ? FINE_GAP : COARSE_GAP);
    }
    return gap;
}

static rounded_weight *weight_of(const inexact_models *m, const oxp_value *value)
{
    for (size_t side = 0; value && side < COUNT_OF(m->sides); side++)
        if (m->sides[side] && value->graph->model == m->sides[side]->model)
            return pointer_get(&m->sides[side]->weight_of, value);
    return NULL;
}

/* Such as 1, 0.5 or -10000: it was that before the rounding too. */
static bool is_round_number(double value)
{
    return fabs(4 * value - rint(4 * value)) <= 4 * dtype_roundoff(DT_FLOAT32) * fabs(value);
}

oxp_status weight_dither(frame *to, const rounded_weight *w, rng *random)
{
    oxp_tensor *moved;
    OXP_TRY(tensor_convert(&moved, w->values, DT_FLOAT64));
    for (size_t first = 0; first < moved->count; first += PIECE) {
        coded_element at[PIECE];
        size_t count = MIN(moved->count - first, PIECE);
        coding_read(at, &w->coding, moved->f + first, first, count);
        for (size_t i = 0; i < count; i++)
            if (moved->count > FEW || !is_round_number(moved->f[first + i]))
                moved->f[first + i] +=
                    at[i].step * (moved->count == 1 ? 0.5 : rng_uniform(random) - 0.5);
    }
    oxp_tensor *narrow;
    oxp_status status = tensor_convert(&narrow, moved, DT_FLOAT32);
    tensor_unref(moved);
    OXP_TRY(status);
    status = frame_put(to, w->value, narrow);
    tensor_unref(narrow);
    return status;
}

typedef VEC(const rounded_weight *) weight_list;

static oxp_status measure_dither(tensor_distance *most, const envelope *e, oxp_value *value,
                                 const weight_list *weights)
{
    const oxp_tensor *own = envelope_find(e, value)->right;
    rng random = {0};
    oxp_status status = OXP_OK;
    for (size_t draw = 0; !status && draw < DRAWS; draw++) {
        frame moved = {.outer = e->scope};
        for (size_t i = 0; !status && i < weights->count; i++)
            status = weight_dither(&moved, weights->items[i], &random);
        if (!status)
            status = referee_simulate_all(&moved, e->referee, &e->window);
        tensor_distance by =
            status ? (tensor_distance){0} : tensor_distance_between(frame_get(&moved, value), own);
        most->max_abs = fmax(most->max_abs, by.max_abs);
        most->relative_rms = fmax(most->relative_rms, by.relative_rms);
        frame_clear(&moved);
    }
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status allow_weights(bool *out, const inexact_models *m, const envelope *e,
                                oxp_value *value, const oxp_tensor *other, const oxp_node *ours,
                                const weight_list *weights)
{
    tensor_distance most = {0},
                    seen = tensor_distance_between(other, envelope_find(e, value)->right);
    OXP_TRY(measure_dither(&most, e, value, weights));
    *out = isfinite(most.max_abs) && seen.relative_rms <= RMS_FACTOR * most.relative_rms &&
           seen.max_abs <= LARGEST_FACTOR * most.max_abs;
    if (*out && node_output(ours, 0))
        sharpness_limit(m->c, node_output(ours, 0), RMS_FACTOR * most.relative_rms);
    for (size_t i = 0; *out && i < weights->count; i++)
        if (!is_fine(weights->items[i]))
            return coverage_unchecked(
                m->c->found, ours,
                "no original of \"%.*s\" was found, so only a fault larger than its rounding would "
                "show; `onnxprobe eval` measures the accuracy",
                STR_ARG(weights->items[i]->name));
    return OXP_OK;
}

oxp_status inexact_allows(bool *out, const inexact_models *m, const envelope *e, oxp_value *value,
                          const oxp_tensor *other, const oxp_node *ours, bool probing)
{
    const oxp_tensor *own = envelope_find(e, value)->right;
    const oxp_node *rounds = NULL;
    *out = false;
    if (!ours || !tensor_holds_numbers(own) || !same_structure(own, other))
        return OXP_OK;
    for (size_t n = 0; n < e->window.count; n++)
        for (size_t side = 0; side < COUNT_OF(m->sides); side++)
            rounds =
                m->sides[side] && pointer_get(&m->sides[side]->still_rounds, e->window.nodes[n])
                    ? e->window.nodes[n]
                    : rounds;
    if ((rounds || m->tuned) && (probing || estimate_relative_rms(other, own) < COARSE_GAP)) {
        *out = true;
        return rounds ? coverage_unchecked(m->c->found, ours,
                                           "the rounding of %.*s cannot be taken out, so only a "
                                           "gross fault would show",
                                           STR_ARG(rounds->op_type))
                      : OXP_OK;
    }
    arena memory = {0};
    value_list inputs = {0};
    weight_list weights = {0};
    oxp_status status = window_inputs(&inputs, &memory, &e->window);
    for (size_t i = 0; !status && i < inputs.count; i++)
        if (is_inexact(weight_of(m, inputs.items[i]), probing))
            status = VEC_PUSH(&memory, &weights, weight_of(m, inputs.items[i]));
    if (!status && weights.count)
        status = allow_weights(out, m, e, value, other, ours, &weights);
    arena_free(&memory);
    return status;
}

oxp_status inexact_rounds_to(bool *out, const inexact_models *m, const oxp_value *ours,
                             const oxp_tensor *own, const oxp_value *theirs,
                             const oxp_tensor *other)
{
    rounded_weight *a = weight_of(m, ours), *b = weight_of(m, theirs);
    /* Training moves every parameter, so only the graph is left to compare. */
    *out = m->tuned && own->count > 1 && dtype_is_float(own->type);
    if (!*out && a)
        OXP_TRY(weight_adopt(out, a, other, b));
    return !*out && b && !a ? weight_adopt(out, b, own, NULL) : OXP_OK;
}

oxp_status inexact_remark(const inexact_models *m, finding *f)
{
    const window *nodes = f->shown ? &f->shown->window : &(window){0};
    for (size_t n = 0; n < nodes->count; n++) {
        for (size_t i = 0; i < nodes->nodes[n]->inputs.count; i++) {
            const rounded_weight *w = weight_of(m, nodes->nodes[n]->inputs.items[i]);
            OXP_TRY(w && w->remark ? checker_append(m->c, f, "%s", w->remark) : OXP_OK);
        }
    }
    return OXP_OK;
}
