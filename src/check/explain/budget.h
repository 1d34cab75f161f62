/* What a check may spend on searches. The limit is on the simulator's work, so that a busy machine
 * finds the same; --search-time sets that limit, and also caps the time. */
#ifndef OXP_CHECK_EXPLAIN_BUDGET_H
#define OXP_CHECK_EXPLAIN_BUDGET_H

#include "check/checker.h"

typedef struct budget {
    checker *c;
    double work, seconds; /* as they stood when this search began */
    bool out_of_work, out_of_time;
} budget;

budget budget_open(checker *c);
/* Ask before each step that is still to do. */
bool budget_allows(budget *b);
/* Charges the search to the check, and notes it if it was cut short. */
OXP_CHECKED oxp_status budget_close(const budget *b);

#endif
