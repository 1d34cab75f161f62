/* Lists of files, of labels and of classes. */
#include "eval/lists.h"
#include "io/formats.h"
#include "io/unicode.h"
#include "target.h"

static oxp_status find_short_names(const char **path, void *context, str name)
{
    (void)context;
    *path = name.size == 5 ? "found" : NULL;
    return OXP_OK;
}

static oxp_status read_lists(arena *memory, str bytes)
{
    list_source source = {"list", .find = find_short_names};
    label_list labels;
    class_list classes;
    OXP_TRY(text_decode(&source.text, memory, bytes));
    str text = source.text;
    tolerate(list_of_characters(&classes, memory, text));
    OXP_TRY(list_as_table(&source.text, memory, text));
    tolerate(list_of_labels(&labels, memory, source.text, 2));
    tolerate(list_of_files(&labels, memory, &source));
    OXP_TRY(list_of_classes(&classes, memory, text));
    class_list_find(&classes, (str){source.text.data, source.text.size / 4});
    return OXP_OK;
}

static oxp_status exercise(block *file)
{
    int64_t number;
    label_number(&number, block_bytes(file));
    arena memory = {0};
    oxp_status status = read_lists(&memory, block_bytes(file));
    arena_free(&memory);
    return status;
}
