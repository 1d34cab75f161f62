/* Files seen as memory. */
#ifndef OXP_OS_MAPPING_H
#define OXP_OS_MAPPING_H

#include "os/file.h"

typedef enum os_map_mode {
    OS_MAP_PRIVATE, /* to read; every file system can do this */
    OS_MAP_SHARED,  /* to read what another process writes */
    OS_MAP_SHARED_WRITABLE,
} os_map_mode;

/* NULL on failure. */
void *os_map(os_file file, uint64_t offset, size_t size, os_map_mode mode);
void os_unmap(const void *memory, size_t size);
/* Asks for huge pages under a part of a mapped os_memory_file, which is a whole number of them.
 * Its content stays. */
bool os_make_huge(void *memory, size_t size);
/* Lets the system drop these pages of a mapping; they are read again on their next use. */
void os_evict(const void *memory, size_t size);
/* The same for all that os_map has mapped. What was written to them stays in their files. */
void os_evict_all(void);
/* Puts a copy in the place of a read-only mapping, so that its file no longer matters. */
bool os_mapping_make_own(void *memory, size_t size);

/* Reading a page that its file has lost raises SIGBUS, which would end the program. In a guarded
 * mapping it reads as zeros, and the mapping has failed. Any other SIGBUS goes where it went
 * before. */
typedef struct os_mapping os_mapping;
os_mapping *os_mapping_guard(const void *memory, size_t size); /* NULL when there are too many */
void os_mapping_unguard(os_mapping *mapping);                  /* accepts NULL */
bool os_mapping_has_failed(const os_mapping *mapping);
/* How often that has happened in this process. */
size_t os_mapping_failures(void);

#endif
