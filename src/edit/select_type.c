#include "edit/select_type.h"

#include <inttypes.h>
#include <string.h>

void shape_subject(buffer *out, const value_type *type)
{
    for (int i = 0; i < type->rank; i++) {
        const type_dim *dim = &type->dims[i];
        buffer_puts(out, i ? "," : "");
        if (dim->size >= 0)
            buffer_printf(out, "%" PRId64, dim->size);
        else
            buffer_printf(out, "%.*s", STR_ARG(dim->symbol.size ? dim->symbol : str_of("?")));
    }
}

static bool axis_matches(str word, const type_dim *dim)
{
    int64_t size;
    if (str_is(word, "*") || str_is(word, "?"))
        return true;
    return str_to_int(&size, word) ? size == dim->size : str_equal(word, dim->symbol);
}

bool shape_matches(const char *pattern, const value_type *type)
{
    const char *gaps = pattern[strspn(pattern, "0123456789x*?")] ? "[](), " : "x";
    str words[MAX_RANK + 1];
    int count = 0, open = -1; /* where "..." stands for any number of axes */
    for (const char *at = pattern; *(at += strspn(at, gaps)) && count <= MAX_RANK;) {
        words[count] = (str){at, strcspn(at, gaps)};
        at += words[count].size;
        if (open < 0 && str_is(words[count], "..."))
            open = count;
        else
            count++;
    }
    bool fits = open < 0 ? count == type->rank : count <= type->rank;
    for (int i = 0; fits && i < count; i++)
        fits = axis_matches(words[i], &type->dims[i < open ? i : i + type->rank - count]);
    return fits;
}

const char *dtype_usual_name(const char *text)
{
    static const char *const names[][2] = {
        {"float", "float32"}, {"fp32", "float32"}, {"double", "float64"},
        {"half", "float16"},  {"fp16", "float16"}, {"bf16", "bfloat16"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(text, names[i][0]) == 0)
            return names[i][1];
    return text;
}
