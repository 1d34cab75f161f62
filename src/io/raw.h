/* A raw file does not say its type, so it can be read as the wrong one without any error. */
#ifndef OXP_IO_RAW_H
#define OXP_IO_RAW_H

#include "base/monitor.h"
#include "tensor/tensor.h"

/* Warns if the values of `typed`, from tensor_from_raw, are implausible for their type, or if its
 * first axis was only `guessed` from the file's size and is more than 1. */
void raw_warn_of_type(const monitor *watcher, str name, const oxp_tensor *typed, bool guessed);
/* Another type of which `count` elements fill the raw file with plausible values, or DT_UNKNOWN. */
dtype raw_type_that_fits(const oxp_tensor *raw, size_t size, dtype not_this, size_t count);

#endif
