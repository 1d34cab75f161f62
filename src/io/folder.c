#include "io/folder.h"

#include "base/checked.h"
#include "base/job_files.h"
#include "os/file.h"
#include "os/path.h"
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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
    os_facts facts;
    int depth;
    path_list *out;
    arena *memory;
    oxp_status status;
} visit;

static oxp_status list_folder(visit *v);

static oxp_status list_entry(const visit *v, const char *name, bool regular)
{
    const char *relative = path_join(v->memory, v->relative, name);
    if (!relative)
        return error_memory();
    if (regular)
        return VEC_PUSH(v->memory, v->out, relative);
    const char *path = path_join(v->memory, v->path, name);
    if (!path)
        return error_memory();
    visit inner = {v, path, relative, os_path_facts(path), v->depth + 1, v->out, v->memory};
    /* A broken link is listed, so that whoever opens it can say what is wrong. */
    if (inner.facts.kind == OS_ABSENT || inner.facts.kind == OS_REGULAR)
        return VEC_PUSH(v->memory, v->out, relative);
    return inner.facts.kind == OS_FOLDER ? list_folder(&inner) : OXP_OK;
}

static bool visit_entry(void *context, const char *name, bool regular)
{
    visit *v = context;
    if (!is_clutter(name))
        v->status = list_entry(v, name, regular);
    return !v->status;
}

static oxp_status list_folder(visit *v)
{
    for (const visit *above = v->parent; above; above = above->parent)
        if (os_same_identity(above->facts.identity, v->facts.identity))
            return OXP_OK;
    if (v->depth > MAX_NESTING)
        return error_new(OXP_E_LIMIT, "%s: folders are nested more than %d deep", v->path,
                         MAX_NESTING);
    return os_list_folder(v->path, visit_entry, v) ? v->status : error_errno("%s", v->path);
}

oxp_status folder_list(path_list *out, arena *memory, const char *folder)
{
    *out = (path_list){0};
    visit top = {NULL, folder, "", os_path_facts(folder), .out = out, .memory = memory};
    OXP_TRY(list_folder(&top));
    OXP_TRY(job_files_note(folder, top.facts));
    if (out->count > 1)
        qsort((void *)out->items, out->count, sizeof *out->items, compare_paths);
    return OXP_OK;
}
