#include "check/verdict.h"

#include "check/tolerance.h"

/* Some nodes were only simulated. Those in a body share their holder's fate, and those that no
 * output needs would not run in a deployed session at all. */
static oxp_status settle_coverage(checker *c, bool compared)
{
    const oxp_graph *graph = c->model->graph;
    window live;
    OXP_TRY(window_behind(&live, &c->referee.memory, graph, graph->outputs.items,
                          graph->outputs.count, NULL, NULL));
    for (size_t id = 0; id < c->model->node_count; id++) {
        node_coverage *entry = &c->found->coverage[id];
        if (entry->state != NODE_EXECUTED)
            continue;
        const oxp_node *holder = node_within(entry->node, graph);
        bool constant = node_is(entry->node, "Constant");
        if (!window_has(&live, holder))
            entry->state = NODE_NOT_EXECUTED;
        else if (c->found->coverage[holder->id].state == NODE_CHECKED || (compared && constant))
            entry->state = NODE_CHECKED;
        else
            OXP_TRY(coverage_unchecked(c->found, entry->node, "%s",
                                       compared ? "no tensor after it could be compared"
                                                : "there is nothing to compare the simulator with: "
                                                  "add --against, or leave out --engine sim"));
    }
    return OXP_OK;
}

oxp_status verdict_decide(checker *c)
{
    check_findings *found = c->found;
    const check_options *options = c->options;
    bool compared = options->runtime || options->recording || options->saved || options->reference;
    bool complete = compared;
    OXP_TRY(settle_coverage(c, compared));
    for (size_t id = 0; id < c->model->node_count; id++)
        complete &= found->coverage[id].state != NODE_UNCHECKED;
    bool all_compared = true;
    for (size_t i = 0; i < found->outputs.count; i++)
        all_compared &= found->outputs.items[i].compared;
    if (tolerance_given(&options->tolerance))
        OXP_TRY(tolerance_decide(c, &complete));
    found->verdict = found->faults              ? VERDICT_MISMATCH
                     : complete && all_compared ? VERDICT_MATCH
                                                : VERDICT_INCOMPLETE;
    if (!c->deployment.refusal)
        return OXP_OK;
    if (found->verdict == VERDICT_MISMATCH)
        return found->blamed[BLAME_MODEL]
                   ? findings_note(found, NULL, "%s", oxp_error_message(c->deployment.refusal))
                   : OXP_OK;
    return error_new(OXP_E_RUNTIME, "%s", oxp_error_message(c->deployment.refusal));
}
