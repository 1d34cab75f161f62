#include "check/sources/saved_rows.h"

#include "check/sharpness.h"
#include <math.h>

enum {
    DRAWS = 24,
    /* A choice that fell one way in every draw may still fall the other way once in 25 times. */
    ROWS_A_SURPRISE = 12,
};
/* A row is another one's noisy copy within this many typical distances: the large boxes of an
 * exponential head err three times as much as the median. */
#define SAME_ROW 4.0

static oxp_status own_outputs(frame *out, const checker *c, const row_layout *layout)
{
    for (size_t i = 0; i < layout->outputs.count; i++)
        OXP_TRY(frame_put(out, layout->outputs.items[i],
                          envelope_find(&c->sample.whole, layout->outputs.items[i])->right));
    return OXP_OK;
}

oxp_status saved_rows_reorder(checker *c, const row_layout *layout)
{
    frame own = {0};
    bool moved = false;
    oxp_status status = own_outputs(&own, c, layout);
    if (!status)
        status = rows_reorder(&moved, &c->sample.expected, &c->sample.memory, layout, &own);
    frame_clear(&own);
    return status || !moved
               ? status
               : findings_note(
                     c->found, NULL,
                     "the detections are in another order in %s, and were compared as a set",
                     c->options->against_name);
}

/* `results` has the outputs of the copy. */
static oxp_status read_copy(row_set *out, saved_lowered *s, const frame *results)
{
    const value_list *outputs = &s->c->model->graph->outputs;
    frame renamed = {0};
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < outputs->count; i++)
        status = frame_put(&renamed, outputs->items[i],
                           frame_get(results, s->u->model->graph->outputs.items[i]));
    if (!status)
        status = row_set_read(out, &s->c->sample.memory, s->rows, &renamed);
    frame_clear(&renamed);
    return status;
}

static size_t sets_with_row(const row_set *from, size_t row, const row_set *sets, size_t count,
                            double radius)
{
    size_t holding = 0;
    for (size_t k = 0; k < count; k++)
        holding += row_set_distance(NULL, from, row, &sets[k]) <= radius;
    return holding;
}

/* Saved rows that no draw has, and rows of every draw that were not saved. */
static size_t count_surprises(const row_set *saved, const row_set *plain, const row_set *drawn,
                              double radius)
{
    size_t surprises = 0;
    for (size_t row = 0; row < saved->count; row++)
        surprises += !sets_with_row(saved, row, drawn, DRAWS, radius);
    for (size_t row = 0; row < plain->count; row++)
        surprises += sets_with_row(plain, row, drawn, DRAWS, radius) == DRAWS &&
                     !sets_with_row(plain, row, saved, 1, 2 * radius);
    return surprises;
}

oxp_status saved_rows_judge(bool *agree, saved_lowered *s)
{
    checker *c = s->c;
    arena *memory = &c->sample.memory;
    row_set saved, plain, drawn[DRAWS];
    draw_statistics gaps = {0};
    double gap;
    OXP_TRY(row_set_read(&saved, memory, s->rows, &c->sample.expected));
    OXP_TRY(read_copy(&plain, s, &s->truth));
    for (size_t k = 0; k < DRAWS; k++) {
        frame results = {0};
        oxp_status status = saved_lowered_draw(&results, s, k);
        if (!status)
            status = read_copy(&drawn[k], s, &results);
        frame_clear(&results);
        OXP_TRY(status);
        OXP_TRY(row_sets_gap(&gap, memory, &drawn[k], &plain));
        draw_statistics_add(&gaps, gap);
    }
    OXP_TRY(row_sets_gap(&gap, memory, &saved, &plain));
    double limit = draw_statistics_limit(&gaps), radius = SAME_ROW * gaps.sum / DRAWS;
    *agree = gap <= limit &&
             count_surprises(&saved, &plain, drawn, radius) <= saved.count / ROWS_A_SURPRISE;
    if (!*agree)
        return OXP_OK;
    size_t other = 0;
    for (size_t row = 0; row < saved.count; row++)
        other += !sets_with_row(&saved, row, &plain, 1, radius);
    sharpness_limit(c, s->rows->outputs.items[0], limit);
    return findings_note(
        c->found, NULL,
        "the detections were compared as a set: %zu of %zu saved ones differ, by choices that the "
        "rounding leaves open; `onnxprobe eval` measures what that costs",
        other, saved.count);
}
