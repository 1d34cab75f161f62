#include "console.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define QUIET_SECONDS 0.5 /* a job that ends sooner shows no bar */
#define REDRAW_SECONDS 0.1
#define GRACE_SECONDS 3 /* for a cancelled job to end by itself */
#define BAR_CELLS 20

static volatile sig_atomic_t interruption;

bool console_interrupted(void)
{
    return interruption != 0;
}

void console_pass_on_signal(void)
{
    if (interruption) {
        signal(interruption, SIG_DFL);
        raise(interruption);
    }
}

static void on_signal(int number)
{
    /* These two then surface as errors of the write. SIG_IGN would be inherited by children. */
    if (number == SIGPIPE || number == SIGXFSZ)
        return;
    console_pass_on_signal();
    interruption = number;
    alarm(number == SIGALRM ? 1 : GRACE_SECONDS);
}

static void catch_signal(int number)
{
    struct sigaction action;
    /* One that the caller ignores, as nohup does, stays ignored. */
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        return;
    action = (struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_NODEFER};
    sigaction(number, &action, NULL);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool is_terminal(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

bool console_wants_colour(FILE *stream)
{
    const char *refused = getenv("NO_COLOR");
    return is_terminal(stream) && !(refused && *refused);
}

void console_open(console *c)
{
    /* The number of a closed stream would go to the next file opened, and our text with it. */
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGALRM, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        catch_signal(signals[i]);
    *c = (console){.is_terminal = is_terminal(stderr), .started = seconds_now()};
}

void console_clear_bar(console *c)
{
    if (c->bar_shown)
        fputs("\r\033[K", stderr);
    c->bar_shown = false;
}

static void format_time_left(char *out, size_t size, const console *c, uint64_t total, double now)
{
    double elapsed = now - c->stage_started;
    if (elapsed < 1 || c->last_done <= c->first_done)
        return;
    double left = elapsed * (double)(total - c->last_done) / (double)(c->last_done - c->first_done);
    if (left < 100)
        snprintf(out, size, ", %.0f s left", left + 0.5);
    else if (left < 6000)
        snprintf(out, size, ", %.0f min left", left / 60);
    else
        snprintf(out, size, ", %.1f h left", left / 3600);
}

static void draw_bar(console *c, uint64_t total, double now)
{
    char line[256];
    uint64_t done = c->last_done;
    if (total == 0 || done > total) {
        snprintf(line, sizeof line, "%s (%.0f s)", c->stage, now - c->stage_started);
    } else {
        char cells[BAR_CELLS + 1] = {0};
        memset(cells, '.', BAR_CELLS);
        memset(cells, '#', (size_t)(BAR_CELLS * (double)done / (double)total));
        char left[48] = "";
        format_time_left(left, sizeof left, c, total, now);
        snprintf(line, sizeof line, "%s [%s] %" PRIu64 "/%" PRIu64 "%s", c->stage, cells, done,
                 total, left);
    }
    /* A line that wrapped could not be erased. */
    struct winsize window = {0};
    int width =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    fprintf(stderr, "\r%.*s\033[K", width - 1, line);
    c->bar_shown = true;
    c->drawn = now;
}

static int on_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    console *c = context;
    if (c->is_terminal && stage) {
        double now = seconds_now();
        if (strncmp(stage, c->stage, sizeof c->stage - 1) != 0 || done < c->last_done) {
            snprintf(c->stage, sizeof c->stage, "%s", stage);
            c->stage_started = now;
            c->first_done = done;
        }
        c->last_done = done;
        if (now - c->started >= QUIET_SECONDS && now - c->drawn >= REDRAW_SECONDS)
            draw_bar(c, total, now);
    }
    return interruption;
}

static void print_message(console *c, const char *kind, const char *colour, const char *message)
{
    console_clear_bar(c);
    if (console_wants_colour(stderr))
        fprintf(stderr, "onnxprobe: \033[%sm%s:\033[0m %s\n", colour, kind, message);
    else
        fprintf(stderr, "onnxprobe: %s: %s\n", kind, message);
}

void console_error(console *c, const char *message)
{
    print_message(c, "error", "1;31", message);
}

void console_warning(console *c, const char *message)
{
    print_message(c, "warning", "1;33", message);
}

static void on_warning(void *context, const char *message)
{
    console_warning(context, message);
}

void console_watch(console *c, oxp_options *options)
{
    oxp_options_on_progress(options, on_progress, c);
    oxp_options_on_warning(options, on_warning, c);
}
