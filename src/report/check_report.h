/* The report of `check`. */
#ifndef OXP_REPORT_CHECK_REPORT_H
#define OXP_REPORT_CHECK_REPORT_H

#include "check/findings.h"
#include "report/report.h"
#include "report/text.h"

/* `runtime` is NULL when none took part. */
OXP_CHECKED oxp_status check_report(oxp_report **out, const check_findings *found,
                                    const engine *runtime, bool allow_unchecked);
void check_print(buffer *out, const json_t *root, bool colour);
/* For a report that has the keys of `check` among its own. */
void check_print_findings(text_out t, const json_t *root); /* all but what to do next */
void check_print_culprits(text_out t, const json_t *root);
void check_print_notes(text_out t, const json_t *root);

#endif
