/* Symbolic dimensions that are formulas, such as "past_sequence_length + 1" or "2*(s0//2)". */
#ifndef OXP_INPUTS_SIZE_FORMULA_H
#define OXP_INPUTS_SIZE_FORMULA_H

#include "base/str.h"

typedef int64_t (*symbol_lookup)(void *context, str symbol);

/* False for a plain name, for what cannot be parsed, and on overflow or division by zero. */
bool size_formula_evaluate(int64_t *out, str formula, symbol_lookup lookup, void *context);

#endif
