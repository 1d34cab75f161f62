#include "os/memory.h"

#include <ctype.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SMALLEST_CHECKED ((size_t)64 << 20)
#define CGROUP "/sys/fs/cgroup/"

/* The number after `key` at the start of a line. */
static uint64_t read_number(const char *path, const char *key, uint64_t fallback)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fallback;
    uint64_t number = fallback;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        const char *digits = line + strlen(key) + strspn(line + strlen(key), " ");
        if (isdigit((unsigned char)*digits))
            number = strtoull(digits, NULL, 10);
        break;
    }
    fclose(file);
    return number;
}

/* Cached files are not counted as used, since they give way. */
static uint64_t room_in_group(const char *limits, const char *usage, const char *own,
                              const char *shared)
{
    uint64_t limit = read_number(limits, "", UINT64_MAX);
    uint64_t used = read_number(usage, own, 0) + read_number(usage, shared, 0);
    return used < limit ? limit - used : 0;
}

bool memory_has_room(size_t size)
{
    if (size < SMALLEST_CHECKED)
        return true;
    uint64_t swap = read_number("/proc/meminfo", "SwapFree:", 0) << 10;
    uint64_t rooms[] = {
        read_number("/proc/meminfo", "MemAvailable:", UINT64_MAX) << 10,
        room_in_group(CGROUP "memory.max", CGROUP "memory.stat", "anon ", "shmem "),
        room_in_group(CGROUP "memory/memory.limit_in_bytes", CGROUP "memory/memory.stat",
                      "total_rss ", "total_shmem "),
    };
    for (size_t i = 0; i < sizeof rooms / sizeof *rooms; i++)
        if (size > swap && size - swap > rooms[i])
            return false;
    return true;
}

size_t os_resident_file_bytes(void)
{
    char line[128] = "", *at = line;
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    (void)!read(file, line, sizeof line - 1);
    close(file);
    size_t pages = 0;
    for (int field = 0; field < 3; field++) /* all, resident, and those of files */
        pages = strtoull(at, &at, 10);
    return pages * (size_t)sysconf(_SC_PAGESIZE);
}

void *os_allocate_aligned(size_t alignment, size_t size)
{
    void *memory;
    if (posix_memalign(&memory, alignment, size) != 0)
        return NULL;
    if (alignment == OS_HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

size_t os_allocated_size(void *memory)
{
    return malloc_usable_size(memory);
}

void os_keep_freed_memory(int bytes)
{
    mallopt(M_MMAP_THRESHOLD, bytes / 2);
    mallopt(M_TRIM_THRESHOLD, bytes);
    mallopt(M_ARENA_MAX, 1); /* or only the thread that freed it could use it */
}

void os_return_freed_memory(void)
{
    malloc_trim(0);
}
