/* What x86 kernels without VNNI lose of an 8-bit product. VPMADDUBSW multiplies unsigned
 * activations by signed weights, zero points and all, and adds each two neighbours in 16 bits,
 * which saturate. Signed activations are shifted by 128 first.
 *
 * Each function adds that loss to the exact sums in `y`, if the call asks for it. */
#ifndef OXP_SIM_SUPPORT_PAIR_SATURATION_H
#define OXP_SIM_SUPPORT_PAIR_SATURATION_H

#include "sim/support/integer_product.h"

OXP_CHECKED oxp_status saturate_matmul(oxp_tensor *y, op_call *call, const oxp_tensor *a,
                                       const oxp_tensor *b, unsigned transpose);
OXP_CHECKED oxp_status saturate_conv(oxp_tensor *y, op_call *call, quantized x,
                                     const oxp_tensor *w);

#endif
