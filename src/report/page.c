#include "report/page.h"

#include "base/base64.h"
#include <string.h>
#include <zlib.h>

/* Up to this size the data stays plain, so that the file can be searched for a name. */
#define MOST_PLAIN_BYTES ((size_t)1 << 20)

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

static void add_json(buffer *out, const json_t *data)
{
    if (json_dump_callback(data, add_inert, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

/* Replaces the bytes from `start` on with a JSON string: their zlib stream, in base64. */
static void pack_tail(buffer *out, size_t start)
{
    buffer packed = {0};
    uLong plain = out->size - start, size = compressBound(plain);
    Bytef *bytes = buffer_extend(&packed, size);
    if (!bytes || compress2(bytes, &size, (Bytef *)out->data + start, plain, Z_BEST_SPEED) != Z_OK)
        out->failed = true;
    out->size = start;
    buffer_putc(out, '"');
    char *text = buffer_extend(out, BASE64_SIZE(size));
    if (text)
        base64_encode(text, (str){packed.data, size});
    buffer_putc(out, '"');
    buffer_free(&packed);
}

/* Adds the page up to `mark`, and returns what follows the mark. */
static const char *add_up_to(buffer *out, const char *rest, const char *mark)
{
    const char *place = strstr(rest, mark);
    buffer_add(out, rest, (size_t)(place - rest));
    return place + strlen(mark);
}

static void add_text(buffer *out, const oxp_report *report)
{
    buffer text = {0};
    /* The table of a trace or the changes of a diff would be there twice. */
    const char *command = json_string_value(json_object_get(report->root, "command"));
    if (strcmp(command, "trace") != 0 && strcmp(command, "diff") != 0)
        report->print(&text, report->root, false);
    json_t *plain = text.failed ? NULL : json_string(buffer_text(&text));
    add_json(out, plain);
    json_decref(plain);
    buffer_free(&text);
}

void page_write(buffer *out, const oxp_report *report)
{
    const char *rest = add_up_to(out, (const char *)page, "{{report}}");
    size_t start = out->size;
    add_json(out, report->root);
    if (!out->failed && out->size - start > MOST_PLAIN_BYTES)
        pack_tail(out, start);
    rest = add_up_to(out, rest, "{{text}}");
    add_text(out, report);
    buffer_puts(out, rest);
}
