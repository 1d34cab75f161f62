/* The parts of one evaluation, as tensors that can travel between processes. */
#ifndef OXP_EVAL_PARTS_H
#define OXP_EVAL_PARTS_H

#include "eval/eval.h"

OXP_CHECKED oxp_status eval_part_pack(oxp_tensors *out, const eval_part *part);
/* Checks that the parts are those of the job's samples, in order. The result borrows from them. */
OXP_CHECKED oxp_status eval_parts_join(eval_part *out, eval_job *job,
                                       const oxp_tensors *const *parts, size_t count);

#endif
