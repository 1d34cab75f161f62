/* A report as one self-contained HTML page. The sources in page/ draw it from the JSON. */
#ifndef OXP_REPORT_PAGE_H
#define OXP_REPORT_PAGE_H

#include "report/report.h"

/* A failed allocation sticks in `out`. */
void page_write(buffer *out, const oxp_report *report);

#endif
