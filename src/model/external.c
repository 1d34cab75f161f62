/* Finding a model's external data. A model must not make us read files outside its folder. */
#include "model/loader.h"

#include "base/file.h"
#include "base/signature.h"
#include "os/file.h"
#include "os/path.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool location_is_inside(str location)
{
    if (!location.size || location.data[0] == '/' || memchr(location.data, 0, location.size))
        return false;
    long depth = 0;
    for (size_t start = 0, end = 0; end < location.size && depth >= 0; start = ++end) {
        while (end < location.size && location.data[end] != '/')
            end++;
        str part = {location.data + start, end - start};
        if (str_is(part, ".."))
            depth--;
        else if (part.size && !str_is(part, "."))
            depth++;
    }
    return depth >= 0;
}

bool path_lies_under(const char *real_path, const char *folder)
{
    os_path real;
    if (!folder || !os_real_path(&real, folder))
        return false;
    size_t size = strlen(real.text);
    return !strncmp(real_path, real.text, size) && (size == 1 || real_path[size] == '/');
}

static oxp_status leaves_folder(str location, const char *how)
{
    return error_new(OXP_E_INVALID,
                     "external data \"%.*s\" %s outside the model's folder, which is not allowed",
                     STR_ARG(location), how);
}

/* Where the model is a symbolic link, its data may also lie beside the file that it points to.
 * In the Hugging Face cache both are links into one folder of blobs. */
static oxp_status map_data_file(block **out, loader *l, str location)
{
    const oxp_model *model = l->model;
    const char *real_folder = NULL;
    if (model->file->path && !(real_folder = path_folder(&l->scratch, model->file->path)))
        return error_memory();
    const char *folders[] = {model->folder, real_folder};
    os_path real;
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(folders) && folders[i] && !found; i++) {
        char *path = arena_printf(&l->scratch, "%s/%.*s", folders[i], STR_ARG(location));
        if (!path)
            return error_memory();
        found = os_real_path(&real, path);
        /* As a model that was saved on Windows means it. */
        for (char *at = path + strlen(folders[i]); (at = strchr(at, '\\'));)
            *at = '/';
        found = found || os_real_path(&real, path);
    }
    if (!found)
        return error_new(OXP_E_IO, "external data file \"%.*s\" is missing; it belongs in %s",
                         STR_ARG(location), model->folder);
    if (!path_lies_under(real.text, model->folder) && !path_lies_under(real.text, real_folder))
        return leaves_folder(location, "is a link that points");
    if (os_path_facts(real.text).kind != OS_REGULAR)
        return error_new(OXP_E_IO, "external data \"%.*s\" is not a plain file", STR_ARG(location));
    OXP_TRY(block_map_file(out, real.text));
    signature kind = signature_of((str){(*out)->data, (*out)->size});
    if (kind != SIGNATURE_LFS_POINTER && kind != SIGNATURE_HTML)
        return OXP_OK;
    block_unref(*out);
    return error_new(OXP_E_FORMAT, "external data \"%.*s\" is %s", STR_ARG(location),
                     signature_text(kind));
}

oxp_status adopt_data_file(loader *l, data_file data)
{
    oxp_model *model = l->model;
    if (!(data.location.data = arena_copy(&model->memory, data.location.data, data.location.size)))
        return error_memory();
    OXP_TRY(VEC_PUSH(&model->memory, &model->data_files, data));
    block_ref(data.file);
    return map_put(&l->scratch, &l->data_files, data.location, data.file);
}

oxp_status open_data_file(block **out, void *context, str location)
{
    loader *l = context;
    oxp_model *model = l->model;
    if ((*out = map_get(&l->data_files, location)))
        return OXP_OK;
    if (!location.size)
        return error_new(OXP_E_INVALID, "its external data has no location");
    if (!location_is_inside(location))
        return leaves_folder(location, "points");
    if (!model->folder)
        return error_new(OXP_E_IO,
                         "external data \"%.*s\" cannot be found for a model in memory; load the "
                         "model by its path",
                         STR_ARG(location));
    OXP_TRY(map_data_file(out, l, location));
    oxp_status status = adopt_data_file(l, (data_file){location, *out});
    block_unref(*out);
    return status;
}
