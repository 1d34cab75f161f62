/* A stand-in for the CUDA driver, cuBLAS and NVRTC that computes on the CPU, and is strict about
 * the rules in their manuals. It runs the kernels' own bodies. It shows that the calls are well
 * formed and the bodies right, not how a GPU answers.
 *
 * The environment steers it: FAKE_CUDA_DEVICES (a count), FAKE_CUDA_MEMORY (bytes),
 * FAKE_CUDA_VERSION (13000), FAKE_CUDA_ARCHITECTURE (80), and FAKE_CUDA_FAULT ("float32", "kernel"
 * to skip each kernel's last thread, or "late" to fail every product after the self-check). */
#ifndef OXP_TESTS_FAKE_CUDA_H
#define OXP_TESTS_FAKE_CUDA_H

#include <stddef.h>

typedef struct fake_cuda_counts {
    size_t allocated, uploaded, downloaded; /* bytes */
    size_t allocations, uploads, downloads, launches;
    size_t contexts, handles, modules, depth;
} fake_cuda_counts;

fake_cuda_counts fake_cuda_now(void);

#endif
