/* Finding the float weight that a quantised one was made from, by its values. */
#ifndef OXP_FIX_QUANTISED_ORIGINALS_H
#define OXP_FIX_QUANTISED_ORIGINALS_H

#include "fix/quantised/layers.h"

/* Sets `original` in each of the weights, where the reference has one. */
OXP_CHECKED oxp_status find_originals(quant_layers *layers, quant_weight *const *weights,
                                      size_t count);

#endif
