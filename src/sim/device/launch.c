/* Launching the kernels. */
#include "sim/device/internal.h"

enum {
    TERMS_A_THREAD = 32
};

_Static_assert(GPU_RANK == MAX_RANK, "a kernel takes any shape");

oxp_status device_launch_numbered(device *d, gpu_kernel kernel, const void *arguments)
{
    return cuda_launch(d->gpu, kernel, arguments);
}

oxp_status device_reduce(device *d, reduce_arguments k, size_t lanes)
{
    k.parts = (int64_t)divide_up(k.length, TERMS_A_THREAD);
    k.count = (int64_t)lanes * k.parts;
    if (k.parts == 1)
        return device_launch(d, reduce, &k);
    block *parts;
    OXP_TRY(device_block(&parts, d, k.count * sizeof(double)));
    reduce_arguments rest = {
        .y = k.y, .x = parts->data, .length = k.parts, .inner = k.inner, .join = k.join};
    k.y = parts->data;
    oxp_status status = device_launch(d, reduce, &k);
    status = status ? status : device_reduce(d, rest, lanes);
    block_unref(parts);
    return status;
}

gpu_window device_window(const sliding *s)
{
    gpu_window w = {s->rank, (int64_t)s->input_count, (int64_t)s->output_count,
                    (int64_t)s->kernel_count};
    for (int d = 0; d < s->rank; d++) {
        const sliding_axis *axis = &s->axes[d];
        w.axes[d] = (gpu_axis){axis->input,    axis->output,    axis->kernel, axis->stride,
                               axis->dilation, axis->pad_begin, axis->pad_end};
    }
    return w;
}
