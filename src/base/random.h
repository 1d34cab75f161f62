/* Seeded random numbers (SplitMix64), the same on every machine. */
#ifndef OXP_BASE_RANDOM_H
#define OXP_BASE_RANDOM_H

#include <math.h>
#include <stdint.h>

typedef struct rng {
    uint64_t state;
} rng;

/* Scrambles a counter, for draws that must not depend on the order in which they are made. */
static inline uint64_t rng_mix(uint64_t z)
{
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static inline uint64_t rng_next(rng *r)
{
    r->state += 0x9e3779b97f4a7c15U;
    return rng_mix(r->state);
}

/* In [0, 1). */
static inline double rng_uniform(rng *r)
{
    return (double)(rng_next(r) >> 11) * 0x1p-53;
}

static inline double rng_normal(rng *r)
{
    double radius = sqrt(-2 * log(1 - rng_uniform(r)));
    return radius * cos(2 * M_PI * rng_uniform(r));
}

#endif
