#include "io/test_data.h"

#include "base/job_files.h"
#include "io/folder.h"
#include "io/formats.h"
#include "io/pb.h"
#include "os/path.h"
#include <stdio.h>

char *test_data_path(arena *memory, const char *folder, tensor_role role, size_t position)
{
    char name[40];
    snprintf(name, sizeof name, "%s_%zu.pb", role_word(role), position);
    return path_join(memory, folder, name);
}

oxp_status test_data_may_write(arena *memory, const char *folder, tensor_role role)
{
    OXP_TRY(job_files_may_write(folder));
    for (size_t i = 0;; i++) {
        const char *path = test_data_path(memory, folder, role, i);
        if (!path || !path_exists(path))
            return path ? OXP_OK : error_memory();
        OXP_TRY(job_files_may_write(path));
    }
}

/* The files wait in one without a name until the commit. Tensor names never become file names. */
typedef struct staging {
    out_file *spool;
    VEC(uint64_t) ends;
    bool made_destination, committed;
} staging;

static oxp_status begin(tensor_writer *w)
{
    staging *s;
    OXP_TRY(ARENA_NEW(&s, &w->memory, 1));
    w->state = s;
    s->made_destination = !path_exists(w->path);
    OXP_TRY(folder_create(w->path));
    return out_file_open_spool(&s->spool, w->path);
}

static oxp_status add(tensor_writer *w, str name, const oxp_tensor *t, bool optional)
{
    staging *s = w->state;
    OXP_TRY(pb_write(s->spool, w->cache, name, t, optional));
    return VEC_PUSH(&w->memory, &s->ends, out_file_size(s->spool));
}

static oxp_status move_out(tensor_writer *w, size_t position)
{
    staging *s = w->state;
    const char *path = test_data_path(&w->memory, w->path, w->role, position);
    if (!path)
        return error_memory();
    uint64_t start = position ? s->ends.items[position - 1] : 0;
    out_file *file;
    OXP_TRY(out_file_open(&file, path));
    oxp_status status = out_file_take(file, s->spool, start, s->ends.items[position] - start);
    if (!status)
        return out_file_commit_unchecked(file);
    out_file_abandon(file);
    return status;
}

static oxp_status finish(tensor_writer *w)
{
    staging *s = w->state;
    OXP_TRY(out_file_flush(s->spool));
    OXP_TRY(job_files_unchanged());
    /* Files of an earlier set must never be read as part of this one. */
    for (size_t i = 0;; i++) {
        const char *path = test_data_path(&w->memory, w->path, w->role, i);
        if (!path)
            return error_memory();
        if (os_link_facts(path).kind == OS_ABSENT && i >= s->ends.count)
            break;
        if (os_link_facts(path).kind != OS_ABSENT && !os_remove_file(path))
            return error_errno("cannot replace %s", path_base(path));
    }
    for (size_t i = 0; i < s->ends.count; i++)
        OXP_TRY(move_out(w, i));
    s->committed = true;
    return OXP_OK;
}

static void release(tensor_writer *w)
{
    staging *s = w->state;
    out_file_abandon(s->spool);
    if (!s->committed && s->made_destination)
        os_remove_folder(w->path);
}

const writer_format test_data_format = {
    "/", .begin = begin, .add = add, .finish = finish, .release = release,
};
