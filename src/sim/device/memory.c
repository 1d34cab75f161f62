/* The device's memory: weights that stay, and blocks that are reused, since the driver's own
 * allocation is slow and its release waits for the GPU. */
#include "sim/device/internal.h"

#include <stdlib.h>

typedef struct allocation {
    device *d;
    void *address;
    size_t bytes;
    bool recent; /* used since the last trim */
    struct allocation *next;
} allocation;

typedef struct resident {
    oxp_tensor *tensor;    /* held, so that no other tensor can get its address */
    oxp_tensor *copies[2]; /* the values and their absolute values, or NULL */
    struct resident *next;
} resident;

static void release_idle(device *d, bool all)
{
    for (allocation **link = &d->idle, *a; (a = *link);) {
        if (!all && a->recent) {
            a->recent = false;
            link = &a->next;
            continue;
        }
        *link = a->next;
        cuda_release(d->gpu, a->address);
        free(a);
    }
}

/* Without `all`, only those whose model is gone. */
static void release_residents(device *d, bool all)
{
    for (resident **link = &d->residents, *r; (r = *link);) {
        if (!all && atomic_load(&r->tensor->references) > 1) {
            link = &r->next;
            continue;
        }
        *link = r->next;
        tensor_unref(r->copies[0]);
        tensor_unref(r->copies[1]);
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

/* The tightest that fits, if it wastes no more than half. */
static allocation *take_idle(device *d, size_t bytes)
{
    allocation **best = NULL;
    for (allocation **link = &d->idle; *link; link = &(*link)->next)
        if ((*link)->bytes >= bytes && (*link)->bytes / 2 <= bytes &&
            (!best || (*link)->bytes < (*best)->bytes))
            best = link;
    allocation *taken = best ? *best : NULL;
    if (taken)
        *best = taken->next;
    return taken;
}

static oxp_status allocate(void **out, device *d, size_t bytes)
{
    oxp_status status = cuda_allocate(out, d->gpu, bytes);
    if (!error_is(status, OXP_E_MEMORY))
        return status;
    oxp_error_free(status);
    OXP_TRY(sweep(d));
    release_idle(d, true);
    return error_context(cuda_allocate(out, d->gpu, bytes), "%zu MiB more were needed",
                         divide_up(bytes, (size_t)1 << 20));
}

static void make_idle(allocation *a)
{
    a->recent = true;
    a->next = a->d->idle;
    a->d->idle = a;
}

static void return_block(block *b)
{
    make_idle(b->context);
}

oxp_status device_block(block **out, device *d, size_t bytes)
{
    bytes = MAX(bytes, 1);
    allocation *a = take_idle(d, bytes);
    if (!a) {
        void *address;
        OXP_TRY(allocate(&address, d, bytes));
        a = malloc(sizeof *a);
        if (!a) {
            cuda_release(d->gpu, address);
            return error_memory();
        }
        *a = (allocation){d, address, bytes};
    }
    oxp_status status = block_wrap(out, a->address, bytes, return_block, a);
    if (status)
        make_idle(a);
    return status;
}

oxp_status device_tensor(oxp_tensor **out, device *d, dtype type, int rank, const int64_t *dims)
{
    size_t count;
    block *memory;
    OXP_TRY(shape_count(&count, rank, dims));
    OXP_TRY(device_block(&memory, d, count * sizeof(double)));
    oxp_status status = tensor_view(out, memory, memory->data, type, FORM_DEVICE, rank, dims);
    block_unref(memory);
    return status;
}

void device_trim(device *d)
{
    release_idle(d, false);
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

static oxp_status copy_absolute(oxp_tensor **out, device *d, const oxp_tensor *t)
{
    oxp_tensor *copy;
    OXP_TRY(device_tensor(&copy, d, t->type, t->rank, t->dims));
    map_arguments k = {(int64_t)t->count,    copy->f,         .f = FORMULA_Abs, .rank = 1,
                       .operands = {{t->f}}, .strides = {{1}}};
    oxp_status status = device_launch(d, map, &k);
    if (status)
        tensor_unref(copy);
    else
        *out = copy;
    return status;
}

oxp_status device_resident(const oxp_tensor **out, device *d, const oxp_tensor *constant,
                           bool absolute)
{
    resident *r;
    OXP_TRY(find_resident(&r, d, constant));
    if (!r->copies[0])
        OXP_TRY(device_upload(&r->copies[0], d, constant));
    if (absolute && !r->copies[1])
        OXP_TRY(copy_absolute(&r->copies[1], d, r->copies[0]));
    *out = r->copies[absolute];
    return OXP_OK;
}

void device_release_all(device *d)
{
    release_residents(d, true);
    release_idle(d, true);
}
