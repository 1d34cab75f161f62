/* The version of the library. */
#ifndef ONNXPROBE_VERSION_H
#define ONNXPROBE_VERSION_H

#include <onnxprobe/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/* "MAJOR.MINOR.PATCH", of the library that is loaded. */
OXP_API const char *oxp_version(void);

#ifdef __cplusplus
}
#endif
#endif
