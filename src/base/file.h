/* Writing a file whole or not at all, and paths. */
#ifndef OXP_BASE_FILE_H
#define OXP_BASE_FILE_H

#include "base/arena.h"

/* Bytes go to a file without a name, which takes the place of `path` on commit. A device or a pipe
 * is written directly. A file that the job reads is refused (job_files.h). A symbolic link is
 * followed, unless the job replaces what it read: others may link to the same file. */
typedef struct out_file out_file;
OXP_CHECKED oxp_status out_file_open(out_file **out, const char *path);
OXP_CHECKED oxp_status out_file_write(out_file *file, const void *bytes, size_t size);
uint64_t out_file_size(const out_file *file);
/* Puts all bytes on the disk, so that of several files none is replaced until all are whole. */
OXP_CHECKED oxp_status out_file_sync(out_file *file);
/* Both free `file`. A commit syncs first when it replaces a file. */
OXP_CHECKED oxp_status out_file_commit(out_file *file);
void out_file_abandon(out_file *file); /* accepts NULL */
/* For the many files of one commit, whose caller has asked job_files_unchanged. */
OXP_CHECKED oxp_status out_file_commit_unchecked(out_file *file);

/* A file in `folder` for bytes that must wait. It is never committed. */
OXP_CHECKED oxp_status out_file_open_spool(out_file **out, const char *folder);
OXP_CHECKED oxp_status out_file_flush(out_file *file);
/* Moves some of a spool's bytes to the end of `file`. */
OXP_CHECKED oxp_status out_file_take(out_file *file, out_file *spool, uint64_t start,
                                     uint64_t size);

OXP_CHECKED oxp_status file_write(const char *path, str bytes);
/* For a report or a picture, which never replaces a model: its name was put in the wrong place. */
OXP_CHECKED oxp_status file_may_hold_document(const char *path);
/* With its parents; one that exists is fine. */
OXP_CHECKED oxp_status folder_create(const char *path);
/* A pipe, or "-" for standard input or output. */
bool path_is_stream(const char *path);
bool path_is_folder(const char *path);
bool path_exists(const char *path);
/* False when either is NULL or does not exist. */
bool paths_same_file(const char *a, const char *b);
const char *path_base(const char *path);
/* "." for a bare name. NULL when memory runs out. */
char *path_folder(arena *a, const char *path);

#endif
