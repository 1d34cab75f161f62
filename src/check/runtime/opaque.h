/* Replaying nodes on a runtime that always optimises, and shows what tensors it can
 * (docs/internals/engines.md). A tensor that it shows may have come from a fused kernel, not from
 * the tensors shown before it, so a node that looks wrong is only a suspect until it has run alone.
 */
#ifndef OXP_CHECK_RUNTIME_OPAQUE_H
#define OXP_CHECK_RUNTIME_OPAQUE_H

#include "check/runtime/replay.h"

bool runtime_is_opaque(const checker *c);
bool runtime_is_costly(const checker *c);

/* Runs and judges the first nodes of `part`, at least one, and shortens it to those. `seen` holds
 * their inputs, and gets their outputs. */
OXP_CHECKED oxp_status opaque_replay(replay_result *out, checker *c, window *part, frame *seen);
/* Puts in `out` what the runtime shows of the tensors of `w`, which is nothing if it fails. */
OXP_CHECKED oxp_status opaque_show(frame *out, checker *c, const window *w, const frame *scope);

/* After the deployed outputs were judged: settles the nodes that only they vouch for, withdraws
 * the culprits from `first_culprit` on if exposing tensors made them, and tells what was hidden. */
OXP_CHECKED oxp_status opaque_conclude(checker *c, const frame *exposed, size_t first_culprit);

#endif
