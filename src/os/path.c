#include "os/path.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(os_path) >= PATH_MAX, "realpath fills PATH_MAX bytes");

bool os_real_path(os_path *out, const char *path)
{
    return realpath(path, out->text) != NULL;
}

bool os_remove_file(const char *path)
{
    return unlink(path) == 0;
}

bool os_make_folder(const char *path)
{
    return mkdir(path, 0777) == 0;
}

bool os_make_new_folder(char *pattern)
{
    return mkdtemp(pattern) != NULL;
}

bool os_remove_folder(const char *path)
{
    return rmdir(path) == 0;
}

bool os_list_folder(const char *path, os_entry_visitor visit, void *context)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(folder);
    } while (entry && visit(context, entry->d_name, entry->d_type == DT_REG));
    int error = entry ? 0 : errno;
    closedir(folder);
    errno = error;
    return error == 0;
}

bool os_newest_match(os_path *out, const char *pattern,
                     bool (*accept)(const void *context, const char *path), const void *context)
{
    glob_t matches = {0};
    int failure = glob(pattern, 0, NULL, &matches);
    const char *best = NULL;
    for (size_t i = 0; !failure && i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        if ((!accept || accept(context, path)) && (!best || strverscmp(path, best) > 0))
            best = path;
    }
    if (best)
        snprintf(out->text, sizeof out->text, "%s", best);
    bool found = best != NULL;
    globfree(&matches);
    errno = failure == GLOB_NOSPACE ? ENOMEM : ENOENT;
    return found;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    (void)remove(path);
    return 0;
}

void os_remove_tree(const char *path)
{
    enum {
        OPEN_FOLDERS = 8
    };
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
