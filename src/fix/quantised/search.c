#include "fix/quantised/search.h"

#include "base/random.h"
#include "check/runtime/footprint.h"
#include "model/save.h"
#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_SAMPLES = 4,
    FEWEST_RANKING_SAMPLES = 8,
    MOST_RANKING_SAMPLES = 64,
    RANKING_PART = 8, /* of the search's samples */
    MOST_PRUNED = 16,
};

/* In products. A quantiser before no product still keeps a runtime's integer kernels apart. */
#define QUANTISER_COST 0.25
/* In products, for a weight of average size. */
#define SIZE_COST 0.25

double accuracy_damage(const accuracy *a)
{
    double error = fmin(a->error, 1); /* also for a NaN */
    return a->harm * a->harm + error * error;
}

static int by_row(const void *a, const void *b)
{
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static oxp_status sorted_rows(row_list *out, accuracy_search *s, const size_t *rows, size_t count)
{
    *out = (row_list){arena_copy(&s->memory, rows, count * sizeof *rows), count, count};
    if (!out->items)
        return error_memory();
    qsort(out->items, count, sizeof *rows, by_row);
    return OXP_OK;
}

/* At random, since a data set may be in the order of its classes, or take them in turn. */
static oxp_status split_samples(size_t **shuffled, accuracy_search *s)
{
    size_t count = s->job->data.samples.count, half = (count + 1) / 2;
    if (count < FEWEST_SAMPLES)
        return error_new(OXP_E_ARGUMENT,
                         "--data has %zu samples; searching on half of them, and reporting on the "
                         "rest, takes at least %d",
                         count, FEWEST_SAMPLES);
    OXP_TRY(ARENA_NEW(shuffled, &s->memory, count));
    size_t *rows = *shuffled;
    for (size_t i = 0; i < count; i++) {
        size_t other = rng_mix(rng_mix(s->job->options.engine.seed) + i) % (i + 1);
        rows[i] = rows[other];
        rows[other] = i;
    }
    OXP_TRY(sorted_rows(&s->search_rows, s, rows, half));
    return sorted_rows(&s->held_rows, s, rows + half, count - half);
}

/* Up to half of them are samples that the model gets wrong, which show most of what matters. */
static oxp_status choose_ranking_samples(accuracy_search *s, const size_t *shuffled,
                                         const accuracy *first)
{
    size_t all = s->search_rows.count;
    size_t wanted =
        MIN(MIN(MAX(all / RANKING_PART, FEWEST_RANKING_SAMPLES), MOST_RANKING_SAMPLES), all);
    row_list rows = {0};
    bool *flipped;
    OXP_TRY(ARENA_NEW(&flipped, &s->memory, s->job->data.samples.count));
    for (size_t i = 0; i < first->flipped.count; i++)
        flipped[first->flipped.items[i]] = true;
    for (size_t i = 0; i < all; i++) {
        flipped[shuffled[i]] &= rows.count < wanted / 2;
        if (flipped[shuffled[i]])
            OXP_TRY(VEC_PUSH(&s->memory, &rows, shuffled[i]));
    }
    for (size_t i = 0; rows.count < wanted; i++)
        if (!flipped[shuffled[i]])
            OXP_TRY(VEC_PUSH(&s->memory, &rows, shuffled[i]));
    return sorted_rows(&s->ranking_rows, s, rows.items, rows.count);
}

static oxp_status keep_model(accuracy_search *s, const oxp_editor *e)
{
    OXP_TRY(VEC_PUSH(&s->memory, &s->models, NULL));
    return model_copy(&s->models.items[s->models.count - 1], e->model, e->model->path);
}

static oxp_status find_layers(accuracy_search *s, const oxp_model *model)
{
    layers_free(&s->layers);
    s->layers = (quant_layers){model, s->job->options.against, s->sim};
    return layers_find(&s->layers);
}

oxp_status search_adopt(accuracy_search *s, const oxp_editor *e)
{
    OXP_TRY(keep_model(s, e));
    return find_layers(s, s->models.items[s->models.count - 1]);
}

static oxp_status unfold_model(accuracy_search *s)
{
    oxp_editor *e;
    size_t count = 0;
    OXP_TRY(editor_new(&e, s->model));
    oxp_status status = unfold_qlinear(&count, e);
    if (!status)
        status = count ? search_adopt(s, e) : find_layers(s, s->model);
    editor_free(e);
    if (status || !count)
        return status;
    return changes_add_unfolding(&s->changes, count);
}

oxp_status search_measure(accuracy *out, size_t *bytes, accuracy_search *s, const bool *chosen,
                          const row_list *rows)
{
    oxp_editor *e;
    OXP_TRY(editor_new(&e, s->layers.model));
    oxp_status status = layers_to_float(e, &s->layers, chosen);
    if (!status)
        status = accuracy_measure(out, s, e->model, rows);
    if (!status && bytes)
        *bytes = graph_weight_bytes(e->model->graph);
    editor_free(e);
    return status;
}

typedef struct ranked_layer {
    size_t index;
    double damage, cost;
} ranked_layer;

typedef struct chooser {
    accuracy_search *search;
    ranked_layer *order;
    size_t count;
    bool *chosen; /* by layer */
    size_t point; /* on the curve, of the last choice that passed */
} chooser;

static size_t weight_elements(const quant_layer *layer)
{
    size_t sum = 0;
    for (size_t i = 0; i < layer->weights.count; i++)
        sum += layer->weights.items[i]->original ? layer->weights.items[i]->original->count : 0;
    return sum;
}

static int by_worth(const void *a, const void *b)
{
    const ranked_layer *x = a, *y = b;
    double ours = x->damage / x->cost, theirs = y->damage / y->cost;
    return ours != theirs ? (ours < theirs) - (ours > theirs) : by_row(&x->index, &y->index);
}

static oxp_status order_layers(chooser *c, const accuracy *present)
{
    accuracy_search *s = c->search;
    double *damage, elements = 1;
    OXP_TRY(ARENA_NEW(&damage, &s->memory, c->count));
    OXP_TRY(ARENA_NEW(&c->order, &s->memory, c->count));
    /* The layers that do this share of the damage can all stay, whatever their order. */
    double allowed = s->job->options.max_drop / fmax(present->loss, s->job->options.max_drop);
    OXP_TRY(rank_layers(damage, s, allowed * allowed / 2));
    for (size_t i = 0; i < c->count; i++)
        elements += (double)weight_elements(s->layers.all.items[i]);
    for (size_t i = 0; i < c->count; i++) {
        const quant_layer *layer = s->layers.all.items[i];
        double size = (double)weight_elements(layer) / elements * (double)s->layers.products;
        c->order[i] = (ranked_layer){
            i, damage[i], QUANTISER_COST + (double)layer->products.count + SIZE_COST * size};
    }
    if (c->count)
        qsort(c->order, c->count, sizeof *c->order, by_worth);
    return OXP_OK;
}

static oxp_status list_products(node_list *out, accuracy_search *s, const bool *chosen)
{
    pointer_map listed = {0};
    for (size_t i = 0; i < s->layers.all.count; i++) {
        const node_list *products = &s->layers.all.items[i]->products;
        for (size_t k = 0; chosen[i] && k < products->count; k++) {
            if (!pointer_get(&listed, products->items[k]))
                OXP_TRY(VEC_PUSH(&s->memory, out, products->items[k]));
            OXP_TRY(pointer_put(&s->memory, &listed, products->items[k], products->items[k]));
        }
    }
    return OXP_OK;
}

static oxp_status try_choice(bool *passes, chooser *c)
{
    accuracy_search *s = c->search;
    curve_point point = {0};
    node_list products = {0};
    OXP_TRY(monitor_tick(s->watcher, "returning layers to float", s->curve.count, 0));
    OXP_TRY(search_measure(&point.found, &point.bytes, s, c->chosen, &s->search_rows));
    OXP_TRY(list_products(&products, s, c->chosen));
    for (size_t i = 0; i < c->count; i++)
        point.layers += c->chosen[i];
    size_t low = s->layers.products - s->layers.float_products;
    point.low_products = low - MIN(products.count, low);
    OXP_TRY(VEC_PUSH(&s->memory, &s->curve, point));
    *passes = point.found.passes;
    accuracy rest = s->held_out;
    if (*passes && s->saw_held_out) {
        OXP_TRY(search_measure(&rest, NULL, s, c->chosen, &s->held_rows));
        *passes = rest.passes;
    }
    c->point = *passes ? s->curve.count - 1 : c->point;
    s->held_out = *passes ? rest : s->held_out;
    return OXP_OK;
}

static void choose_first(const chooser *c, size_t count)
{
    for (size_t i = 0; i < c->count; i++)
        c->chosen[c->order[i].index] = i < count;
}

/* The fewest of the order that pass, given that *count fail. SIZE_MAX if all of them fail. */
static oxp_status find_fewest(size_t *count, chooser *c)
{
    size_t low = *count, high = SIZE_MAX;
    for (size_t step = 1; high == SIZE_MAX ? low < c->count : high - low > 1; step *= 2) {
        size_t next = high == SIZE_MAX ? MIN(low + step, c->count) : low + (high - low) / 2;
        bool passes;
        choose_first(c, next);
        OXP_TRY(try_choice(&passes, c));
        *(passes ? &high : &low) = next;
    }
    choose_first(c, *count = high);
    return OXP_OK;
}

/* The ranking is rough, so some of the chosen may not be needed. The last one is. */
static oxp_status prune(chooser *c, size_t count)
{
    size_t tried = 0;
    for (size_t i = count - 1; i-- > 1 && tried < MOST_PRUNED;) {
        if (!c->search->layers.all.items[c->order[i].index]->products.count)
            continue;
        bool passes;
        c->chosen[c->order[i].index] = false;
        OXP_TRY(try_choice(&passes, c));
        c->chosen[c->order[i].index] = !passes;
        tried++;
    }
    return OXP_OK;
}

static oxp_status choose(bool *found, chooser *c)
{
    accuracy_search *s = c->search;
    size_t count = 0;
    bool passes = s->curve.items[0].found.passes;
    if (s->models.count)
        OXP_TRY(try_choice(&passes, c));
    accuracy present = s->curve.items[s->curve.count - 1].found;
    for (;;) {
        if (!passes) {
            OXP_TRY(c->order ? OXP_OK : order_layers(c, &present));
            OXP_TRY(find_fewest(&count, c));
            if (count == SIZE_MAX)
                return OXP_OK;
            OXP_TRY(prune(c, count));
        }
        if (!s->saw_held_out)
            OXP_TRY(search_measure(&s->held_out, NULL, s, c->chosen, &s->held_rows));
        if ((*found = s->held_out.passes))
            return OXP_OK;
        s->saw_held_out = true;
        present = count ? present : s->held_out;
        count -= count > 0; /* as it was before pruning, it has not been tried on the rest */
        passes = false;
    }
}

static oxp_status record_choice(chooser *c)
{
    accuracy_search *s = c->search;
    for (size_t i = 0; c->order && i < c->count; i++) {
        const quant_layer *layer = s->layers.all.items[c->order[i].index];
        if (c->chosen[c->order[i].index])
            OXP_TRY(changes_add_layer(&s->changes, layer));
    }
    s->curve.items[c->point].chosen = true;
    s->searched = s->curve.items[c->point].found;
    oxp_editor *e;
    OXP_TRY(editor_new(&e, s->layers.model));
    oxp_status status = layers_to_float(e, &s->layers, c->chosen);
    if (!status)
        status = keep_model(s, e);
    editor_free(e);
    s->result = status ? NULL : s->models.items[s->models.count - 1];
    return status;
}

/* One half may fail by chance where the whole, which `eval` would judge, passes. */
static oxp_status passes_as_given(bool *out, accuracy_search *s, const size_t *shuffled)
{
    OXP_TRY(accuracy_measure(&s->held_out, s, s->model, &s->held_rows));
    *out = s->before.passes && s->held_out.passes;
    if (s->before.passes == s->held_out.passes)
        return OXP_OK;
    row_list rows;
    accuracy whole;
    OXP_TRY(sorted_rows(&rows, s, shuffled, s->job->data.samples.count));
    OXP_TRY(accuracy_measure(&whole, s, s->model, &rows));
    if ((*out = whole.passes)) {
        s->before = whole;
        s->held_out = (accuracy){0};
    }
    return OXP_OK;
}

oxp_status search_accuracy(accuracy_search *s)
{
    const oxp_model *model = s->model;
    size_t *shuffled;
    OXP_TRY(split_samples(&shuffled, s));
    OXP_TRY(monitor_tick(s->watcher, "evaluating", 0, 0));
    OXP_TRY(accuracy_measure(&s->before, s, model, &s->search_rows));
    bool is_fine;
    OXP_TRY(passes_as_given(&is_fine, s, shuffled));
    OXP_TRY(is_fine ? find_layers(s, model) : unfold_model(s));
    s->products = s->layers.products;
    s->searched = s->before;
    OXP_TRY(VEC_PUSH(&s->memory, &s->curve,
                     (curve_point){0, s->products - s->layers.float_products,
                                   graph_weight_bytes(model->graph), s->before, true, is_fine}));
    if (is_fine) {
        s->result = model;
        return OXP_OK;
    }
    s->held_out = (accuracy){0};
    OXP_TRY(choose_ranking_samples(s, shuffled, &s->before));
    OXP_TRY(search_mend(s));
    chooser c = {s, .count = s->layers.all.count};
    bool found = false;
    OXP_TRY(ARENA_NEW(&c.chosen, &s->memory, c.count));
    OXP_TRY(choose(&found, &c));
    s->searched = s->curve.items[s->curve.count - 1].found;
    return found ? record_choice(&c) : OXP_OK;
}

void search_free(accuracy_search *s)
{
    layers_free(&s->layers);
    for (size_t i = 0; i < s->models.count; i++)
        model_free(s->models.items[i]);
    changes_free(&s->changes);
    arena_free(&s->memory);
}
