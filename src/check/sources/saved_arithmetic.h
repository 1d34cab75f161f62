/* The arithmetic that a framework's saved outputs are judged at (docs/internals/method.md).
 *
 * Over many nodes emulation confirms nothing, so a type is inferred only from values that all fit
 * it. An error that merely looks like cheap arithmetic is blamed on precision. */
#ifndef OXP_CHECK_SOURCES_SAVED_ARITHMETIC_H
#define OXP_CHECK_SOURCES_SAVED_ARITHMETIC_H

#include "check/checker.h"

/* Start from {0}. */
typedef struct saved_envelopes {
    envelope *plain;
    envelope own;     /* serves as `plain` when the framework's rounding is not the runtime's */
    envelope lowered; /* of the outputs that the framework computed in 16 bits */
} saved_envelopes;

/* The framework's arithmetic, as far as the options and the file tell. */
arithmetic saved_model(const checker *c);
/* After saved_pair_outputs. The caller frees `out`, after a failure too. */
OXP_CHECKED oxp_status saved_envelopes_open(saved_envelopes *out, checker *c, arithmetic model);
envelope *saved_envelope_for(saved_envelopes *limits, const oxp_value *output);
void saved_envelopes_free(saved_envelopes *limits);

/* `wrong` has failed under `e`. Reports it if some cheap arithmetic would explain all of `wanted`.
 */
OXP_CHECKED oxp_status saved_blame_arithmetic(bool *blamed, checker *c, const envelope *e,
                                              const frame *wanted, oxp_value *wrong);

#endif
