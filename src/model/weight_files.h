/* Where a model's weights lie on the disk, for a reader that is to find them there. */
#ifndef OXP_MODEL_WEIGHT_FILES_H
#define OXP_MODEL_WEIGHT_FILES_H

#include "base/pointer_map.h"
#include "model/model.h"

/* Start from {0}, with `model` and `memory` set. */
typedef struct weight_files {
    const oxp_model *model;
    arena *memory;
    const char *folder; /* above all of the model's files; NULL until a tensor was found in one */
    pointer_map locations;
} weight_files;

/* The file, named from `files->folder`, and the offset of the tensor's elements in it. *location is
 * NULL when they are in no file, or the file has been replaced since it was loaded. */
OXP_CHECKED oxp_status weight_files_find(const char **location, uint64_t *offset,
                                         weight_files *files, const oxp_tensor *tensor);

#endif
