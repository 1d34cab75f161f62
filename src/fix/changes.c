#include "fix/changes.h"

static oxp_status add_name(change_log *log, name_list *list, str name)
{
    name.data = arena_copy(&log->memory, name.size ? name.data : "", name.size);
    return name.data ? VEC_PUSH(&log->memory, list, name) : error_memory();
}

oxp_status changes_add(change_log *log, const node_list *nodes, const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    change made = {.detail = text.failed ? NULL
                                         : arena_copy(&log->memory, buffer_text(&text), text.size)};
    buffer_free(&text);
    if (!made.detail)
        return error_memory();
    for (size_t i = 0; i < nodes->count; i++)
        OXP_TRY(add_name(log, &made.nodes, node_label(nodes->items[i])));
    return VEC_PUSH(&log->memory, &log->applied, made);
}

static oxp_status keep_name(change_log *log, str name)
{
    if (map_get(&log->is_kept, name))
        return OXP_OK;
    OXP_TRY(add_name(log, &log->kept_float, name));
    return map_put(&log->memory, &log->is_kept, log->kept_float.items[log->kept_float.count - 1],
                   log);
}

oxp_status changes_keep_float(change_log *log, const oxp_node *node)
{
    return keep_name(log, node_label(node));
}

oxp_status changes_append(change_log *log, const change_log *from)
{
    for (const change *c = from->applied.items; c && c < from->applied.items + from->applied.count;
         c++) {
        OXP_TRY(changes_add(log, &(node_list){0}, "%s", c->detail));
        change *copy = &log->applied.items[log->applied.count - 1];
        if (c->setting && !(copy->setting = arena_printf(&log->memory, "%s", c->setting)))
            return error_memory();
        for (size_t i = 0; i < c->nodes.count; i++)
            OXP_TRY(add_name(log, &copy->nodes, c->nodes.items[i]));
    }
    for (size_t i = 0; i < from->kept_float.count; i++)
        OXP_TRY(keep_name(log, from->kept_float.items[i]));
    return OXP_OK;
}

void changes_free(change_log *log)
{
    arena_free(&log->memory);
    *log = (change_log){0};
}
