/* An integer kernel adds its bias in 32 bits, in steps of its two operands' scales. Where the file
 * keeps that bias in float, as NNCF's do, the runtime rounds it. */
#ifndef OXP_CHECK_LIMITS_INTEGER_BIAS_H
#define OXP_CHECK_LIMITS_INTEGER_BIAS_H

#include "model/window.h"

/* Puts each such bias of these nodes in `scope`, rounded. */
OXP_CHECKED oxp_status integer_biases_round(frame *scope, const window *nodes);

#endif
