/* Writing a model. Whatever happens on the way, each model on the disk stays whole. */
#ifndef OXP_MODEL_SAVE_H
#define OXP_MODEL_SAVE_H

#include "model/model.h"

/* Start from {0}; the options may be NULL. */
typedef struct save_options {
    /* Moves the weights to this file, which is named from the model's folder. */
    const char *external_data;
    /* A type to declare in place of the file's, or NULL; see model/encode.h. */
    const value_type *(*retype)(void *context, const oxp_value *value);
    void *context;
    uint64_t size_limit; /* above it the weights move out; 0 means protobuf's own, 2 GB */
    const monitor *watcher;
} save_options;

/* The model's own file, then those of its external data, then NULL. */
block *model_file_at(const oxp_model *model, size_t index);

/* A model that was not changed is written byte for byte. External data follows it to another
 * folder, and no data file is replaced unless `external_data` names it. */
OXP_CHECKED oxp_status model_save(const oxp_model *model, const char *path,
                                  const save_options *options);
/* Another copy of the model as it was loaded, without any edits. The mappings are shared. */
OXP_CHECKED oxp_status model_reload(oxp_model **out, const oxp_model *model);
/* The model as it would be saved and loaded again, in memory. External data stays where it is. */
OXP_CHECKED oxp_status model_copy(oxp_model **out, const oxp_model *model, const char *name);

#endif
