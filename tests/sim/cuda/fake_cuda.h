/* A stand-in for the CUDA driver and cuBLAS that computes on the CPU, and is strict about the rules
 * in their manuals. It shows that the calls are well formed, not how a GPU answers them.
 *
 * The environment steers it: FAKE_CUDA_DEVICES (a count), FAKE_CUDA_MEMORY (bytes), and
 * FAKE_CUDA_FAULT ("float32", or "late" to fail every product after the self-check). */
#ifndef OXP_TESTS_FAKE_CUDA_H
#define OXP_TESTS_FAKE_CUDA_H

#include <stddef.h>

typedef struct fake_cuda_counts {
    size_t allocated, uploaded; /* bytes */
    size_t contexts, handles, depth;
} fake_cuda_counts;

fake_cuda_counts fake_cuda_now(void);

#endif
