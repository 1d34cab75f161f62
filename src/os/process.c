#include "os/process.h"

#include "os/thread.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool same_name(const char *entry, const char *variable)
{
    return variable && strncmp(entry, variable, strcspn(variable, "=") + 1) == 0;
}

static char **environment_with(const char *variable, const char *override)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **copy = (char **)calloc(count + 3, sizeof *copy);
    if (copy && override)
        copy[kept++] = (char *) override;
    for (size_t i = 0; copy && i < count; i++) {
        if (!same_name(environ[i], override))
            copy[kept++] = environ[i];
        if (same_name(environ[i], variable))
            variable = NULL;
    }
    if (copy)
        copy[kept] = (char *)variable;
    return copy;
}

static int spawn_with(pid_t *id, const os_launch *launch, const posix_spawn_file_actions_t *actions)
{
    posix_spawnattr_t attributes;
    sigset_t none, all;
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    if (launch->apart)
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                                  POSIX_SPAWN_SETSIGDEF);
    char **environment = environment_with(launch->variable, launch->override);
    error = !environment ? ENOMEM
                         : (launch->on_path ? posix_spawnp : posix_spawn)(
                               id, launch->arguments[0], actions, &attributes,
                               (char *const *)launch->arguments, environment);
    free((void *)environment);
    posix_spawnattr_destroy(&attributes);
    return error;
}

bool os_process_start(os_process *out, const os_launch *launch)
{
    posix_spawn_file_actions_t actions;
    int copies[OS_MOST_INHERITED], copied = 0;
    if ((errno = posix_spawn_file_actions_init(&actions)) != 0)
        return false;
    int error = 0;
    /* By way of higher numbers, so that no source is overwritten before its turn. */
    for (; copied < launch->file_count && !error; copied++) {
        copies[copied] = fcntl(launch->files[copied], F_DUPFD_CLOEXEC, launch->file_count);
        error = copies[copied] < 0
                    ? errno
                    : posix_spawn_file_actions_adddup2(&actions, copies[copied], copied);
    }
    if (!error)
        error = spawn_with(out, launch, &actions);
    while (copied-- > 0)
        os_close(copies[copied]);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return error == 0;
}

bool os_lifeline(os_file ends[2])
{
    return pipe2(ends, O_CLOEXEC) == 0;
}

/* The closing of a pipe is an event for its reader, and the signal for events can be chosen. */
void os_lifeline_tie(const os_file ends[2], os_process process)
{
    fcntl(ends[0], F_SETOWN, process);
    fcntl(ends[0], F_SETSIG, SIGKILL);
    fcntl(ends[0], F_SETFL, O_ASYNC);
}

static bool collect(os_ending *out, os_process process, int flags)
{
    int status = 0;
    pid_t ended = TEMP_FAILURE_RETRY(waitpid(process, &status, flags));
    if (ended <= 0)
        *out = (os_ending){OS_UNKNOWN_END};
    else if (WIFSIGNALED(status))
        *out = (os_ending){OS_SIGNALLED, WTERMSIG(status)};
    else
        *out = (os_ending){OS_EXITED, WEXITSTATUS(status)};
    return ended != 0;
}

bool os_process_has_ended(os_ending *out, os_process process)
{
    return collect(out, process, WNOHANG);
}

os_ending os_process_end(os_process process)
{
    os_ending ending;
    if (!os_process_has_ended(&ending, process)) {
        kill(process, SIGKILL);
        collect(&ending, process, 0);
    }
    return ending;
}

os_ending os_process_end_group(os_process process)
{
    /* One that is ending by itself keeps its own status, and its number until it is collected. */
    kill(-process, SIGKILL);
    return os_process_end(process);
}

const char *os_signal_name(int number)
{
    switch (number) {
    case SIGSEGV:
        return "SIGSEGV (a bad memory access)";
    case SIGBUS:
        return "SIGBUS (a bad memory access)";
    case SIGFPE:
        return "SIGFPE (an arithmetic fault, such as an integer division by zero)";
    case SIGILL:
        return "SIGILL (an illegal instruction)";
    case SIGABRT:
        return "SIGABRT (it gave up)";
    case SIGKILL:
        return "SIGKILL (most often for want of memory)";
    case SIGTERM:
        return "SIGTERM";
    default:
        return NULL;
    }
}

os_process os_own_process(void)
{
    return getpid();
}

unsigned os_own_user(void)
{
    return geteuid();
}

void os_become_helper(int first_unwanted)
{
    /* The headers of an old glibc lack the number, which is the same on every architecture. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
    syscall(SYS_close_range, first_unwanted, ~0U, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGXFSZ, SIG_IGN);
}

/* The kernel's own parent-death signal would come when the thread that spawned us ends. */
static void *watch_parent(void *socket)
{
    pid_t parent = getppid();
    struct pollfd closing = {*(const os_file *)socket, POLLRDHUP, 0};
    while (poll(&closing, 1, 1000) <= 0 && getppid() == parent)
        continue;
    _exit(0);
}

bool os_end_with_parent(os_file socket)
{
    static os_file watched;
    watched = socket;
    os_thread watcher;
    return os_thread_start(&watcher, watch_parent, &watched);
}

void os_set_variable(const char *name, const char *value)
{
    setenv(name, value, 1);
}
