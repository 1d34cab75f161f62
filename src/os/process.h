/* Starting and ending other processes, and being one that was started. */
#ifndef OXP_OS_PROCESS_H
#define OXP_OS_PROCESS_H

#include "os/file.h"

typedef int os_process;

enum {
    OS_MOST_INHERITED = 8
};

typedef struct os_launch {
    const char *const *arguments; /* from the program to a NULL */
    bool on_path;                 /* the program is looked for on PATH */
    /* It gets a process group of its own, so that Ctrl-C does not reach it, and default signals. */
    bool apart;
    const char *variable; /* "NAME=value", added to our environment unless NAME is set; or NULL */
    const char *override; /* the same, but in place of ours */
    const os_file *files; /* its descriptor i is files[i] */
    int file_count;
} os_launch;

typedef struct os_ending {
    enum {
        OS_UNKNOWN_END, /* someone else collected it */
        OS_EXITED,
        OS_SIGNALLED,
    } how;
    int number; /* the exit status or the signal */
} os_ending;

bool os_process_start(os_process *out, const os_launch *launch);
/* A child that inherits ends[0] and is then tied is killed when ends[1] closes, however we end. */
bool os_lifeline(os_file ends[2]);
void os_lifeline_tie(const os_file ends[2], os_process process);
/* Does not wait. Once it says so, the process is gone. */
bool os_process_has_ended(os_ending *out, os_process process);
/* Kills it unless it has ended. */
os_ending os_process_end(os_process process);
/* The same for one that was started apart, with all that it has started. */
os_ending os_process_end_group(os_process process);
/* Such as "SIGSEGV (a bad memory access)"; NULL for a rare one. */
const char *os_signal_name(int number);

os_process os_own_process(void);
unsigned os_own_user(void);

/* For a helper process: closes the descriptors from `first_unwanted` on, dumps no core, and
 * outlives a write past the limit on file size. */
void os_become_helper(int first_unwanted);
/* Ends this process, whatever it is doing, when its parent ends or closes `socket`. */
bool os_end_with_parent(os_file socket);
void os_set_variable(const char *name, const char *value);

#endif
