#ifndef OXP_REPORT_EVAL_REPORT_H
#define OXP_REPORT_EVAL_REPORT_H

#include "eval/summary.h"
#include "report/report.h"

/* `command` runs `check` on the worst sample, and may be NULL. */
OXP_CHECKED oxp_status eval_report(oxp_report **out, const eval_job *job, const eval_part *all,
                                   const eval_summary *summary, const char *command);
void print_eval(buffer *out, const json_t *root, bool colour);

#endif
