#include "api/dumped.h"

#include "io/tensor_file.h"
#include <ctype.h>

static bool is_named_after(str dumped, str name)
{
    for (size_t i = 0, k = 0;; i++, k++) {
        while (i < dumped.size && ispunct((unsigned char)dumped.data[i]))
            i++;
        while (k < name.size && ispunct((unsigned char)name.data[k]))
            k++;
        if (i == dumped.size || k == name.size || dumped.data[i] != name.data[k])
            return i == dumped.size && k == name.size && dumped.size > 0;
    }
}

named_tensor *find_dumped(const oxp_tensors *dump, const oxp_value *value)
{
    named_tensor *alike = NULL;
    size_t count = 0;
    for (named_tensor *entry = dump->entries.items;
         entry && entry < dump->entries.items + dump->entries.count; entry++) {
        if (str_equal(entry->name, value->name))
            return entry;
        if (is_named_after(entry->name, value->name) &&
            !graph_find_value(value->graph, entry->name) && count++ == 0)
            alike = entry;
    }
    return count == 1 ? alike : NULL;
}

named_tensor *find_saved(const oxp_tensors *saved, const oxp_graph *graph, size_t output)
{
    bool by_place =
        output < saved->entries.count && (saved->entries.items[output].name.size == 0 ||
                                          (saved->entries.count == 1 && graph->outputs.count == 1));
    return by_place ? &saved->entries.items[output]
                    : find_dumped(saved, graph->outputs.items[output]);
}

oxp_status dumped_numbers(oxp_tensor **out, const oxp_tensor *t, const oxp_tensor *like)
{
    const dtype types[] = {like->type, DT_FLOAT32, DT_FLOAT16, DT_UINT8};
    *out = NULL;
    if (!t || t->kind != KIND_TENSOR || like->kind != KIND_TENSOR ||
        !(dtype_is_float(like->type) || dtype_is_integer(like->type)))
        return OXP_OK;
    for (size_t i = 0; t->type == DT_UNKNOWN && i < COUNT_OF(types); i++)
        if (dtype_stored_size(types[i], like->count) == t->count)
            return tensor_from_raw(out, t, types[i], like->rank, like->dims);
    if (t->count == like->count && (dtype_is_float(t->type) || dtype_is_integer(t->type)))
        *out = tensor_ref(t);
    return OXP_OK;
}
