#include "check/explain/picture.h"

#include <math.h>

enum {
    PIECE = 256,
    MOST_CULPRITS = 50,
    MOST_LAYERS = 200,
    INFINITE_LEVEL = PICTURE_LEVELS - 1,
};

picture_subject picture_subject_in(const envelope *e, const oxp_value *value,
                                   const oxp_tensor *tested, const oxp_tensor *right,
                                   const judgement *j)
{
    const envelope_target *target = envelope_find(e, value);
    return (picture_subject){tested, right, target ? envelope_expects(e, target) : (expectation){0},
                             j, value};
}

static bool holds_reals(const oxp_tensor *t, size_t count)
{
    return t && t->kind == KIND_TENSOR && t->type != DT_STRING && t->type != DT_COMPLEX64 &&
           t->type != DT_COMPLEX128 && t->count == count;
}

static bool can_be_drawn(const picture_subject *s)
{
    size_t count = s->judgement->count;
    return count && !s->judgement->misshapen && holds_reals(s->tested, count) &&
           holds_reals(s->right, count) && holds_reals(s->expected.value, count);
}

static picture_axis cut_axis(const oxp_tensor *t, int axis)
{
    size_t size = (size_t)t->dims[axis], step = divide_up(size, PICTURE_SIDE);
    return (picture_axis){axis, shape_span(t, axis + 1, t->rank), size, step,
                          divide_up(size, step)};
}

/* In rows of 10, 20 or 50 cells, so that an index can be read off. */
static void wrap_axis(tensor_picture *p, int axis)
{
    size_t step = divide_up(p->count, 2500), cells = divide_up(p->count, step);
    size_t width = cells <= 20 ? cells : cells <= 100 ? 10 : cells <= 400 ? 20 : 50;
    size_t height = divide_up(cells, width);
    p->columns = (picture_axis){axis, 1, width * step, step, width};
    p->rows = (picture_axis){axis, width * step, height, 1, height};
    p->cell_count = cells;
}

static void choose_axes(tensor_picture *p, const oxp_tensor *t)
{
    int long_axes[MAX_RANK], count = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        p->dims[axis] = t->dims[axis];
        if (t->dims[axis] > 1)
            long_axes[count++] = axis;
    }
    if (count < 2) {
        wrap_axis(p, count ? long_axes[0] : -1);
        return;
    }
    p->rows = cut_axis(t, long_axes[count - 2]);
    p->columns = cut_axis(t, long_axes[count - 1]);
    p->cell_count = p->rows.cells * p->columns.cells;
    for (int i = 0; i < count - 2 && i < PICTURE_STRIPS; i++)
        p->strips[p->strip_count++].along = cut_axis(t, long_axes[i]);
}

static size_t cell_along(const picture_axis *along, size_t index)
{
    return index / along->stride % along->size / along->step;
}

/* The judge has the last word: it knows of ties and of second right values. */
static void weigh(picture_element *e, bool wrong)
{
    bool same = e->got == e->right || (isnan(e->got) && isnan(e->right));
    e->error = same ? 0 : fabs(e->got - e->right);
    if (isnan(e->error))
        e->error = INFINITY;
    double share = e->error / e->limit;
    if (wrong)
        e->share = isnan(share) ? INFINITY : fmax(share, nextafter(1, 2));
    else
        e->share = same ? 0 : fmin(share, 1);
}

static unsigned char level_of(double share)
{
    if (share == 0 || isinf(share))
        return share == 0 ? 0 : INFINITE_LEVEL;
    double level = ceil(2 * log10(share)) + PICTURE_LIMIT_LEVEL;
    return (unsigned char)fmax(1, fmin(level, INFINITE_LEVEL - 1));
}

static bool is_worse(const picture_element *a, const picture_element *b)
{
    return a->share > b->share || (a->share == b->share && a->error > b->error);
}

static void rank_element(tensor_picture *p, const picture_element *e)
{
    size_t place = p->worst_count;
    for (; place > 0 && is_worse(e, &p->worst[place - 1]); place--)
        if (place < PICTURE_WORST)
            p->worst[place] = p->worst[place - 1];
    if (place < PICTURE_WORST)
        p->worst[place] = *e;
    p->worst_count = MIN(p->worst_count + 1, (size_t)PICTURE_WORST);
}

static void draw_element(tensor_picture *p, const picture_element *e)
{
    unsigned char level = level_of(e->share);
    p->histogram[level]++;
    if (!level)
        return;
    unsigned char *cell = &p->map[cell_along(&p->rows, e->index) * p->columns.cells +
                                  cell_along(&p->columns, e->index)];
    *cell = MAX(*cell, level);
    for (size_t i = 0; i < p->strip_count; i++) {
        cell = &p->strips[i].levels[cell_along(&p->strips[i].along, e->index)];
        *cell = MAX(*cell, level);
    }
    rank_element(p, e);
}

static void draw(tensor_picture *p, const picture_subject *s)
{
    const oxp_tensor *t = s->tested;
    const unsigned char *marks = s->judgement->marks;
    *p = (tensor_picture){t->type, t->rank, .count = t->count, .wrong = s->judgement->wrong,
                          .value = s->value};
    choose_axes(p, t);
    expectation expected = s->expected;
    const oxp_tensor *judged = expected.value == t ? s->right : t;
    if (dtype_roundoff(judged->type) > dtype_roundoff(expected.model.coarsest))
        expected.model.coarsest = judged->type;

    for (size_t first = 0; first < t->count; first += PIECE) {
        size_t count = MIN(t->count - first, (size_t)PIECE);
        double got[PIECE], right[PIECE], limits[PIECE];
        tensor_read_doubles(right, expected.value, first, count);
        expectation_limits(limits, &expected, right, first, count);
        tensor_read_doubles(got, t, first, count);
        tensor_read_doubles(right, s->right, first, count);
        for (size_t i = 0; i < count; i++) {
            picture_element e = {first + i, got[i], right[i], .limit = limits[i]};
            weigh(&e, marks && marks[first + i] == MARK_WRONG);
            draw_element(p, &e);
        }
    }
}

oxp_status picture_fault(check_findings *found, finding *f, picture_subject subject)
{
    if (!f || f->picture || found->culprits.count >= MOST_CULPRITS || !can_be_drawn(&subject))
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&f->picture, &found->memory, 1));
    draw(f->picture, &subject);
    return OXP_OK;
}

/* Gives the layer room for a picture, if need be that of the layer with the least error. */
static oxp_status make_room(check_findings *found, layer_finding *layer)
{
    if (found->pictured.count < MOST_LAYERS) {
        OXP_TRY(ARENA_NEW(&layer->picture, &found->memory, 1));
        return VEC_PUSH(&found->memory, &found->pictured, layer);
    }
    layer_finding **least = found->pictured.items;
    for (size_t i = 1; i < found->pictured.count; i++)
        if (found->pictured.items[i]->own <= (*least)->own)
            least = &found->pictured.items[i];
    if ((*least)->own < layer->own) {
        layer->picture = (*least)->picture;
        (*least)->picture = NULL;
        *least = layer;
    }
    return OXP_OK;
}

oxp_status picture_layer(check_findings *found, layer_finding *layer, picture_subject subject)
{
    if (!layer || !found->wants_pictures)
        return OXP_OK;
    if (!layer->type && subject.tested && subject.tested->kind == KIND_TENSOR) {
        OXP_TRY(ARENA_NEW(&layer->type, &found->memory, 1));
        OXP_TRY(type_of_tensor(layer->type, &found->memory, subject.tested));
    }
    /* A layer in a loop is judged on each trip, and shown on its worst. */
    if (layer->own == 0 || subject.judgement->ratio < layer->own || !can_be_drawn(&subject))
        return OXP_OK;
    if (!layer->picture)
        OXP_TRY(make_room(found, layer));
    if (layer->picture)
        draw(layer->picture, &subject);
    return OXP_OK;
}
