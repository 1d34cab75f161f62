#include "sim/kernels/tier.h"

#include <string.h>

const char *tier_name(cpu_tier tier)
{
#ifdef __aarch64__
    if (tier == TIER_NEON)
        return "neon";
#endif
    static const char *const names[TIER_COUNT] = {"portable", "avx2", "avx512"};
    return names[tier];
}

static cpu_tier tier_of_cpu(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return TIER_PORTABLE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("bmi2"))
        return TIER_AVX512;
    return TIER_AVX2;
#elif defined(__aarch64__)
    return TIER_NEON;
#else
    return TIER_PORTABLE;
#endif
}

cpu_tier tier_best(const char *limit)
{
    cpu_tier best = tier_of_cpu();
    for (cpu_tier tier = TIER_PORTABLE; limit && tier < best; tier++)
        if (strcmp(limit, tier_name(tier)) == 0)
            return tier;
    return best;
}
