#include "check/limits/row_sets.h"

#include "check/limits/similarity.h"
#include "tensor/stats.h"
#include <math.h>
#include <stdlib.h>

enum {
    BOX_WIDTH = 4,
    FEWEST_ROWS = 2,
    MOST_ROWS = 1000, /* each is held against each; detectors keep 100 to 300 */
};

static oxp_status list_chosen(value_list *out, arena *memory, const oxp_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        window behind;
        OXP_TRY(window_behind(&behind, memory, graph, &graph->outputs.items[i], 1, NULL, NULL));
        bool chosen = false;
        for (size_t n = 0; n < behind.count; n++)
            chosen |= node_among(behind.nodes[n], "TopK NonMaxSuppression");
        OXP_TRY(chosen ? VEC_PUSH(memory, out, graph->outputs.items[i]) : OXP_OK);
    }
    return OXP_OK;
}

/* That of the first output whose last axis can hold a box; or 0. */
static size_t count_rows(const value_list *outputs, const frame *tensors)
{
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_tensor *t = frame_get(tensors, outputs->items[i]);
        size_t width = tensor_holds_numbers(t) && t->rank > 1 ? (size_t)t->dims[t->rank - 1] : 0;
        if (width >= BOX_WIDTH && dtype_is_float(t->type) && t->dims[t->rank - 2] >= FEWEST_ROWS)
            return t->count / width;
    }
    return 0;
}

oxp_status row_layout_find(row_layout *out, arena *memory, const oxp_graph *graph,
                           const frame *tensors)
{
    *out = (row_layout){0};
    value_list chosen = {0};
    OXP_TRY(list_chosen(&chosen, memory, graph));
    size_t rows = count_rows(&chosen, tensors);
    OXP_TRY(ARENA_NEW(&out->widths, memory, chosen.count));
    OXP_TRY(ARENA_NEW(&out->units, memory, chosen.count));
    for (size_t i = 0; rows && rows <= MOST_ROWS && i < chosen.count; i++) {
        const oxp_tensor *t = frame_get(tensors, chosen.items[i]);
        if (!tensor_holds_numbers(t) || !t->count || t->count % rows || !tensor_is_finite(t))
            continue;
        tensor_stats stats = tensor_statistics(t);
        double size = hypot(stats.mean, stats.std);
        out->units[out->outputs.count] = dtype_is_float(t->type) && size > 0 ? size : 1;
        out->width += out->widths[out->outputs.count] = t->count / rows;
        OXP_TRY(VEC_PUSH(memory, &out->outputs, chosen.items[i]));
    }
    return OXP_OK;
}

bool row_layout_has(const row_layout *layout, const oxp_value *output)
{
    for (size_t i = 0; i < layout->outputs.count; i++)
        if (layout->outputs.items[i] == output)
            return true;
    return false;
}

oxp_status row_set_read(row_set *out, arena *memory, const row_layout *layout, const frame *tensors)
{
    *out = (row_set){.width = layout->width};
    for (size_t i = 0; i < layout->outputs.count; i++) {
        const oxp_tensor *t = frame_get(tensors, layout->outputs.items[i]);
        if (!tensor_holds_numbers(t))
            return OXP_OK;
        out->count = i ? out->count : t->count / layout->widths[i];
        if (t->count != out->count * layout->widths[i] || out->count > 2 * (size_t)MOST_ROWS)
            return OXP_OK;
    }
    if (!out->count)
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&out->cells, memory, out->count * out->width));
    for (size_t i = 0, column = 0; i < layout->outputs.count; column += layout->widths[i++]) {
        const oxp_tensor *t = frame_get(tensors, layout->outputs.items[i]);
        size_t width = layout->widths[i];
        for (size_t at = 0; at < t->count; at++)
            out->cells[at / width * out->width + column + at % width] =
                tensor_double_at(t, at) / layout->units[i];
    }
    return OXP_OK;
}

double row_set_distance(size_t *place, const row_set *from, size_t row, const row_set *in)
{
    double least = INFINITY;
    const double *cells = from->cells + row * from->width;
    for (size_t k = 0; in->cells && k < in->count; k++) {
        double squares = 0;
        for (size_t i = 0; i < in->width; i++)
            squares += pow(cells[i] - in->cells[k * in->width + i], 2);
        /* Of equal rows, each keeps its own place. */
        if (place && (squares < least || (squares == least && k == row)))
            *place = k;
        least = fmin(least, squares);
    }
    return sqrt(least / (double)from->width);
}

static int by_size(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

oxp_status row_sets_gap(double *out, arena *memory, const row_set *a, const row_set *b)
{
    *out = INFINITY;
    if (!a->cells || !b->cells)
        return OXP_OK;
    double *distances;
    size_t count = a->count + b->count;
    OXP_TRY(ARENA_NEW(&distances, memory, count));
    for (size_t i = 0; i < count; i++)
        distances[i] = i < a->count ? row_set_distance(NULL, a, i, b)
                                    : row_set_distance(NULL, b, i - a->count, a);
    qsort(distances, count, sizeof *distances, by_size);
    *out = distances[count / 2];
    return OXP_OK;
}

static oxp_status move_rows(frame *tensors, const oxp_value *output, const size_t *places,
                            size_t width)
{
    const oxp_tensor *t = frame_get(tensors, output);
    oxp_tensor *moved;
    OXP_TRY(tensor_new(&moved, NULL, t->type, FORM_WIDE, t->rank, t->dims));
    for (size_t row = 0; row < t->count / width; row++)
        tensor_read(moved->f + places[row] * width, t, row * width, width);
    oxp_status status = frame_put(tensors, output, moved);
    tensor_unref(moved);
    return status;
}

oxp_status rows_reorder(bool *moved, frame *tensors, arena *memory, const row_layout *layout,
                        const frame *like)
{
    row_set given, wanted;
    *moved = false;
    OXP_TRY(row_set_read(&given, memory, layout, tensors));
    OXP_TRY(row_set_read(&wanted, memory, layout, like));
    if (!given.cells || !wanted.cells || given.count != wanted.count)
        return OXP_OK;
    size_t *places, displaced = 0;
    bool *taken;
    OXP_TRY(ARENA_NEW(&places, memory, given.count));
    OXP_TRY(ARENA_NEW(&taken, memory, given.count));
    for (size_t row = 0; row < given.count; row++) {
        if (!isfinite(row_set_distance(&places[row], &given, row, &wanted)) || taken[places[row]])
            return OXP_OK;
        taken[places[row]] = true;
        displaced += places[row] != row;
    }
    *moved = displaced > 0;
    for (size_t i = 0; *moved && i < layout->outputs.count; i++)
        OXP_TRY(move_rows(tensors, layout->outputs.items[i], places, layout->widths[i]));
    return OXP_OK;
}
