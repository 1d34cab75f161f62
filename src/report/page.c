#include "report/page.h"

#include <string.h>

/* cmake/Page.cmake puts it together. */
static const unsigned char page[] = {
#include "page.inc"
    0};

/* Without a "<", no name can end the element that holds the data. */
static int add_inert(const char *bytes, size_t size, void *context)
{
    buffer *out = context;
    for (const char *angle; (angle = memchr(bytes, '<', size));) {
        buffer_add(out, bytes, (size_t)(angle - bytes));
        buffer_puts(out, "\\u003c");
        size -= (size_t)(angle + 1 - bytes);
        bytes = angle + 1;
    }
    buffer_add(out, bytes, size);
    return out->failed ? -1 : 0;
}

/* Adds the page up to `mark`, and the data in its place. Returns the rest of the page. */
static const char *fill(buffer *out, const char *rest, const char *mark, const json_t *data)
{
    const char *place = strstr(rest, mark);
    buffer_add(out, rest, (size_t)(place - rest));
    if (json_dump_callback(data, add_inert, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        out->failed = true;
    return place + strlen(mark);
}

void page_write(buffer *out, const oxp_report *report)
{
    buffer text = {0};
    /* The table of a trace or the changes of a diff would be there twice. */
    const char *command = json_string_value(json_object_get(report->root, "command"));
    if (strcmp(command, "trace") != 0 && strcmp(command, "diff") != 0)
        report->print(&text, report->root, false);
    json_t *plain = text.failed ? NULL : json_string(buffer_text(&text));
    const char *rest = fill(out, (const char *)page, "{{report}}", report->root);
    buffer_puts(out, fill(out, rest, "{{text}}", plain));
    json_decref(plain);
    buffer_free(&text);
}
