#include "engine/remote/process.h"
#include "os/socket.h"
#include <errno.h>
#include <stdio.h>

#define POLL_MILLISECONDS 50
#define QUIET_SECONDS 1.0 /* a wait longer than this is shown as progress */
#define LONGEST_REPLY ((uint64_t)1 << 40)

static bool spawn(worker_process *p, const worker_program *program, os_file its_socket)
{
    os_file input = os_memory_file("onnxprobe-script");
    const os_file files[WORKER_DESCRIPTORS] = {
        input,
        p->log,
        p->log,
        its_socket,
        shared_memory_outbox(p->shared),
        shared_memory_heap(p->shared),
    };
    os_launch launch = {
        program->arguments,
        .on_path = program->script.size > 0,
        .apart = true, /* or Ctrl-C would look like its crash */
        /* Only a variable can ask for huge pages for its malloc. */
        .variable = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1",
        .override = program->variable,
        .files = files,
        .file_count = WORKER_DESCRIPTORS,
    };
    bool started = input >= 0 &&
                   os_write_at(input, program->script.data, program->script.size, 0) &&
                   os_process_start(&p->id, &launch);
    int error = errno;
    os_close(input);
    errno = error;
    return started;
}

static void release_resources(worker_process *p)
{
    os_close(p->socket);
    os_close(p->log);
    shared_memory_free(p->shared);
    *p = (worker_process){.generation = p->generation};
}

oxp_status process_start(worker_process *p, const worker_program *program)
{
    process_stop(p);
    OXP_TRY(shared_memory_new(&p->shared));
    os_file ends[2] = {-1, -1};
    p->log = os_memory_file("onnxprobe-log");
    bool started = p->log >= 0 && os_socket_pair(ends) && spawn(p, program, ends[1]);
    oxp_status status = started ? OXP_OK : error_errno("cannot start %s", program->arguments[0]);
    p->socket = ends[0];
    os_close(ends[1]);
    if (status) {
        release_resources(p);
        return status;
    }
    p->title = program->title;
    p->parent = os_own_process();
    p->generation++;
    return OXP_OK;
}

bool process_is_running(const worker_process *p)
{
    return p->id != 0 && p->parent == os_own_process();
}

void process_stop(worker_process *p)
{
    if (process_is_running(p))
        os_process_end_group(p->id);
    if (p->id != 0)
        release_resources(p);
}

static void add_last_words(buffer *message, os_file log, bool quoted)
{
    char tail[400];
    uint64_t logged = os_file_facts(log).size;
    ptrdiff_t size = os_read_at(log, tail, sizeof tail, logged - MIN(logged, sizeof tail));
    while (size > 0 && (tail[size - 1] == '\n' || tail[size - 1] == ' '))
        size--;
    ptrdiff_t start = size;
    while (start > 0 && tail[start - 1] != '\n')
        start--;
    if (size > start)
        buffer_printf(message, quoted ? ", after printing \"%.*s\"" : ": %.*s", (int)(size - start),
                      tail + start);
}

void process_describe_crash(buffer *out, os_ending end)
{
    if (end.how == OS_UNKNOWN_END)
        buffer_puts(out, "crashed in an unknown way");
    else if (end.how == OS_SIGNALLED && os_signal_name(end.number))
        buffer_printf(out, "crashed with %s", os_signal_name(end.number));
    else
        buffer_printf(out, "crashed with %s %d", end.how == OS_SIGNALLED ? "signal" : "exit status",
                      end.number);
}

static oxp_status crashed(worker_process *p)
{
    buffer message = {0};
    os_ending end = os_process_end_group(p->id);
    bool starved = end.how == OS_EXITED && end.number == WORKER_STARVED;
    buffer_printf(&message, "%s %s", p->title, starved ? "ran out of memory" : "");
    if (!starved)
        process_describe_crash(&message, end);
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

static oxp_status keep_waiting(const exchange *x)
{
    double waited = clock_seconds() - x->started;
    if (x->timeout > 0 && waited > x->timeout)
        return error_new(OXP_E_TIMEOUT, "%s did not answer within the --timeout of %g s",
                         x->process->title, x->timeout);
    return monitor_tick(x->watcher, waited > QUIET_SECONDS ? x->process->waiting : NULL, 0, 0);
}

static oxp_status transfer(const exchange *x, void *bytes, size_t size, bool sending)
{
    for (size_t done = 0; done < size;) {
        ptrdiff_t moved = os_socket_move(x->process->socket, (char *)bytes + done, size - done,
                                         sending, POLL_MILLISECONDS);
        if (moved < 0)
            return crashed(x->process);
        if (moved == 0)
            OXP_TRY(keep_waiting(x));
        done += (size_t)moved;
    }
    return OXP_OK;
}

static oxp_status send_request(const exchange *x, buffer *request)
{
    OXP_TRY(shared_memory_seal(x->process->shared, request));
    uint64_t size = request->size;
    OXP_TRY(transfer(x, &size, sizeof size, true));
    return transfer(x, request->data, size, true);
}

static oxp_status receive_reply(const exchange *x, buffer *reply)
{
    uint64_t size;
    OXP_TRY(transfer(x, &size, sizeof size, false));
    if (size > LONGEST_REPLY)
        return crashed(x->process);
    buffer_clear(reply);
    if (size > 0 && !buffer_extend(reply, size))
        return error_memory();
    return transfer(x, reply->data, size, false);
}

oxp_status process_post(worker_process *p, buffer *request, double timeout, const monitor *watcher)
{
    snprintf(p->waiting, sizeof p->waiting, "waiting for %s", p->title);
    oxp_status status = send_request(&(exchange){p, clock_seconds(), timeout, watcher}, request);
    if (status)
        process_stop(p);
    return status;
}

oxp_status process_collect(worker_process *p, buffer *reply, double timeout, const monitor *watcher)
{
    oxp_status status = receive_reply(&(exchange){p, clock_seconds(), timeout, watcher}, reply);
    if (status) {
        process_stop(p);
        return status;
    }
    shared_memory_rewind(p->shared);
    int64_t code = message_int(buffer_str(reply), REPLY_ERROR_CODE, 0);
    str message = message_bytes(buffer_str(reply), REPLY_ERROR);
    return code ? error_new((oxp_code)code, "%.*s", STR_ARG(message)) : OXP_OK;
}

oxp_status process_ask(worker_process *p, buffer *reply, buffer *request, double timeout,
                       const monitor *watcher)
{
    OXP_TRY(process_post(p, request, timeout, watcher));
    return process_collect(p, reply, timeout, watcher);
}
