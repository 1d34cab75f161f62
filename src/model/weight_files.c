#include "model/weight_files.h"
#include <string.h>

/* Shortens `folder`, which ends in '/', until it is above `file` too. */
static str widen(str folder, const block *file)
{
    if (!file || !file->path)
        return folder;
    size_t kept = 0;
    for (size_t i = 0; file->path[i]; i++) {
        if (folder.data && (i == folder.size || folder.data[i] != file->path[i]))
            break;
        if (file->path[i] == '/')
            kept = i + 1;
    }
    return (str){file->path, kept};
}

static str common_folder(const oxp_model *model)
{
    str folder = widen((str){0}, model->file);
    for (size_t i = 0; i < model->data_files.count; i++)
        folder = widen(folder, model->data_files.items[i].file);
    return folder;
}

oxp_status weight_files_find(const char **location, uint64_t *offset, weight_files *files,
                             const oxp_tensor *tensor)
{
    *location = NULL;
    const block *file = tensor->owner;
    /* A copy was made so that the file no longer matters. */
    if (!block_is_mapped(file) || !file->path || tensor->form != FORM_STORED)
        return OXP_OK;
    const char *known = pointer_get(&files->locations, file);
    if (!known) {
        str folder = files->folder ? str_of(files->folder) : common_folder(files->model);
        bool usable = folder.size && strncmp(file->path, folder.data, folder.size) == 0 &&
                      block_is_at(file, file->path);
        if (usable && !files->folder &&
            !(files->folder = arena_copy(files->memory, folder.data, folder.size)))
            return error_memory();
        known = usable ? file->path + folder.size : "";
        OXP_TRY(pointer_put(files->memory, &files->locations, file, known));
    }
    *location = known[0] ? known : NULL;
    *offset = (uint64_t)((const char *)tensor->data - (const char *)file->data);
    return OXP_OK;
}
