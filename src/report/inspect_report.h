/* The report of `inspect`, and the parts that other reports about a model's make-up share. */
#ifndef OXP_REPORT_INSPECT_REPORT_H
#define OXP_REPORT_INSPECT_REPORT_H

#include "report/json.h"
#include "report/report.h"
#include "report/text.h"

#include "model/census.h"
#include "model/validate.h"

/* `selected` is NULL when no selector was given. */
OXP_CHECKED oxp_status inspect_report(oxp_report **out, const oxp_model *model,
                                      const model_census *census, const problem_list *problems,
                                      const node_list *selected);
void inspect_print(buffer *out, const json_t *root, bool colour);

/* "inputs", without those that have an initializer, and "outputs". */
void put_interface(json_at at, const oxp_graph *graph);
void text_interface(text_out t, const json_t *root);
/* Up to `longest` numbers or strings as themselves; anything else as a description. */
void put_attr_value(json_at at, const char *key, const oxp_attr *attr, size_t longest);
/* "problems". */
void put_problems(json_at at, const problem_list *problems);
void text_problems(text_out t, const json_t *root);

#endif
