/* Errors. A function that can fail returns a status: NULL, or an error that the caller frees. */
#ifndef ONNXPROBE_ERROR_H
#define ONNXPROBE_ERROR_H

#ifdef __cplusplus
extern "C" {
#endif

#define OXP_API __attribute__((visibility("default")))
#define OXP_CHECKED __attribute__((warn_unused_result))

typedef struct oxp_error oxp_error;
typedef oxp_error *oxp_status;
#define OXP_OK ((oxp_status)0)

/* Later releases may add codes. */
typedef enum oxp_code {
    OXP_E_MEMORY = 1,      /* memory ran out */
    OXP_E_IO = 2,          /* a file could not be read or written */
    OXP_E_FORMAT = 3,      /* a file is not what it should be */
    OXP_E_ARGUMENT = 4,    /* an option, a name or an input is wrong */
    OXP_E_INVALID = 5,     /* the model breaks the ONNX specification */
    OXP_E_UNSUPPORTED = 6, /* valid, but not implemented */
    OXP_E_LIMIT = 7,       /* past one of the documented limits */
    OXP_E_NO_RUNTIME = 8,  /* ONNX Runtime or a device was not found */
    OXP_E_RUNTIME = 9,     /* the runtime refused the model, or failed while running it */
    OXP_E_CRASH = 10,      /* the runtime's process died */
    OXP_E_TIMEOUT = 11,    /* the runtime did not answer in time */
    OXP_E_CANCELLED = 12   /* the progress callback asked to stop */
} oxp_code;

/* For a caller's own failures. Copies `message`, made printable. Never returns OXP_OK. */
OXP_API OXP_CHECKED oxp_status oxp_error_new(oxp_code code, const char *message);
OXP_API oxp_code oxp_error_code(const oxp_error *error);
/* One line of printable UTF-8, borrowed from the error. */
OXP_API const char *oxp_error_message(const oxp_error *error);
OXP_API void oxp_error_free(oxp_error *error);

#ifdef __cplusplus
}
#endif
#endif
