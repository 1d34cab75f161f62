/* Archives (.npz, safetensors, JSON) hold only tensors, each under a key. A value without a name
 * gets NumPy's `arr_N`. A container NAME is an empty array NAME[sequence], NAME[map] or NAME[none],
 * with its items under NAME[0], NAME[1] and so on. */
#ifndef OXP_IO_KEYS_H
#define OXP_IO_KEYS_H

#include "io/formats.h"

/* Hands one value to the writer's format, as tensors with keys. */
OXP_CHECKED oxp_status keys_write(tensor_writer *w, str name, const oxp_tensor *value);
/* Appends the values that an archive's arrays stand for. */
OXP_CHECKED oxp_status keys_read(oxp_tensors *out, const oxp_tensors *arrays);

#endif
