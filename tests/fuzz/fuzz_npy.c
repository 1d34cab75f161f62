/* .npy files, and the signatures that tell what else a file may be. */
#include "base/signature.h"
#include "io/npy.h"
#include "values.h"

static oxp_status exercise(block *file)
{
    signature_of(block_bytes(file));
    oxp_tensor *t;
    OXP_TRY(npy_read(&t, file, block_bytes(file)));
    return use_value(t);
}
