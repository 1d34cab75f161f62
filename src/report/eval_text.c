#include "report/eval_report.h"
#include "report/json.h"
#include "report/text.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

#define MOST_LISTED 10

static bool says(const json_t *from, const char *key, const char *text)
{
    return strcmp(get_text(from, key), text) == 0;
}

static void print_heading(text_out t, const json_t *root)
{
    const json_t *ours = get_json(root, "candidate");
    const json_t *theirs = get_json(root, "reference");
    text_printf(t, "%s on %s", get_text(ours, "model"), get_text(ours, "engine"));
    if (says(ours, "engine", get_text(theirs, "engine")) && !says(root, "verdict", "measured"))
        text_printf(t, ", against %s", get_text(theirs, "model"));
    else if (!says(root, "verdict", "measured"))
        text_printf(t, ", against %s", get_text(theirs, "engine"));
    text_printf(t, "\n");
}

static void print_verdict(text_out t, const json_t *root)
{
    const json_t *difference = get_json(root, "difference");
    double allowed = 100 * get_number(root, "max_drop");
    if (says(root, "verdict", "measured")) {
        text_styled(t, STYLE_BOLD, "MEASURED");
        text_printf(t, "  nothing is compared: give --against, or --engine ort\n");
        return;
    }
    if (says(root, "verdict", "incomplete")) {
        text_styled(t, STYLE_WARNING, "INCOMPLETE");
        text_printf(t, "  %s\n", get_text(root, "error"));
        return;
    }
    bool pass = says(root, "verdict", "pass");
    text_styled(t, pass ? STYLE_GOOD : STYLE_BAD, pass ? "PASS" : "FAIL");
    double change = 100 * get_number(difference, "top1");
    if (difference && change == 0)
        text_printf(t, "  top-1 is the same");
    else if (difference)
        text_printf(t, "  top-1 %s by %.2f points", change < 0 ? "drops" : "rises", fabs(change));
    else
        text_printf(t, "  %s of the samples disagree",
                    text_percent(1 - get_number(root, "agreement")).text);
    text_printf(t, difference ? "; it may drop by %g\n" : "; %g%% may\n", allowed);
}

static void print_accuracies(text_out t, const json_t *root)
{
    static const char *const sides[] = {"candidate", "reference"};
    if (!get_json(get_json(root, "candidate"), "top1"))
        return;
    table rows = table_start(t, "  ", "lrr");
    table_heading(&rows, "\ttop-1\ttop-5");
    for (size_t i = 0; i < (says(root, "verdict", "measured") ? 1 : 2); i++) {
        const json_t *side = get_json(root, sides[i]);
        table_cell(&rows, STYLE_PLAIN, "%s", sides[i]);
        table_cell(&rows, STYLE_PLAIN, "%.2f%%", 100 * get_number(side, "top1"));
        if (get_json(side, "top5"))
            table_cell(&rows, STYLE_PLAIN, "%.2f%%", 100 * get_number(side, "top5"));
        else
            table_cell(&rows, STYLE_DIM, "-");
    }
    text_printf(t, "\n");
    table_finish(&rows);
}

static void print_data(text_out t, const json_t *root)
{
    const char *ours = get_text(get_json(root, "candidate"), "preprocessing");
    const char *theirs = get_text(get_json(root, "reference"), "preprocessing");
    text_printf(t, "\n  data        %s", text_plural(get_int(root, "samples"), "sample").text);
    if (get_json(root, "data"))
        text_printf(t, " from %s", get_text(root, "data"));
    if (get_count(root, "unreadable") > 0)
        text_styled(t, STYLE_WARNING, ", and %s left out",
                    text_count((int64_t)get_count(root, "unreadable")).text);
    text_printf(t, "\n");
    if (*ours)
        text_printf(t, "  images      %s\n", ours);
    if (strcmp(ours, theirs) != 0)
        text_printf(t, "              for the reference: %s\n", theirs);
}

static void print_comparison(text_out t, const json_t *root)
{
    const json_t *difference = get_json(root, "difference");
    const json_t *distance = get_json(root, "distance");
    text_printf(t, "  agreement   %s ", text_percent(get_number(root, "agreement")).text);
    if (says(root, "task", "classes"))
        text_printf(t, "have the same top class\n");
    else
        text_printf(t, "are within %g%% of the reference\n", 100 * get_number(root, "max_error"));
    if (difference)
        text_printf(
            t, "  difference  %+.2f points, 95%% interval %+.2f to %+.2f; %s lost, %s gained\n",
            100 * get_number(difference, "top1"), 100 * get_number(difference, "low"),
            100 * get_number(difference, "high"), text_count(get_int(difference, "lost")).text,
            text_count(get_int(difference, "gained")).text);
    text_printf(t, "  error       relative: median %s, mean %s, max %s; absolute: max %s\n",
                text_number(get_number(distance, "relative_median")).text,
                text_number(get_number(distance, "relative_mean")).text,
                text_number(get_number(distance, "relative_max")).text,
                text_number(get_number(distance, "max_abs")).text);
}

/* A name may be longer than a phrase, so only the number that stands in for one is formatted. */
static const char *name_or_number(phrase *room, const json_t *from, const char *key,
                                  const char *prefix)
{
    snprintf(room->text, sizeof room->text, "%s%lld", prefix, (long long)get_int(from, key));
    if (get_json(from, "name"))
        return get_text(from, "name");
    return get_json(from, key) ? room->text : "NaN";
}

static void print_flipped_row(table *rows, const json_t *entry)
{
    static const char *const keys[] = {"label", "reference", "candidate"};
    phrase room;
    table_cell(rows, STYLE_NAME, "%s", name_or_number(&room, entry, "index", "sample "));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (get_json(entry, keys[i]))
            table_cell(rows, STYLE_PLAIN, "%s",
                       name_or_number(&room, get_json(entry, keys[i]), "class", ""));
    table_cell(rows, STYLE_PLAIN, "%s", text_number(get_number(entry, "relative_error")).text);
}

static void print_rest(text_out t, size_t count)
{
    if (count > MOST_LISTED)
        text_styled(t, STYLE_DIM, "  and %s more, which --json lists\n",
                    text_count((int64_t)(count - MOST_LISTED)).text);
}

static void print_flipped(text_out t, const json_t *root)
{
    size_t count = get_count(root, "flipped");
    if (count == 0)
        return;
    bool classes = says(root, "task", "classes");
    bool labelled = get_json(get_item(root, "flipped", 0), "label") != NULL;
    text_printf(t, "\n%s %s\n", text_plural((int64_t)count, "sample").text,
                classes ? "flipped" : "disagreed");
    table rows = table_start(t, "  ", labelled ? "llllr" : classes ? "lllr" : "lr");
    table_heading(&rows, labelled  ? "sample\tlabel\treference\tcandidate\terror"
                         : classes ? "sample\treference\tcandidate\terror"
                                   : "sample\terror");
    for (size_t i = 0; i < MIN(count, MOST_LISTED); i++)
        print_flipped_row(&rows, get_item(root, "flipped", i));
    table_finish(&rows);
    print_rest(t, count);
}

static void print_left_out(text_out t, const json_t *root)
{
    size_t count = get_count(root, "unreadable");
    if (count > 0)
        text_printf(t, "\n%s left out\n", text_plural((int64_t)count, "sample").text);
    for (size_t i = 0; i < MIN(count, MOST_LISTED); i++) {
        const json_t *entry = get_item(root, "unreadable", i);
        phrase room;
        text_styled(t, STYLE_NAME, "  %s", name_or_number(&room, entry, "index", "sample "));
        text_printf(t, ": %s\n", get_text(entry, "why"));
    }
    print_rest(t, count);
}

void print_eval(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    bool compared = !says(root, "verdict", "measured");
    print_heading(t, root);
    print_verdict(t, root);
    for (size_t i = 0; i < get_count(root, "notes"); i++) {
        text_styled(t, STYLE_WARNING, "note:");
        text_printf(t, " %s\n", get_text(get_item(root, "notes", i), NULL));
    }
    print_accuracies(t, root);
    print_data(t, root);
    if (compared)
        print_comparison(t, root);
    print_flipped(t, root);
    print_left_out(t, root);
    const json_t *worst = get_json(root, "worst");
    if (!compared || get_number(get_json(root, "distance"), "relative_max") == 0)
        return;
    phrase room;
    text_printf(t, "\nThe largest error is on %s",
                name_or_number(&room, worst, "index", "sample "));
    if (get_json(worst, "command")) {
        text_printf(t, ". To find where it comes from:\n");
        text_printf(t, "  %s", get_text(worst, "command"));
    }
    text_printf(t, "\n");
}
