#include "sim/support/broadcast.h"

#include "sim/support/on_device.h"
#include <string.h>

#define WALK_GRAIN 16384
#define TILE 32

void dense_strides(int64_t *strides, int rank, const int64_t *dims)
{
    /* The other sizes of an empty shape may have any product. */
    uint64_t stride = 1;
    for (int axis = 0; axis < rank; axis++)
        stride &= dims[axis] != 0;
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = (int64_t)stride;
        stride *= (uint64_t)dims[axis];
    }
}

oxp_status walk_over(walk *out, int rank, const int64_t *dims)
{
    *out = (walk){.rank = rank};
    OXP_TRY(shape_count(&out->count, rank, dims));
    for (int axis = 0; axis < rank; axis++)
        out->dims[axis] = dims[axis];
    return OXP_OK;
}

oxp_status walk_attach(walk *w, int operand, int rank, const int64_t *dims)
{
    int lead = w->rank - rank;
    bool fits = lead >= 0;
    for (int axis = 0; fits && axis < rank; axis++)
        fits = dims[axis] == 1 || dims[axis] == w->dims[lead + axis];
    if (!fits)
        return op_invalid("shape %s does not broadcast to %s", shape_text(rank, dims).text,
                          SHAPE_OF(w));

    int64_t *strides = w->strides[operand];
    memset(strides, 0, sizeof w->strides[operand]);
    dense_strides(strides + lead, rank, dims);
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] == 1)
            strides[lead + axis] = 0;
    return OXP_OK;
}

oxp_status broadcast_shape(int *rank, int64_t *dims, int other_rank, const int64_t *other_dims)
{
    if (other_rank > MAX_RANK)
        return op_invalid("rank %d is above the limit of %d", other_rank, MAX_RANK);
    int joint_rank = MAX(*rank, other_rank);
    int64_t joint[MAX_RANK];
    for (int back = 1; back <= joint_rank; back++) {
        int64_t a = back <= *rank ? dims[*rank - back] : 1;
        int64_t b = back <= other_rank ? other_dims[other_rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return op_invalid("shapes %s and %s do not broadcast", shape_text(*rank, dims).text,
                              shape_text(other_rank, other_dims).text);
        joint[joint_rank - back] = a == 1 ? b : a;
    }
    for (int axis = 0; axis < joint_rank; axis++)
        dims[axis] = joint[axis];
    *rank = joint_rank;
    return OXP_OK;
}

oxp_status walk_broadcast(walk *out, const oxp_tensor *const *operands, int count)
{
    int rank = 0;
    int64_t dims[MAX_RANK] = {0};
    for (int k = 0; k < count; k++)
        OXP_TRY(broadcast_shape(&rank, dims, operands[k]->rank, operands[k]->dims));
    OXP_TRY(walk_over(out, rank, dims));
    for (int k = 0; k < count; k++)
        OXP_TRY(walk_attach(out, k, operands[k]->rank, operands[k]->dims));
    return OXP_OK;
}

size_t walk_offset(const walk *w, int operand, size_t index)
{
    int64_t offset = w->origin[operand];
    for (int axis = w->rank - 1; axis >= 0 && index; axis--) {
        offset += (int64_t)(index % w->dims[axis]) * w->strides[operand][axis];
        index /= w->dims[axis];
    }
    return offset;
}

walk walk_merged(const walk *w)
{
    walk merged = {.count = w->count, .dims = {1}};
    memcpy(merged.origin, w->origin, sizeof merged.origin);
    for (int axis = 0; axis < w->rank; axis++) {
        int64_t size = w->dims[axis];
        if (size == 1)
            continue;
        bool joins = merged.rank > 0;
        for (int k = 0; joins && k < WALK_OPERANDS; k++)
            joins = merged.strides[k][merged.rank - 1] == w->strides[k][axis] * size;
        if (joins)
            merged.dims[merged.rank - 1] *= size;
        else
            merged.dims[merged.rank++] = size;
        for (int k = 0; k < WALK_OPERANDS; k++)
            merged.strides[k][merged.rank - 1] = w->strides[k][axis];
    }
    merged.rank = MAX(merged.rank, 1);
    return merged;
}

typedef struct walk_job {
    walk w;
    stretch_task task;
    void *context;
} walk_job;

static void walk_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const walk_job *job = context;
    const walk *w = &job->w;
    int last = w->rank - 1;
    int64_t index[MAX_RANK] = {0};
    size_t rest = begin;
    for (int axis = last; axis >= 0; axis--) {
        index[axis] = (int64_t)(rest % w->dims[axis]);
        rest /= w->dims[axis];
    }
    stretch s = {.at = begin};
    for (int k = 0; k < WALK_OPERANDS; k++) {
        s.from[k] = (ptrdiff_t)walk_offset(w, k, begin);
        s.step[k] = w->strides[k][last];
    }
    while (s.at < end) {
        s.count = MIN(w->dims[last] - index[last], (int64_t)MIN(end - s.at, STRETCH_LIMIT));
        job->task(job->context, &s);
        s.at += s.count;
        index[last] += s.count;
        for (int k = 0; k < WALK_OPERANDS; k++)
            s.from[k] += s.count * s.step[k];
        for (int axis = last; axis > 0 && index[axis] == w->dims[axis]; axis--) {
            index[axis] = 0;
            index[axis - 1]++;
            for (int k = 0; k < WALK_OPERANDS; k++)
                s.from[k] += w->strides[k][axis - 1] - w->dims[axis] * w->strides[k][axis];
        }
    }
}

void walk_each(thread_pool *pool, const walk *w, stretch_task task, void *context)
{
    if (w->count == 0)
        return;
    walk_job job = {walk_merged(w), task, context};
    pool_for(pool, w->count, WALK_GRAIN, walk_range, &job);
}

typedef struct copy_job {
    char *to;
    const char *from;
    ptrdiff_t size;
} copy_job;

/* Inlined for each constant size, so that memcpy becomes one move. */
static inline void copy_spaced(char *to, const char *from, const stretch *s, ptrdiff_t size)
{
    ptrdiff_t count = s->count, spacing = s->step[0] * size;
    for (ptrdiff_t i = 0; i < count; i++)
        memcpy(to + i * size, from + i * spacing, size);
}

static void copy_stretch(void *context, const stretch *s)
{
    const copy_job *job = context;
    char *to = job->to + s->at * job->size;
    const char *from = job->from + s->from[0] * job->size;
    if (s->step[0] == 1)
        memcpy(to, from, s->count * job->size);
    else if (job->size == 8)
        copy_spaced(to, from, s, 8);
    else if (job->size == 4)
        copy_spaced(to, from, s, 4);
    else if (job->size == 2)
        copy_spaced(to, from, s, 2);
    else
        copy_spaced(to, from, s, job->size);
}

/* A copy that reads along one axis and writes along another goes tile by tile, so that both sides
 * use whole cache lines. */
typedef struct tiled_job {
    copy_job copy;
    walk corners; /* of the planes that the two axes span; operand 1 is the destination */
    int64_t height, width, from_step, to_step;
    size_t bands; /* of TILE rows, in a plane */
} tiled_job;

static void copy_bands(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    tiled_job *job = context;
    for (size_t band = begin; band < end; band++) {
        size_t from = walk_offset(&job->corners, 0, band / job->bands);
        size_t to = walk_offset(&job->corners, 1, band / job->bands);
        int64_t top = (int64_t)(band % job->bands) * TILE, bottom = MIN(top + TILE, job->height);
        for (int64_t left = 0; left < job->width; left += TILE)
            for (int64_t row = top; row < bottom; row++)
                copy_stretch(&job->copy, &(stretch){to + row * job->to_step + left,
                                                    MIN(TILE, job->width - left),
                                                    {(ptrdiff_t)from + row + left * job->from_step},
                                                    {job->from_step}});
    }
}

static bool copy_tiled(thread_pool *pool, const walk *w, copy_job copy)
{
    tiled_job job = {copy, walk_merged(w)};
    walk *corners = &job.corners;
    int last = corners->rank - 1, along = 0;
    while (along < last && corners->strides[0][along] != 1)
        along++;
    if (along == last || corners->strides[0][last] < TILE || corners->dims[last] < TILE)
        return false;
    corners->origin[1] = 0;
    dense_strides(corners->strides[1], corners->rank, corners->dims);
    job.height = corners->dims[along];
    job.width = corners->dims[last];
    job.from_step = corners->strides[0][last];
    job.to_step = corners->strides[1][along];
    job.bands = (job.height + TILE - 1) / TILE;
    corners->dims[along] = corners->dims[last] = 1;
    size_t planes = w->count / job.height / job.width;
    pool_for(pool, planes * job.bands, WALK_GRAIN / TILE / job.width + 1, copy_bands, &job);
    return true;
}

void walk_copy(thread_pool *pool, const walk *w, void *to, const void *from, size_t size)
{
    copy_job job = {to, from, (ptrdiff_t)size};
    if (w->count < WALK_GRAIN || !copy_tiled(pool, w, job))
        walk_each(pool, w, copy_stretch, &job);
}

oxp_status op_walk_copy(op_call *call, const walk *w, oxp_tensor *to, const oxp_tensor *from)
{
    if (call->on_device)
        return device_map(call, to->f, DT_FLOAT64, FORMULA_Identity, w, (gpu_operand){from->f},
                          (gpu_operand){0}, (gpu_operand){0});
    size_t size =
        to->form == FORM_WIDE ? dtype_wide_size(to->type) : dtype_stored_size(to->type, 1);
    walk_copy(call->pool, w, to->data, from->data, size);
    return OXP_OK;
}

oxp_status broadcast_to(const oxp_tensor **out, op_call *call, const oxp_tensor *t, int rank,
                        const int64_t *dims)
{
    *out = NULL;
    if (!t)
        return OXP_OK;
    walk w;
    OXP_TRY(walk_over(&w, rank, dims));
    OXP_TRY(walk_attach(&w, 0, t->rank, t->dims));
    OXP_TRY(op_widen(out, call, t));
    if (t->count == w.count)
        return OXP_OK;
    oxp_tensor *copy;
    OXP_TRY(op_temporary(&copy, call, t->type, rank, dims));
    OXP_TRY(op_walk_copy(call, &w, copy, *out));
    *out = copy;
    return OXP_OK;
}

oxp_status broadcast_to_rows(const double **out, size_t *step, op_call *call, const oxp_tensor *t,
                             const oxp_tensor *x, int axis)
{
    size_t length = shape_span(x, axis, x->rank);
    *step = 0;
    /* Runtimes also take a flat vector for several normalised axes. */
    if (t->rank != 1 || t->count != length) {
        int from = t->rank <= x->rank - axis ? axis : 0;
        OXP_TRY(broadcast_to(&t, call, t, x->rank - from, x->dims + from));
        *step = from == axis ? 0 : length;
    }
    *out = t->f;
    return OXP_OK;
}
