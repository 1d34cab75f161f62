/* The pairing grows from the graphs' ends and from nodes that are unmistakable. Each new pair
 * proposes pairs among its neighbours, also across a few nodes that only one side has, and the
 * proposal with the most evidence is always taken first. Every search is bounded. */
#include "align/content.h"
#include "align/sketch.h"
#include <stdlib.h>

enum {
    EDGES_WEIGHED = 12,
    REACH = 12, /* nodes on each side that are tried across a gap */
    LONG_REACH = 32,
    STEP_COST = 2, /* for each node that a proposal skips */
    LEAST_EVIDENCE = -2,
    NO_EVIDENCE = -1000,
    TIE_BREAKS = 4,
};

typedef struct proposal {
    vertex *a, *b;
    int rank;  /* when it was made */
    int prior; /* for or against it, from how it was found */
} proposal;

typedef struct keyed {
    uint64_t key;
    size_t position;
    vertex *vertex;
} keyed;

typedef struct grower {
    sketch *sketches[SIDES];
    arena *memory;
    const monitor *watcher;
    VEC(proposal) heap;
    VEC(keyed) lists[SIDES];
    size_t paired;
} grower;

typedef struct wiring {
    int same;     /* edges that lead to partners, through the same ports */
    int loose;    /* through other ports */
    bool crossed; /* both have paired neighbours, and none in common */
} wiring;

int vertices_joined(const vertex *v, int way, const vertex *to, uint64_t ports)
{
    if (v->edges[way].count > to->edges[!way].count) {
        const vertex *busier = v;
        v = to;
        to = busier;
        way = !way;
    }
    int best = NOT_JOINED;
    for (size_t i = 0; i < MIN(v->edges[way].count, (size_t)LONG_REACH); i++)
        if (v->edges[way].items[i].to == to)
            best =
                MAX(best, v->edges[way].items[i].ports == ports ? JOINED_ALIKE : JOINED_OTHERWISE);
    return best;
}

static bool has_only_paired(const vertex *v, int way)
{
    for (size_t i = 0; i < MIN(v->edges[way].count, (size_t)EDGES_WEIGHED); i++)
        if (!v->edges[way].items[i].to->partner)
            return false;
    return v->edges[way].count > 0;
}

static wiring compare_wiring(const vertex *a, const vertex *b, int way)
{
    wiring w = {0};
    for (size_t i = 0; i < MIN(a->edges[way].count, (size_t)EDGES_WEIGHED); i++) {
        const edge *e = &a->edges[way].items[i];
        int join = e->to->partner ? vertices_joined(b, way, e->to->partner, e->ports) : NOT_JOINED;
        w.same += join == JOINED_ALIKE;
        w.loose += join == JOINED_OTHERWISE;
    }
    w.crossed = !w.same && !w.loose && has_only_paired(a, way) && has_only_paired(b, way);
    return w;
}

static int evidence(const vertex *a, const vertex *b)
{
    static const int view_worth[VIEWS] = {1, 2, 2, 2, 1, 1};
    bool same_weights = a->is_distinct && b->is_distinct && a->values == b->values;
    int sum = 2 + 2 * (a->attrs == b->attrs) + 2 * (a->sizes == b->sizes);
    sum += same_weights ? 8 : a->values && a->values == b->values ? 2 : 0;
    bool supported = same_weights, crossed = false;
    for (int way = 0; way < DIRECTIONS; way++) {
        for (int view = 0; view < VIEWS; view++)
            sum += a->views[way][view] == b->views[way][view] ? view_worth[view] : 0;
        wiring w = compare_wiring(a, b, way);
        sum += w.same ? 3 + MIN(w.same, 3) : w.loose ? 2 : w.crossed ? -4 : 0;
        supported |= w.same || w.loose;
        crossed |= w.crossed;
    }
    return crossed && !supported ? NO_EVIDENCE : sum;
}

static int rank_of(const vertex *a, const vertex *b, int prior)
{
    int sum = evidence(a, b) + prior;
    if (sum < LEAST_EVIDENCE)
        return NO_EVIDENCE;
    bool namesakes = nodes_are_namesakes(a->node, b->node);
    return sum * TIE_BREAKS + 2 * namesakes + (a->node->order == b->node->order);
}

static oxp_status push(grower *g, proposal p)
{
    if (p.rank == NO_EVIDENCE)
        return OXP_OK;
    OXP_TRY(VEC_PUSH(g->memory, &g->heap, p));
    proposal *heap = g->heap.items;
    size_t at = g->heap.count - 1;
    for (; at && heap[(at - 1) / 2].rank < p.rank; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = p;
    return OXP_OK;
}

static proposal pop(grower *g)
{
    proposal *heap = g->heap.items;
    size_t count = --g->heap.count, at = 0;
    proposal top = heap[0], last = heap[count];
    for (size_t child = 1; child < count; at = child, child = 2 * child + 1) {
        child += child + 1 < count && heap[child + 1].rank > heap[child].rank;
        if (heap[child].rank <= last.rank)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

typedef enum key_kind {
    KEY_EXACT,    /* all that it depends on and all that depends on it */
    KEY_SHAPED,   /* the same but for the weights' values */
    KEY_PLACED,   /* its values and the operators beside it */
    KEY_NEAR,     /* the forms around it */
    KEY_WEIGHTS,  /* its weights alone */
    KEY_LAYERS,   /* the layers around it */
    KEY_RESULT,   /* all that it depends on, whoever reads it */
    KEY_OPERATOR, /* only good among the neighbours of a pair */
    KEY_KINDS
} key_kind;

static uint64_t key_of(const vertex *v, key_kind kind)
{
    static const int views[] = {VIEW_EXACT, VIEW_FAR, VIEW_ADJACENT, VIEW_NEAR, 0, VIEW_TWO_LAYERS};
    if (kind == KEY_RESULT)
        return hash_mix(v->form + v->values, v->views[UP][VIEW_EXACT]);
    if (kind == KEY_OPERATOR || kind == KEY_WEIGHTS)
        return hash_mix(v->kind, kind == KEY_WEIGHTS ? v->values : 0);
    uint64_t own = v->form + (kind == KEY_EXACT || kind == KEY_PLACED ? v->values : 0);
    return hash_mix(hash_mix(own, v->views[UP][views[kind]]), v->views[DOWN][views[kind]]);
}

static int by_key(const void *left, const void *right)
{
    const keyed *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static oxp_status list_vertex(grower *g, int side, vertex *v, key_kind kind)
{
    bool needs_weights = kind == KEY_PLACED || kind == KEY_WEIGHTS || kind == KEY_LAYERS;
    if (v->partner || (needs_weights && !v->has_weights))
        return OXP_OK;
    return VEC_PUSH(g->memory, &g->lists[side], (keyed){key_of(v, kind), v->node->order, v});
}

static size_t run_length(const grower *g, int side, size_t start, uint64_t key)
{
    size_t end = start;
    while (end < g->lists[side].count && g->lists[side].items[end].key == key)
        end++;
    return end - start;
}

/* Proposes the listed vertices that share a key, in their order, and empties the lists. */
static oxp_status propose_listed(grower *g, bool only_unique)
{
    size_t counts[SIDES] = {g->lists[SIDE_A].count, g->lists[SIDE_B].count};
    for (int side = 0; side < SIDES && counts[side]; side++)
        qsort(g->lists[side].items, counts[side], sizeof(keyed), by_key);
    for (size_t i = 0, j = 0; i < counts[SIDE_A] && j < counts[SIDE_B];) {
        const keyed *a = &g->lists[SIDE_A].items[i], *b = &g->lists[SIDE_B].items[j];
        uint64_t key = MIN(a->key, b->key);
        size_t in_a = run_length(g, SIDE_A, i, key), in_b = run_length(g, SIDE_B, j, key);
        size_t shared = only_unique && MAX(in_a, in_b) > 1 ? 0 : MIN(in_a, in_b);
        for (size_t k = 0; k < shared; k++)
            if (a[k].vertex->kind == b[k].vertex->kind)
                OXP_TRY(push(g, (proposal){a[k].vertex, b[k].vertex,
                                           rank_of(a[k].vertex, b[k].vertex, 0), 0}));
        i += in_a;
        j += in_b;
    }
    g->lists[SIDE_A].count = g->lists[SIDE_B].count = 0;
    return OXP_OK;
}

static oxp_status propose_anywhere(grower *g, key_kind kind, bool only_unique)
{
    for (int side = 0; side < SIDES; side++)
        for (size_t i = 0; i < g->sketches[side]->count; i++)
            OXP_TRY(list_vertex(g, side, &g->sketches[side]->vertices[i], kind));
    return propose_listed(g, only_unique);
}

static oxp_status find_distinct(grower *g, int side)
{
    for (size_t i = 0; i < g->sketches[side]->count; i++)
        OXP_TRY(list_vertex(g, side, &g->sketches[side]->vertices[i], KEY_WEIGHTS));
    keyed *items = g->lists[side].items;
    if (g->lists[side].count)
        qsort(items, g->lists[side].count, sizeof *items, by_key);
    for (size_t i = 0, run; i < g->lists[side].count; i += run) {
        run = run_length(g, side, i, items[i].key);
        items[i].vertex->is_distinct = run == 1;
    }
    g->lists[side].count = 0;
    return OXP_OK;
}

/* For neighbours too many to try each against each. */
static oxp_status propose_among_many(grower *g, const vertex *a, int way)
{
    for (key_kind kind = 0; kind < KEY_KINDS; kind++) {
        for (int side = 0; side < SIDES; side++) {
            const vertex *v = side == SIDE_A ? a : a->partner;
            for (size_t i = 0; i < v->edges[way].count; i++)
                OXP_TRY(list_vertex(g, side, v->edges[way].items[i].to, kind));
        }
        OXP_TRY(propose_listed(g, false));
    }
    return OXP_OK;
}

typedef struct nearby {
    vertex *vertices[LONG_REACH];
    int skipped[LONG_REACH];
    size_t count;
} nearby;

static void add_nearby(nearby *n, const vertex *v, int way, int skipped, size_t reach)
{
    for (size_t i = 0; i < MIN(v->edges[way].count, 2 * reach) && n->count < reach; i++) {
        vertex *next = v->edges[way].items[i].to;
        bool known = next->partner;
        for (size_t k = 0; k < n->count && !known; k++)
            known = n->vertices[k] == next;
        if (!known) {
            n->vertices[n->count] = next;
            n->skipped[n->count++] = skipped;
        }
    }
}

/* The unpaired neighbours, and with `across` the unpaired nodes behind them, nearest first. */
static void find_nearby(nearby *n, const vertex *v, int way, size_t reach, bool across)
{
    n->count = 0;
    add_nearby(n, v, way, 0, reach);
    for (size_t i = 0; across && i < n->count; i++)
        add_nearby(n, n->vertices[i], way, n->skipped[i] + 1, reach);
}

static oxp_status propose_nearby(grower *g, const vertex *a, int way, size_t reach)
{
    const vertex *b = a->partner;
    if (MAX(a->edges[way].count, b->edges[way].count) > REACH)
        OXP_TRY(propose_among_many(g, a, way));
    bool across = reach > REACH || !a->node || a->views[way][VIEW_NEAR] != b->views[way][VIEW_NEAR];
    nearby in_a, in_b;
    find_nearby(&in_a, a, way, reach, across);
    find_nearby(&in_b, b, way, reach, across);
    for (size_t i = 0; i < in_a.count; i++) {
        proposal best = {.rank = NO_EVIDENCE};
        for (size_t j = 0; j < in_b.count; j++) {
            proposal p = {in_a.vertices[i], in_b.vertices[j], 0,
                          -STEP_COST * (in_a.skipped[i] + in_b.skipped[j])};
            if (p.a->kind != p.b->kind)
                continue;
            p.rank = rank_of(p.a, p.b, p.prior);
            if (!p.prior)
                OXP_TRY(push(g, p));
            else if (p.rank > best.rank)
                best = p;
        }
        OXP_TRY(push(g, best));
    }
    return OXP_OK;
}

static void join(vertex *a, vertex *b)
{
    a->partner = b;
    b->partner = a;
}

static oxp_status grow(grower *g)
{
    while (g->heap.count) {
        proposal p = pop(g);
        if (p.a->partner || p.b->partner)
            continue;
        int rank = rank_of(p.a, p.b, p.prior);
        if (rank < p.rank) {
            p.rank = rank;
            OXP_TRY(push(g, p));
            continue;
        }
        join(p.a, p.b);
        if (++g->paired % 16384 == 0)
            OXP_TRY(monitor_tick(g->watcher, "pairing", g->paired, g->sketches[SIDE_A]->count));
        OXP_TRY(propose_nearby(g, p.a, UP, REACH));
        OXP_TRY(propose_nearby(g, p.a, DOWN, REACH));
    }
    return OXP_OK;
}

static oxp_status propose_around_pairs(grower *g, size_t reach)
{
    const sketch *a = g->sketches[SIDE_A];
    OXP_TRY(propose_nearby(g, &a->source, DOWN, reach));
    OXP_TRY(propose_nearby(g, &a->sink, UP, reach));
    for (size_t i = 0; i < a->count; i++)
        for (int way = 0; way < DIRECTIONS && a->vertices[i].partner; way++)
            OXP_TRY(propose_nearby(g, &a->vertices[i], way, reach));
    return OXP_OK;
}

/* The edges of `a` to a node that waits for a partner, where one of its form waits beside `b`. */
static size_t count_waiting(const vertex *a, const vertex *b, int way)
{
    size_t count = 0, edges = MIN(a->edges[way].count, (size_t)EDGES_WEIGHED);
    for (size_t i = 0; i < edges; i++) {
        const vertex *x = a->edges[way].items[i].to;
        bool found = false;
        for (size_t k = 0; k < edges && !x->partner && !found; k++) {
            const vertex *y = b->edges[way].items[k].to;
            found = !y->partner && y->form == x->form && y->values == x->values;
        }
        count += found;
    }
    return count;
}

static bool same_place(const vertex *a, const vertex *b)
{
    for (int way = 0; way < DIRECTIONS; way++) {
        size_t count = a->edges[way].count;
        if (count != b->edges[way].count)
            return false;
        wiring w = compare_wiring(a, b, way);
        size_t kept = (size_t)w.same + (size_t)w.loose + count_waiting(a, b, way);
        if (kept != MIN(count, (size_t)EDGES_WEIGHED))
            return false;
    }
    return true;
}

static vertex *find_in_place(const vertex *a, int way)
{
    const vertex *beside = NULL;
    for (size_t i = 0; i < MIN(a->edges[way].count, (size_t)EDGES_WEIGHED) && !beside; i++)
        beside = a->edges[way].items[i].to->partner;
    for (size_t i = 0; beside && i < MIN(beside->edges[!way].count, (size_t)LONG_REACH); i++) {
        vertex *b = beside->edges[!way].items[i].to;
        if (!b->partner && same_place(a, b))
            return b;
    }
    return NULL;
}

/* A node that stands exactly where another stood is that node with another operator. */
static oxp_status pair_in_place(grower *g, vertex *a)
{
    for (int way = 0; way < DIRECTIONS && !a->partner; way++) {
        vertex *b = find_in_place(a, way);
        if (b) {
            join(a, b);
            OXP_TRY(propose_nearby(g, a, UP, REACH));
            OXP_TRY(propose_nearby(g, a, DOWN, REACH));
        }
    }
    return grow(g);
}

static bool is_complete(const grower *g)
{
    return g->paired == MIN(g->sketches[SIDE_A]->count, g->sketches[SIDE_B]->count);
}

oxp_status sketch_pair(sketch *a, sketch *b, arena *memory, const monitor *watcher)
{
    /* A likeness that a repeated block could have by chance counts only for what is left over. */
    static const struct {
        key_kind key;
        bool only_unique, then_grow;
    } rounds[] = {
        {KEY_EXACT, true, false},  {KEY_SHAPED, true, false}, {KEY_PLACED, true, false},
        {KEY_WEIGHTS, true, true}, {KEY_NEAR, true, false},   {KEY_LAYERS, true, true},
        {KEY_EXACT, false, true},  {KEY_NEAR, false, true},   {KEY_RESULT, false, true},
    };
    grower g = {.sketches = {a, b}, .memory = memory, .watcher = watcher};
    join(&a->source, &b->source);
    join(&a->sink, &b->sink);
    OXP_TRY(find_distinct(&g, SIDE_A));
    OXP_TRY(find_distinct(&g, SIDE_B));
    OXP_TRY(propose_around_pairs(&g, REACH));
    for (size_t i = 0; i < COUNT_OF(rounds) && !is_complete(&g); i++) {
        OXP_TRY(propose_anywhere(&g, rounds[i].key, rounds[i].only_unique));
        if (rounds[i].then_grow)
            OXP_TRY(grow(&g));
    }
    if (!is_complete(&g)) {
        OXP_TRY(propose_around_pairs(&g, LONG_REACH));
        OXP_TRY(grow(&g));
    }
    sketch_mend(a);
    for (size_t i = 0; i < a->count; i++)
        OXP_TRY(pair_in_place(&g, &a->vertices[i]));
    return OXP_OK;
}
