/* A fault as a model of its own, in ONNX's test-data layout. */
#ifndef OXP_CHECK_EXPLAIN_REPRODUCER_H
#define OXP_CHECK_EXPLAIN_REPRODUCER_H

#include "check/findings.h"

/* A reproducer replaces only an earlier one, and of its files all or none. */
OXP_CHECKED oxp_status reproducer_may_write(const char *folder);
/* Writes `folder`/model.onnx, with its inputs and right outputs in `folder`/test_data_set_0. */
OXP_CHECKED oxp_status reproducer_write(const char *folder, const evidence *shown);
/* Writes `folder`/witness.npz: the inputs of the whole model that showed the fault. */
OXP_CHECKED oxp_status reproducer_write_witness(const char *folder, const oxp_graph *graph,
                                                const frame *inputs);

#endif
