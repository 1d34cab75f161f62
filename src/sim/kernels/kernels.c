#include "sim/kernels/kernels.h"

#include <stdlib.h>

const kernel_set *kernels_of_tier(cpu_tier tier)
{
    static const kernel_set *const sets[TIER_COUNT] = {
        [TIER_PORTABLE] = &kernels_portable,
#ifdef __x86_64__
        [TIER_AVX2] = &kernels_avx2,
        [TIER_AVX512] = &kernels_avx512,
#elif defined(__aarch64__)
        [TIER_NEON] = &kernels_neon,
#endif
    };
    return sets[tier];
}

/* Bound once by the loader, like an imported symbol, and never changed after that. */
static const kernel_set *active = &kernels_portable;

__attribute__((constructor)) static void bind_kernels(void)
{
    active = kernels_of_tier(tier_best(getenv("ONNXPROBE_CPU")));
}

const kernel_set *kernels_active(void)
{
    return active;
}
