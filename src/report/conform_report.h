/* The report of `conform`. */
#ifndef OXP_REPORT_CONFORM_REPORT_H
#define OXP_REPORT_CONFORM_REPORT_H

#include "conform/conform.h"
#include "report/json.h"
#include "report/report.h"

OXP_CHECKED oxp_status conform_report(oxp_report **out, const conform_findings *found,
                                      const conform_options *options);
void conform_print(buffer *out, const json_t *root, bool colour);

#endif
