#include "report/report.h"

#include "base/file.h"
#include "base/job_files.h"
#include "report/page.h"
#include <stdlib.h>

enum {
    SCHEMA = 1
};

oxp_status report_new(oxp_report **out, const char *command, json_t *root, report_printer print,
                      oxp_outcome outcome)
{
    *out = NULL;
    json_t *whole = json_pack("{s:i,s:s}", "schema", SCHEMA, "command", command);
    bool failed = !whole || !root || json_object_update(whole, root) != 0;
    json_decref(root);
    /* Scripts may rely on "error" whenever the exit status is 2. */
    if (!failed && outcome == OXP_OUTCOME_INCOMPLETE && !json_object_get(whole, "error"))
        failed = json_object_set_new(whole, "error", json_string("the job is incomplete")) != 0;

    oxp_report *report = failed ? NULL : malloc(sizeof *report);
    if (!report) {
        json_decref(whole);
        return error_memory();
    }
    *report = (oxp_report){.root = whole, .print = print, .outcome = outcome};
    *out = report;
    return OXP_OK;
}

oxp_outcome oxp_report_outcome(const oxp_report *report)
{
    return report->outcome;
}

static int add_dumped(const char *bytes, size_t size, void *context)
{
    buffer *out = context;
    buffer_add(out, bytes, size);
    return out->failed ? -1 : 0;
}

oxp_status oxp_report_render(const char **out, oxp_report *report, oxp_format format)
{
    buffer *text = &report->rendered;
    buffer_free(text);
    *text = (buffer){0};
    *out = NULL;
    if (format == OXP_FORMAT_JSON) {
        if (json_dump_callback(report->root, add_dumped, text, JSON_INDENT(2)) != 0)
            return error_memory();
        buffer_putc(text, '\n');
    } else if (format == OXP_FORMAT_TEXT || format == OXP_FORMAT_COLOUR_TEXT) {
        report->print(text, report->root, format == OXP_FORMAT_COLOUR_TEXT);
    } else if (format == OXP_FORMAT_HTML) {
        page_write(text, report);
    } else {
        return error_new(OXP_E_ARGUMENT, "%d is not a report format", (int)format);
    }
    OXP_TRY(buffer_status(text));
    *out = buffer_text(text);
    return OXP_OK;
}

oxp_status oxp_report_save(oxp_report *report, const char *path, oxp_format format)
{
    const char *text;
    OXP_TRY(oxp_report_render(&text, report, format));
    job_files files;
    job_files_begin(&files);
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < report->read.count; i++)
        status = job_files_note(NULL, report->read.items[i]);
    if (!status)
        status = file_may_hold_document(path);
    if (!status)
        status = file_write(path, str_of(text));
    job_files_end(&files);
    return status;
}

void oxp_report_free(oxp_report *report)
{
    if (!report)
        return;
    json_decref(report->root);
    buffer_free(&report->rendered);
    arena_free(&report->memory);
    free(report);
}
