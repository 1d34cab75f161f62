/* Shapes that the file declares wrongly, which the runtime believes. */
#ifndef OXP_CHECK_RUNTIME_DECLARED_H
#define OXP_CHECK_RUNTIME_DECLARED_H

#include "check/runtime/minimise.h"

/* Holds a tensor against its value's declared sizes, and its symbols against their other uses. */
OXP_CHECKED oxp_status declared_shape_review(checker *c, const oxp_value *value,
                                             const oxp_tensor *tensor);
/* A fault that goes when the file's shape annotations go is the file's. */
OXP_CHECKED oxp_status declared_shape_blame(bool *blamed, subgraph_run *t, finding *f);
/* Notes the wrong shapes, if they did no harm. */
OXP_CHECKED oxp_status declared_shape_note(checker *c);

#endif
