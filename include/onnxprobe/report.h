/* What a job found. A report owns all its data, and outlives the models that it is about. */
#ifndef ONNXPROBE_REPORT_H
#define ONNXPROBE_REPORT_H

#include <onnxprobe/error.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct oxp_report oxp_report;

/* The command's exit status. */
typedef enum oxp_outcome {
    OXP_OUTCOME_OK = 0,
    OXP_OUTCOME_DIFFERENT = 1,
    OXP_OUTCOME_INCOMPLETE = 2
} oxp_outcome;

typedef enum oxp_format {
    OXP_FORMAT_TEXT = 0,
    OXP_FORMAT_COLOUR_TEXT = 1,
    OXP_FORMAT_JSON = 2,
    OXP_FORMAT_HTML = 3 /* one page that needs no other file */
} oxp_format;

OXP_API oxp_outcome oxp_report_outcome(const oxp_report *report);
/* UTF-8, borrowed until the report is rendered again or freed. */
OXP_API OXP_CHECKED oxp_status oxp_report_render(const char **out, oxp_report *report,
                                                 oxp_format format);
/* Renders it into a file, which is written whole or not at all. */
OXP_API OXP_CHECKED oxp_status oxp_report_save(oxp_report *report, const char *path,
                                               oxp_format format);
OXP_API void oxp_report_free(oxp_report *report);

#ifdef __cplusplus
}
#endif
#endif
