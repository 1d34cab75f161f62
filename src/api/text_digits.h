/* Tensors that were written as text have lost digits, which a check would take for a fault. */
#ifndef OXP_API_TEXT_DIGITS_H
#define OXP_API_TEXT_DIGITS_H

#include "api/options.h"
#include "io/tensor_file.h"

/* Simulates each such tensor from those before it, and takes off as much of its difference as the
 * writing explains. The check then judges what is left. `dump` is changed in place; `saved` says
 * that it holds the outputs. */
OXP_CHECKED oxp_status text_digits_restore(oxp_tensors *dump, bool saved, const text_survey *survey,
                                           const oxp_model *model, const run_setup *setup);

#endif
