/* Shared libraries that are loaded at run time. */
#ifndef OXP_OS_LIBRARY_H
#define OXP_OS_LIBRARY_H

#include "os/path.h"

typedef struct os_library os_library;

/* By path or by bare name; NULL on failure. Its code stays for good: unloading would pull it from
 * under the threads and exit handlers that it leaves behind. */
os_library *os_library_open(const char *name);
/* The same, and libraries that are loaded later may use its symbols. */
os_library *os_library_share(const char *name);
/* Only one that the process has loaded already. */
os_library *os_library_find(const char *name);
void os_library_close(os_library *library); /* accepts NULL */
/* Why this thread's last os_library_open failed. */
const char *os_library_error(void);
/* `out` is the address of a pointer to a function. False when there is none of that name. */
bool os_library_function(void *out, os_library *library, const char *name);

bool os_library_path(os_path *out, os_library *library);
/* The command or the shared library that this code is part of. */
bool os_own_path(os_path *out);

#endif
