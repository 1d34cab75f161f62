/* Tensors on their way to and from the device. They cross the bus in their own type. */
#include "sim/device/internal.h"

#include <stdlib.h>

gpu_type device_type(dtype type)
{
    return type == DT_FLOAT32    ? GPU_FLOAT32
           : type == DT_FLOAT16  ? GPU_FLOAT16
           : type == DT_BFLOAT16 ? GPU_BFLOAT16
           : type == DT_BOOL     ? GPU_BOOL
                                 : GPU_FLOAT64;
}

bool device_holds(dtype type)
{
    return type == DT_FLOAT64 || device_type(type) != GPU_FLOAT64;
}

static oxp_status widen(const oxp_tensor *wide, device *d, const void *stored)
{
    widen_arguments k = {(int64_t)wide->count, wide->f, (void *)stored, device_type(wide->type)};
    return device_launch(d, widen, &k);
}

static oxp_status send_stored(const oxp_tensor *to, device *d, const oxp_tensor *t)
{
    block *landing;
    OXP_TRY(device_block(&landing, d, tensor_bytes(t)));
    oxp_status status = cuda_upload(d->gpu, landing->data, t->data, tensor_bytes(t));
    status = status ? status : widen(to, d, landing->data);
    block_unref(landing);
    return status;
}

static oxp_status send_as_doubles(const oxp_tensor *to, device *d, const oxp_tensor *t)
{
    size_t step = MIN(t->count, d->piece_doubles);
    double *staging = malloc(step * sizeof *staging);
    oxp_status status = staging ? OXP_OK : error_memory();
    for (size_t first = 0; !status && first < t->count; first += step) {
        size_t count = MIN(step, t->count - first);
        tensor_read_doubles(staging, t, first, count);
        status = cuda_upload(d->gpu, to->f + first, staging, count * sizeof *staging);
    }
    free(staging);
    return status;
}

static oxp_status send(const oxp_tensor *to, device *d, const oxp_tensor *t)
{
    if (t->count <= GPU_LITERALS) {
        set_arguments k = {(int64_t)t->count, to->f};
        tensor_read_doubles(k.values, t, 0, t->count);
        return device_launch(d, set, &k);
    }
    if (t->type == DT_FLOAT64 || (t->form == FORM_WIDE && dtype_is_float(t->type)))
        return cuda_upload(d->gpu, to->f, t->data, tensor_bytes(t));
    return t->form == FORM_STORED && device_holds(t->type) ? send_stored(to, d, t)
                                                           : send_as_doubles(to, d, t);
}

/* Takes the reference. */
static oxp_status hand_over(oxp_tensor **out, oxp_tensor *t, oxp_status status)
{
    if (status)
        tensor_unref(t);
    else
        *out = t;
    return status;
}

oxp_status device_upload(oxp_tensor **out, device *d, const oxp_tensor *t)
{
    oxp_tensor *copy;
    OXP_TRY(device_tensor(&copy, d, t->type, t->rank, t->dims));
    return hand_over(out, copy, send(copy, d, t));
}

oxp_status device_import(oxp_tensor **out, device *d, const void *stored, dtype type, int rank,
                         const int64_t *dims)
{
    oxp_tensor *copy;
    OXP_TRY(device_tensor(&copy, d, type, rank, dims));
    return hand_over(out, copy, widen(copy, d, stored));
}

oxp_status device_export(void *stored, device *d, const oxp_tensor *t)
{
    narrow_arguments k = {(int64_t)t->count, t->f, stored, device_type(t->type)};
    return device_launch(d, narrow, &k);
}

static oxp_status receive(const oxp_tensor *to, device *d, const oxp_tensor *t)
{
    block *narrow;
    OXP_TRY(device_block(&narrow, d, tensor_bytes(to)));
    oxp_status status = device_export(narrow->data, d, t);
    status = status ? status : cuda_download(d->gpu, to->data, narrow->data, tensor_bytes(to));
    block_unref(narrow);
    return status;
}

oxp_status device_download(oxp_tensor **out, device *d, block_cache *cache, const oxp_tensor *t)
{
    oxp_tensor *copy;
    OXP_TRY(tensor_new(&copy, cache, t->type, FORM_STORED, t->rank, t->dims));
    return hand_over(out, copy, t->count ? receive(copy, d, t) : OXP_OK);
}

oxp_status device_wait(device *d)
{
    return cuda_wait(d->gpu);
}
