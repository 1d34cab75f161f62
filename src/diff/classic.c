/* The figures that the onnx-diff package gives: counts of equal messages, names included, and the
 * cosine of two histograms of path lengths. */
#include "diff/diff.h"

#include "diff/message.h"
#include "model/validate.h"
#include <math.h>
#include <stdlib.h>

typedef VEC(digest) digest_list;

static int by_digest(const void *left, const void *right)
{
    const digest *a = left, *b = right;
    if (a->low != b->low)
        return a->low < b->low ? -1 : 1;
    return (a->high > b->high) - (a->high < b->high);
}

static tally count_shared(digest_list lists[SIDES])
{
    const digest_list *a = &lists[SIDE_A], *b = &lists[SIDE_B];
    tally row = {0, {a->count, b->count}};
    for (int side = 0; side < SIDES; side++)
        if (lists[side].count)
            qsort(lists[side].items, lists[side].count, sizeof(digest), by_digest);
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        int order = by_digest(&a->items[i], &b->items[j]);
        row.same += order == 0;
        i += order <= 0;
        j += order >= 0;
    }
    return row;
}

static oxp_status list_items(digest_list *out, arena *memory, digester *d, uint32_t number)
{
    wire_reader r = wire_read(d->model->graph->source);
    for (wire_field f; message_next(&f, &r, number);)
        OXP_TRY(
            VEC_PUSH(memory, out, field_digest(d, (digest){0}, rule_of(MESSAGE_GRAPH, &f), &f)));
    return OXP_OK;
}

/* The package compares the fields' values as a bag, so one empty text matches any other. */
static oxp_status list_fields(digest_list *out, arena *memory, digester *d, message_kind kind,
                              str message, uint32_t skipped)
{
    for (uint32_t number = 0; number < FIELD_NUMBERS; number++) {
        const field_rule *rule = rule_numbered(kind, number);
        if (!rule || skipped & FIELD_BIT(number))
            continue;
        bool repeated = rule->flags & IS_REPEATED;
        digest empty = {repeated ? UINT64_MAX : rule->type}, value = empty;
        wire_reader r = wire_read(message);
        for (wire_field f; wire_next(&f, &r);) {
            if (rule_of(kind, &f) != rule)
                continue;
            value = repeated ? value : empty;
            if (!field_is_default(rule, &f))
                value = field_digest(d, value, rule, &f);
        }
        OXP_TRY(VEC_PUSH(memory, out, value));
    }
    return OXP_OK;
}

typedef VEC(size_t) index_list;

/* Vertices are the nodes, then the inputs, then the outputs. */
typedef struct path_graph {
    arena *memory;
    index_list *next;
    size_t count;
    str_map givers; /* to an index_list, by the tensor's name */
} path_graph;

static oxp_status add_giver(path_graph *g, const oxp_value *value, size_t vertex, bool alone)
{
    str name = value ? value->name : str_of("");
    index_list *givers = alone ? NULL : map_get(&g->givers, name);
    if (!givers) {
        OXP_TRY(ARENA_NEW(&givers, g->memory, 1));
        OXP_TRY(map_put(g->memory, &g->givers, name, givers));
    }
    return VEC_PUSH(g->memory, givers, vertex);
}

/* The package joins omitted inputs to omitted outputs too, as both are named "". */
static oxp_status add_reader(path_graph *g, const oxp_value *value, size_t vertex)
{
    const index_list *givers = map_get(&g->givers, value ? value->name : str_of(""));
    for (size_t i = 0; givers && i < givers->count; i++)
        OXP_TRY(VEC_PUSH(g->memory, &g->next[givers->items[i]], vertex));
    return OXP_OK;
}

static oxp_status build_paths(path_graph *g, const oxp_graph *graph)
{
    size_t nodes = graph->nodes.count, inputs = graph->inputs.count;
    g->count = nodes + inputs + graph->outputs.count;
    OXP_TRY(ARENA_NEW(&g->next, g->memory, g->count));
    for (size_t i = 0; i < nodes; i++)
        for (size_t k = 0; k < graph->nodes.items[i]->outputs.count; k++)
            OXP_TRY(add_giver(g, graph->nodes.items[i]->outputs.items[k], i, false));
    for (size_t i = 0; i < inputs; i++)
        OXP_TRY(add_giver(g, graph->inputs.items[i], nodes + i, true));
    for (size_t i = 0; i < nodes; i++)
        for (size_t k = 0; k < graph->nodes.items[i]->inputs.count; k++)
            OXP_TRY(add_reader(g, graph->nodes.items[i]->inputs.items[k], i));
    for (size_t i = 0; i < graph->outputs.count; i++)
        OXP_TRY(add_reader(g, graph->outputs.items[i], nodes + inputs + i));
    return OXP_OK;
}

typedef struct histogram {
    double *counts; /* of the shortest paths, by length */
    size_t size;
} histogram;

static oxp_status count_paths(histogram *out, arena *memory, const oxp_graph *graph,
                              const monitor *watcher)
{
    path_graph g = {memory};
    OXP_TRY(build_paths(&g, graph));
    size_t *queue, *reached_from;
    OXP_TRY(ARENA_NEW(&queue, memory, g.count));
    OXP_TRY(ARENA_NEW(&reached_from, memory, g.count));
    OXP_TRY(ARENA_NEW(&out->counts, memory, out->size = g.count + 1));
    for (size_t start = 0; start < g.count; start++) {
        if (start % 256 == 0)
            OXP_TRY(monitor_tick(watcher, "path lengths", start, g.count));
        size_t done = 0, count = 0;
        queue[count++] = start;
        reached_from[start] = start + 1;
        for (size_t length = 1; done < count; length++) {
            size_t frontier = count;
            for (; done < frontier; done++) {
                const index_list *next = &g.next[queue[done]];
                for (size_t i = 0; i < next->count; i++) {
                    if (reached_from[next->items[i]] != start + 1)
                        queue[count++] = next->items[i];
                    reached_from[next->items[i]] = start + 1;
                }
            }
            out->counts[length] += (double)(count - frontier);
        }
    }
    return OXP_OK;
}

static double dot(const histogram *a, const histogram *b)
{
    double sum = 0;
    for (size_t i = 0; i < MIN(a->size, b->size); i++)
        sum += a->counts[i] * b->counts[i];
    return sum;
}

static oxp_status check_validity(bool *out, arena *memory, const oxp_model *model)
{
    problem_list problems = {0};
    OXP_TRY(model_validate(&problems, memory, model));
    *out = true;
    for (size_t i = 0; i < problems.count; i++)
        *out &= problems.items[i].kind == PROBLEM_REMARK;
    for (size_t i = 0; i < model->graph->nodes.count; i++)
        *out &= model->graph->nodes.items[i]->index == i;
    return OXP_OK;
}

oxp_status diff_classic(classic_diff *out, arena *memory, const oxp_model *a, const oxp_model *b,
                        const monitor *watcher)
{
    static const uint32_t listed[] = {
        [ROW_INITIALIZERS] = GRAPH_INITIALIZER,
        [ROW_INPUTS] = GRAPH_INPUT,
        [ROW_OUTPUTS] = GRAPH_OUTPUT,
        [ROW_NODES] = GRAPH_NODE,
    };
    digest_list lists[SUMMARY_ROWS][SIDES] = {0};
    digest wholes[SIDES];
    histogram paths[SIDES];
    for (int side = 0; side < SIDES; side++) {
        digester d = {.model = side == SIDE_A ? a : b, .exact = true};
        str file = {d.model->file->data, d.model->file->size};
        uint32_t counted = 0;
        for (size_t row = 0; row < COUNT_OF(listed); row++) {
            OXP_TRY(list_items(&lists[row][side], memory, &d, listed[row]));
            counted |= FIELD_BIT(listed[row]);
        }
        OXP_TRY(list_fields(&lists[ROW_GRAPH_MISC][side], memory, &d, MESSAGE_GRAPH,
                            d.model->graph->source, counted));
        OXP_TRY(list_fields(&lists[ROW_MODEL_MISC][side], memory, &d, MESSAGE_MODEL, file,
                            FIELD_BIT(MODEL_GRAPH)));
        wholes[side] = message_digest(&d, MESSAGE_MODEL, file, 0);
        OXP_TRY(count_paths(&paths[side], memory, d.model->graph, watcher));
        OXP_TRY(check_validity(&out->valid[side], memory, d.model));
    }
    for (size_t row = 0; row < SUMMARY_ROWS; row++)
        out->summary[row] = count_shared(lists[row]);
    out->exact_match = digests_equal(wholes[SIDE_A], wholes[SIDE_B]);
    double aa = dot(paths, paths), bb = dot(paths + 1, paths + 1);
    out->score = aa > 0 && bb > 0 ? dot(paths, paths + 1) / sqrt(aa * bb) : aa == bb;
    return OXP_OK;
}
