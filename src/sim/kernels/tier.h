/* Which instruction sets the kernels may use. */
#ifndef OXP_SIM_KERNELS_TIER_H
#define OXP_SIM_KERNELS_TIER_H

typedef enum cpu_tier {
    TIER_PORTABLE,
    TIER_AVX2,   /* with FMA */
    TIER_AVX512, /* F, DQ and VL */
    TIER_COUNT,
    TIER_NEON = TIER_AVX2 /* the same step on aarch64, and its last */
} cpu_tier;

const char *tier_name(cpu_tier tier);
/* The best tier that this CPU has, but no higher than the one that `limit` names. NULL, or a name
 * of no tier, sets no limit. */
cpu_tier tier_best(const char *limit);

#endif
