/* The maximum of each window, for the pooling operators. */
#include "sim/support/sliding.h"

#include "base/vectorised.h"
#include "sim/kernels/vmath.h"
#include "sim/support/on_device.h"
#include <math.h>
#include <string.h>

/* Where in its plane a window has its maximum and a NaN; -1 for nowhere. */
typedef struct window_places {
    int64_t first_maximum, last_maximum, nan;
} window_places;

typedef struct max_job {
    op_call *call;
    const sliding *s;
    const oxp_tensor *x;
    oxp_tensor *y, *indices; /* `indices` may be NULL */
    bool column_major, floating;
    window_places *places;            /* a plane of them for each worker */
    size_t first_input, first_output; /* of the plane in hand */
} max_job;

VECTORISED static void raise_maxima(void *context, sliding_run run)
{
    const max_job *job = context;
    const double *x = job->x->f + job->first_input + run.input;
    double *y = job->y->f + job->first_output + run.output;
    if (run.input_step == 1 && run.output_step == 1)
        for (size_t i = 0; i < run.count; i++)
            y[i] = MAX(x[i], y[i]);
    else
        for (size_t i = 0; i < run.count; i++, x += run.input_step, y += run.output_step)
            *y = MAX(*x, *y);
}

static void note_places(void *context, sliding_run run)
{
    const max_job *job = context;
    const double *floats = job->x->f + job->first_input;
    const int64_t *integers = job->x->i + job->first_input;
    for (size_t i = 0; i < run.count; i++) {
        window_places *places = &job->places[run.output + i * run.output_step];
        int64_t at = (int64_t)(run.input + i * run.input_step), best = places->first_maximum;
        if (job->floating && isnan(floats[at]))
            places->nan = at;
        else if (best < 0 ||
                 (job->floating ? floats[at] > floats[best] : integers[at] > integers[best]))
            places->first_maximum = places->last_maximum = at;
        else if (job->floating ? floats[at] == floats[best] : integers[at] == integers[best])
            places->last_maximum = at;
    }
}

static int64_t index_of(const max_job *job, int64_t place)
{
    int64_t index = job->column_major ? 0 : place;
    for (int d = job->s->rank - 1; job->column_major && d >= 0; d--) {
        index = index * job->s->axes[d].input + place % job->s->axes[d].input;
        place /= job->s->axes[d].input;
    }
    return (int64_t)job->first_input + index;
}

static void allow_any_index(const max_job *job, size_t output, const char *why)
{
    if (job->indices)
        op_allow(job->call, (leeway){1, output, 1, -INFINITY, INFINITY, why});
}

static void settle_window(const max_job *job, size_t output, window_places places)
{
    int64_t chosen = places.nan >= 0 ? places.nan : places.first_maximum;
    if (job->indices)
        job->indices->i[output] = chosen < 0 ? -1 : index_of(job, chosen);
    if (chosen >= 0)
        memcpy(&job->y->i[output], &job->x->i[job->first_input + chosen], sizeof(int64_t));
    else if (job->floating)
        job->y->f[output] = -INFINITY;
    else
        job->y->i[output] = dtype_min(job->x->type);

    if (chosen < 0) {
        const char *why = "the specification defines no maximum of a window without elements";
        op_allow(job->call, (leeway){0, output, 1, -INFINITY, INFINITY, why});
        allow_any_index(job, output, why);
    } else if (places.nan >= 0) {
        /* Comparing in turn can skip the NaN, or let it wipe out what came before it. */
        const char *why = "the specification does not say how a NaN in a window counts";
        double highest = places.first_maximum < 0
                             ? -dtype_largest(job->x->type)
                             : job->x->f[job->first_input + places.first_maximum];
        op_allow(job->call, (leeway){0, output, 1, -INFINITY, highest, why});
        allow_any_index(job, output, why);
    } else if (job->indices && places.last_maximum != chosen) {
        double first = (double)index_of(job, chosen);
        double last = (double)index_of(job, places.last_maximum);
        op_allow(job->call, (leeway){1, output, 1, MIN(first, last), MAX(first, last),
                                     "several elements of the window tie for its maximum"});
    }
}

/* Plain numbers need no places. False when the plane holds a case that does. */
static bool pool_plain_plane(max_job *job)
{
    if (!job->floating || job->indices ||
        isnan(vmath_max(job->x->f + job->first_input, job->s->input_count)))
        return false;
    double *y = job->y->f + job->first_output;
    for (size_t o = 0; o < job->s->output_count; o++)
        y[o] = -INFINITY;
    sliding_each_run(job->s, raise_maxima, job);
    for (size_t o = 0; job->call->bounds && o < job->s->output_count; o++)
        if (y[o] == -INFINITY)
            return false;
    return true;
}

static void pool_planes(void *context, size_t begin, size_t end, size_t worker)
{
    max_job job = *(const max_job *)context;
    size_t count = job.s->output_count;
    job.places += worker * count;
    for (size_t plane = begin; plane < end; plane++) {
        job.first_input = plane * job.s->input_count;
        job.first_output = plane * count;
        if (pool_plain_plane(&job))
            continue;
        for (size_t o = 0; o < count; o++)
            job.places[o] = (window_places){-1, -1, -1};
        sliding_each_run(job.s, note_places, &job);
        for (size_t o = 0; o < count; o++)
            settle_window(&job, job.first_output + o, job.places[o]);
    }
}

oxp_status op_max_pool(op_call *call, const sliding *s, const int64_t *dims)
{
    const oxp_tensor *x = op_input(call, 0);
    max_job job = {call, s, x, .column_major = node_int(call->node, "storage_order", 0) != 0,
                   .floating = dtype_is_float(x->type)};
    OXP_TRY(op_output(&job.y, call, 0, x->type, x->rank, dims));
    if (op_wants(call, 1))
        OXP_TRY(op_output(&job.indices, call, 1, DT_INT64, x->rank, dims));
    if (job.y->count == 0)
        return OXP_OK;
    if (call->on_device)
        return device_slide(call, job.y, x->f, s, (slide_arguments){.kind = SLIDE_MAXIMUM});
    oxp_tensor *room;
    int64_t room_dims[] = {(int64_t)pool_size(call->pool), (int64_t)s->output_count,
                           sizeof(window_places) / sizeof(int64_t)};
    OXP_TRY(op_temporary(&room, call, DT_INT64, 3, room_dims));
    job.places = room->data;
    pool_for(call->pool, job.y->count / s->output_count, sliding_grain(s), pool_planes, &job);
    return OXP_OK;
}
