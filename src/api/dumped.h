/* Finding a value among dumped tensors by its name, before or after a check has paired them. */
#ifndef OXP_API_DUMPED_H
#define OXP_API_DUMPED_H

#include "model/model.h"
#include "tensor/set.h"

/* Or NULL. Punctuation counts only to tell two apart, since a file's name cannot hold all of it. */
named_tensor *find_dumped(const oxp_tensors *dump, const oxp_value *value);
/* Of saved outputs, which also pair by their position. */
named_tensor *find_saved(const oxp_tensors *saved, const oxp_graph *graph, size_t output);
/* NULL unless `t`, which may be NULL, holds as many numbers as `like`. A raw file takes the type
 * that fits. */
OXP_CHECKED oxp_status dumped_numbers(oxp_tensor **out, const oxp_tensor *t,
                                      const oxp_tensor *like);

#endif
