/* Layers are tried in blocks, and only a block that does damage is split. Against a model that is
 * otherwise in float, a few samples show a layer's damage, with no other noise to hide it. */
#include "fix/quantised/search.h"

#include <math.h>

enum {
    FIRST_BLOCK = 8
};

typedef struct layer_block {
    size_t first, count;
    double damage;
} layer_block;

typedef struct ranker {
    accuracy_search *search;
    bool *in_float;
    VEC(layer_block) blocks;
    size_t trials;
} ranker;

static oxp_status measure_block(ranker *r, layer_block *part)
{
    accuracy_search *s = r->search;
    OXP_TRY(monitor_tick(s->watcher, "ranking the layers", r->trials++, 0));
    for (size_t i = 0; i < s->layers.all.count; i++)
        r->in_float[i] = i < part->first || i >= part->first + part->count;
    accuracy found;
    OXP_TRY(search_measure(&found, NULL, s, r->in_float, &s->ranking_rows));
    part->damage = accuracy_damage(&found);
    return OXP_OK;
}

static oxp_status split_block(ranker *r, size_t at)
{
    layer_block whole = r->blocks.items[at], left = {whole.first, whole.count / 2};
    layer_block right = {left.first + left.count, whole.count - left.count};
    OXP_TRY(measure_block(r, &left));
    /* What is left of the whole is a fair measure only of the larger part. */
    right.damage = whole.damage - left.damage;
    if (right.damage < left.damage)
        OXP_TRY(measure_block(r, &right));
    r->blocks.items[at] = left;
    return VEC_PUSH(&r->search->memory, &r->blocks, right);
}

oxp_status rank_layers(double *damage, accuracy_search *s, double negligible_share)
{
    size_t count = s->layers.all.count;
    ranker r = {s};
    OXP_TRY(ARENA_NEW(&r.in_float, &s->memory, count));
    for (size_t first = 0; first < count; first += FIRST_BLOCK) {
        layer_block part = {first, MIN(FIRST_BLOCK, count - first)};
        OXP_TRY(measure_block(&r, &part));
        OXP_TRY(VEC_PUSH(&s->memory, &r.blocks, part));
    }
    for (;;) {
        size_t worst = SIZE_MAX;
        double total = 0, unsplit = 0;
        for (size_t i = 0; i < r.blocks.count; i++) {
            const layer_block *b = &r.blocks.items[i];
            total += b->damage;
            unsplit += b->count > 1 ? b->damage : 0;
            if (b->count > 1 && (worst == SIZE_MAX || b->damage > r.blocks.items[worst].damage))
                worst = i;
        }
        if (worst == SIZE_MAX || unsplit <= negligible_share * total)
            break;
        OXP_TRY(split_block(&r, worst));
    }
    for (const layer_block *b = r.blocks.items; b && b < r.blocks.items + r.blocks.count; b++)
        for (size_t i = 0; i < b->count; i++)
            damage[b->first + i] = b->damage / (double)b->count;
    return OXP_OK;
}
