/* After a mismatch with saved outputs or a dump: did the other side get another input? */
#ifndef OXP_API_PREPROCESS_SUSPECT_H
#define OXP_API_PREPROCESS_SUSPECT_H

#include "api/options.h"
#include "check/check.h"
#include <onnxprobe/report.h>

typedef struct preprocess_finding {
    const char *flags; /* in place of the image flags that were given; NULL if none were found */
    const char *steps; /* the same in words */
    bool confirmed;    /* the check finds no fault with them */
} preprocess_finding;

/* Adds notes to `found`. Once other flags are confirmed, it drops the culprits that the other input
 * explains. The texts live in the memory of `found`. */
OXP_CHECKED oxp_status preprocess_suspect(preprocess_finding *out, check_findings *found,
                                          const check_options *check, const run_setup *setup,
                                          const oxp_options *options);
OXP_CHECKED oxp_status preprocess_report(oxp_report *report, const preprocess_finding *other);

#endif
