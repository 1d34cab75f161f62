/* Polygraphy's JSON. */
#include "values.h"

static oxp_status read_json(oxp_tensors *out, block *file)
{
    return polygraphy_read(out, file, NULL);
}

static oxp_status exercise(block *file)
{
    return use_archive(read_json, file);
}
