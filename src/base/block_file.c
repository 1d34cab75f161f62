/* Blocks that hold a file. */
#include "base/buffer.h"
#include "base/checked.h"
#include "base/job_files.h"
#include "os/mapping.h"
#include "os/memory.h"
#include "os/path.h"
#include <stdlib.h>
#include <string.h>

/* A file that stays open can be watched under any name. But a model may have thousands, and a
 * process often only 1024 descriptors. */
#define MOST_OPEN_FILES 256

typedef struct mapped_file {
    os_mapping *mapping; /* NULL once the content is our own */
    os_file open;        /* or none, and then `path` is watched */
    os_facts facts;
    char path[];
} mapped_file;

static void stop_watching(mapped_file *file)
{
    os_mapping_unguard(file->mapping);
    os_close(file->open);
    file->mapping = NULL;
    file->open = -1;
}

static void unmap(block *self)
{
    stop_watching(self->context);
    os_unmap(self->data, self->size);
    free(self->context);
}

static mapped_file *file_of(const block *b)
{
    return b && b->release == unmap ? b->context : NULL;
}

static void free_data(block *self)
{
    free(self->data);
}

static oxp_status read_stream(block **out, os_file stream, const char *path)
{
    buffer bytes = {0};
    char piece[1 << 14];
    ptrdiff_t got = 0;
    buffer_extend(&bytes, 0);
    while (!bytes.failed && (got = os_read(stream, piece, sizeof piece)) > 0)
        buffer_add(&bytes, piece, (size_t)got);
    oxp_status status = got < 0 ? error_errno("%s", path) : buffer_status(&bytes);
    if (!status)
        status = block_wrap(out, bytes.data, bytes.size, free_data, NULL);
    if (status)
        buffer_free(&bytes);
    return status;
}

/* May take *open, and leave none there. */
static oxp_status map_regular(block **out, os_file *open, const char *path, os_facts facts)
{
    os_path real;
    if (!os_real_path(&real, path))
        real.text[0] = '\0';
    void *data = os_map(*open, 0, facts.size, OS_MAP_PRIVATE);
    if (!data)
        return error_errno("%s", path);
    size_t path_size = strlen(real.text) + 1;
    mapped_file *file = malloc(sizeof *file + path_size);
    os_mapping *mapping = file ? os_mapping_guard(data, facts.size) : NULL;
    oxp_status status = mapping ? block_wrap(out, data, facts.size, unmap, file) : error_memory();
    if (status) {
        os_mapping_unguard(mapping);
        os_unmap(data, facts.size);
        free(file);
        return status;
    }
    *file = (mapped_file){mapping, -1, facts};
    memcpy(file->path, real.text, path_size);
    (*out)->path = file->path[0] ? file->path : NULL;
    if (*open < MOST_OPEN_FILES) {
        file->open = *open;
        *open = -1;
    }
    return OXP_OK;
}

static oxp_status read_open_file(block **out, os_file *open, const char *path)
{
    os_facts facts = os_file_facts(*open);
    if (facts.kind == OS_ABSENT)
        return error_errno("%s", path);
    if (facts.kind == OS_FOLDER)
        return error_new(OXP_E_IO, "%s: this is a folder, not a file", path);
    if (facts.kind == OS_PIPE || facts.kind == OS_SOCKET) {
        if ((*out = block_ref(job_files_stream(facts))))
            return OXP_OK;
        block *bytes;
        OXP_TRY(read_stream(&bytes, *open, path));
        oxp_status status = job_files_note_stream(facts, bytes);
        if (status)
            block_unref(bytes);
        else
            *out = bytes;
        return status;
    }
    if (facts.kind != OS_REGULAR || facts.size == 0)
        return block_new(out, NULL, 0);
    OXP_TRY(job_files_note(path, facts));
    return map_regular(out, open, path, facts);
}

oxp_status block_map_file(block **out, const char *path)
{
    /* Opening a named pipe again would wait for another writer. */
    os_facts facts = os_path_facts(path);
    if (facts.kind == OS_PIPE && (*out = block_ref(job_files_stream(facts))))
        return OXP_OK;
    os_file open = os_open_to_read(path);
    if (open < 0)
        return error_errno("%s", path);
    oxp_status status = read_open_file(out, &open, path);
    os_close(open);
    return status;
}

const os_facts *block_file_facts(const block *b)
{
    return file_of(b) ? &file_of(b)->facts : NULL;
}

bool block_is_mapped(const block *b)
{
    return file_of(b) && file_of(b)->mapping;
}

bool block_is_at(const block *b, const char *path)
{
    const mapped_file *file = file_of(b);
    os_facts now = os_path_facts(path);
    return file && os_same_identity(file->facts.identity, now.identity) &&
           !os_was_rewritten(file->facts, now);
}

oxp_status block_require_unchanged(const block *b)
{
    if (!block_is_mapped(b))
        return OXP_OK;
    const mapped_file *file = file_of(b);
    os_facts now = file->open >= 0 ? os_file_facts(file->open) : os_path_facts(file->path);
    if (!os_was_rewritten(file->facts, now) && !os_mapping_has_failed(file->mapping))
        return OXP_OK;
    return error_new(
        OXP_E_IO, "%s was changed after it was loaded, and its old content is gone; load it again",
        file->path);
}

oxp_status block_keep_content(block *b)
{
    if (!block_is_mapped(b))
        return OXP_OK;
    if (!memory_has_room(b->size) || !os_mapping_make_own(b->data, b->size))
        return error_memory();
    OXP_TRY(block_require_unchanged(b));
    stop_watching(file_of(b));
    return OXP_OK;
}

void block_evict(const block *b, const void *data, size_t size)
{
    if (!block_is_mapped(b))
        return;
    /* Reading a page maps those around it too, up to a huge page of them. */
    size_t at = (size_t)((const char *)data - (const char *)b->data);
    size_t first = at / OS_HUGE_PAGE * OS_HUGE_PAGE;
    size_t end = MIN((at + size) / OS_HUGE_PAGE * OS_HUGE_PAGE + OS_HUGE_PAGE, b->size);
    if (first < end)
        os_evict((char *)b->data + first, end - first);
}
