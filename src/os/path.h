/* Paths and folders. */
#ifndef OXP_OS_PATH_H
#define OXP_OS_PATH_H

#include <stdbool.h>

typedef struct os_path {
    char text[4096];
} os_path;

/* Absolute, with symbolic links resolved. False when there is no such file. */
bool os_real_path(os_path *out, const char *path);
bool os_remove_file(const char *path);
bool os_make_folder(const char *path);
/* `pattern` ends in XXXXXX, which is replaced to make a new name. */
bool os_make_new_folder(char *pattern);
bool os_remove_folder(const char *path); /* an empty one */
/* With all that is in it, as far as it can. Symbolic links are not followed. */
void os_remove_tree(const char *path);

/* Returns whether to go on. `regular` is true only for what is known, at no cost, to be a file. */
typedef bool (*os_entry_visitor)(void *context, const char *name, bool regular);
/* In no order, with "." and "..". False when the folder cannot be read. */
bool os_list_folder(const char *path, os_entry_visitor visit, void *context);

/* Of the paths that match a shell's `pattern` and that `accept` takes, the one with the highest
 * version number. `accept` may be NULL. False when there is none, with errno ENOENT or ENOMEM. */
bool os_newest_match(os_path *out, const char *pattern,
                     bool (*accept)(const void *context, const char *path), const void *context);

#endif
