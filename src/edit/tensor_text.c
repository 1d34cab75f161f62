#include "edit/tensor_text.h"

#include <string.h>

/* Takes an item, and the comma after it, off the list. */
static str next_item(str *list)
{
    const char *comma = memchr(list->data, ',', list->size);
    str item = {list->data, comma ? (size_t)(comma - list->data) : list->size};
    *list =
        (str){item.data + item.size + (comma != NULL), list->size - item.size - (comma != NULL)};
    while (item.size && item.data[0] == ' ')
        item = (str){item.data + 1, item.size - 1};
    return item;
}

static oxp_status read_elements(oxp_tensor *t, str list)
{
    for (size_t i = 0; i < t->count; i++) {
        str item = next_item(&list);
        bool read = dtype_is_float(t->type)
                        ? str_to_double(&t->f[i], item)
                        : str_to_int(&t->i[i], item) && dtype_wrap(t->type, t->i[i]) == t->i[i];
        if (!read)
            return error_new(OXP_E_ARGUMENT, "\"%.*s\" is not a value of type %s", STR_ARG(item),
                             dtype_name(t->type));
    }
    dtype_round_all(t->type, t->data, t->count);
    return OXP_OK;
}

oxp_status tensor_from_text(oxp_tensor **out, const char *text)
{
    const char *open = strchr(text, '['), *close = open ? strstr(open, "]:") : NULL;
    *out = NULL;
    if (!close)
        return OXP_OK;
    dtype type = dtype_from_name((str){text, (size_t)(open - text)});
    if (!dtype_is_float(type) && !dtype_is_integer(type))
        return OXP_OK;
    int64_t dims[MAX_RANK];
    int rank = 0;
    for (str shape = {open + 1, (size_t)(close - open - 1)}; shape.size; rank++)
        if (rank == MAX_RANK || !str_to_int(&dims[rank], next_item(&shape)))
            return error_new(OXP_E_ARGUMENT,
                             "write the shape as in float32[2,3], or [] for one number");
    str list = {close + 2, strlen(close + 2)};
    size_t count, given = list.size > 0;
    for (size_t i = 0; i < list.size; i++)
        given += list.data[i] == ',';
    OXP_TRY(shape_count(&count, rank, dims));
    if (count != given)
        return error_new(OXP_E_ARGUMENT, "the shape %s takes %zu values, not %zu",
                         shape_text(rank, dims).text, count, given);
    OXP_TRY(tensor_new(out, NULL, type, FORM_WIDE, rank, dims));
    oxp_status status = read_elements(*out, list);
    if (status) {
        tensor_unref(*out);
        *out = NULL;
    }
    return status;
}
