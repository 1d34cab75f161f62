#include "os/mapping.h"

#include "os/memory.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux has it since 6.1, and glibc since 2.37 */
#endif

/* As many as Linux lets a process have, unless it is told otherwise. */
#define MOST_MAPPINGS 65536

/* Evicting memory that is no file's would zero it, so a mapping leaves this list before it ends. */
static struct {
    pthread_mutex_t lock;
    size_t count;
    struct {
        const void *start;
        size_t size;
    } items[MOST_MAPPINGS];
} mapped;

static void unlist(const void *memory)
{
    pthread_mutex_lock(&mapped.lock);
    for (size_t i = mapped.count; i-- > 0;) {
        if (mapped.items[i].start == memory) {
            mapped.items[i] = mapped.items[--mapped.count];
            break;
        }
    }
    pthread_mutex_unlock(&mapped.lock);
}

/* Where a mapping can have huge pages, or NULL. As a hint it is harmless if another thread takes
 * the place first. */
static void *aligned_address(size_t size)
{
    size_t room = size + OS_HUGE_PAGE;
    char *spare = mmap(NULL, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (spare == MAP_FAILED)
        return NULL;
    munmap(spare, room);
    return spare + -(uintptr_t)spare % OS_HUGE_PAGE;
}

void *os_map(os_file file, uint64_t offset, size_t size, os_map_mode mode)
{
    int access = mode == OS_MAP_SHARED_WRITABLE ? PROT_READ | PROT_WRITE : PROT_READ;
    int sharing = mode == OS_MAP_PRIVATE ? MAP_PRIVATE : MAP_SHARED;
    bool is_huge = sharing == MAP_SHARED && (offset | size) % OS_HUGE_PAGE == 0;
    void *memory =
        mmap(is_huge ? aligned_address(size) : NULL, size, access, sharing, file, (off_t)offset);
    if (memory == MAP_FAILED)
        return NULL;
    pthread_mutex_lock(&mapped.lock);
    if (mapped.count < MOST_MAPPINGS) {
        mapped.items[mapped.count].start = memory;
        mapped.items[mapped.count++].size = size;
    }
    pthread_mutex_unlock(&mapped.lock);
    return memory;
}

void os_unmap(const void *memory, size_t size)
{
    unlist(memory);
    munmap((void *)memory, size);
}

bool os_make_huge(void *memory, size_t size)
{
    /* Linux makes no huge page of a hole. */
    for (size_t at = 0; at < size; at += OS_HUGE_PAGE)
        (void)((volatile char *)memory)[at];
    return madvise(memory, size, MADV_COLLAPSE) == 0;
}

void os_evict(const void *memory, size_t size)
{
    madvise((void *)memory, size, MADV_DONTNEED);
}

void os_evict_all(void)
{
    pthread_mutex_lock(&mapped.lock);
    for (size_t i = 0; i < mapped.count; i++)
        os_evict(mapped.items[i].start, mapped.items[i].size);
    pthread_mutex_unlock(&mapped.lock);
}

bool os_mapping_make_own(void *memory, size_t size)
{
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return false;
    madvise(copy, size, MADV_HUGEPAGE);
    for (size_t done = 0; done < size; done += OS_HUGE_PAGE) {
        size_t step = size - done < OS_HUGE_PAGE ? size - done : OS_HUGE_PAGE;
        memcpy((char *)copy + done, (char *)memory + done, step);
        os_evict((char *)memory + done, step);
    }
    unlist(memory);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, memory) != MAP_FAILED)
        return true;
    munmap(copy, size);
    return false;
}

struct os_mapping {
    _Atomic(const char *) start; /* NULL in a free slot */
    atomic_size_t size;
    atomic_bool failed;
};

/* A signal's handler belongs to the process, and takes no lock. */
static os_mapping guarded[MOST_MAPPINGS];
static atomic_size_t next_slot, failures;
static struct sigaction earlier;
static size_t page_size;

static bool fill_with_zeros(const void *address)
{
    for (os_mapping *m = guarded; m < guarded + MOST_MAPPINGS; m++) {
        const char *start = m->start;
        size_t size = m->size, at = (uintptr_t)address - (uintptr_t)start;
        if (at >= size || !start || start != m->start)
            continue;
        at -= at % page_size;
        m->failed = true;
        failures++;
        return mmap((void *)(start + at), size - at, PROT_READ,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    }
    return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    int error = errno;
    bool is_fault = info->si_code > 0, absorbed = is_fault && fill_with_zeros(info->si_addr);
    errno = error;
    if (absorbed || (earlier.sa_handler == SIG_IGN && !is_fault))
        return;
    if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (earlier.sa_flags & SA_SIGINFO) {
        earlier.sa_sigaction(number, info, context);
    } else {
        earlier.sa_handler(number);
    }
}

static void catch_bus_errors(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGBUS, &action, &earlier);
}

os_mapping *os_mapping_guard(const void *memory, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_bus_errors);
    for (size_t tries = 0; tries < MOST_MAPPINGS; tries++) {
        os_mapping *m = &guarded[next_slot++ % MOST_MAPPINGS];
        const char *none = NULL;
        if (!atomic_compare_exchange_strong(&m->start, &none, memory))
            continue;
        m->failed = false;
        m->size = size;
        return m;
    }
    return NULL;
}

void os_mapping_unguard(os_mapping *mapping)
{
    if (!mapping)
        return;
    mapping->size = 0;
    mapping->start = NULL;
}

bool os_mapping_has_failed(const os_mapping *mapping)
{
    return mapping->failed;
}

size_t os_mapping_failures(void)
{
    return failures;
}
