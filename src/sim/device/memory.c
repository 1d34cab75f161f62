/* The device's memory: weights that stay, and buffers that are reused. */
#include "sim/device/internal.h"

#include <stdlib.h>

typedef struct resident {
    oxp_tensor *tensor;    /* held, so that no other tensor can get its address */
    gpu_address copies[2]; /* the values and their absolute values, or 0 */
    struct resident *next;
} resident;

/* Without `all`, only those whose model is gone. */
static void release_residents(device *d, bool all)
{
    for (resident **link = &d->residents, *r; (r = *link);) {
        if (!all && atomic_load(&r->tensor->references) > 1) {
            link = &r->next;
            continue;
        }
        *link = r->next;
        cuda_release(d->gpu, r->copies[0]);
        cuda_release(d->gpu, r->copies[1]);
        tensor_unref(r->tensor);
        free(r);
        d->resident_count--;
    }
    arena_free(&d->memory);
    d->resident_of = (pointer_map){0};
}

static oxp_status sweep(device *d)
{
    release_residents(d, false);
    d->sweep_at = 2 * d->resident_count + 16;
    for (resident *r = d->residents; r; r = r->next)
        OXP_TRY(pointer_put(&d->memory, &d->resident_of, r->tensor, r));
    return OXP_OK;
}

static oxp_status allocate(gpu_address *out, device *d, size_t doubles)
{
    oxp_status status = cuda_allocate(out, d->gpu, doubles);
    if (!error_is(status, OXP_E_MEMORY))
        return status;
    oxp_error_free(status);
    OXP_TRY(sweep(d));
    return error_context(cuda_allocate(out, d->gpu, doubles), "%zu MiB more were needed",
                         divide_up(doubles * sizeof(double), (size_t)1 << 20));
}

static void release_buffer(device *d, gpu_buffer *room)
{
    cuda_release(d->gpu, room->address);
    *room = (gpu_buffer){0};
}

oxp_status device_reserve(device *d, gpu_buffer *room, size_t doubles)
{
    if (room->doubles >= doubles)
        return OXP_OK;
    release_buffer(d, room);
    OXP_TRY(allocate(&room->address, d, doubles));
    room->doubles = doubles;
    return OXP_OK;
}

static oxp_status upload_tensor(gpu_address to, device *d, const cpu *host, const oxp_tensor *t,
                                bool absolute)
{
    size_t step = MIN(t->count, d->piece_doubles);
    block *staging;
    OXP_TRY(block_new(&staging, host->cache, step * sizeof(double)));
    oxp_status status = OXP_OK;
    for (size_t first = 0; !status && first < t->count; first += step) {
        size_t count = MIN(step, t->count - first);
        tensor_read_doubles(staging->data, t, first, count);
        if (absolute)
            host->kernels->absolute(staging->data, staging->data, count);
        status = cuda_upload(d->gpu, to + first * sizeof(double), staging->data, count);
    }
    block_unref(staging);
    return status;
}

static oxp_status find_resident(resident **out, device *d, const oxp_tensor *constant)
{
    *out = pointer_get(&d->resident_of, constant);
    if (*out)
        return OXP_OK;
    if (d->resident_count >= d->sweep_at)
        OXP_TRY(sweep(d));
    resident *added = *out = malloc(sizeof *added);
    if (!added)
        return error_memory();
    *added = (resident){.tensor = tensor_ref(constant), .next = d->residents};
    d->residents = added;
    d->resident_count++;
    return pointer_put(&d->memory, &d->resident_of, constant, added);
}

oxp_status device_resident(gpu_address *out, device *d, const cpu *host, const oxp_tensor *constant,
                           bool absolute)
{
    resident *r;
    OXP_TRY(find_resident(&r, d, constant));
    if (!r->copies[absolute]) {
        gpu_address copy;
        OXP_TRY(allocate(&copy, d, constant->count));
        oxp_status status = upload_tensor(copy, d, host, constant, absolute);
        if (status) {
            cuda_release(d->gpu, copy);
            return status;
        }
        r->copies[absolute] = copy;
    }
    *out = r->copies[absolute];
    return OXP_OK;
}

void device_release_all(device *d)
{
    release_residents(d, true);
    release_buffer(d, &d->left);
    release_buffer(d, &d->right);
    release_buffer(d, &d->result);
}
