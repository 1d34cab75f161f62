/* Growing takes the best pair first and never looks back, so twin branches can end up crossed.
 * Uncrossing one pair of nodes only moves the break along the branch. So from each broken edge
 * this follows the break for a while, and keeps the moves up to the best pairing that it met. */
#include "align/sketch.h"

enum {
    MOST_MOVES = 96, /* from one broken edge */
    MOST_LOSS = 72,  /* below the best so far, at which a trial ends */
    MOST_EDGES = 32, /* each way, of a node that may move */
    MOST_PASSES = 3,
    MOVES_PER_NODE = 8, /* in all; two unrelated graphs are broken everywhere */
    LEAST_BUDGET = 20000,
};

/* `a` was paired with `b`; these were their partners. */
typedef struct move {
    vertex *a, *b, *old_b, *old_a;
} move;

typedef struct trial {
    move moves[MOST_MOVES];
    size_t count, best_count;
    int gain, best_gain;
    size_t number, budget;
} trial;

static int worth(const vertex *a)
{
    const vertex *b = a->partner;
    int sum =
        1 + 3 * (a->kind == b->kind) + 3 * (a->attrs == b->attrs) + 3 * (a->sizes == b->sizes);
    sum += a->values != b->values ? 0 : a->has_weights ? 8 : 3;
    for (int way = 0; way < DIRECTIONS; way++) {
        for (size_t i = 0; i < a->edges[way].count; i++) {
            const edge *e = &a->edges[way].items[i];
            int join = e->to->partner ? vertices_joined(b, way, e->to->partner, e->ports) : 0;
            sum += join == JOINED_ALIKE ? 3 : join;
        }
    }
    return sum;
}

/* Each returns what the pairing gains by it, and does nothing for NULL. */
static int part(vertex *a)
{
    if (!a || !a->partner)
        return 0;
    int lost = worth(a);
    a->partner->partner = NULL;
    a->partner = NULL;
    return -lost;
}

static int unite(vertex *a, vertex *b)
{
    if (!a || !b)
        return 0;
    a->partner = b;
    b->partner = a;
    return worth(a);
}

static bool may_move(const trial *t, const vertex *v)
{
    return !v || (v->node && v->trial != t->number && v->edges[UP].count <= MOST_EDGES &&
                  v->edges[DOWN].count <= MOST_EDGES);
}

static void make_move(trial *t, vertex *a, vertex *b)
{
    move m = t->moves[t->count++] = (move){a, b, a->partner, b->partner};
    a->trial = b->trial = t->number;
    t->budget--;
    t->gain += part(a);
    t->gain += part(m.old_a);
    t->gain += unite(a, b);
    if (m.old_a && m.old_b && m.old_a->kind == m.old_b->kind)
        t->gain += unite(m.old_a, m.old_b);
    if (t->gain > t->best_gain) {
        t->best_gain = t->gain;
        t->best_count = t->count;
    }
}

static void undo_move(trial *t)
{
    move m = t->moves[--t->count];
    part(m.a);
    part(m.old_a);
    unite(m.a, m.old_b);
    unite(m.old_a, m.b);
}

static bool is_kept(const vertex *from, int way, const edge *e)
{
    return e->to->partner &&
           vertices_joined(from->partner, way, e->to->partner, e->ports) == JOINED_ALIKE;
}

/* The node of B that would make this edge of `a` whole, or NULL. */
static vertex *find_mender(const trial *t, const vertex *a, int way, const edge *broken)
{
    const vertex *b = a->partner, *wanted = broken->to;
    if (b->edges[way].count > MOST_EDGES || !may_move(t, wanted) || is_kept(a, way, broken))
        return NULL;
    vertex *best = NULL;
    int most = -1;
    for (size_t i = 0; i < b->edges[way].count; i++) {
        const edge *e = &b->edges[way].items[i];
        if (e->ports != broken->ports || e->to->kind != wanted->kind || !may_move(t, e->to) ||
            !may_move(t, e->to->partner) || is_kept(b, way, e))
            continue;
        int alike = (e->to->form == wanted->form) + (e->to->values == wanted->values) +
                    (e->to->views[way][VIEW_NEAR] == wanted->views[way][VIEW_NEAR]);
        if (alike > most) {
            most = alike;
            best = e->to;
        }
    }
    return best;
}

static bool goes_on(const trial *t)
{
    return t->count < MOST_MOVES && t->budget && t->gain + MOST_LOSS > t->best_gain;
}

static void mend_around(trial *t, const vertex *a)
{
    for (int way = 0; way < DIRECTIONS && a; way++) {
        for (size_t i = 0; i < a->edges[way].count && a->partner && goes_on(t); i++) {
            vertex *mender = find_mender(t, a, way, &a->edges[way].items[i]);
            if (mender)
                make_move(t, a->edges[way].items[i].to, mender);
        }
    }
}

static bool try_mending(trial *t, vertex *a, int way, const edge *broken)
{
    t->number++;
    a->trial = a->partner->trial = t->number;
    vertex *mender = find_mender(t, a, way, broken);
    if (!mender)
        return false;
    t->count = t->best_count = 0;
    t->gain = t->best_gain = 0;
    make_move(t, broken->to, mender);
    for (size_t next = 0; next < t->count; next++) {
        mend_around(t, t->moves[next].a);
        mend_around(t, t->moves[next].old_a);
    }
    while (t->count > t->best_count)
        undo_move(t);
    return t->count > 0;
}

void sketch_mend(sketch *a)
{
    trial t = {.budget = LEAST_BUDGET + MOVES_PER_NODE * a->count};
    bool improved = true;
    for (int pass = 0; pass < MOST_PASSES && improved; pass++) {
        improved = false;
        for (size_t i = 0; i <= a->count; i++) {
            vertex *v = i < a->count ? &a->vertices[i] : &a->sink;
            for (int way = 0; way < DIRECTIONS; way++)
                for (size_t k = 0; k < v->edges[way].count && v->partner && t.budget; k++)
                    improved |= try_mending(&t, v, way, &v->edges[way].items[k]);
        }
    }
}
