#include "report/edit_report.h"

#include "report/check_report.h"
#include <string.h>

static void print_changes(text_out t, const json_t *root)
{
    static const char *const keys[] = {"nodes_added", "nodes_changed", "nodes_removed"};
    bool any = false;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        int64_t count = get_int(root, keys[i]);
        if (count)
            text_printf(t, "%s%s %s", any ? ", " : " (", text_count(count).text,
                        strchr(keys[i], '_') + 1);
        any |= count > 0;
    }
    text_printf(t, "%s\n", any ? ")" : "");
}

void edit_print(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    for (size_t i = 0; i < get_count(root, "notes"); i++)
        text_styled(t, STYLE_WARNING, "note: %s\n", get_text(get_item(root, "notes", i), "detail"));
    if (get_json(root, "verification")) {
        check_print_findings(t, get_json(root, "verification"));
        text_printf(t, "\n");
    }
    if (!get_bool(root, "written")) {
        text_styled(t, STYLE_BAD, "%s was not written\n", get_text(root, "output"));
        return;
    }
    text_printf(t, "wrote ");
    text_styled(t, STYLE_BOLD, "%s", get_text(root, "output"));
    text_printf(t, ": %s", text_plural(get_int(root, "node_count"), "node").text);
    print_changes(t, root);
    text_interface(t, root);
}
