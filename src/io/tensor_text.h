/* A tensor as numbers in a text file, which has no type and at most rows and columns. */
#ifndef OXP_IO_TENSOR_TEXT_H
#define OXP_IO_TENSOR_TEXT_H

#include "io/tensor_file.h"

/* The most by which the writing can have changed a number. */
typedef struct text_rounding {
    double absolute, relative;
} text_rounding;

/* Zero where it keeps all of a float32, and where the numbers are so short that they must be meant
 * as they stand. */
text_rounding text_rounding_of(text_digits written);

/* Without `declared`, gives a vector of the narrowest type that holds the numbers as they were
 * written. With it, that type and shape; or where the shape stays open, a raw tensor of that type
 * if `raw_will_do`. `survey` may be NULL. Errors do not name the file. */
OXP_CHECKED oxp_status tensor_text_read(oxp_tensor **out, text_survey *survey, str bytes,
                                        const declared_tensor *declared, bool raw_will_do);

#endif
