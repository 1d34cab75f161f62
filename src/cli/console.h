/* The process's streams and signals: warnings, the progress bar, colour and Ctrl-C. */
#ifndef OXP_CLI_CONSOLE_H
#define OXP_CLI_CONSOLE_H

#include <onnxprobe/options.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct console {
    bool is_terminal; /* standard error */
    bool bar_shown;
    char stage[64];
    uint64_t first_done, last_done;
    double started, stage_started, drawn;
} console;

void console_open(console *c);
/* Shows the job's progress and warnings, and lets a signal cancel it. */
void console_watch(console *c, oxp_options *options);
void console_clear_bar(console *c);
void console_error(console *c, const char *message);
void console_warning(console *c, const char *message);
bool console_wants_colour(FILE *stream);

bool console_interrupted(void);
/* Dies of the signal that interrupted the job, if any, so that a calling shell stops too. */
void console_pass_on_signal(void);

#endif
