/* The files that the job on this thread reads. None of them may be written, and if one changes
 * meanwhile the job's result is void. block_map_file and folder_list note what they read, and
 * out_file asks before it writes, so a new reader or writer is covered without knowing of this.
 * Outside a job nothing is noted or refused. */
#ifndef OXP_BASE_JOB_FILES_H
#define OXP_BASE_JOB_FILES_H

#include "base/arena.h"
#include "base/block.h"
#include "os/file.h"

typedef struct read_file_note {
    os_facts facts;    /* as it was when read */
    const char *path;  /* where to look for a change, or NULL */
    const block *held; /* the same for a block that outlives the job, or NULL */
    bool replaceable;
} read_file_note;

typedef struct job_files {
    struct job_files *outer; /* the job that this one is part of, which reads its files too */
    VEC(read_file_note) read;
    VEC(read_file_note) streams; /* what was read from pipes, which give it only once */
    size_t read_failures;
    struct spill *spill; /* that the job began and ends, or NULL */
    arena memory;
} job_files;

void job_files_begin(job_files *job);
void job_files_end(job_files *job);

OXP_CHECKED oxp_status job_files_note(const char *path, os_facts facts);
/* A block that the job was given, which need not be a file's. Fails if it has changed already. */
OXP_CHECKED oxp_status job_files_note_block(const block *b);
/* The bytes of a pipe that the job has read already, or NULL. Noting takes a reference. */
block *job_files_stream(os_facts facts);
OXP_CHECKED oxp_status job_files_note_stream(os_facts facts, block *bytes);
/* Lets the job replace a file that it has noted, as an edit does its model. */
void job_files_allow(os_facts facts);

/* Fails if the file or folder at `path` is read by the job. */
OXP_CHECKED oxp_status job_files_may_write(const char *path);
/* Whether it is one that the job reads and may replace. */
bool job_files_is_allowed(os_facts facts);
OXP_CHECKED oxp_status job_files_unchanged(void);

#endif
