#include "base/file.h"

#include "base/buffer.h"
#include "base/monitor.h"
#include "base/random.h"
#include "os/path.h"
#include "os/process.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GATHER_BYTES = 256 << 10
};

struct out_file {
    os_file fd;
    const char *path;      /* as it was given, for messages */
    const char *target;    /* with symbolic links resolved */
    const char *temporary; /* NULL when writing directly */
    bool replaces;
    uint64_t size;
    buffer gathered;
    arena memory;
};

static oxp_status open_temporary(out_file *file)
{
    const char *folder = path_folder(&file->memory, file->target);
    if (!folder)
        return error_memory();
    rng names = {(uint64_t)clock_nanoseconds() ^ (uint64_t)os_own_process() << 40};
    for (int attempt = 0; attempt < 100; attempt++) {
        const char *name = arena_printf(&file->memory, "%s/.onnxprobe-%016llx.tmp", folder,
                                        (unsigned long long)rng_next(&names));
        if (!name)
            return error_memory();
        file->fd = os_create(name);
        if (file->fd >= 0) {
            file->temporary = name;
            return OXP_OK;
        }
        if (errno != EEXIST)
            break;
    }
    return error_errno("%s: cannot write", file->path);
}

static oxp_status start_writing(out_file *file, const char *path)
{
    os_path real;
    file->path = arena_printf(&file->memory, "%s", path);
    file->target = arena_printf(&file->memory, "%s", os_real_path(&real, path) ? real.text : path);
    if (!file->path || !file->target)
        return error_memory();

    os_facts info = os_path_facts(path);
    file->replaces = info.kind != OS_ABSENT;
    if (file->replaces && info.kind != OS_REGULAR) {
        file->fd = os_open_to_write(path);
        return file->fd < 0 ? error_errno("%s: cannot write", path) : OXP_OK;
    }
    OXP_TRY(open_temporary(file));
    if (file->replaces)
        os_set_permissions(file->fd, info.permissions);
    return OXP_OK;
}

oxp_status out_file_open(out_file **out, const char *path)
{
    out_file *file = calloc(1, sizeof *file);
    if (!file)
        return error_memory();
    file->fd = -1;
    oxp_status status = start_writing(file, path);
    if (status)
        out_file_abandon(file);
    else
        *out = file;
    return status;
}

static oxp_status write_all(const out_file *file, const char *bytes, size_t size)
{
    return os_write(file->fd, bytes, size) ? OXP_OK : error_errno("%s: cannot write", file->path);
}

static oxp_status flush(out_file *file)
{
    OXP_TRY(buffer_status(&file->gathered));
    OXP_TRY(write_all(file, file->gathered.data, file->gathered.size));
    buffer_clear(&file->gathered);
    return OXP_OK;
}

oxp_status out_file_write(out_file *file, const void *bytes, size_t size)
{
    file->size += size;
    if (file->gathered.size + size > GATHER_BYTES)
        OXP_TRY(flush(file));
    if (size > GATHER_BYTES)
        return write_all(file, bytes, size);
    buffer_add(&file->gathered, bytes, size);
    return buffer_status(&file->gathered);
}

uint64_t out_file_size(const out_file *file)
{
    return file->size;
}

oxp_status out_file_sync(out_file *file)
{
    OXP_TRY(flush(file));
    if (file->temporary && !os_sync(file->fd))
        return error_errno("%s: cannot write", file->path);
    return OXP_OK;
}

static oxp_status finish(out_file *file)
{
    OXP_TRY(file->replaces ? out_file_sync(file) : flush(file));
    os_file fd = file->fd;
    file->fd = -1;
    if (!os_close(fd) || (file->temporary && rename(file->temporary, file->target)))
        return error_errno("%s: cannot write", file->path);
    file->temporary = NULL;
    return OXP_OK;
}

oxp_status out_file_commit(out_file *file)
{
    oxp_status status = finish(file);
    out_file_abandon(file);
    return status;
}

void out_file_abandon(out_file *file)
{
    if (!file)
        return;
    os_close(file->fd);
    if (file->temporary)
        os_remove_file(file->temporary);
    buffer_free(&file->gathered);
    arena_free(&file->memory);
    free(file);
}

oxp_status file_write(const char *path, str bytes)
{
    out_file *file;
    OXP_TRY(out_file_open(&file, path));
    oxp_status status = out_file_write(file, bytes.data, bytes.size);
    if (!status)
        return out_file_commit(file);
    out_file_abandon(file);
    return status;
}

oxp_status folder_create(const char *path)
{
    char *partial = strdup(path);
    if (!partial)
        return error_memory();
    for (char *at = partial + (*partial == '/'); (at = strchr(at, '/')); at++) {
        *at = '\0';
        os_make_folder(partial);
        *at = '/';
    }
    free(partial);
    if (path_is_folder(path) || os_make_folder(path) || (errno == EEXIST && path_is_folder(path)))
        return OXP_OK;
    return error_errno("%s: cannot make the folder", path);
}

bool path_is_folder(const char *path)
{
    return os_path_facts(path).kind == OS_FOLDER;
}

bool path_exists(const char *path)
{
    return os_path_facts(path).kind != OS_ABSENT;
}

bool paths_same_file(const char *a, const char *b)
{
    if (!a || !b)
        return false;
    os_facts first = os_path_facts(a), second = os_path_facts(b);
    return first.kind != OS_ABSENT && os_same_identity(first.identity, second.identity);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_folder(arena *a, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return arena_copy(a, ".", 1);
    return arena_copy(a, path, slash == path ? 1 : (size_t)(slash - path));
}
