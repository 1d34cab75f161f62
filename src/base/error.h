/* Making and passing on errors. */
#ifndef OXP_BASE_ERROR_H
#define OXP_BASE_ERROR_H

#include <onnxprobe/error.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(format_at, arguments_at) \
    __attribute__((format(printf, format_at, arguments_at)))
#define NEVER_NULL __attribute__((returns_nonnull))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define OXP_TRY(expression)               \
    do {                                  \
        oxp_status tried_ = (expression); \
        if (tried_)                       \
            return tried_;                \
    } while (0)

/* Control characters and bytes that are not UTF-8 are escaped, so names can go in as they are. */
NEVER_NULL PRINTF_LIKE(2, 3) oxp_status error_new(oxp_code code, const char *format, ...);
NEVER_NULL PRINTF_LIKE(2, 0) oxp_status error_newv(oxp_code code, const char *format, va_list args);
NEVER_NULL oxp_status error_memory(void);
/* "<formatted>: <strerror(errno)>", as OXP_E_IO. */
NEVER_NULL PRINTF_LIKE(1, 2) oxp_status error_errno(const char *format, ...);
/* Puts "<formatted>: " before the message. Takes `error`; OXP_OK passes through. */
PRINTF_LIKE(2, 3) oxp_status error_context(oxp_status error, const char *format, ...);

/* The static analyser does not heed returns_nonnull. */
#if defined(__clang_analyzer__) && !defined(OXP_DEFINING_ERRORS)
static inline oxp_status error_known(oxp_status error)
{
    if (!error)
        __builtin_unreachable();
    return error;
}
#define error_new(...) error_known(error_new(__VA_ARGS__))
#define error_memory() error_known(error_memory())
#define error_errno(...) error_known(error_errno(__VA_ARGS__))
#endif

/* Whether `status` is an error with this code. */
bool error_is(const oxp_error *status, oxp_code code);

#endif
