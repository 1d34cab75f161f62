/* VECTORISED compiles a function of plain loops once for each vector width, and the loader picks
 * one. The compiler may not reorder arithmetic, so all give the same bits. Use it on static
 * functions only: GCC would export any other from the library. */
#ifndef OXP_BASE_VECTORISED_H
#define OXP_BASE_VECTORISED_H

#include <stdint.h> /* tells which C library this is */

/* The choice runs before a sanitizer is ready, and only glibc's loader makes it. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

#endif
