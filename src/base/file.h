/* Writing a file whole or not at all, and paths. */
#ifndef OXP_BASE_FILE_H
#define OXP_BASE_FILE_H

#include "base/arena.h"

/* Bytes go to a temporary file beside `path`, which takes its place on commit. A device or a pipe
 * is written directly. */
typedef struct out_file out_file;
OXP_CHECKED oxp_status out_file_open(out_file **out, const char *path);
OXP_CHECKED oxp_status out_file_write(out_file *file, const void *bytes, size_t size);
uint64_t out_file_size(const out_file *file);
/* Puts all bytes on the disk, so that of several files none is replaced until all are whole. */
OXP_CHECKED oxp_status out_file_sync(out_file *file);
/* Both free `file`. A commit syncs first when it replaces a file. */
OXP_CHECKED oxp_status out_file_commit(out_file *file);
void out_file_abandon(out_file *file); /* accepts NULL */

OXP_CHECKED oxp_status file_write(const char *path, str bytes);
/* With its parents; one that exists is fine. */
OXP_CHECKED oxp_status folder_create(const char *path);
bool path_is_folder(const char *path);
bool path_exists(const char *path);
/* False when either is NULL or does not exist. */
bool paths_same_file(const char *a, const char *b);
const char *path_base(const char *path);
/* "." for a bare name. NULL when memory runs out. */
char *path_folder(arena *a, const char *path);

#endif
