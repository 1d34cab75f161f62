#include "eval/exhibit.h"

#include <math.h>

static bool is_worse(double harm, double error, const exhibit *than)
{
    return harm != than->harm ? harm > than->harm : error > than->error;
}

oxp_status exhibit_spare(exhibit **out, eval_part *part, arena *memory)
{
    exhibit **slot = &part->exhibits[part->exhibit_count];
    OXP_TRY(*slot ? OXP_OK : ARENA_NEW(slot, memory, 1));
    *out = *slot;
    return OXP_OK;
}

void exhibit_rank_spare(eval_part *part)
{
    exhibit **list = part->exhibits, *spare = list[part->exhibit_count];
    size_t at = part->exhibit_count;
    for (; at > 0 && is_worse(spare->harm, spare->error, list[at - 1]); at--)
        list[at] = list[at - 1];
    list[at] = spare;
    part->exhibit_count = MIN(part->exhibit_count + 1, MOST_EXHIBITS);
}

bool exhibit_is_sound(const exhibit *e, size_t samples)
{
    int64_t sides[] = {e->height, e->width, e->mask_height, e->mask_width};
    bool sound = (uint64_t)e->index < samples;
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        sound &= (uint64_t)sides[i] <= EXHIBIT_SIDE;
    for (size_t i = 0; i < COUNT_OF(e->box_counts); i++)
        sound &= (uint64_t)e->box_counts[i] <= MOST_DRAWN_BOXES;
    return sound;
}

static void shrink_to_fit(int64_t *height, int64_t *width)
{
    int64_t longer = MAX(MAX(*height, *width), EXHIBIT_SIDE);
    *height = MAX(*height * EXHIBIT_SIDE / longer, 1);
    *width = MAX(*width * EXHIBIT_SIDE / longer, 1);
}

/* The mean of the input's pixels under one of the picture, with the normalisation undone. */
static double colour_at(const exhibit *e, const scoring *s, int64_t y, int64_t x, int64_t colour)
{
    const image_axes *a = &s->image;
    const image_options *how = &s->job->sides[s->job->side_count - 1].recipe.how;
    int64_t c = a->channels < 3 ? 0 : how->bgr ? 2 - colour : colour;
    double sum = 0, count = 0;
    for (int64_t row = y * a->height / e->height; row < (y + 1) * a->height / e->height; row++) {
        for (int64_t k = x * a->width / e->width; k < (x + 1) * a->width / e->width; k++, count++) {
            int64_t pixel = row * a->width + k;
            sum += tensor_double_at(s->input,
                                    (size_t)(a->channels_last ? pixel * a->channels + c
                                                              : c * a->height * a->width + pixel));
        }
    }
    double deviation = how->std.count ? how->std.values[c % how->std.count] : 1;
    return sum / count * deviation + (how->mean.count ? how->mean.values[c % how->mean.count] : 0);
}

static oxp_status draw_picture(exhibit *e, scoring *s)
{
    e->height = s->image.height;
    e->width = s->image.width;
    shrink_to_fit(&e->height, &e->width);
    double *colours, black = INFINITY, white = -INFINITY;
    OXP_TRY(ARENA_NEW(&colours, &s->scratch, (size_t)(3 * e->height * e->width)));
    for (int64_t i = 0; i < 3 * e->height * e->width; i++) {
        colours[i] = colour_at(e, s, i / 3 / e->width, i / 3 % e->width, i % 3);
        black = fmin(black, colours[i]);
        white = fmax(white, colours[i]);
    }
    const channel_values *range = &s->job->sides[s->job->side_count - 1].recipe.how.range;
    black = s->places ? range->values[0] : black;
    white = s->places ? range->values[1] : white;
    for (int64_t i = 0; i < 3 * e->height * e->width; i++)
        e->pixels[i] =
            (uint8_t)lround(255 * fmin(fmax((colours[i] - black) / (white - black), 0), 1));
    return OXP_OK;
}

static void draw_masks(exhibit *e, const drawing *d)
{
    e->mask_height = d->mask_height;
    e->mask_width = d->mask_width;
    shrink_to_fit(&e->mask_height, &e->mask_width);
    for (int64_t i = 0; i < e->mask_height * e->mask_width; i++) {
        int64_t y = (2 * (i / e->mask_width) + 1) * d->mask_height / (2 * e->mask_height);
        int64_t x = (2 * (i % e->mask_width) + 1) * d->mask_width / (2 * e->mask_width);
        for (int side = 0; side < SIDES; side++)
            e->masks[side][i] = d->masks[side][y * d->mask_width + x];
    }
}

/* Without an image, the boxes themselves say how large it was. */
static image_placement frame_of_boxes(const scoring *s)
{
    image_placement place = {.tensor_size = {MAX(s->image.height, 1), MAX(s->image.width, 1)},
                             .scale = {1, 1}};
    const box_list *boxes = &s->drawn.boxes[REFERENCE];
    for (size_t i = 0; !s->image.channels && i < boxes->count; i++) {
        place.tensor_size[0] =
            MAX(place.tensor_size[0], double_to_int(ceil(boxes->items[i].bottom)));
        place.tensor_size[1] =
            MAX(place.tensor_size[1], double_to_int(ceil(boxes->items[i].right)));
    }
    return s->places ? s->places[REFERENCE] : place;
}

/* Those that the other side lacks come first, so that none of them is cut off. */
static void draw_boxes(exhibit *e, const scoring *s, int side)
{
    image_placement place = frame_of_boxes(s);
    const box_list *boxes = &s->drawn.boxes[side];
    int64_t *count = &e->box_counts[side];
    *count = 0;
    for (size_t i = 0; i < 2 * boxes->count && *count < MOST_DRAWN_BOXES; i++) {
        const box *b = &boxes->items[i < boxes->count ? i : i - boxes->count];
        if (b->missing != (i < boxes->count) || b->spare ||
            (side < SIDES && b->score < s->job->options.min_score))
            continue;
        drawn_box *to = &e->boxes[side][(*count)++];
        *to = (drawn_box){.score = b->score, .class = b->class, .missing = b->missing};
        double edges[] = {b->left, b->top, b->right, b->bottom};
        for (size_t k = 0; k < COUNT_OF(edges); k++) {
            size_t axis = 1 - k % 2;
            to->edges[k] = (float)((edges[k] * place.scale[axis] + place.offset[axis]) /
                                   (double)place.tensor_size[axis]);
        }
    }
}

oxp_status exhibit_offer(scoring *s)
{
    eval_part *part = s->part;
    const eval_record *record = s->record;
    if (part->exhibit_count == MOST_EXHIBITS &&
        !is_worse(record->harm, record->error, part->exhibits[MOST_EXHIBITS - 1]))
        return OXP_OK;
    exhibit *e;
    OXP_TRY(exhibit_spare(&e, part, &s->job->memory));
    e->index = (int64_t)s->place;
    e->harm = record->harm;
    e->error = record->error;
    e->height = e->width = e->mask_height = e->mask_width = 0;
    OXP_TRY(s->image.channels ? draw_picture(e, s) : OXP_OK);
    if (s->drawn.masks[REFERENCE])
        draw_masks(e, &s->drawn);
    for (int side = 0; side <= SIDES; side++)
        draw_boxes(e, s, side);
    exhibit_rank_spare(part);
    return OXP_OK;
}
