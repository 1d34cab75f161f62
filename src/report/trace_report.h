/* The report of `trace`. */
#ifndef OXP_REPORT_TRACE_REPORT_H
#define OXP_REPORT_TRACE_REPORT_H

#include "report/run_report.h"
#include "trace/trace.h"

/* `written` and `shapes_written` are paths, or NULL. */
OXP_CHECKED oxp_status trace_report(oxp_report **out, const oxp_model *model, const engine *e,
                                    const frame *inputs, const trace_result *result,
                                    const char *written, const char *shapes_written);
void trace_print(buffer *out, const json_t *root, bool colour);

#endif
