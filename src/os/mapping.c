#include "os/mapping.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

void *os_map(os_file file, uint64_t offset, size_t size, os_map_mode mode)
{
    int access = mode == OS_MAP_SHARED_WRITABLE ? PROT_READ | PROT_WRITE : PROT_READ;
    int sharing = mode == OS_MAP_PRIVATE ? MAP_PRIVATE : MAP_SHARED;
    void *memory = mmap(NULL, size, access, sharing, file, (off_t)offset);
    return memory == MAP_FAILED ? NULL : memory;
}

void os_unmap(const void *memory, size_t size)
{
    munmap((void *)memory, size);
}

void os_evict(const void *memory, size_t size)
{
    madvise((void *)memory, size, MADV_DONTNEED);
}

bool os_mapping_name(os_path *out, const void *memory, size_t size)
{
    char link[64];
    uintptr_t start = (uintptr_t)memory, page = (uintptr_t)sysconf(_SC_PAGESIZE);
    snprintf(link, sizeof link, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, start,
             start + (size + page - 1) / page * page);
    ssize_t length = readlink(link, out->text, sizeof out->text - 1);
    if (length > 0)
        out->text[length] = '\0';
    return length > 0;
}
