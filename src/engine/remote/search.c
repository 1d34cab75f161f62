#include "engine/remote/search.h"

#include "base/buffer.h"
#include "base/file.h"
#include "os/library.h"
#include "os/process.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *search_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

oxp_status search_own_folder(const char **out, arena *memory)
{
    os_path own;
    if (!os_own_path(&own))
        return error_errno("cannot tell where onnxprobe is installed");
    *out = path_folder(memory, own.text);
    return *out ? OXP_OK : error_memory();
}

/* Code is not run from a file that another user left where we happen to look. */
static bool is_trusted(const void *context, const char *path)
{
    const file_search *s = context;
    os_facts file = os_path_facts(path);
    return file.kind == OS_REGULAR && (!s->own || file.owner == 0 || file.owner == os_own_user() ||
                                       file.owner == os_path_facts(s->own).owner);
}

oxp_status search_in(file_search *s, const char *folder, const char *pattern)
{
    if (s->found || !folder)
        return OXP_OK;
    buffer whole = {0};
    for (const char *c = folder; *c; c++) {
        buffer_puts(&whole, strchr("*?[\\", *c) ? "\\" : "");
        buffer_putc(&whole, *c);
    }
    buffer_printf(&whole, "/%s", pattern);
    os_path newest;
    bool starved = whole.failed;
    if (!starved && os_newest_match(&newest, whole.data, is_trusted, s))
        starved = !(s->found = arena_printf(s->memory, "%s", newest.text));
    else
        starved |= errno == ENOMEM;
    buffer_free(&whole);
    return starved ? error_memory() : OXP_OK;
}

oxp_status search_each(file_search *s, const char *folder, const char *const *patterns)
{
    for (; *patterns; patterns++)
        OXP_TRY(search_in(s, folder, *patterns));
    return OXP_OK;
}
