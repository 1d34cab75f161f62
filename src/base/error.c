#define OXP_DEFINING_ERRORS
#include "base/error.h"

#include "base/buffer.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct oxp_error {
    oxp_code code;
    const char *message;
};

static const oxp_error out_of_memory = {OXP_E_MEMORY, "out of memory"};

oxp_status error_memory(void)
{
    return (oxp_status)&out_of_memory;
}

/* Takes `raw`. */
NEVER_NULL static oxp_status error_from(oxp_code code, buffer *raw)
{
    buffer whole = {0};
    buffer_extend(&whole, sizeof(oxp_error));
    buffer_add_printable(&whole, buffer_str(raw));
    bool failed = raw->failed || whole.failed || !whole.data;
    buffer_free(raw);
    if (failed) {
        buffer_free(&whole);
        return error_memory();
    }
    oxp_error *error = (oxp_error *)(void *)whole.data;
    *error = (oxp_error){code, whole.data + sizeof *error};
    return error;
}

oxp_status error_newv(oxp_code code, const char *format, va_list args)
{
    buffer raw = {0};
    buffer_vprintf(&raw, format, args);
    return error_from(code, &raw);
}

oxp_status error_new(oxp_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    oxp_status error = error_newv(code, format, args);
    va_end(args);
    return error;
}

oxp_status error_errno(const char *format, ...)
{
    char storage[128];
    const char *reason = strerror_r(errno, storage, sizeof storage);
    buffer raw = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&raw, format, args);
    va_end(args);
    buffer_printf(&raw, ": %s", reason);
    return error_from(OXP_E_IO, &raw);
}

oxp_status error_context(oxp_status error, const char *format, ...)
{
    if (!error)
        return OXP_OK;
    buffer raw = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&raw, format, args);
    va_end(args);
    buffer_printf(&raw, ": %s", error->message);
    oxp_code code = error->code;
    oxp_error_free(error);
    return error_from(code, &raw);
}

bool error_is(const oxp_error *status, oxp_code code)
{
    return status && status->code == code;
}

oxp_code oxp_error_code(const oxp_error *error)
{
    return error->code;
}

const char *oxp_error_message(const oxp_error *error)
{
    return error ? error->message : "";
}

void oxp_error_free(oxp_error *error)
{
    if (error != &out_of_memory)
        free(error);
}
