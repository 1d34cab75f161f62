#include "tensor/set.h"

#include <stdlib.h>

oxp_status tensor_set_new(oxp_tensors **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? OXP_OK : error_memory();
}

void tensor_set_free(oxp_tensors *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->entries.count; i++)
        tensor_unref(set->entries.items[i].tensor);
    arena_free(&set->memory);
    free(set);
}

oxp_status tensor_set_add(oxp_tensors *set, str name, const oxp_tensor *tensor)
{
    if (tensor_set_find(set, name))
        return error_new(OXP_E_ARGUMENT, "the tensor \"%.*s\" is given twice", STR_ARG(name));
    str own = {arena_copy(&set->memory, name.data, name.size), name.size};
    if (!own.data)
        return error_memory();
    OXP_TRY(VEC_PUSH(&set->memory, &set->entries, (named_tensor){own, (oxp_tensor *)tensor}));
    oxp_tensor *kept = tensor_ref(tensor);
    return name.size ? map_put(&set->memory, &set->by_name, own, kept) : OXP_OK;
}

oxp_tensor *tensor_set_find(const oxp_tensors *set, str name)
{
    return set ? map_get(&set->by_name, name) : NULL;
}
