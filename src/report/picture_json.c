#include "report/picture_json.h"

#include "check/explain/picture.h"
#include "report/excerpt.h"

/* A letter a cell, which is a twentieth of the size of an indented array. */
static void put_levels(json_at at, const unsigned char *levels, size_t count)
{
    char letters[PICTURE_SIDE * PICTURE_SIDE];
    for (size_t i = 0; i < count; i++)
        letters[i] = (char)('a' + levels[i]);
    put_name(at, "levels", (str){letters, count});
}

static void put_axis(json_at at, const picture_axis *along)
{
    if (along->axis < 0)
        put_null(at, "axis");
    else
        put_int(at, "axis", along->axis);
    put_int(at, "step", (int64_t)along->step);
    put_int(at, "cells", (int64_t)along->cells);
}

static void put_element(json_at at, const tensor_picture *p, const picture_element *e)
{
    int64_t index[MAX_RANK], rest = (int64_t)e->index;
    for (int axis = p->rank; axis-- > 0; rest /= p->dims[axis])
        index[axis] = rest % p->dims[axis];
    put_shape(at, "index", p->rank, index);
    put_number(at, "got", e->got);
    put_number(at, "right", e->right);
    put_number(at, "error", e->error);
    put_number(at, "limit", e->limit);
}

void put_picture(json_at at, const tensor_picture *picture)
{
    if (!picture)
        return;
    at = put_object(at, "picture");
    put_name(at, "tensor", picture->value->name);
    put_text(at, "dtype", dtype_name(picture->type));
    put_shape(at, "shape", picture->rank, picture->dims);
    put_int(at, "wrong", (int64_t)picture->wrong);
    json_at map = put_object(at, "map");
    put_axis(put_object(map, "rows"), &picture->rows);
    put_axis(put_object(map, "columns"), &picture->columns);
    put_levels(map, picture->map, picture->cell_count);
    json_at list = put_array(at, "strips");
    for (size_t i = 0; i < picture->strip_count; i++) {
        json_at strip = put_object(list, NULL);
        put_axis(strip, &picture->strips[i].along);
        put_levels(strip, picture->strips[i].levels, picture->strips[i].along.cells);
    }
    list = put_array(at, "histogram");
    for (size_t level = 0; level < PICTURE_LEVELS; level++)
        put_int(list, NULL, (int64_t)picture->histogram[level]);
    list = put_array(at, "worst");
    for (size_t i = 0; i < picture->worst_count; i++)
        put_element(put_object(list, NULL), picture, &picture->worst[i]);
}

static void put_side(json_at graphs, const check_findings *found, bool reference)
{
    excerpt part = {.whole = !reference && found->wants_pictures ? found->model : NULL};
    for (size_t i = 0; i < found->culprits.count; i++) {
        const finding *f = found->culprits.items[i];
        const node_list *nodes = reference ? &f->reference_nodes : &f->nodes;
        for (size_t k = 0; k < MIN(nodes->count, (size_t)EXCERPT_NODES_A_PLACE); k++)
            excerpt_centre_on(&part, nodes->items[k]);
    }
    for (size_t i = 0; !reference && i < found->layers.count; i++)
        excerpt_give_type(&part, found->layers.items[i]->value, found->layers.items[i]->type);
    put_excerpt(graphs, reference ? "reference" : "model", &part);
}

void put_check_graphs(json_at root, const check_findings *found)
{
    if (!found->culprits.count && !found->wants_pictures)
        return;
    json_at graphs = put_object(root, "graphs");
    put_side(graphs, found, false);
    put_side(graphs, found, true);
}
