/* A report is a JSON object. The text and the HTML page are both drawn from it. */
#ifndef OXP_REPORT_REPORT_H
#define OXP_REPORT_REPORT_H

#include "base/arena.h"
#include "base/buffer.h"
#include "os/file.h"
#include <jansson.h>
#include <onnxprobe/report.h>

/* Adds the report's text to `out`, with ANSI colours if `colour`. */
typedef void (*report_printer)(buffer *out, const json_t *root, bool colour);

struct oxp_report {
    json_t *root;
    report_printer print;
    oxp_outcome outcome;
    buffer rendered;
    VEC(os_facts) read; /* the files of its job */
    arena memory;
};

/* Takes `root`, even on failure, and puts "schema" and "command" first in it. A NULL `root` means
 * that memory ran out. */
OXP_CHECKED oxp_status report_new(oxp_report **out, const char *command, json_t *root,
                                  report_printer print, oxp_outcome outcome);

#endif
