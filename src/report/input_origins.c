#include "report/input_origins.h"

#include "report/json.h"
#include <string.h>

#define MOST_NAMED 3

static const struct {
    const char *word, *phrase;
} origin_names[INPUT_ORIGINS] = {
    [ORIGIN_GIVEN] = {"given", "given"},
    [ORIGIN_TEXT] = {"text", "from the text"},
    [ORIGIN_GENERATED] = {"generated", "generated"},
    [ORIGIN_PREFILL] = {"prefill", "from a prefill"},
};

oxp_status report_add_origins(oxp_report *report, const input_origins *origins)
{
    json_doc doc = {report->root};
    json_at root = {&doc, report->root}, list = {&doc, json_object_get(report->root, "inputs")};
    bool listed = list.value != NULL;
    list = listed ? list : put_array(root, "inputs");
    const value_list *inputs = &origins->model->graph->inputs;
    for (size_t i = 0, at = 0; i < inputs->count; i++) {
        input_origin origin = origins->of[inputs->items[i]->id];
        if (!origin)
            continue;
        json_at entry =
            listed ? (json_at){&doc, json_array_get(list.value, at++)} : put_object(list, NULL);
        if (!entry.value)
            break;
        put_name(entry, "name", inputs->items[i]->name);
        put_text(entry, "origin", origin_names[origin].word);
    }
    if (origins->prefilled)
        put_int(root, "prefill", origins->prefilled);
    return doc.failed ? error_memory() : OXP_OK;
}

static size_t count_of_origin(const json_t *root, input_origin origin)
{
    size_t count = 0;
    for (size_t i = 0; i < get_count(root, "inputs"); i++)
        count +=
            !strcmp(get_text(get_item(root, "inputs", i), "origin"), origin_names[origin].word);
    return count;
}

void text_input_origins(text_out t, const json_t *root)
{
    size_t all = get_count(root, "inputs");
    if (count_of_origin(root, ORIGIN_GIVEN) == all ||
        count_of_origin(root, ORIGIN_GENERATED) == all)
        return;
    const char *before = "  inputs: ";
    for (input_origin origin = ORIGIN_GIVEN; origin < INPUT_ORIGINS; origin++) {
        size_t count = count_of_origin(root, origin);
        if (!count)
            continue;
        for (size_t i = 0; count <= MOST_NAMED && i < all; i++) {
            const json_t *input = get_item(root, "inputs", i);
            if (strcmp(get_text(input, "origin"), origin_names[origin].word) != 0)
                continue;
            text_printf(t, "%s%s", before, get_text(input, "name"));
            before = ", ";
        }
        if (count > MOST_NAMED)
            text_printf(t, "%s%zu", before, count);
        text_printf(t, " %s", origin_names[origin].phrase);
        if (origin == ORIGIN_PREFILL)
            text_printf(t, " of %s", text_plural(get_int(root, "prefill"), "token").text);
        before = "; ";
    }
    text_printf(t, "\n");
}
