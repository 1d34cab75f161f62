#ifndef OXP_REPORT_PLOT_REPORT_H
#define OXP_REPORT_PLOT_REPORT_H

#include "report/diagram.h"
#include "report/report.h"

/* Without a `path`, the report holds the picture, and its text is the picture alone. */
OXP_CHECKED oxp_status plot_report(oxp_report **out, const oxp_model *model, const diagram *d,
                                   const char *format, const char *path, const buffer *picture);

#endif
