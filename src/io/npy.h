/* NumPy's .npy format, alone or inside another file. */
#ifndef OXP_IO_NPY_H
#define OXP_IO_NPY_H

#include "tensor/tensor.h"

/* `bytes` lies in `owner`, and stays there if it is little-endian and row-major. */
OXP_CHECKED oxp_status npy_read(oxp_tensor **out, block *owner, str bytes);

/* A .npy file is `head` and then `body`. Free it even after a failure. */
typedef struct npy_file {
    buffer head;
    str body;
    oxp_tensor *keeper;
} npy_file;

OXP_CHECKED oxp_status npy_encode(npy_file *out, block_cache *cache, const oxp_tensor *t);
void npy_file_free(npy_file *file);

#endif
