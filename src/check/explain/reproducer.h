/* A fault as a model of its own, in ONNX's test-data layout. */
#ifndef OXP_CHECK_EXPLAIN_REPRODUCER_H
#define OXP_CHECK_EXPLAIN_REPRODUCER_H

#include "check/findings.h"

/* Writes `folder`/model.onnx, with its inputs and right outputs in `folder`/test_data_set_0. */
OXP_CHECKED oxp_status reproducer_write(const char *folder, const evidence *shown);

#endif
