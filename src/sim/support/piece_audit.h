/* The audit of an operator that makes its output piece by piece. */
#ifndef OXP_SIM_SUPPORT_PIECE_AUDIT_H
#define OXP_SIM_SUPPORT_PIECE_AUDIT_H

#include "sim/op.h"

typedef struct piece_audit piece_audit;

/* For output 0, which is made already. *out ends with the call, and is NULL without call->audit. */
OXP_CHECKED oxp_status piece_audit_start(piece_audit **out, op_call *call, const oxp_tensor *y);
/* The operator then need not go on. */
bool piece_audit_has_given_up(const piece_audit *a);
void piece_audit_give_up(piece_audit *a);
/* Takes each rounded element once, from any thread. `scale` is NULL where it is the element's size.
 */
void piece_audit_take(piece_audit *a, size_t at, const double *y, const double *scale,
                      size_t count);

#endif
