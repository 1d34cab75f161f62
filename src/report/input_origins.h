/* Which inputs of a run were given, and how the others were made. */
#ifndef OXP_REPORT_INPUT_ORIGINS_H
#define OXP_REPORT_INPUT_ORIGINS_H

#include "inputs/inputs.h"
#include "report/report.h"
#include "report/text.h"

/* Gives each entry of "inputs" its "origin", and makes that list where the report has none. */
OXP_CHECKED oxp_status report_add_origins(oxp_report *report, const input_origins *origins);
/* A line, unless all were given or all were drawn. */
void text_input_origins(text_out t, const json_t *root);

#endif
