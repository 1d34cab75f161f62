#include "check/runtime/long_loop.h"

static oxp_status keep_to_deadline(void *context, const oxp_node *node, node_result *result)
{
    (void)node;
    (void)result;
    return clock_seconds() > *(const double *)context ? error_new(OXP_E_TIMEOUT, "late") : OXP_OK;
}

static oxp_status leave_unchecked(checker *c, const oxp_node *node, frame *seen,
                                  const node_result *right)
{
    c->runtime->incomplete_run = c->runtime->outlasted = true;
    OXP_TRY(coverage_unchecked(c->found, node,
                               "its trips take longer than the --timeout of %g s; raise that, or "
                               "give inputs for which it ends sooner",
                               engine_timeout(c->referee.runtime)));
    if (!right && !c->sample.stopped)
        c->sample.stopped = node;
    for (size_t i = 0; right && i < right->count; i++)
        if (node_output(node, i))
            OXP_TRY(frame_put(seen, node_output(node, i), right->outputs[i]));
    return OXP_OK;
}

oxp_status long_loop_settle(bool *is_long, checker *c, const oxp_node *node, frame *seen)
{
    double started = clock_seconds(), deadline = started + engine_timeout(c->referee.runtime);
    sim_hooks hooks = {.after_node = keep_to_deadline, .context = &deadline};
    node_result right = {0};
    oxp_status ending = sim_run_node(&right, c->referee.sim, node, seen, &hooks);
    *is_long = error_is(ending, OXP_E_TIMEOUT) ||
               (!ending && !timeout_is_hang(&c->referee, clock_seconds() - started));
    oxp_status status = *is_long ? leave_unchecked(c, node, seen, ending ? NULL : &right) : OXP_OK;
    node_result_free(&right);
    if (!*is_long && !simulator_declined(ending))
        return ending;
    oxp_error_free(ending);
    return status;
}
