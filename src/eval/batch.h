/* Samples out of an array, and batches out of samples. */
#ifndef OXP_EVAL_BATCH_H
#define OXP_EVAL_BATCH_H

#include "model/model.h"

/* Entry `index` along the first axis, which is kept with size 1 or dropped. Shares the elements. */
OXP_CHECKED oxp_status tensor_row(oxp_tensor **out, const oxp_tensor *array, size_t index,
                                  bool keep_axis);
/* Whether the first axis of an array of samples is the input's own. If not, each row is a whole
 * input. */
bool rows_form_batches(const oxp_tensor *array, const value_type *input);
/* Joins `size` samples of one type and shape along their first axis, whose size is 1. Past `count`
 * the last is repeated. A batch of one is the sample itself, whatever its shape. */
OXP_CHECKED oxp_status batch_of(oxp_tensor **out, block_cache *cache, oxp_tensor *const *samples,
                                size_t count, size_t size);

#endif
