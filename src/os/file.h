/* Open files, and what is known of a file. As everywhere in src/os/, a call that fails sets errno,
 * and one that a signal interrupts is made again. */
#ifndef OXP_OS_FILE_H
#define OXP_OS_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int os_file; /* negative for none; no child process inherits it */

typedef enum os_kind {
    OS_ABSENT,
    OS_REGULAR,
    OS_FOLDER,
    OS_LINK,
    OS_PIPE,
    OS_SOCKET,
    OS_DEVICE,
} os_kind;

/* The same under each of a file's names. */
typedef struct os_identity {
    uint64_t device, inode;
} os_identity;

typedef struct os_facts {
    os_kind kind; /* OS_ABSENT when nothing is known */
    os_identity identity;
    uint64_t size;
    int64_t modified; /* in nanoseconds */
    unsigned permissions, owner;
} os_facts;

os_facts os_file_facts(os_file file);
os_facts os_path_facts(const char *path);
os_facts os_link_facts(const char *path); /* of a symbolic link itself */
bool os_same_identity(os_identity a, os_identity b);
/* Whether both are of one file, whose content has changed between them. */
bool os_was_rewritten(os_facts before, os_facts now);

/* For these two, "-" is standard input and standard output. */
os_file os_open_to_read(const char *path);
os_file os_open_to_write(const char *path); /* one that exists */
os_file os_create(const char *path);        /* one that does not */
/* A file in memory, without a name: it leaves nothing behind. `label` is for those who debug. */
os_file os_memory_file(const char *label);
/* The same on the disk that holds `folder`, which not every file system can do. */
os_file os_create_unnamed(const char *folder);
/* Gives that file its first name, which must be new. */
bool os_name_file(os_file file, const char *path);
/* A file in `folder` that has lost its name at once, on any file system. */
os_file os_create_scratch(const char *folder);
bool os_lies_in_memory(os_file file);
bool os_close(os_file file); /* accepts none */

/* A path under which this process can open `file` again. */
typedef struct os_file_path {
    char text[32];
} os_file_path;
os_file_path os_path_of_file(os_file file);

/* The bytes read: 0 at the end, and negative on failure. */
ptrdiff_t os_read(os_file file, void *bytes, size_t size);
ptrdiff_t os_read_at(os_file file, void *bytes, size_t size, uint64_t offset);
/* All of the bytes, or false. */
bool os_write(os_file file, const void *bytes, size_t size);
bool os_write_at(os_file file, const void *bytes, size_t size, uint64_t offset);
bool os_sync(os_file file);
bool os_resize(os_file file, uint64_t size);
/* Makes the file hold these bytes, with room on the disk for them. */
bool os_reserve(os_file file, uint64_t offset, uint64_t size);
/* Gives back the room of these bytes, where the file system can. */
void os_discard(os_file file, uint64_t offset, uint64_t size);
void os_set_permissions(os_file file, unsigned permissions);

#endif
