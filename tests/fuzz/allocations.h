/* Allocations that fail on request. For one source file of a program that is linked with
 * ${wrap_allocations}, which reaches the library's own calls and not those of shared libraries. */
#ifndef OXP_TESTS_FUZZ_ALLOCATIONS_H
#define OXP_TESTS_FUZZ_ALLOCATIONS_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

static struct {
    size_t largest;      /* larger ones fail; 0 for no limit */
    size_t first, last;  /* those with these numbers fail too; the first has number 1 */
    atomic_size_t count; /* so far */
} allocations;

static bool allocation_fails(size_t size)
{
    size_t number = ++allocations.count;
    bool fails = (allocations.largest && size > allocations.largest) ||
                 (allocations.first <= number && number <= allocations.last);
    if (fails)
        errno = ENOMEM;
    return fails;
}

#define WRAP(type, name, parameters, arguments, size, failure)             \
    type real_##name parameters __asm__("__real_" #name);                  \
    type wrapped_##name parameters __asm__("__wrap_" #name);               \
    type wrapped_##name parameters                                         \
    {                                                                      \
        return allocation_fails(size) ? (failure) : real_##name arguments; \
    }

WRAP(void *, malloc, (size_t size), (size), size, NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), (count * size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), size, NULL)
WRAP(char *, strdup, (const char *text), (text), 0, NULL)
WRAP(int, posix_memalign, (void **out, size_t to, size_t size), (out, to, size), size, ENOMEM)

#endif
