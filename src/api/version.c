#include <onnxprobe/version.h>

const char *oxp_version(void)
{
    return OXP_VERSION_TEXT;
}
