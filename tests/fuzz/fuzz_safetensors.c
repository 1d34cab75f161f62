/* safetensors files. */
#include "values.h"

static oxp_status exercise(block *file)
{
    return use_archive(safetensors_read, file);
}
