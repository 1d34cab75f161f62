/* What the targets for tensor files do with a value that was read. */
#ifndef OXP_TESTS_FUZZ_VALUES_H
#define OXP_TESTS_FUZZ_VALUES_H

#include "io/keys.h"
#include "target.h"

/* Reads every element, and takes the reference. */
static inline oxp_status use_value(oxp_tensor *t)
{
    oxp_tensor *wide = NULL;
    oxp_status status = tensor_to_form(&wide, NULL, t, FORM_WIDE);
    expect(status || tensor_equal(t, wide), "widening keeps the values");
    tensor_unref(wide);
    tensor_unref(t);
    return status;
}

static inline oxp_status use_archive(oxp_status (*read)(oxp_tensors *, block *), block *file)
{
    oxp_tensors *arrays = NULL, *values = NULL;
    expect(!tensor_set_new(&arrays) && !tensor_set_new(&values), "there is memory");
    oxp_status status = read(arrays, file);
    if (!status)
        status = keys_read(values, arrays);
    for (size_t i = 0; !status && i < values->entries.count; i++)
        status = use_value(tensor_ref(values->entries.items[i].tensor));
    tensor_set_free(arrays);
    tensor_set_free(values);
    return status;
}

#endif
