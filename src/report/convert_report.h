/* The report of `convert`. */
#ifndef OXP_REPORT_CONVERT_REPORT_H
#define OXP_REPORT_CONVERT_REPORT_H

#include "fix/mixed/convert.h"
#include "report/report.h"

typedef struct convert_summary {
    const oxp_model *model;
    const conversion *done;
    const char *path;
    const char *failure; /* why nothing was written, or NULL */
    const char *note;    /* or NULL */
    const char *engine;  /* or NULL */
    double engine_error; /* NaN if it did not run */
    size_t bytes[2];     /* of the weights, before and after */
} convert_summary;

OXP_CHECKED oxp_status convert_report(oxp_report **out, const convert_summary *summary);

#endif
