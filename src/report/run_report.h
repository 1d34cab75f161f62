/* The report of `run`, and the parts that other reports about a run share. */
#ifndef OXP_REPORT_RUN_REPORT_H
#define OXP_REPORT_RUN_REPORT_H

#include "report/json.h"
#include "report/report.h"
#include "report/text.h"

#include "trace/run.h"
#include "trace/summary.h"

OXP_CHECKED oxp_status run_report(oxp_report **out, const oxp_model *model, const engine *e,
                                  const frame *inputs, const run_result *result,
                                  const char *written);
void run_print(buffer *out, const json_t *root, bool colour);

/* "model", "engine", and for ONNX Runtime "provider", "tf32" and "library". */
void put_run_origin(json_at at, const oxp_model *model, const engine *e);
/* "model.onnx on ONNX Runtime 1.24.2", without a line break. */
void text_run_origin(text_out t, const json_t *root);

/* "dtype", "shape" and the statistics; for a container also "kind" and "items". */
void put_tensor_summary(json_at at, const tensor_summary *summary);
#define SUMMARY_COLUMNS "llrrrrl"
#define SUMMARY_HEADING "type\tshape\tmin\tmax\tmean\tstd\t"
void table_tensor_summary(table *rows, const json_t *tensor);

/* The name and summary of each of `values` that `tensors` holds; and rows for such an array. */
void put_value_summaries(json_at list, const value_list *values, const frame *tensors);
void table_value_summaries(table *rows, const json_t *root, const char *key, const char *label);

#endif
