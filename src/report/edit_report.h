/* The report of `edit` and `extract`. */
#ifndef OXP_REPORT_EDIT_REPORT_H
#define OXP_REPORT_EDIT_REPORT_H

#include "report/inspect_report.h"

#include "edit/editor.h"

typedef struct edit_summary {
    const oxp_model *model; /* after the edit */
    const char *path;
    edit_changes changes;
    oxp_report *verification; /* of `check`, or NULL */
    const char *note;         /* or NULL */
    bool written;
} edit_summary;

OXP_CHECKED oxp_status edit_report(oxp_report **out, const char *command,
                                   const edit_summary *summary);
void edit_print(buffer *out, const json_t *root, bool colour);

#endif
