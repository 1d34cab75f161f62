/* The report of `fix`. */
#ifndef OXP_REPORT_FIX_REPORT_H
#define OXP_REPORT_FIX_REPORT_H

#include "fix/mend.h"
#include "fix/quantised/search.h"
#include "report/report.h"

typedef struct fix_summary {
    const char *model, *path;
    const mending *done;
    const accuracy_search *search; /* or NULL */
    bool is_right;                 /* and written */
} fix_summary;

OXP_CHECKED oxp_status fix_report(oxp_report **out, const fix_summary *summary);

#endif
