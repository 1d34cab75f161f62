/* The worker process: starting it, asking it, and telling how it ended. */
#ifndef OXP_ENGINE_REMOTE_PROCESS_H
#define OXP_ENGINE_REMOTE_PROCESS_H

#include "base/monitor.h"
#include "engine/remote/shared_memory.h"
#include "os/process.h"

typedef struct worker_program {
    const char *title;            /* of the runtime, for messages; it must outlive the process */
    const char *const *arguments; /* from the program to a NULL */
    str script;                   /* for an interpreter on PATH, as its standard input; or empty */
    const char *variable;         /* "NAME=value" for its environment, or NULL */
} worker_program;

/* Start from {0}. */
typedef struct worker_process {
    os_process id;     /* 0 when none runs */
    os_process parent; /* a forked copy of the parent must leave the worker alone */
    const char *title;
    char waiting[80]; /* the stage that a long wait is shown as */
    os_file socket;
    os_file log; /* what the worker prints */
    shared_memory *shared;
    uint64_t generation; /* counts the starts; sessions end with their worker */
} worker_process;

OXP_CHECKED oxp_status process_start(worker_process *p, const worker_program *program);
bool process_is_running(const worker_process *p);
void process_stop(worker_process *p);

/* Sends `request` and waits for the reply; an error in the reply is returned as one. After a crash,
 * a timeout (0: none) or a cancellation the worker is gone. */
OXP_CHECKED oxp_status process_ask(worker_process *p, buffer *reply, buffer *request,
                                   double timeout, const monitor *watcher);

/* Its two halves, for a caller that has other work meanwhile. */
OXP_CHECKED oxp_status process_post(worker_process *p, buffer *request, double timeout,
                                    const monitor *watcher);
OXP_CHECKED oxp_status process_collect(worker_process *p, buffer *reply, double timeout,
                                       const monitor *watcher);

/* "crashed with SIGSEGV (a bad memory access)" */
void process_describe_crash(buffer *out, os_ending end);

#endif
