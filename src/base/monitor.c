#include "base/monitor.h"

oxp_status monitor_tick(const monitor *m, const char *stage, uint64_t done, uint64_t total)
{
    if (m && m->progress && m->progress(m->progress_context, stage, done, total))
        return error_new(OXP_E_CANCELLED, "cancelled");
    return OXP_OK;
}

void monitor_warn(const monitor *m, const char *format, ...)
{
    if (!m || !m->warning)
        return;
    /* An error's text is one printable line, which is what a warning needs too. */
    va_list args;
    va_start(args, format);
    oxp_status text = error_newv(OXP_E_ARGUMENT, format, args);
    va_end(args);
    m->warning(m->warning_context, oxp_error_message(text));
    oxp_error_free(text);
}
