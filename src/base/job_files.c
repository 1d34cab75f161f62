#include "base/job_files.h"

#include "os/mapping.h"

static _Thread_local job_files *current;

void job_files_begin(job_files *job)
{
    *job = (job_files){current, .read_failures = os_mapping_failures()};
    current = job;
}

void job_files_end(job_files *job)
{
    current = job->outer;
    for (size_t i = 0; i < job->streams.count; i++)
        block_unref((block *)job->streams.items[i].held);
    arena_free(&job->memory);
}

oxp_status job_files_note(const char *path, os_facts facts)
{
    for (job_files *job = current; job; job = job->outer) {
        read_file_note note = {facts};
        if (path && facts.kind == OS_REGULAR &&
            !(note.path = arena_printf(&job->memory, "%s", path)))
            return error_memory();
        OXP_TRY(VEC_PUSH(&job->memory, &job->read, note));
    }
    return OXP_OK;
}

oxp_status job_files_note_block(const block *b)
{
    const os_facts *facts = block_file_facts(b);
    if (!facts || !current ||
        (current->read.count && current->read.items[current->read.count - 1].held == b))
        return OXP_OK;
    OXP_TRY(block_require_unchanged(b));
    OXP_TRY(job_files_note(NULL, *facts));
    current->read.items[current->read.count - 1].held = b;
    return OXP_OK;
}

block *job_files_stream(os_facts facts)
{
    for (const job_files *job = current; job; job = job->outer)
        for (size_t i = 0; i < job->streams.count; i++)
            if (os_same_identity(job->streams.items[i].facts.identity, facts.identity))
                return (block *)job->streams.items[i].held;
    return NULL;
}

oxp_status job_files_note_stream(os_facts facts, block *bytes)
{
    if (!current)
        return OXP_OK;
    OXP_TRY(VEC_PUSH(&current->memory, &current->streams, (read_file_note){facts, .held = bytes}));
    block_ref(bytes);
    return OXP_OK;
}

/* A new file may get the identity of one that was deleted, but not its time. */
static bool is_noted_as(const read_file_note *note, os_facts facts)
{
    return note->facts.kind == facts.kind &&
           os_same_identity(note->facts.identity, facts.identity) &&
           (facts.kind == OS_FOLDER || note->facts.modified == facts.modified);
}

void job_files_allow(os_facts facts)
{
    for (size_t i = 0; current && i < current->read.count; i++)
        current->read.items[i].replaceable |= is_noted_as(&current->read.items[i], facts);
}

/* The first note of a file speaks for the later ones. */
static const read_file_note *find(os_facts facts)
{
    for (size_t i = 0; current && facts.kind != OS_ABSENT && i < current->read.count; i++)
        if (is_noted_as(&current->read.items[i], facts))
            return &current->read.items[i];
    return NULL;
}

bool job_files_is_allowed(os_facts facts)
{
    const read_file_note *note = find(facts);
    return note && note->replaceable;
}

oxp_status job_files_may_write(const char *path)
{
    const read_file_note *note = find(os_path_facts(path));
    if (!note || note->replaceable)
        return OXP_OK;
    return error_new(OXP_E_ARGUMENT,
                     "%s is read by this job, so it is not written; name another %s", path,
                     note->facts.kind == OS_FOLDER ? "folder" : "file");
}

oxp_status job_files_unchanged(void)
{
    for (size_t i = 0; current && i < current->read.count; i++) {
        const read_file_note *note = &current->read.items[i];
        OXP_TRY(block_require_unchanged(note->held));
        if (note->path && os_was_rewritten(note->facts, os_path_facts(note->path)))
            return error_new(OXP_E_IO, "%s was changed while it was being read; try again",
                             note->path);
    }
    if (current && current->read_failures != os_mapping_failures())
        return error_new(OXP_E_IO,
                         "a file was cut short, or its disk failed, while it was being read");
    return OXP_OK;
}
