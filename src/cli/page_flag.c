#include "page_flag.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool same_file(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static bool is_used(const cli_call *call, const char *path)
{
    for (size_t i = 0; i < call->operand_count; i++)
        if (same_file(path, call->operands[i]))
            return true;
    for (size_t i = 0; i < call->given_count; i++) {
        const char *value = call->given[i].value, *named = value ? strchr(value, '=') : NULL;
        if (!value || strcmp(call->given[i].flag->name, "html") == 0)
            continue;
        if (strcmp(path, value) == 0 || same_file(path, value) ||
            (named && same_file(path, named + 1)))
            return true;
    }
    return false;
}

oxp_status page_flag_check(cli_call *call)
{
    const char *path = cli_value(call, "html");
    if (!path || strcmp(path, "-") == 0)
        return OXP_OK;
    struct stat found;
    bool exists = stat(path, &found) == 0;
    if (!*path || (exists && S_ISDIR(found.st_mode)))
        return cli_refuse(call, "--html needs the name of a file, such as report.html");
    if (is_used(call, path))
        return cli_refuse(call, "--html would replace %s, which this command uses", path);
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    if (!exists && access(dirname(copy), W_OK) != 0)
        return cli_refuse(call, "cannot write %s: %s", path, strerror(errno));
    return OXP_OK;
}

oxp_status page_flag_want_pictures(cli_call *call)
{
    return cli_value(call, "html") ? oxp_options_add(call->options, "pictures", NULL) : OXP_OK;
}

oxp_status page_flag_write(const cli_call *call, oxp_report *report)
{
    const char *path = cli_value(call, "html");
    return path ? oxp_report_save(report, path, OXP_FORMAT_HTML) : OXP_OK;
}
