#include "io/folder.h"

#include "base/checked.h"
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define DIGITS "0123456789"

char *path_join(arena *memory, const char *folder, const char *name)
{
    bool separated = !*folder || str_has_suffix(str_of(folder), "/");
    return arena_printf(memory, "%s%s%s", folder, separated ? "" : "/", name);
}

int natural_compare(const char *a, const char *b)
{
    const char *x = a;
    const char *y = b;
    while (*x && *y) {
        if (!strchr(DIGITS, *x) || !strchr(DIGITS, *y)) {
            if (*x != *y)
                break;
            x++;
            y++;
            continue;
        }
        x += strspn(x, "0");
        y += strspn(y, "0");
        size_t x_digits = strspn(x, DIGITS);
        size_t y_digits = strspn(y, DIGITS);
        if (x_digits != y_digits)
            return x_digits < y_digits ? -1 : 1;
        int order = memcmp(x, y, x_digits);
        if (order != 0)
            return order;
        x += x_digits;
        y += y_digits;
    }
    return *x == *y ? strcmp(a, b) : (unsigned char)*x - (unsigned char)*y;
}

static int compare_paths(const void *a, const void *b)
{
    return natural_compare(*(const char *const *)a, *(const char *const *)b);
}

static bool is_clutter(const char *name)
{
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcasecmp(name, "Thumbs.db") == 0 ||
           strcasecmp(name, "desktop.ini") == 0;
}

/* A folder that is being listed, and through `parent` those above it. */
typedef struct visit {
    const struct visit *parent;
    const char *path, *relative;
    struct stat identity;
    int depth;
} visit;

static oxp_status list_folder(path_list *out, arena *memory, visit *v);

static oxp_status list_entry(path_list *out, arena *memory, const visit *v,
                             const struct dirent *entry)
{
    const char *relative = path_join(memory, v->relative, entry->d_name);
    if (!relative)
        return error_memory();
    if (entry->d_type == DT_REG)
        return VEC_PUSH(memory, out, relative);
    visit inner = {v, path_join(memory, v->path, entry->d_name), relative, .depth = v->depth + 1};
    if (!inner.path)
        return error_memory();
    /* A broken link is listed, so that whoever opens it can say what is wrong. */
    if (stat(inner.path, &inner.identity) != 0 || S_ISREG(inner.identity.st_mode))
        return VEC_PUSH(memory, out, relative);
    return S_ISDIR(inner.identity.st_mode) ? list_folder(out, memory, &inner) : OXP_OK;
}

static oxp_status list_folder(path_list *out, arena *memory, visit *v)
{
    for (const visit *above = v->parent; above; above = above->parent)
        if (above->identity.st_dev == v->identity.st_dev &&
            above->identity.st_ino == v->identity.st_ino)
            return OXP_OK;
    if (v->depth > MAX_NESTING)
        return error_new(OXP_E_LIMIT, "%s: folders are nested more than %d deep", v->path,
                         MAX_NESTING);
    DIR *folder = opendir(v->path);
    if (!folder)
        return error_errno("%s", v->path);
    oxp_status status = OXP_OK;
    while (!status) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            status = errno ? error_errno("%s", v->path) : OXP_OK;
            break;
        }
        if (!is_clutter(entry->d_name))
            status = list_entry(out, memory, v, entry);
    }
    closedir(folder);
    return status;
}

oxp_status folder_list(path_list *out, arena *memory, const char *folder)
{
    *out = (path_list){0};
    visit top = {.path = folder, .relative = ""};
    if (stat(folder, &top.identity) != 0)
        return error_errno("%s", folder);
    OXP_TRY(list_folder(out, memory, &top));
    if (out->count > 1)
        qsort((void *)out->items, out->count, sizeof *out->items, compare_paths);
    return OXP_OK;
}
