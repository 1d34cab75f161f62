#include "io/test_data.h"

#include "io/folder.h"
#include "io/formats.h"
#include "io/pb.h"
#include "os/path.h"
#include <stdio.h>
#include <stdlib.h>

char *test_data_path(arena *memory, const char *folder, tensor_role role, size_t position)
{
    char name[40];
    snprintf(name, sizeof name, "%s_%zu.pb", role_word(role), position);
    return path_join(memory, folder, name);
}

/* The files wait in a hidden folder until the commit. Tensor names never become file names. */
typedef struct staging {
    const char *folder;
    path_list files;
    bool made_destination, committed;
} staging;

static oxp_status begin(tensor_writer *w)
{
    staging *s;
    OXP_TRY(ARENA_NEW(&s, &w->memory, 1));
    w->state = s;
    s->made_destination = !path_exists(w->path);
    OXP_TRY(folder_create(w->path));
    char *folder = path_join(&w->memory, w->path, ".onnxprobe-XXXXXX");
    if (!folder)
        return error_memory();
    s->folder = os_make_new_folder(folder) ? folder : NULL;
    return s->folder ? OXP_OK : error_errno("cannot write in this folder");
}

static oxp_status add(tensor_writer *w, str name, const oxp_tensor *t, bool optional)
{
    staging *s = w->state;
    const char *path = test_data_path(&w->memory, s->folder, w->role, w->count);
    if (!path)
        return error_memory();
    OXP_TRY(VEC_PUSH(&w->memory, &s->files, path));
    out_file *file;
    OXP_TRY(out_file_open(&file, path));
    oxp_status status = pb_write(file, w->cache, name, t, optional);
    if (!status)
        return out_file_commit(file);
    out_file_abandon(file);
    return status;
}

static oxp_status finish(tensor_writer *w)
{
    staging *s = w->state;
    for (size_t i = 0;; i++) {
        const char *path = test_data_path(&w->memory, w->path, w->role, i);
        if (!path)
            return error_memory();
        if (i >= s->files.count && !path_exists(path))
            break;
        /* Files past ours, from an earlier and longer set, would be read as part of this one. */
        if (i < s->files.count ? rename(s->files.items[i], path) != 0 : !os_remove_file(path))
            return error_errno("cannot replace %s", path_base(path));
    }
    s->committed = true;
    return OXP_OK;
}

static void release(tensor_writer *w)
{
    staging *s = w->state;
    for (size_t i = 0; !s->committed && i < s->files.count; i++)
        os_remove_file(s->files.items[i]);
    if (s->folder)
        os_remove_folder(s->folder);
    if (!s->committed && s->made_destination)
        os_remove_folder(w->path);
}

const writer_format test_data_format = {
    "/", .begin = begin, .add = add, .finish = finish, .release = release,
};
