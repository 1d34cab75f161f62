#include "engine/remote/process.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MILLISECONDS 50
#define QUIET_SECONDS 1.0 /* a wait longer than this is shown as progress */
#define LONGEST_REPLY ((uint64_t)1 << 40)

/* Ours, and huge pages for the worker's malloc, which only a variable can ask for. One that the
 * user has set is left alone. */
static char **worker_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **copy = (char **)calloc(count + 2, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = environ[i];
    if (copy && !getenv("GLIBC_TUNABLES"))
        copy[count] = (char *)"GLIBC_TUNABLES=glibc.malloc.hugetlb=1";
    return copy;
}

/* The worker gets a process group of its own, or Ctrl-C would look like its crash. */
static int spawn_with(pid_t *id, const char *program, const posix_spawn_file_actions_t *actions)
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
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    char *arguments[] = {(char *)program, NULL};
    char **environment = worker_environment();
    error = environment ? posix_spawn(id, program, actions, &attributes, arguments, environment)
                        : ENOMEM;
    free((void *)environment);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* Descriptor i of the worker is sources[i]. Returns an errno value. */
static int spawn(pid_t *id, const char *program, const int sources[WORKER_DESCRIPTORS])
{
    posix_spawn_file_actions_t actions;
    int copies[WORKER_DESCRIPTORS], copied = 0;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    /* By way of higher numbers, so that no source is overwritten before its turn. */
    for (; copied < WORKER_DESCRIPTORS && !error; copied++) {
        copies[copied] = fcntl(sources[copied], F_DUPFD_CLOEXEC, WORKER_DESCRIPTORS);
        error = copies[copied] < 0
                    ? errno
                    : posix_spawn_file_actions_adddup2(&actions, copies[copied], copied);
    }
    if (!error)
        error = spawn_with(id, program, &actions);
    while (copied-- > 0)
        if (copies[copied] >= 0)
            close(copies[copied]);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static void release_resources(worker_process *p)
{
    if (p->socket >= 0)
        close(p->socket);
    if (p->log >= 0)
        close(p->log);
    shared_memory_free(p->shared);
    *p = (worker_process){.generation = p->generation};
}

oxp_status process_start(worker_process *p, const char *program)
{
    process_stop(p);
    OXP_TRY(shared_memory_new(&p->shared));
    int ends[2] = {-1, -1}, error = 0;
    p->log = memfd_create("onnxprobe-log", MFD_CLOEXEC);
    if (p->log < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        error = errno;
    p->socket = ends[0];
    if (!error) {
        const int sources[WORKER_DESCRIPTORS] = {
            p->log,
            p->log,
            p->log,
            ends[1],
            shared_memory_outbox(p->shared),
            shared_memory_heap(p->shared),
        };
        error = spawn(&p->id, program, sources);
        close(ends[1]);
    }
    if (error) {
        release_resources(p);
        errno = error;
        return error_errno("cannot start %s", program);
    }
    p->parent = getpid();
    p->generation++;
    return OXP_OK;
}

bool process_is_running(const worker_process *p)
{
    return p->id != 0 && p->parent == getpid();
}

/* Ends the worker if it has not ended. False when someone else has collected its status. */
static bool reap(int *status, const worker_process *p)
{
    pid_t ended = waitpid(p->id, status, WNOHANG);
    if (ended == 0)
        kill(p->id, SIGKILL);
    while (ended == 0 || (ended < 0 && errno == EINTR))
        ended = waitpid(p->id, status, 0);
    return ended > 0;
}

void process_stop(worker_process *p)
{
    int status;
    if (process_is_running(p))
        (void)reap(&status, p);
    if (p->id != 0)
        release_resources(p);
}

static const char *signal_name(int number)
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

static void add_last_words(buffer *message, int log, bool quoted)
{
    char tail[400];
    struct stat info;
    if (fstat(log, &info) != 0)
        return;
    ssize_t size = pread(log, tail, sizeof tail, MAX(info.st_size - (off_t)sizeof tail, 0));
    while (size > 0 && (tail[size - 1] == '\n' || tail[size - 1] == ' '))
        size--;
    ssize_t start = size;
    while (start > 0 && tail[start - 1] != '\n')
        start--;
    if (size > start)
        buffer_printf(message, quoted ? ", after printing \"%.*s\"" : ": %.*s", (int)(size - start),
                      tail + start);
}

static oxp_status crashed(worker_process *p)
{
    int status = 0;
    buffer message = {0};
    bool known = reap(&status, p);
    bool starved = known && WIFEXITED(status) && WEXITSTATUS(status) == WORKER_STARVED;
    buffer_puts(&message, starved ? "ONNX Runtime ran out of memory" : "ONNX Runtime crashed");
    if (!known)
        buffer_puts(&message, " in an unknown way");
    else if (WIFSIGNALED(status) && signal_name(WTERMSIG(status)))
        buffer_printf(&message, " with %s", signal_name(WTERMSIG(status)));
    else if (WIFSIGNALED(status))
        buffer_printf(&message, " with signal %d", WTERMSIG(status));
    else if (!starved)
        buffer_printf(&message, " with exit status %d", WEXITSTATUS(status));
    add_last_words(&message, p->log, !starved);
    release_resources(p);
    oxp_status error = error_new(starved ? OXP_E_MEMORY : OXP_E_CRASH, "%s", buffer_text(&message));
    buffer_free(&message);
    return error;
}

typedef struct exchange {
    worker_process *process;
    double started, timeout;
    const monitor *watcher;
} exchange;

static oxp_status wait_until_ready(const exchange *x, short events)
{
    struct pollfd socket = {x->process->socket, events, 0};
    while (poll(&socket, 1, POLL_MILLISECONDS) <= 0) {
        double waited = clock_seconds() - x->started;
        if (x->timeout > 0 && waited > x->timeout)
            return error_new(OXP_E_TIMEOUT,
                             "ONNX Runtime did not answer within the --timeout of %g s",
                             x->timeout);
        OXP_TRY(monitor_tick(x->watcher, waited > QUIET_SECONDS ? "waiting for ONNX Runtime" : NULL,
                             0, 0));
    }
    return OXP_OK;
}

static oxp_status transfer(const exchange *x, void *bytes, size_t size, bool sending)
{
    int socket = x->process->socket;
    for (size_t done = 0; done < size;) {
        char *at = (char *)bytes + done;
        ssize_t moved = sending ? send(socket, at, size - done, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : recv(socket, at, size - done, MSG_DONTWAIT);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved < 0 && (errno == EAGAIN || errno == EINTR))
            OXP_TRY(wait_until_ready(x, sending ? POLLOUT : POLLIN));
        else
            return crashed(x->process);
    }
    return OXP_OK;
}

static oxp_status converse(const exchange *x, buffer *reply, buffer *request)
{
    OXP_TRY(shared_memory_seal(x->process->shared, request));
    uint64_t size = request->size;
    OXP_TRY(transfer(x, &size, sizeof size, true));
    OXP_TRY(transfer(x, request->data, size, true));
    OXP_TRY(transfer(x, &size, sizeof size, false));
    if (size > LONGEST_REPLY)
        return crashed(x->process);
    buffer_clear(reply);
    if (size > 0 && !buffer_extend(reply, size))
        return error_memory();
    return transfer(x, reply->data, size, false);
}

oxp_status process_ask(worker_process *p, buffer *reply, buffer *request, double timeout,
                       const monitor *watcher)
{
    exchange x = {p, clock_seconds(), timeout, watcher};
    oxp_status status = converse(&x, reply, request);
    if (status) {
        process_stop(p);
        return status;
    }
    shared_memory_rewind(p->shared);
    int64_t code = message_int(buffer_str(reply), REPLY_ERROR_CODE, 0);
    str message = message_bytes(buffer_str(reply), REPLY_ERROR);
    return code ? error_new((oxp_code)code, "%.*s", STR_ARG(message)) : OXP_OK;
}
