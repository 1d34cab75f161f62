/* Folders in ONNX's test-data layout: input_0.pb, input_1.pb, ..., output_0.pb, ... */
#ifndef OXP_IO_TEST_DATA_H
#define OXP_IO_TEST_DATA_H

#include "io/tensor_file.h"

static inline const char *role_word(tensor_role role)
{
    return role == ROLE_INPUT ? "input" : "output";
}

/* NULL when memory runs out. */
char *test_data_path(arena *memory, const char *folder, tensor_role role, size_t position);
/* Fails if the job reads the folder, or a file of this role in it. */
OXP_CHECKED oxp_status test_data_may_write(arena *memory, const char *folder, tensor_role role);

#endif
