/* How much memory there is, and what malloc does with it. */
#ifndef OXP_OS_MEMORY_H
#define OXP_OS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#define OS_HUGE_PAGE ((size_t)2 << 20)

/* Whether the system, and the container if there is one, have room for `size` more bytes. Linux
 * grants more than it has, and kills the process that then uses it. Costs nothing for a small size.
 */
bool memory_has_room(size_t size);

/* How much of this process's resident memory is pages of files. */
size_t os_resident_file_bytes(void);

/* For free(); NULL on failure. An `alignment` of OS_HUGE_PAGE asks for huge pages too. */
void *os_allocate_aligned(size_t alignment, size_t size);
size_t os_allocated_size(void *memory);

/* Both act on the whole process. */
void os_keep_freed_memory(int bytes);
void os_return_freed_memory(void);

#endif
