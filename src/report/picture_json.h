#ifndef OXP_REPORT_PICTURE_JSON_H
#define OXP_REPORT_PICTURE_JSON_H

#include "check/findings.h"
#include "report/json.h"

/* Sets "picture" (docs/internals/pictures.md), unless `picture` is NULL. */
void put_picture(json_at at, const tensor_picture *picture);
/* Sets "graphs": the nodes around the culprits, in the model and in the reference. With pictures,
 * a model of moderate size is there whole. */
void put_check_graphs(json_at root, const check_findings *found);

#endif
