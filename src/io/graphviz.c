#include "io/graphviz.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STREAMS = 3,
    WAIT_MILLISECONDS = 10,
};

/* Files in memory stand in for pipes, so neither side can block the other. */
static oxp_status open_streams(int *streams, str input)
{
    for (int i = 0; i < STREAMS; i++) {
        int file = memfd_create("dot", MFD_CLOEXEC);
        /* The caller may have closed its own standard streams. */
        streams[i] = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, STREAMS);
        if (streams[i] < 0) {
            oxp_status error = error_errno("cannot prepare to run dot");
            if (file >= 0)
                close(file);
            return error;
        }
        close(file);
    }
    for (size_t done = 0; done < input.size;) {
        ssize_t written = pwrite(streams[0], input.data + done, input.size - done, (off_t)done);
        if (written < 0)
            return error_errno("cannot hand the graph to dot");
        done += (size_t)written;
    }
    return OXP_OK;
}

static oxp_status read_stream(buffer *out, int stream)
{
    char piece[16384];
    ssize_t size;
    for (off_t at = 0; (size = pread(stream, piece, sizeof piece, at)) > 0; at += size)
        buffer_add(out, piece, (size_t)size);
    return size < 0 ? error_errno("cannot read what dot wrote") : buffer_status(out);
}

static oxp_status start(pid_t *id, const int *streams, const char *format)
{
    char *arguments[] = {"dot", "-T", (char *)format, NULL};
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return error_memory();
    int error = 0;
    for (int i = 0; !error && i < STREAMS; i++)
        error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!error)
        error = posix_spawnp(id, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error == ENOENT)
        return error_new(OXP_E_IO,
                         "%s needs Graphviz, whose dot is not on PATH: install it (apt-get install "
                         "graphviz), or write a .dot file",
                         strcmp(format, "svg") == 0 ? "SVG" : "PNG");
    errno = error;
    return error ? error_errno("cannot run Graphviz's dot") : OXP_OK;
}

static oxp_status await(int *outcome, pid_t id, const monitor *watcher)
{
    /* A caller that ignores SIGCHLD gets no status; the output then tells. */
    while (waitpid(id, outcome, WNOHANG) == 0) {
        oxp_status stop = monitor_tick(watcher, "laying out", 0, 0);
        if (stop) {
            kill(id, SIGKILL);
            while (waitpid(id, outcome, 0) < 0 && errno == EINTR)
                continue;
            return stop;
        }
        poll(NULL, 0, WAIT_MILLISECONDS);
    }
    return OXP_OK;
}

static oxp_status render(buffer *out, buffer *remarks, const int *streams, const char *format,
                         const monitor *watcher)
{
    pid_t id = 0;
    int outcome = 0;
    OXP_TRY(start(&id, streams, format));
    OXP_TRY(await(&outcome, id, watcher));
    OXP_TRY(read_stream(out, streams[1]));
    OXP_TRY(read_stream(remarks, streams[2]));
    str remark = {buffer_text(remarks), strcspn(buffer_text(remarks), "\n")};
    if (outcome != 0 || !out->size)
        return error_new(OXP_E_IO,
                         "Graphviz's dot failed%s%.*s; draw less with --depth or --around, or "
                         "write a .dot file",
                         remark.size ? ": " : "", STR_ARG(remark));
    if (remark.size)
        monitor_warn(watcher, "Graphviz says: %.*s", STR_ARG(remark));
    return OXP_OK;
}

oxp_status graphviz_render(buffer *out, str dot, const char *format, const monitor *watcher)
{
    int streams[STREAMS] = {-1, -1, -1};
    buffer remarks = {0};
    oxp_status status = open_streams(streams, dot);
    if (!status)
        status = render(out, &remarks, streams, format, watcher);
    for (int i = 0; i < STREAMS; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    buffer_free(&remarks);
    return status;
}
