#include "report/conform_report.h"

#include <string.h>

static const char *const kinds[] = {
    [CASE_WRONG] = "wrong",
    [CASE_INEXACT] = "inexact",
    [CASE_CRASHED] = "crashed",
    [CASE_REFUSED] = "refused",
};

static void add_need(buffer *out, const case_need *need)
{
    const char *first = need->shown.items[0];
    bool absent = strcmp(first, "-") == 0 || strcmp(first, "no") == 0;
    bool is_switch = need->shown.count == 1 && (absent || strcmp(first, "yes") == 0);
    buffer_printf(out, "%s%s", is_switch && absent ? "no " : "", need->name);
    for (size_t i = 0; !is_switch && i < need->shown.count; i++)
        buffer_printf(out, "%c%s", i ? '|' : '=',
                      strcmp(need->shown.items[i], "-") == 0 ? "none" : need->shown.items[i]);
}

/* "ignores antialias=1 with mode=linear", "crashes with type=int8" */
static void put_summary(json_at at, const conform_finding *f)
{
    buffer text = {0};
    size_t listed = 0;
    if (f->result.outcome == CASE_INEXACT)
        buffer_printf(&text, "off by %.0e", f->result.error);
    else if (!f->ignored)
        buffer_puts(&text,
                    f->result.outcome == CASE_CRASHED ? "crashes" : kinds[f->result.outcome]);
    bool ignores = !text.size;
    for (size_t i = 0; ignores && f->ignored && i < f->needs.count; i++) {
        if (strcmp(f->needs.items[i].name, f->ignored) == 0) {
            buffer_puts(&text, "ignores ");
            add_need(&text, &f->needs.items[i]);
        }
    }
    for (size_t i = 0; i < f->needs.count; i++) {
        if (ignores && f->ignored && strcmp(f->needs.items[i].name, f->ignored) == 0)
            continue;
        buffer_puts(&text, listed++ ? ", " : " with ");
        add_need(&text, &f->needs.items[i]);
    }
    buffer_puts(&text, f->needs.count ? "" : " in the plainest case");
    put_buffer(at, "summary", &text);
    buffer_free(&text);
}

static void put_finding(json_at at, const conform_finding *f)
{
    put_text(at, "kind", kinds[f->result.outcome]);
    put_summary(at, f);
    json_at needs = put_object(at, "needs");
    for (size_t i = 0; i < f->needs.count; i++) {
        json_at options = put_array(needs, f->needs.items[i].name);
        for (size_t k = 0; k < f->needs.items[i].shown.count; k++)
            put_text(options, NULL, f->needs.items[i].shown.items[k]);
    }
    put_text(at, "ignores", f->ignored);
    put_text(at, "node", f->node);
    put_text(at, "detail", f->result.detail);
    put_text(at, "reproducer", f->reproducer);
}

static void put_counts(json_at at, const size_t *outcomes)
{
    size_t wrong = outcomes[CASE_WRONG] + outcomes[CASE_INEXACT];
    size_t failed = wrong + outcomes[CASE_REFUSED] + outcomes[CASE_CRASHED];
    put_int(at, "cases", (int64_t)(outcomes[CASE_RIGHT] + failed));
    put_int(at, "wrong", (int64_t)wrong);
    put_int(at, "refused", (int64_t)outcomes[CASE_REFUSED]);
    put_int(at, "crashed", (int64_t)outcomes[CASE_CRASHED]);
}

static void put_operator(json_at at, const operator_findings *found)
{
    put_text(at, "op", found->op_type);
    put_counts(at, found->outcomes);
    json_at findings = put_array(at, "findings");
    for (case_outcome kind = CASE_WRONG; kind < CASE_VOID; kind++)
        for (size_t i = 0; i < found->findings.count; i++)
            if (found->findings.items[i].result.outcome == kind)
                put_finding(put_object(findings, NULL), &found->findings.items[i]);
}

oxp_status conform_report(oxp_report **out, const conform_findings *found,
                          const conform_options *options)
{
    size_t total[CASE_VOID] = {0};
    bool all_ran = true;
    for (size_t i = 0; i < found->operators.count; i++) {
        all_ran &= found->operators.items[i].outcomes[CASE_RIGHT] > 0;
        for (size_t kind = 0; kind < CASE_VOID; kind++)
            total[kind] += found->operators.items[i].outcomes[kind];
    }
    oxp_outcome outcome = total[CASE_WRONG] || total[CASE_INEXACT] || total[CASE_CRASHED]
                              ? OXP_OUTCOME_DIFFERENT
                          : all_ran ? OXP_OUTCOME_OK
                                    : OXP_OUTCOME_INCOMPLETE;
    static const char *const verdicts[] = {"match", "mismatch", "incomplete"};
    arithmetic_text spec = arithmetic_spec(&found->arithmetic);
    json_doc doc;
    json_at root = doc_start(&doc);
    put_text(root, "engine", engine_name(options->runtime));
    put_text(root, "provider", engine_provider(options->runtime));
    put_text(root, "arithmetic", spec.text[0] ? spec.text : NULL);
    put_int(root, "seed", (int64_t)options->seed);
    put_text(root, "verdict", verdicts[outcome]);
    put_counts(root, total);
    put_int(root, "runs", (int64_t)found->runs);
    json_at operators = put_array(root, "operators"), untried = put_array(root, "untried");
    for (size_t i = 0; i < found->operators.count; i++)
        put_operator(put_object(operators, NULL), &found->operators.items[i]);
    for (size_t i = 0; i < found->untried.count; i++)
        put_text(untried, NULL, found->untried.items[i]);
    put_text(root, "reproducer", options->reproducer);
    if (found->unwritten)
        put_text(root, "reproducer_error", found->unwritten);
    return report_new(out, "conform", doc_finish(&doc), conform_print, outcome);
}
