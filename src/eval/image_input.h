/* Image files as the inputs of a model. */
#ifndef OXP_EVAL_IMAGE_INPUT_H
#define OXP_EVAL_IMAGE_INPUT_H

#include "inputs/inputs.h"
#include "io/preprocess.h"

/* The shape that `input` declares, completed by `steering`. Open sizes and an open rank are -1. */
input_shape steered_shape(const oxp_value *input, const input_options *steering);

/* For what `input` declares, completed by the shapes and sizes in `steering`. A NULL `input`
 * declares nothing. */
OXP_CHECKED oxp_status image_recipe_for(image_recipe *out, const image_options *how,
                                        const oxp_value *input, const input_options *steering);

#endif
