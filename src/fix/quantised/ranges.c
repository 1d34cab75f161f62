#include "fix/quantised/ranges.h"

#include "check/limits/grid.h"
#include "edit/steps.h"
#include "fix/surgery.h"
#include "inputs/inputs.h"
#include "model/traits.h"
#include <math.h>
#include <string.h>

/* A bin holds the float32 numbers that share their exponent and their next four bits. */
enum {
    BIN_SHIFT = 19,
    FIRST_BIN = (127 - 24) << 4,
    BINS = 48 << 4,
    PIECE = 1024,
};

/* In squared error. A range that does less better than this is not worth a change. */
#define WORTHWHILE_GAIN 2

struct histogram {
    double sides[2][BINS]; /* of positive and negative numbers */
};

typedef struct real_range {
    double ends[2]; /* how far it reaches up, and down */
} real_range;

static double bin_top(size_t bin)
{
    uint32_t bits = (uint32_t)(bin + 1 + FIRST_BIN) << BIN_SHIFT;
    float top;
    memcpy(&top, &bits, sizeof top);
    return top;
}

static oxp_status count_values(void *context, const oxp_value *value, const oxp_tensor *t)
{
    histogram *h = pointer_get(&((range_study *)context)->count_of, value);
    double piece[PIECE];
    for (size_t at = 0; h && at < t->count; at += PIECE) {
        size_t count = MIN(PIECE, t->count - at);
        tensor_read_doubles(piece, t, at, count);
        for (size_t i = 0; i < count; i++) {
            float size = (float)fabs(piece[i]);
            uint32_t bits;
            memcpy(&bits, &size, sizeof bits);
            uint32_t bin = (bits >> BIN_SHIFT) - FIRST_BIN;
            if (bin < BINS)
                h->sides[piece[i] < 0][bin]++;
        }
    }
    return OXP_OK;
}

static quant_grid grid_of(const quant_layer *layer)
{
    const oxp_node *first = layer->quantisers.count ? layer->quantisers.items[0] : NULL;
    return first && !first->graph->parent ? grid_at(first, 1, DT_UINT8, &(frame){0})
                                          : (quant_grid){0};
}

/* With every layer in float, what a quantiser read is still made by the same node. */
static oxp_status want_input(range_study *study, const surgery *s, size_t at)
{
    const quant_layer *layer = study->layers->all.items[at];
    const oxp_value *input = node_input(layer->quantisers.items[0], 0);
    const oxp_node *producer = input->producer ? s->nodes[input->producer->id] : NULL;
    oxp_value *value = producer          ? node_output(producer, input->producer_slot)
                       : input->producer ? NULL
                                         : graph_find_value(s->e->model->graph, input->name);
    if (!value)
        return OXP_OK;
    if ((study->counts[at] = pointer_get(&study->count_of, value)))
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&study->counts[at], &study->memory, 1));
    OXP_TRY(pointer_put(&study->memory, &study->count_of, value, study->counts[at]));
    return VEC_PUSH(&study->memory, &study->wanted, value);
}

static oxp_status begin_study(range_study *study)
{
    size_t count = study->layers->all.count;
    bool *all;
    OXP_TRY(ARENA_NEW(&study->counts, &study->memory, count));
    OXP_TRY(ARENA_NEW(&all, &study->memory, count));
    memset(all, true, count);
    OXP_TRY(editor_new(&study->floated, study->layers->model));
    OXP_TRY(layers_to_float(study->floated, study->layers, all));
    surgery s;
    OXP_TRY(surgery_begin(&s, study->floated));
    for (size_t at = 0; at < count; at++) {
        quant_grid grid = grid_of(study->layers->all.items[at]);
        if (grid.step && dtype_is_integer(grid.type))
            OXP_TRY(want_input(study, &s, at));
    }
    return OXP_OK;
}

oxp_status ranges_observe(range_study *study, engine *runtime, const oxp_tensors *given)
{
    if (!study->floated)
        OXP_TRY(begin_study(study));
    if (!study->wanted.count)
        return OXP_OK;
    const oxp_model *model = study->floated->model;
    engine_request request = {window_of_graph(model->graph), study->wanted.items,
                              study->wanted.count, .best_effort = true};
    frame inputs = {0};
    oxp_status status =
        inputs_make(&inputs, NULL, model, &(input_options){given, .given_only = true}, 0);
    if (!status && !study->plan)
        status = engine_prepare(&study->plan, runtime, &request, &inputs);
    if (!status)
        status = engine_plan_run(study->plan, &inputs, (tensor_sink){count_values, study});
    frame_clear(&inputs);
    return status;
}

void ranges_free(range_study *study)
{
    if (study->plan)
        engine_plan_free(study->plan);
    editor_free(study->floated);
    arena_free(&study->memory);
    *study = (range_study){0};
}

typedef struct range_choice {
    const histogram *counts;
    double levels;
    double bounds[2]; /* that an activation sets, up and down */
} range_choice;

static double squared_error(const range_choice *c, real_range r)
{
    double step = (r.ends[0] + r.ends[1]) / c->levels, sum = 0;
    for (int side = 0; side < 2; side++) {
        for (size_t bin = 1; bin < BINS; bin++) {
            if (!c->counts->sides[side][bin])
                continue;
            double x = fmin((bin_top(bin - 1) + bin_top(bin)) / 2, c->bounds[side]);
            double cut = fmax(x - r.ends[side], 0);
            sum += c->counts->sides[side][bin] * (cut * cut + fmin(step * step / 12, x * x));
        }
    }
    return sum;
}

static real_range observed_range(const range_choice *c, bool symmetric)
{
    real_range r = {0};
    for (int side = 0; side < 2; side++)
        for (size_t bin = 0; bin < BINS; bin++)
            if (c->counts->sides[side][bin])
                r.ends[side] = fmin(bin_top(bin), c->bounds[side]);
    if (symmetric)
        r.ends[0] = r.ends[1] = fmax(r.ends[0], r.ends[1]);
    return r;
}

/* Draws in each end for as long as that lowers the error. */
static real_range tightened(const range_choice *c, real_range r, bool symmetric)
{
    static const double shrink = 0.9;
    double error = squared_error(c, r);
    for (bool moved = true; moved;) {
        moved = false;
        for (int side = 0; side < (symmetric ? 1 : 2); side++) {
            real_range next = r;
            next.ends[side] *= shrink;
            next.ends[1] = symmetric ? next.ends[0] : next.ends[1];
            double less = squared_error(c, next);
            moved |= less < error;
            r = less < error ? next : r;
            error = fmin(error, less);
        }
    }
    return r;
}

/* No step if the present one is good enough. */
static quant_grid better_grid(const quant_layer *layer, const histogram *counts, bool only_wider)
{
    quant_grid grid = grid_of(layer);
    double least = (double)dtype_min(grid.type), most = (double)dtype_max(grid.type);
    range_choice c = {counts, most - least, {fmax(layer->high, 0), fmax(-layer->low, 0)}};
    bool symmetric = least < 0 && grid.zero == 0;
    real_range now = {{(most - grid.zero) * grid.step, (grid.zero - least) * grid.step}};
    real_range best = observed_range(&c, symmetric);
    for (int side = 0; only_wider && side < 2; side++)
        best.ends[side] = fmax(best.ends[side], now.ends[side]);
    best = only_wider ? best : tightened(&c, best, symmetric);
    double step = (best.ends[0] + best.ends[1]) / c.levels;
    if (!(step > 0) || !(WORTHWHILE_GAIN * squared_error(&c, best) < squared_error(&c, now)))
        return (quant_grid){0};
    return (quant_grid){step, symmetric ? 0 : least + round(best.ends[1] / step), grid.type};
}

typedef struct regrid {
    surgery *surgery;
    oxp_value *scale, *zero;
    double ratio; /* of the new step to the old */
} regrid;

/* A fused product takes its bias to be in units of the two scales' product. */
static oxp_status rescale_bias(const regrid *r, oxp_node *undoer)
{
    const oxp_tensor *codes = value_constant(node_input(undoer, 0));
    const oxp_tensor *scale = value_constant(node_input(undoer, 1));
    if (!codes || !scale || codes->type != DT_INT32)
        return OXP_OK;
    composer c = surgery_composer(r->surgery, undoer);
    oxp_tensor *t;
    oxp_value *new_codes = compose_blank(&t, &c, DT_INT32, codes->rank, codes->dims);
    for (size_t i = 0; new_codes && i < t->count; i++)
        t->i[i] =
            (int64_t)fmax(fmin(round(tensor_double_at(codes, i) / r->ratio), INT32_MAX), INT32_MIN);
    oxp_value *new_scale = compose_blank(&t, &c, scale->type, scale->rank, scale->dims);
    for (size_t i = 0; new_scale && i < t->count; i++)
        t->f[i] = dtype_round(t->type, tensor_double_at(scale, i) * r->ratio);
    OXP_TRY(c.status);
    OXP_TRY(editor_connect(c.e, undoer, 0, new_codes));
    return editor_connect(c.e, undoer, 1, new_scale);
}

static oxp_status set_grid(void *context, oxp_node *original)
{
    const regrid *r = context;
    oxp_node *node = surgery_node(r->surgery, original);
    OXP_TRY(edit_set_input(r->surgery->e, node, 1, r->scale->name));
    OXP_TRY(edit_set_input(r->surgery->e, node, 2, r->zero->name));
    const oxp_value *reals = node_output(original, 0);
    for (size_t i = 0; reals && i < reals->uses.count; i++) {
        const oxp_node *reader = reals->uses.items[i].node;
        const oxp_value *bias =
            node_among(reader, "Conv ConvTranspose Gemm") ? node_input(reader, 2) : NULL;
        if (bias && node_has_trait(bias->producer, TRAIT_DEQUANTISES))
            OXP_TRY(rescale_bias(r, surgery_node(r->surgery, bias->producer)));
    }
    return OXP_OK;
}

static oxp_status change_grid(surgery *s, const quant_layer *layer, quant_grid grid)
{
    const oxp_node *first = layer->quantisers.items[0];
    dtype real = value_constant(node_input(first, 1))->type;
    composer c = surgery_composer(s, surgery_node(s, first));
    regrid r = {s, compose_number(&c, real, grid.step), compose_number(&c, grid.type, grid.zero),
                dtype_round(real, grid.step) / grid_of(layer).step};
    OXP_TRY(c.status);
    for (size_t i = 0; i < layer->quantisers.count; i++) {
        OXP_TRY(set_grid(&r, layer->quantisers.items[i]));
        OXP_TRY(each_dequantiser(NULL, node_output(layer->quantisers.items[i], 0), set_grid, &r));
    }
    return OXP_OK;
}

oxp_status ranges_mend(node_list *changed, arena *memory, oxp_editor *e, const range_study *study,
                       bool only_wider)
{
    surgery s;
    OXP_TRY(surgery_begin(&s, e));
    for (size_t at = 0; at < study->layers->all.count; at++) {
        const quant_layer *layer = study->layers->all.items[at];
        quant_grid grid =
            study->counts[at] ? better_grid(layer, study->counts[at], only_wider) : (quant_grid){0};
        if (!grid.step)
            continue;
        OXP_TRY(change_grid(&s, layer, grid));
        OXP_TRY(VEC_PUSH(memory, changed, layer->quantisers.items[0]));
    }
    return surgery_end(&s);
}
