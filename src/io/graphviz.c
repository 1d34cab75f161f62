#include "io/graphviz.h"
#include "os/process.h"

#include <errno.h>
#include <string.h>

enum {
    STREAMS = 3,
    LIFELINE = STREAMS, /* its two ends follow the streams */
    FILES = LIFELINE + 2,
    WAIT_MILLISECONDS = 10,
};

/* Files in memory stand in for pipes, so neither side can block the other. */
static oxp_status open_streams(os_file *streams, str input)
{
    for (int i = 0; i < STREAMS; i++)
        if ((streams[i] = os_memory_file("dot")) < 0)
            return error_errno("cannot prepare to run dot");
    if (!os_lifeline(streams + LIFELINE))
        return error_errno("cannot prepare to run dot");
    if (!os_write_at(streams[0], input.data, input.size, 0))
        return error_errno("cannot hand the graph to dot");
    return OXP_OK;
}

static oxp_status read_stream(buffer *out, os_file stream)
{
    char piece[16384];
    ptrdiff_t size;
    for (uint64_t at = 0; (size = os_read_at(stream, piece, sizeof piece, at)) > 0;
         at += (size_t)size)
        buffer_add(out, piece, (size_t)size);
    return size < 0 ? error_errno("cannot read what dot wrote") : buffer_status(out);
}

static oxp_status start(os_process *id, const os_file *streams, const char *format)
{
    const char *arguments[] = {"dot", "-T", format, NULL};
    os_launch launch = {arguments, .on_path = true, .files = streams, .file_count = LIFELINE + 1};
    if (os_process_start(id, &launch))
        return OXP_OK;
    if (errno == ENOENT)
        return error_new(OXP_E_IO,
                         "%s needs Graphviz, whose dot is not on PATH: install it (apt-get install "
                         "graphviz), or write a .dot file",
                         strcmp(format, "svg") == 0 ? "SVG" : "PNG");
    return error_errno("cannot run Graphviz's dot");
}

static oxp_status await(os_ending *outcome, os_process id, const monitor *watcher)
{
    /* A caller that ignores SIGCHLD gets no status; the output then tells. */
    while (!os_process_has_ended(outcome, id)) {
        oxp_status stop = monitor_tick(watcher, "laying out", 0, 0);
        if (stop) {
            os_process_end(id);
            return stop;
        }
        clock_sleep(WAIT_MILLISECONDS);
    }
    return OXP_OK;
}

static oxp_status render(buffer *out, buffer *remarks, const os_file *streams, const char *format,
                         const monitor *watcher)
{
    os_process id = 0;
    os_ending outcome;
    OXP_TRY(start(&id, streams, format));
    os_lifeline_tie(streams + LIFELINE, id);
    OXP_TRY(await(&outcome, id, watcher));
    OXP_TRY(read_stream(out, streams[1]));
    OXP_TRY(read_stream(remarks, streams[2]));
    str remark = {buffer_text(remarks), strcspn(buffer_text(remarks), "\n")};
    if (outcome.number != 0 || !out->size)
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
    os_file streams[FILES] = {-1, -1, -1, -1, -1};
    buffer remarks = {0};
    oxp_status status = open_streams(streams, dot);
    if (!status)
        status = render(out, &remarks, streams, format, watcher);
    for (int i = 0; i < FILES; i++)
        os_close(streams[i]);
    buffer_free(&remarks);
    return status;
}
