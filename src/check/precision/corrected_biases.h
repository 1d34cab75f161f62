/* Bias correction: a quantiser moves each product's bias by the mean error that its rounded
 * operands cause on the calibration data. Without that data the shifts cannot be verified. */
#ifndef OXP_CHECK_PRECISION_CORRECTED_BIASES_H
#define OXP_CHECK_PRECISION_CORRECTED_BIASES_H

#include "check/precision/originals.h"
#include "check/precision/unrounded.h"

/* If most biases of the products with integer weights lie near an original and not on it, gives
 * them their originals, and lists their nodes in u->corrected. Else each is a fault of its own. */
OXP_CHECKED oxp_status biases_take_back_correction(unrounded_model *u,
                                                   const original_list *originals);

#endif
