/* What a file's bytes say that it is, whatever its name says. */
#ifndef OXP_BASE_SIGNATURE_H
#define OXP_BASE_SIGNATURE_H

#include "base/str.h"

typedef enum signature {
    SIGNATURE_NONE, /* protobuf and raw data have none */
    SIGNATURE_EMPTY,
    SIGNATURE_NPY,
    SIGNATURE_ZIP,
    SIGNATURE_SAFETENSORS,
    SIGNATURE_JSON,
    SIGNATURE_PNG,
    SIGNATURE_JPEG,
    SIGNATURE_BMP,
    SIGNATURE_WEBP,
    SIGNATURE_TIFF,
    SIGNATURE_NETPBM,
    SIGNATURE_OTHER_IMAGE,
    SIGNATURE_LFS_POINTER,
    SIGNATURE_HTML,
    SIGNATURE_PYTORCH,
    SIGNATURE_PICKLE,
    SIGNATURE_TFLITE,
    SIGNATURE_HDF5,
    SIGNATURE_GZIP,
} signature;

signature signature_of(str bytes);
bool signature_is_image(signature kind);
/* Completes "the file is ...", with what to do where that does not depend on what was expected. */
const char *signature_text(signature kind);

#endif
