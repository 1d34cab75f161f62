/* The file or folder that a job writes a model's tensors to. */
#ifndef OXP_API_RUN_OUTPUT_H
#define OXP_API_RUN_OUTPUT_H

#include "io/tensor_file.h"
#include "model/model.h"

/* Refuses a path that is one of the model's own files. */
OXP_CHECKED oxp_status run_output_open(tensor_writer **out, const char *path,
                                       const oxp_model *model);
/* Leaves *writer NULL, which it may be already. */
OXP_CHECKED oxp_status run_output_commit(tensor_writer **writer);

#endif
