#include "api/run_output.h"
#include "os/path.h"
#include <stdlib.h>
#include <string.h>

static bool is_mapped_from(const block *file, const char *resolved)
{
    return resolved && file && file->path && strcmp(file->path, resolved) == 0;
}

oxp_status run_output_open(tensor_writer **out, const char *path, const oxp_model *model)
{
    /* Models are called model.pb too, and their weights weights.bin. */
    os_path real;
    const char *resolved = os_real_path(&real, path) ? real.text : NULL;
    bool own = is_mapped_from(model->file, resolved);
    for (size_t i = 0; i < model->data_files.count; i++)
        own |= is_mapped_from(model->data_files.items[i].file, resolved);
    if (own)
        return error_new(OXP_E_ARGUMENT,
                         "%s is part of the model; write the tensors to another file", path);
    return tensor_writer_open(out, path, ROLE_OUTPUT);
}

oxp_status run_output_commit(tensor_writer **writer)
{
    tensor_writer *taken = *writer;
    *writer = NULL;
    return taken ? tensor_writer_commit(taken) : OXP_OK;
}
