#include "report/check_report.h"

#include "report/input_origins.h"
#include "report/run_report.h"
#include <math.h>
#include <string.h>

enum {
    MOST_CULPRITS = 20,
    MOST_NOTES = 12,
    MOST_NAMES = 10,
    MOST_REASONS = 8,
    MOST_OUTPUTS = 6,
    MOST_RANKED = 8,
};

static void print_heading(text_out t, const json_t *root)
{
    bool tested = *get_text(root, "engine"), against = *get_text(root, "against");
    if (get_json(root, "library"))
        text_run_origin(t, root);
    else if (tested)
        text_printf(t, "%s in %s", get_text(root, "model"), get_text(root, "engine"));
    else
        text_printf(t, "%s on the float64 simulator", get_text(root, "model"));
    if (tested)
        text_printf(t, ", against the float64 simulator");
    if (against)
        text_printf(t, "%s %s", tested ? " and" : ", against", get_text(root, "against"));
    text_printf(t, "\n");
}

/* Those that disagree come first; where all agree, the one with the largest error stands for all.
 */
static void print_verdict(text_out t, const json_t *root)
{
    bool match = get_is(root, "verdict", "match"), mismatch = get_is(root, "verdict", "mismatch");
    const char *word = match ? "MATCH" : mismatch ? "MISMATCH" : "INCOMPLETE";
    text_styled(t, match ? STYLE_GOOD : mismatch ? STYLE_BAD : STYLE_WARNING, "%s", word);
    const json_t *worst = NULL;
    size_t failing = 0, compared = 0;
    for (size_t i = 0; i < get_count(root, "outputs"); i++) {
        const json_t *output = get_item(root, "outputs", i);
        if (!get_bool(output, "compared"))
            continue;
        compared++;
        if (!worst || get_number(output, "max_abs") > get_number(worst, "max_abs"))
            worst = output;
        if (!get_bool(output, "agrees") && failing++ < MOST_OUTPUTS)
            text_printf(t, "%*s%s: %s\n", failing > 1 ? (int)strlen(word) + 2 : 2, "",
                        get_text(output, "name"), get_text(output, "detail"));
    }
    if (failing > MOST_OUTPUTS)
        text_printf(t, "%*sand %zu more outputs\n", (int)strlen(word) + 2, "",
                    failing - MOST_OUTPUTS);
    if (failing)
        return;
    if (!worst)
        text_printf(t, "  no output was compared\n");
    else if (compared == 1)
        text_printf(t, "  %s: max error %s", get_text(worst, "name"),
                    text_number(get_number(worst, "max_abs")).text);
    else
        text_printf(t, "  %zu outputs, max error %s in %s", compared,
                    text_number(get_number(worst, "max_abs")).text, get_text(worst, "name"));
    if (worst && mismatch && get_count(root, "culprits"))
        text_printf(t, "; with this input, the fault below stays within their rounding");
    else if (worst && *get_text(worst, "cause"))
        text_printf(t, ", from %s", get_text(worst, "cause"));
    if (worst)
        text_printf(t, "\n");
}

/* How far the verdict can be trusted. */
static void print_sharpness(text_out t, const json_t *root)
{
    const json_t *sensitivity = get_json(root, "sensitivity");
    if (*get_text(root, "arithmetic"))
        text_printf(t, "  arithmetic: %s, %s\n", get_text(root, "arithmetic"),
                    get_is(root, "arithmetic_source", "declared") ? "as declared"
                    : get_is(root, "arithmetic_source", "engine") ? "as the engine says"
                                                                  : "inferred from the values");
    for (size_t i = 0; i < MIN(get_count(root, "flips"), MOST_OUTPUTS); i++) {
        const json_t *flips = get_item(root, "flips", i);
        text_printf(
            t, "  %s of %s fell the other way at %s\n", text_count(get_int(flips, "flipped")).text,
            text_plural(get_int(flips, "decisions"), "decision").text, get_text(flips, "node"));
    }
    if (get_is(root, "verdict", "match") && *get_text(sensitivity, "node"))
        text_printf(t, "  a relative fault of %.2g would have shown; the limit is widest at %s\n",
                    get_number(sensitivity, "relative"), get_text(sensitivity, "node"));
}

static void print_interface(text_out t, const json_t *root)
{
    size_t count = get_count(root, "interface");
    for (size_t i = 0; i < MIN(count, MOST_OUTPUTS); i++) {
        const json_t *change = get_item(root, "interface", i);
        text_styled(t, STYLE_WARNING, "  interface: ");
        text_printf(t, "%s%s%s\n", get_text(change, "name"), *get_text(change, "name") ? ": " : "",
                    get_text(change, "detail"));
    }
    if (count > MOST_OUTPUTS)
        text_printf(t, "  interface: %zu more changes; --json lists them all\n",
                    count - MOST_OUTPUTS);
}

static void print_count(text_out t, const json_t *root)
{
    const json_t *coverage = get_json(root, "coverage");
    int64_t nodes = get_int(coverage, "nodes"), checked = get_int(coverage, "checked");
    size_t culprits = get_count(root, "culprits");
    text_printf(t, "\n");
    if (culprits)
        text_printf(t, "%s among ", text_plural((int64_t)culprits, "culprit").text);
    text_printf(t, "%s, ", text_plural(nodes, "node").text);
    if (checked == nodes)
        text_printf(t, "all checked");
    else
        text_styled(t, STYLE_WARNING, "%s not checked", text_count(nodes - checked).text);
    if (get_count(coverage, "not_executed"))
        text_printf(t, "; %s more not executed",
                    text_count((int64_t)get_count(coverage, "not_executed")).text);
    size_t tried = 0;
    for (size_t i = 0; i < get_count(root, "witnesses"); i++)
        tried += !*get_text(get_item(root, "witnesses", i), "skipped");
    if (get_int(root, "samples") > 1)
        text_printf(t, "; %s", text_plural(get_int(root, "samples"), "sample").text);
    if (tried)
        text_printf(t, "; %s tried", text_plural((int64_t)tried, "more input").text);
    text_printf(t, "\n");
}

static const char *whose_fault(const json_t *root, const json_t *from, const char *key)
{
    if (get_is(from, key, "runtime"))
        return get_bool(root, "recorded") ? "the recorded runtime" : "the runtime's kernel";
    if (get_is(from, key, "optimizer"))
        return "the runtime's optimizer";
    return get_is(from, key, "model") ? "the model file" : "the lower precision";
}

/* A line for each of the points that semicolons separate. */
static void print_points(text_out t, const char *detail)
{
    while (*detail) {
        const char *end = strstr(detail, "; ");
        int length = (int)(end ? (size_t)(end - detail) : strlen(detail));
        text_printf(t, "    %.*s\n", length, detail);
        detail += length + (end ? 2 : 0);
    }
}

static void print_origin(text_out t, const json_t *culprit)
{
    if (json_is_string(get_json(culprit, "module"))) {
        const char *module = get_text(culprit, "module");
        text_printf(t, "    in the %smodule%s", *module ? "" : "outermost ", *module ? " " : "");
        text_styled(t, STYLE_NAME, "%s", module);
        text_printf(t, "%s%s\n", *get_text(culprit, "computation") ? ": " : "",
                    get_text(culprit, "computation"));
    }
    if (*get_text(culprit, "source"))
        text_printf(t, "    at %s\n", get_text(culprit, "source"));
}

static void print_traps(text_out t, const json_t *root)
{
    for (size_t i = 0; i < get_count(root, "traps"); i++) {
        const json_t *trap = get_item(root, "traps", i);
        text_styled(t, STYLE_WARNING, "\ntrap: %s\n", get_text(trap, "kind"));
        print_points(t, get_text(trap, "detail"));
    }
}

static void print_culprit(text_out t, const json_t *root, const json_t *culprit)
{
    text_printf(t, "  ");
    for (size_t i = 0; i < MIN(get_count(culprit, "nodes"), MOST_NAMES); i++) {
        text_printf(t, "%s", !i ? "" : *get_text(culprit, "cause") ? ", " : " -> ");
        text_styled(t, STYLE_NAME, "%s", get_text(get_item(culprit, "nodes", i), NULL));
    }
    if (get_count(culprit, "nodes") > MOST_NAMES)
        text_printf(t, " and %zu more", get_count(culprit, "nodes") - MOST_NAMES);
    const char *op = get_text(get_item(culprit, "ops", 0), NULL);
    if (get_count(culprit, "nodes") == 1 &&
        !strstr(get_text(get_item(culprit, "nodes", 0), NULL), op))
        text_printf(t, " (%s)", op);
    text_styled(t, STYLE_BOLD, "   %s", whose_fault(root, culprit, "blame"));
    if (get_count(culprit, "passes")) {
        text_printf(t, " (");
        text_list(t, get_json(culprit, "passes"), ", ", 0);
        text_printf(t, ")");
    }
    if (get_int(root, "samples") > 1 && !*get_text(culprit, "witness"))
        text_printf(t, ", first in sample %d", (int)get_int(culprit, "sample"));
    text_printf(t, "\n");
    print_origin(t, culprit);
    if (get_count(root, "files") > 1 && *get_text(culprit, "file"))
        text_printf(t, "    in %s\n", get_text(culprit, "file"));
    if (*get_text(culprit, "witness"))
        text_printf(t, "    it shows with %s\n", get_text(culprit, "witness"));
    print_points(t, get_text(culprit, "detail"));
    if (get_count(culprit, "reference_nodes")) {
        text_printf(t, "    in the reference: ");
        text_list(t, get_json(culprit, "reference_nodes"), " -> ", MOST_NAMES);
        text_printf(t, "\n");
    }
    if (*get_text(culprit, "fix"))
        text_styled(t, STYLE_GOOD, "    %s: %s\n",
                    get_is(culprit, "blame", "optimizer") ? "avoid it" : "cure it",
                    get_text(culprit, "fix"));
    const json_t *reproducer = get_json(culprit, "reproducer");
    if (reproducer)
        text_printf(t, "    reproducer in %s: %s\n", get_text(reproducer, "folder"),
                    get_bool(reproducer, "confirmed") ? "confirmed to fail"
                                                      : "it does NOT fail on its own");
}

void check_print_culprits(text_out t, const json_t *root)
{
    size_t count = get_count(root, "culprits");
    for (size_t i = 0; i < MIN(count, MOST_CULPRITS); i++)
        print_culprit(t, root, get_item(root, "culprits", i));
    if (count > MOST_CULPRITS)
        text_printf(t, "  and %zu more; --json lists them all\n", count - MOST_CULPRITS);
    const json_t *other_input = get_json(root, "preprocessing");
    if (get_bool(other_input, "confirmed")) {
        text_printf(t, "  the cause is the image's preprocessing: the other side's is %s\n",
                    get_text(other_input, "steps"));
        text_printf(t, "  the difference goes with ");
        text_styled(t, STYLE_BOLD, "%s\n",
                    *get_text(other_input, "flags") ? get_text(other_input, "flags")
                                                    : "no image flags");
    }
    for (size_t i = 0;
         !count && !get_bool(other_input, "confirmed") && i < get_count(root, "blame"); i++)
        text_printf(t, "  no node can be named; the cause is %s\n",
                    whose_fault(root, get_item(root, "blame", i), NULL));
    for (size_t i = 0;
         get_int(root, "samples") > 1 && i < MIN(get_count(root, "failed_samples"), MOST_OUTPUTS);
         i++) {
        const json_t *sample = get_item(root, "failed_samples", i);
        text_printf(t, "  sample %d failed: %s\n", (int)get_int(sample, "sample"),
                    get_text(sample, "inputs"));
    }
}

/* Runs of nodes that are unchecked for one reason share a line. */
static void print_unchecked(text_out t, const json_t *coverage)
{
    const char *reasons[MOST_REASONS];
    size_t count = get_count(coverage, "unchecked"), known = 0, shown = 0;
    if (count)
        text_printf(t, "\nnot checked\n");
    for (size_t i = 0; i < count && known < MOST_REASONS; i++) {
        const json_t *first = get_item(coverage, "unchecked", i);
        size_t seen = 0, alike = 0;
        while (seen < known && !get_is(first, "why", reasons[seen]))
            seen++;
        if (seen < known)
            continue;
        reasons[known++] = get_text(first, "why");
        for (size_t k = i; k < count; k++)
            alike += get_is(get_item(coverage, "unchecked", k), "why", reasons[seen]);
        shown += alike;
        text_styled(t, STYLE_NAME, "  %s", get_text(first, "node"));
        if (alike > 1)
            text_printf(t, " and %zu more", alike - 1);
        text_printf(t, ": %s\n", reasons[seen]);
    }
    if (shown < count)
        text_printf(t, "  and %zu more; --json lists them all\n", count - shown);
}

void check_print_notes(text_out t, const json_t *root)
{
    size_t count = get_count(root, "notes");
    if (count)
        text_printf(t, "\nnotes\n");
    for (size_t i = 0; i < MIN(count, MOST_NOTES); i++) {
        const json_t *note = get_item(root, "notes", i);
        text_printf(t, "  ");
        text_list(t, get_json(note, "nodes"), " -> ", MOST_NAMES);
        text_printf(t, "%s%s\n", get_count(note, "nodes") ? ": " : "", get_text(note, "detail"));
    }
    if (count > MOST_NOTES)
        text_printf(t, "  and %zu more; --json lists them all\n", count - MOST_NOTES);
}

/* By effect where that was measured, and after those by own error. */
static bool ranks_before(const json_t *a, const json_t *b)
{
    double x = get_number(a, "effect"), y = get_number(b, "effect");
    if (isnan(x) != isnan(y))
        return isnan(y);
    return isnan(x) ? get_number(a, "own_error") > get_number(b, "own_error") : x > y;
}

static void print_sqnr(table *rows, double decibels)
{
    if (isfinite(decibels))
        table_cell(rows, STYLE_PLAIN, "%ld dB", lround(decibels));
    else
        table_cell(rows, STYLE_PLAIN, "%s",
                   isnan(decibels) ? ""
                   : decibels > 0  ? "exact"
                                   : "inf or NaN");
}

static void print_ranking(text_out t, const json_t *root)
{
    const json_t *top[MOST_RANKED + 1] = {0};
    size_t count = 0;
    for (size_t i = 0; i < get_count(root, "layers"); i++) {
        const json_t *layer = get_item(root, "layers", i);
        if (!get_bool(layer, "lower_precision"))
            continue;
        size_t place = count;
        for (; place > 0 && ranks_before(layer, top[place - 1]); place--)
            top[place] = top[place - 1];
        top[place] = layer;
        count = MIN(count + 1, MOST_RANKED);
    }
    if (!count)
        return;
    text_printf(t, "\nthe layers that lose most\n");
    table rows = table_start(t, "  ", "llrrrr");
    table_heading(&rows, "layer\top\tSQNR\tso far\tclipped\teffect on the outputs");
    for (size_t i = 0; i < count; i++) {
        double effect = get_number(top[i], "effect");
        table_cell(
            &rows, STYLE_NAME, "%s",
            get_text(top[i], *get_text(top[i], "reference_node") ? "reference_node" : "node"));
        table_cell(&rows, STYLE_PLAIN, "%s",
                   get_text(top[i], *get_text(top[i], "reference_op") ? "reference_op" : "op"));
        print_sqnr(&rows, get_number(top[i], "sqnr"));
        print_sqnr(&rows, get_number(top[i], "accumulated_sqnr"));
        table_cell(&rows, STYLE_PLAIN, "%.3g%%", 100 * get_number(top[i], "clipped"));
        table_cell(&rows, STYLE_PLAIN, "%s",
                   isnan(effect) ? "not measured" : text_number(effect).text);
    }
    table_finish(&rows);
}

static bool blames(const json_t *root, const char *whom)
{
    for (size_t i = 0; i < get_count(root, "blame"); i++)
        if (get_is(get_item(root, "blame", i), NULL, whom))
            return true;
    return false;
}

static const char *after_mismatch(const json_t *root)
{
    bool runtimes = blames(root, "runtime") || blames(root, "optimizer");
    if (get_bool(get_json(root, "preprocessing"), "confirmed"))
        return "prepare the image alike on both sides, and check again";
    if (get_count(root, "traps") || get_json(get_item(root, "culprits", 0), "source"))
        return "change the module, or the call that exports it, and verify again";
    if (get_bool(root, "recorded"))
        return "--reproducer DIR writes the smallest model that shows it, for the runtime's makers";
    if (!get_count(root, "culprits") && !runtimes)
        return "to name a node, compare every layer: --against the original model, or "
               "onnxprobe.torch.verify";
    return runtimes
               ? "`onnxprobe fix`, with the same arguments and -o OUT, tries to spell the model "
                 "another way; --reproducer DIR writes a small one for a bug report"
               : "`onnxprobe fix`, with the same arguments and -o OUT, tries to write the cured "
                 "model";
}

static const char *next_step(const json_t *root)
{
    if (get_is(root, "verdict", "mismatch"))
        return after_mismatch(root);
    if (get_is(root, "verdict", "incomplete"))
        return "do not take this for a match: remove the causes above, or measure the accuracy "
               "with "
               "`onnxprobe eval`";
    for (size_t i = 0; i < get_count(root, "layers"); i++)
        if (get_bool(get_item(root, "layers", i), "lower_precision"))
            return "`onnxprobe eval` tells what that rounding costs on your data";
    return *get_text(root, "against")
               ? "nothing needs mending"
               : "it is run rightly; --against ORIGINAL tells whether the file itself is right";
}

void check_print(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    check_print_findings(t, root);
    text_next(t, "%s", next_step(root));
}

void check_print_findings(text_out t, const json_t *root)
{
    print_heading(t, root);
    print_verdict(t, root);
    print_sharpness(t, root);
    print_interface(t, root);
    text_input_origins(t, root);
    print_traps(t, root);
    print_count(t, root);
    check_print_culprits(t, root);
    print_unchecked(t, get_json(root, "coverage"));
    print_ranking(t, root);
    check_print_notes(t, root);
}
