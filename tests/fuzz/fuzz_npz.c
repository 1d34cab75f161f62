/* .npz files. */
#include "values.h"

static oxp_status exercise(block *file)
{
    return use_archive(npz_read, file);
}
