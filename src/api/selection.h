/* The nodes that a job's selectors choose. */
#ifndef OXP_API_SELECTION_H
#define OXP_API_SELECTION_H

#include "api/options.h"

typedef struct job_selection {
    const char *key;   /* of the options that are selectors; several add up */
    bool may_be_empty; /* a selector that matches nothing is then only a warning */
    const run_setup
        *setup; /* for the run that `shape=` and `dtype=` need; NULL reads the options */
} job_selection;

OXP_CHECKED oxp_status job_select(node_list *out, arena *memory, const oxp_model *model,
                                  const oxp_options *options, job_selection how);

#endif
