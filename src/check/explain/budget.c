#include "check/explain/budget.h"

/* For each second of --search-time: half of what one core does, so that the clock seldom decides.
 */
#define WORK_PER_SECOND 1e10

budget budget_open(checker *c)
{
    return (budget){c, sim_work(c->referee.sim), clock_seconds()};
}

bool budget_allows(budget *b)
{
    const checker *c = b->c;
    double limit = c->options->search_seconds;
    b->out_of_work =
        c->search_work + (sim_work(c->referee.sim) - b->work) >= limit * WORK_PER_SECOND;
    b->out_of_time = !b->out_of_work && c->search_spent + (clock_seconds() - b->seconds) >= limit;
    return !b->out_of_work && !b->out_of_time;
}

oxp_status budget_close(const budget *b)
{
    checker *c = b->c;
    c->search_work += sim_work(c->referee.sim) - b->work;
    c->search_spent += clock_seconds() - b->seconds;
    if (b->out_of_time)
        return findings_note(c->found, NULL,
                             "--search-time cut a search short, so a faster or less busy machine "
                             "may find more");
    if (b->out_of_work && c->options->search_seconds > 0)
        return findings_note(c->found, NULL,
                             "a search used up the work that --search-time allows; a larger value "
                             "may find more");
    return OXP_OK;
}
