/* Model files: the loader, the validator, the writer and the editor. */
#include "model_exercise.h"
#include "mutate_wire.h"
#include "target.h"

static oxp_status exercise(block *file)
{
    const char *fault = exercise_model(file->data, file->size);
    expect(!fault, fault);
    return OXP_OK;
}
