/* Files seen as memory. */
#ifndef OXP_OS_MAPPING_H
#define OXP_OS_MAPPING_H

#include "os/file.h"
#include "os/path.h"

typedef enum os_map_mode {
    OS_MAP_PRIVATE, /* to read; every file system can do this */
    OS_MAP_SHARED,  /* to read what another process writes */
    OS_MAP_SHARED_WRITABLE,
} os_map_mode;

/* NULL on failure. */
void *os_map(os_file file, uint64_t offset, size_t size, os_map_mode mode);
void os_unmap(const void *memory, size_t size);
/* Lets the system drop these pages of a mapping; they are read again on their next use. */
void os_evict(const void *memory, size_t size);
/* The system's name for the file behind a whole mapping. It follows a move, and gains " (deleted)"
 * when another file takes its place. */
bool os_mapping_name(os_path *out, const void *memory, size_t size);

#endif
