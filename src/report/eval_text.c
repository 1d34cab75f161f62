#include "report/eval_report.h"
#include "report/json.h"
#include "report/text.h"
#include <stdio.h>
#include <string.h>

#define MOST_LISTED 10

/* A name may be longer than a phrase, so only the number that stands in for one is formatted. */
static const char *name_or_number(phrase *room, const json_t *from, const char *key,
                                  const char *prefix)
{
    snprintf(room->text, sizeof room->text, "%s%lld", prefix, (long long)get_int(from, key));
    if (get_json(from, "name"))
        return get_text(from, "name");
    return get_json(from, key) ? room->text : "NaN";
}

static void print_heading(text_out t, const json_t *root)
{
    const json_t *ours = get_json(root, "candidate");
    const json_t *theirs = get_json(root, "reference");
    text_printf(t, "%s on %s", get_text(ours, "model"), get_text(ours, "engine"));
    if (get_is(ours, "engine", get_text(theirs, "engine")) && !get_is(root, "verdict", "measured"))
        text_printf(t, ", against %s", get_text(theirs, "model"));
    else if (!get_is(root, "verdict", "measured"))
        text_printf(t, ", against %s", get_text(theirs, "engine"));
    text_printf(t, "\n");
}

static void print_verdict(text_out t, const json_t *root)
{
    static const struct {
        const char *verdict, *word;
        text_style style;
    } verdicts[] = {{"pass", "PASS", STYLE_GOOD},
                    {"fail", "FAIL", STYLE_BAD},
                    {"incomplete", "INCOMPLETE", STYLE_WARNING},
                    {"measured", "MEASURED", STYLE_BOLD}};
    for (size_t i = 0; i < COUNT_OF(verdicts); i++)
        if (get_is(root, "verdict", verdicts[i].verdict))
            text_styled(t, verdicts[i].style, "%s", verdicts[i].word);
    text_printf(t, "  %s\n", get_text(root, "summary"));
}

static void print_accuracies(text_out t, const json_t *root)
{
    static const char *const sides[] = {"candidate", "reference"};
    static const struct {
        const char *task, *heading, *keys[2];
    } kinds[] = {{"classes", "\ttop-1\ttop-5", {"top1", "top5"}},
                 {"detect", "\tmAP\tmAP50", {"map", "map50"}},
                 {"ctc", "\tright\tCER", {"top1", "cer"}}};
    size_t kind = 0;
    while (kind < COUNT_OF(kinds) && !get_is(root, "task", kinds[kind].task))
        kind++;
    if (kind == COUNT_OF(kinds) || !get_json(get_json(root, "candidate"), kinds[kind].keys[0]))
        return;
    table rows = table_start(t, "  ", "lrr");
    table_heading(&rows, kinds[kind].heading);
    for (size_t i = 0; i < (get_is(root, "verdict", "measured") ? 1 : 2); i++) {
        const json_t *side = get_json(root, sides[i]);
        table_cell(&rows, STYLE_PLAIN, "%s", sides[i]);
        for (size_t k = 0; k < 2; k++) {
            if (get_json(side, kinds[kind].keys[k]))
                table_cell(&rows, STYLE_PLAIN, "%.2f%%",
                           100 * get_number(side, kinds[kind].keys[k]));
            else
                table_cell(&rows, STYLE_DIM, "-");
        }
    }
    text_printf(t, "\n");
    table_finish(&rows);
}

static void print_data(text_out t, const json_t *root)
{
    const char *ours = get_text(get_json(root, "candidate"), "preprocessing");
    const char *theirs = get_text(get_json(root, "reference"), "preprocessing");
    const json_t *metrics = get_json(root, "metrics");
    text_printf(t, "\n  task        %s", get_text(root, "task"));
    if (get_json(metrics, "head"))
        text_printf(t, ", with --head %s and --min-score %g", get_text(metrics, "head"),
                    get_number(metrics, "min_score"));
    if (get_json(metrics, "blank"))
        text_printf(t, ", with --blank %lld", (long long)get_int(metrics, "blank"));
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

static void print_overlaps(text_out t, const json_t *metrics)
{
    const json_t *worst = NULL;
    size_t count = get_count(metrics, "classes");
    for (size_t i = 0; i < count; i++) {
        const json_t *class = get_item(metrics, "classes", i);
        worst = !worst || get_number(class, "iou") < get_number(worst, "iou") ? class : worst;
    }
    text_printf(t, "  masks       IoU %.4f", get_number(metrics, "iou"));
    phrase room;
    if (count > 1)
        text_printf(t, " over %zu classes; the lowest is %.4f, for %s", count,
                    get_number(worst, "iou"), name_or_number(&room, worst, "class", "class "));
    text_printf(t, "\n");
}

static void print_metrics(text_out t, const json_t *root)
{
    const json_t *metrics = get_json(root, "metrics");
    if (get_is(root, "task", "classes")) {
        text_printf(t, "have the same top class\n");
    } else if (get_is(root, "task", "detect")) {
        text_printf(t, "have the same boxes\n");
        text_printf(t, "  boxes       %s of the reference's %s are matched, and %s are extra",
                    text_count(get_int(metrics, "matched")).text,
                    text_count(get_int(metrics, "boxes")).text,
                    text_count(get_int(metrics, "extra")).text);
        if (get_json(metrics, "mean_iou"))
            text_printf(t, "; mean IoU %.3f, mean change of score %s",
                        get_number(metrics, "mean_iou"),
                        text_number(get_number(metrics, "score_change")).text);
        text_printf(t, "\n");
    } else if (get_is(root, "task", "segment")) {
        text_printf(t, "have masks within %g%% of the reference's\n",
                    100 * get_number(root, "max_drop"));
        print_overlaps(t, metrics);
    } else if (get_is(root, "task", "ctc")) {
        text_printf(t, "have the same string\n");
        text_printf(t, "  characters  %s differ, of the reference's %s\n",
                    text_percent(get_number(metrics, "cer")).text,
                    text_count(get_int(metrics, "characters")).text);
    } else {
        text_printf(t, "are within %g%% of the reference\n", 100 * get_number(root, "max_error"));
    }
    const json_t *slice = get_json(metrics, "worst_slice");
    if (slice)
        text_printf(
            t,
            "  slices      the worst is %lld along axis %lld of %s, with a relative error of %s\n",
            (long long)get_int(slice, "index"), (long long)get_int(slice, "axis"),
            get_text(slice, "output"), text_number(get_number(slice, "error")).text);
}

static void print_comparison(text_out t, const json_t *root)
{
    const json_t *difference = get_json(root, "difference");
    const json_t *distance = get_json(root, "distance");
    text_printf(t, "  agreement   %s ", text_percent(get_number(root, "agreement")).text);
    print_metrics(t, root);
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

static void print_flipped_row(table *rows, const json_t *entry)
{
    static const char *const choices[] = {"label", "reference", "candidate"};
    static const char *const figures[] = {"missed", "extra", "iou", "relative_error"};
    phrase room;
    table_cell(rows, STYLE_NAME, "%s", name_or_number(&room, entry, "index", "sample "));
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        const json_t *choice = get_json(entry, choices[i]);
        if (choice)
            table_cell(rows, STYLE_PLAIN, "%s",
                       get_json(choice, "text") ? get_text(choice, "text")
                                                : name_or_number(&room, choice, "class", ""));
    }
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (get_json(entry, figures[i]))
            table_cell(rows, STYLE_PLAIN, "%s", text_number(get_number(entry, figures[i])).text);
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
    static const struct {
        const char *key, *columns, *heading;
    } forms[] = {{"label", "llllr", "sample\tlabel\treference\tcandidate\terror"},
                 {"reference", "lllr", "sample\treference\tcandidate\terror"},
                 {"missed", "lrrr", "sample\tmissed\textra\terror"},
                 {"iou", "lrr", "sample\tIoU\terror"},
                 {"index", "lr", "sample\terror"}};
    size_t form = 0;
    while (form + 1 < COUNT_OF(forms) && !get_json(get_item(root, "flipped", 0), forms[form].key))
        form++;
    text_printf(t, "\n%s %s\n", text_plural((int64_t)count, "sample").text,
                get_is(root, "task", "classes") ? "flipped" : "disagreed");
    table rows = table_start(t, "  ", forms[form].columns);
    table_heading(&rows, forms[form].heading);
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

static void print_partings(text_out t, const json_t *metrics)
{
    static const char *const tokens[] = {"token", "reference", "candidate"};
    if (!get_count(metrics, "partings"))
        return;
    text_printf(t, "\nwhere the two part most\n");
    table rows = table_start(t, "  ", "rrrlll");
    table_heading(&rows, "KL\ttoken\tafter\tcomes\treference\tcandidate");
    for (size_t i = 0; i < get_count(metrics, "partings"); i++) {
        const json_t *p = get_item(metrics, "partings", i);
        table_cell(&rows, STYLE_PLAIN, "%s", text_number(get_number(p, "kl")).text);
        table_cell(&rows, STYLE_PLAIN, "%s", text_count(get_int(p, "prediction") + 1).text);
        table_cell(&rows, STYLE_DIM, "%s",
                   *get_text(p, "before") ? text_quoted_end(get_text(p, "before"), 32).text : "");
        for (size_t k = 0; k < COUNT_OF(tokens); k++)
            table_cell(&rows, STYLE_PLAIN, "%s",
                       text_token(get_json(p, tokens[k]), "id", "text").text);
    }
    table_finish(&rows);
}

static void print_predictions(text_out t, const json_t *root, bool compared)
{
    const json_t *metrics = get_json(root, "metrics"), *worst = get_json(root, "worst");
    text_printf(t, "\n  task        text, with --context %lld\n",
                (long long)get_int(metrics, "context"));
    text_printf(t, "  data        %s predicted, in %s\n",
                text_plural(get_int(metrics, "tokens"), "token").text,
                text_plural(get_int(root, "samples"), "window").text);
    text_printf(t, "  perplexity  %.5g", get_number(metrics, "perplexity"));
    if (!compared) {
        text_printf(t, "\n");
        return;
    }
    text_printf(t, "; the reference's is %.5g\n", get_number(metrics, "reference_perplexity"));
    text_printf(
        t, "  KL          mean %.3g, median %.3g, 90%% under %.3g, 99%% under %.3g, max %.3g\n",
        get_number(metrics, "kl"), get_number(metrics, "kl_median"), get_number(metrics, "kl_p90"),
        get_number(metrics, "kl_p99"), get_number(metrics, "kl_max"));
    text_printf(t, "  agreement   %s have the same top token\n",
                text_percent(get_number(root, "agreement")).text);
    if (get_is(root, "verdict", "pass"))
        return;
    print_partings(t, metrics);
    if (!get_json(worst, "command"))
        return;
    text_printf(t, "\nTo find where the difference comes from:\n");
    text_printf(t, "  %s\n", get_text(worst, "command"));
}

static void print_findings(text_out t, const json_t *root)
{
    bool compared = !get_is(root, "verdict", "measured");
    print_heading(t, root);
    print_verdict(t, root);
    for (size_t i = 0; i < get_count(root, "notes"); i++) {
        text_styled(t, STYLE_WARNING, "note:");
        text_printf(t, " %s\n", get_text(get_item(root, "notes", i), NULL));
    }
    if (get_is(root, "task", "text")) {
        print_predictions(t, root, compared);
        return;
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
    bool by_error = get_is(root, "task", "classes") || get_is(root, "task", "values");
    text_printf(t, "\nThe %s %s", by_error ? "largest error is on" : "worst sample is",
                name_or_number(&room, worst, "index", "sample "));
    if (get_json(worst, "command")) {
        text_printf(t, ". To find where it comes from:\n");
        text_printf(t, "  %s", get_text(worst, "command"));
    }
    text_printf(t, "\n");
}

void print_eval(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    bool has_original = get_is(get_json(root, "candidate"), "engine",
                               get_text(get_json(root, "reference"), "engine"));
    print_findings(t, root);
    text_next(
        t, "%s",
        get_is(root, "verdict", "pass") ? "nothing needs mending"
        : get_is(root, "verdict", "fail") && !has_original
            ? "`onnxprobe check` on the worst sample names the node that the runtime gets wrong"
        : get_is(root, "verdict", "fail")
            ? "`onnxprobe fix`, with the same arguments and -o OUT, tries to win the accuracy back"
        : get_is(root, "verdict", "measured")
            ? "give --against ORIGINAL for a verdict"
            : "do not take this for a pass: remove the cause in the headline, and evaluate again");
}
