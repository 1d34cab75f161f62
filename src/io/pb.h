/* .pb files: a TensorProto, SequenceProto, MapProto or OptionalProto. */
#ifndef OXP_IO_PB_H
#define OXP_IO_PB_H

#include "base/file.h"
#include "tensor/tensor.h"

/* `name` points into `file`. */
OXP_CHECKED oxp_status pb_read(oxp_tensor **out, str *name, block *file, tensor_kind kind,
                               bool optional);
/* A tensor, else a sequence, else a map. An optional reads as a sequence of one value or none. */
OXP_CHECKED oxp_status pb_read_any(oxp_tensor **out, str *name, block *file);
OXP_CHECKED oxp_status pb_write(out_file *file, block_cache *cache, str name, const oxp_tensor *t,
                                bool optional);

#endif
