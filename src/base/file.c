#include "base/file.h"

#include "base/buffer.h"
#include "base/checked.h"
#include "base/job_files.h"
#include "base/monitor.h"
#include "base/random.h"
#include "base/wire.h"
#include "os/mapping.h"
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
    const char *path; /* as it was given, for messages */
    const char *target, *folder;
    const char *temporary; /* its name until the commit, if it needs one */
    bool direct;
    bool replaces;
    uint64_t size;
    buffer gathered;
    arena memory;
};

/* Names the open file, or creates one. */
static oxp_status name_temporary(out_file *file)
{
    rng names = {(uint64_t)clock_nanoseconds() ^ (uint64_t)os_own_process() << 40};
    for (int attempt = 0; attempt < 100; attempt++) {
        const char *name = arena_printf(&file->memory, "%s/.onnxprobe-%016llx.tmp", file->folder,
                                        (unsigned long long)rng_next(&names));
        if (!name)
            return error_memory();
        if (file->fd >= 0 ? os_name_file(file->fd, name) : (file->fd = os_create(name)) >= 0) {
            file->temporary = name;
            return OXP_OK;
        }
        if (errno != EEXIST)
            break;
    }
    return error_errno("%s: cannot write", file->path);
}

static oxp_status open_temporary(out_file *file)
{
    file->fd = os_create_unnamed(file->folder);
    return file->fd >= 0 ? OXP_OK : name_temporary(file);
}

static oxp_status start_writing(out_file *file)
{
    const char *path = file->path;
    OXP_TRY(job_files_may_write(path));
    os_facts facts = os_path_facts(path);
    file->replaces = facts.kind != OS_ABSENT;
    file->direct = path_is_stream(path) || (file->replaces && facts.kind != OS_REGULAR);
    if (file->direct) {
        file->fd = os_open_to_write(path);
        return file->fd < 0 ? error_errno("%s: cannot write", path) : OXP_OK;
    }
    os_path real;
    bool follows = !job_files_is_allowed(facts) && os_real_path(&real, path);
    file->target = arena_printf(&file->memory, "%s", follows ? real.text : path);
    if (!file->target || !(file->folder = path_folder(&file->memory, file->target)))
        return error_memory();
    OXP_TRY(open_temporary(file));
    if (file->replaces)
        os_set_permissions(file->fd, facts.permissions);
    return OXP_OK;
}

static oxp_status start_spool(out_file *file)
{
    file->folder = file->path;
    OXP_TRY(open_temporary(file));
    if (file->temporary)
        os_remove_file(file->temporary);
    file->temporary = NULL;
    return OXP_OK;
}

static oxp_status open_with(out_file **out, const char *path, oxp_status (*start)(out_file *))
{
    out_file *file = calloc(1, sizeof *file);
    if (!file)
        return error_memory();
    file->fd = -1;
    file->path = arena_printf(&file->memory, "%s", path);
    oxp_status status = file->path ? start(file) : error_memory();
    if (status)
        out_file_abandon(file);
    else
        *out = file;
    return status;
}

oxp_status out_file_open(out_file **out, const char *path)
{
    return open_with(out, path, start_writing);
}

oxp_status out_file_open_spool(out_file **out, const char *folder)
{
    return open_with(out, folder, start_spool);
}

static oxp_status write_all(const out_file *file, const char *bytes, size_t size)
{
    return os_write(file->fd, bytes, size) ? OXP_OK : error_errno("%s: cannot write", file->path);
}

oxp_status out_file_flush(out_file *file)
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
        OXP_TRY(out_file_flush(file));
    if (size > GATHER_BYTES)
        return write_all(file, bytes, size);
    buffer_add(&file->gathered, bytes, size);
    return buffer_status(&file->gathered);
}

oxp_status out_file_take(out_file *file, out_file *spool, uint64_t start, uint64_t size)
{
    OXP_TRY(out_file_flush(spool));
    for (uint64_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, GATHER_BYTES);
        if (file->gathered.size + step > GATHER_BYTES)
            OXP_TRY(out_file_flush(file));
        void *room = buffer_extend(&file->gathered, step);
        if (!room)
            return error_memory();
        if (os_read_at(spool->fd, room, step, start + done) != (ptrdiff_t)step)
            return error_errno("%s: cannot read the temporary file", file->path);
    }
    file->size += size;
    os_discard(spool->fd, start, size);
    return OXP_OK;
}

uint64_t out_file_size(const out_file *file)
{
    return file->size;
}

oxp_status out_file_sync(out_file *file)
{
    OXP_TRY(out_file_flush(file));
    if (!file->direct && !os_sync(file->fd))
        return error_errno("%s: cannot write", file->path);
    return OXP_OK;
}

static oxp_status finish(out_file *file)
{
    OXP_TRY(file->replaces ? out_file_sync(file) : out_file_flush(file));
    if (!file->direct && !file->temporary)
        OXP_TRY(name_temporary(file));
    os_file fd = file->fd;
    file->fd = -1;
    if (!os_close(fd) || (file->temporary && rename(file->temporary, file->target)))
        return error_errno("%s: cannot write", file->path);
    file->temporary = NULL;
    return OXP_OK;
}

oxp_status out_file_commit_unchecked(out_file *file)
{
    oxp_status status = finish(file);
    out_file_abandon(file);
    return status;
}

oxp_status out_file_commit(out_file *file)
{
    oxp_status status = job_files_unchanged();
    if (!status)
        return out_file_commit_unchecked(file);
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

/* A ModelProto starts with its IR version, and has a graph. */
static bool is_model(str bytes)
{
    enum {
        IR_VERSION = 1,
        GRAPH = 7
    };
    wire_reader r = wire_read(bytes);
    wire_field f;
    if (!wire_next(&f, &r) || f.number != IR_VERSION || f.type != WIRE_VARINT)
        return false;
    while (wire_next(&f, &r))
        if (f.number == GRAPH && f.type == WIRE_BYTES)
            return true;
    return false;
}

oxp_status file_may_hold_document(const char *path)
{
    OXP_TRY(job_files_may_write(path));
    os_facts facts = os_path_facts(path);
    if (facts.kind != OS_REGULAR || facts.size == 0)
        return OXP_OK;
    /* Not by block_map_file, since this is no reading of the job's. */
    os_file file = os_open_to_read(path);
    const char *data = file < 0 ? NULL : os_map(file, 0, facts.size, OS_MAP_PRIVATE);
    bool model =
        str_has_suffix(str_of(path), ".onnx") || (data && is_model((str){data, facts.size}));
    if (data)
        os_unmap(data, facts.size);
    os_close(file);
    return model ? error_new(OXP_E_ARGUMENT,
                             "%s is a model, so no report or picture is written over it", path)
                 : OXP_OK;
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

bool path_is_stream(const char *path)
{
    os_kind kind = os_path_facts(path).kind;
    return strcmp(path, "-") == 0 || kind == OS_PIPE || kind == OS_SOCKET;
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
