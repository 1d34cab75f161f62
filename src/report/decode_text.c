#include "report/check_report.h"
#include "report/decode_report.h"
#include "report/run_report.h"
#include <string.h>

#define MOST_FLIPS 8

static void print_verdict(text_out t, const json_t *root)
{
    bool match = get_is(root, "verdict", "match"), mismatch = get_is(root, "verdict", "mismatch");
    text_run_origin(t, root);
    text_printf(t, "%s%s\n", *get_text(root, "against") ? ", against " : "",
                get_text(root, "against"));
    text_styled(t,
                match      ? STYLE_GOOD
                : mismatch ? STYLE_BAD
                           : STYLE_WARNING,
                "%s",
                match      ? "MATCH"
                : mismatch ? "MISMATCH"
                           : "INCOMPLETE");
    text_printf(t, "  a prefill of %s, then %s\n",
                text_plural((int64_t)get_count(get_json(root, "prompt"), "tokens"), "token").text,
                text_plural(MAX((int64_t)get_count(root, "steps") - 1, 0), "step").text);
}

static void print_properties(text_out t, const json_t *root)
{
    text_printf(t, "\n");
    table rows = table_start(t, "  ", "lll");
    for (size_t i = 0; i < get_count(root, "properties"); i++) {
        const json_t *p = get_item(root, "properties", i);
        table_cell(&rows, STYLE_BOLD, "%s", get_text(p, "name"));
        table_cell(&rows,
                   get_is(p, "state", "holds")    ? STYLE_GOOD
                   : get_is(p, "state", "broken") ? STYLE_BAD
                                                  : STYLE_WARNING,
                   "%s", get_text(p, "state"));
        table_cell(&rows, STYLE_PLAIN, "%s", get_text(p, "detail"));
    }
    table_finish(&rows);
}

static void print_on_one_line(text_out t, const char *text)
{
    text_printf(t, " \"");
    for (size_t length; *text; text += length + (text[length] != 0)) {
        length = strcspn(text, "\n");
        text_printf(t, "%.*s%s", (int)length, text, text[length] ? "\\n" : "");
    }
    text_printf(t, "\"");
}

static void print_texts(text_out t, const json_t *root)
{
    static const char *const texts[][2] = {{"source", "source"},
                                           {"prompt", "prompt"},
                                           {"generated", "the model"},
                                           {"reference_generated", "the reference"}};
    text_printf(t, "\n");
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const json_t *said = get_json(root, texts[i][0]);
        if (!said)
            continue;
        text_printf(t, "  %-14s", texts[i][1]);
        if (get_json(said, "text"))
            print_on_one_line(t, get_text(said, "text"));
        for (size_t k = 0; !get_json(said, "text") && k < get_count(said, "tokens"); k++)
            text_printf(t, "%s%lld", k ? "," : " ",
                        (long long)get_int(get_item(said, "tokens", k), NULL));
        text_printf(t, "\n");
    }
}

static void print_flips(text_out t, const json_t *root)
{
    size_t count = 0, all = get_count(root, "steps");
    for (size_t i = 0; i < all; i++)
        count += get_json(get_item(root, "steps", i), "flip") != NULL;
    if (!count)
        return;
    text_printf(t, "\non the reference's tokens, %zu of %zu choices differ\n", count, all);
    table rows = table_start(t, "  ", "rllrl");
    table_heading(&rows, "step\tthe model\tthe reference\tits lead\tcause");
    for (size_t i = 0, shown = 0; i < all && shown < MOST_FLIPS; i++) {
        const json_t *step = get_item(root, "steps", i);
        if (!get_json(step, "flip"))
            continue;
        shown++;
        table_cell(&rows, STYLE_PLAIN, "%zu", i);
        table_cell(&rows, STYLE_PLAIN, "%s", text_token(step, "token", "text").text);
        table_cell(&rows, STYLE_PLAIN, "%s",
                   text_token(step, "reference_token", "reference_text").text);
        table_cell(&rows, STYLE_PLAIN, "%s", text_number(get_number(step, "margin")).text);
        table_cell(&rows, STYLE_PLAIN, "%s",
                   get_is(step, "flip", "tie")            ? "a tie within rounding"
                   : get_is(step, "flip", "quantisation") ? "the cost of the lower precision"
                   : get_is(step, "flip", "fault")        ? "a fault"
                                                          : "not known");
    }
    table_finish(&rows);
}

void decode_print(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    print_verdict(t, root);
    print_properties(t, root);
    if (get_count(root, "culprits"))
        text_printf(t, "\n%s\n", text_plural((int64_t)get_count(root, "culprits"), "culprit").text);
    check_print_culprits(t, root);
    print_texts(t, root);
    print_flips(t, root);
    check_print_notes(t, root);
    text_next(t, "%s",
              get_is(root, "verdict", "mismatch")
                  ? "mend the export where the culprit starts, and decode again"
              : get_is(root, "verdict", "incomplete") && !*get_text(root, "against")
                  ? "--against ORIGINAL may settle what is undecided"
              : !*get_text(root, "against")
                  ? "it agrees with itself; --against ORIGINAL tells whether it is the right model"
                  : "`onnxprobe eval --data TEXT.txt` measures the difference over a whole text");
}
