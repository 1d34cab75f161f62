/* What the files that write eval's JSON share. */
#ifndef OXP_REPORT_EVAL_JSON_H
#define OXP_REPORT_EVAL_JSON_H

#include "report/eval_report.h"
#include "report/json.h"

typedef struct eval_findings {
    const eval_job *job;
    const eval_part *all;
    const eval_summary *summary;
} eval_findings;

extern const char *const side_keys[SIDES];

json_at put_eval_sample(json_at into, const char *key, const eval_findings *f, size_t index);

/* What depends on the task: for the whole, for a side, and for one sample. */
void put_metrics(json_at root, const eval_findings *f);
void put_side_metrics(json_at at, const eval_findings *f, int side);
void put_sample_metrics(json_at at, const eval_findings *f, size_t index);
void put_exhibits(json_at root, const eval_findings *f);

#endif
