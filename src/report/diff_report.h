/* The report of `diff`. */
#ifndef OXP_REPORT_DIFF_REPORT_H
#define OXP_REPORT_DIFF_REPORT_H

#include "diff/diff.h"
#include "report/json.h"
#include "report/report.h"
#include "report/text.h"

typedef struct diff_view {
    const char *labels[SIDES];
    const classic_diff *classic; /* or NULL; its figures then replace ours */
    bool unfolded;               /* the text shows every entry */
} diff_view;

OXP_CHECKED oxp_status diff_report(oxp_report **out, const model_diff *found,
                                   const diff_view *view);
void diff_print_folded(buffer *out, const json_t *root, bool colour);
void diff_print_unfolded(buffer *out, const json_t *root, bool colour);
void diff_print_classic(buffer *out, const json_t *root, bool colour);

/* The keys of "summary", by summary_row. */
extern const char *const diff_summary_keys[SUMMARY_ROWS];

#endif
