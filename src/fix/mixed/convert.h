/* From float32 to a narrower type, and from a float16 file that fails back towards float32. */
#ifndef OXP_FIX_MIXED_CONVERT_H
#define OXP_FIX_MIXED_CONVERT_H

#include "fix/mixed/keep.h"

/* From one input to the next, the largest activation varies by about a factor of 2, so its square
 * does by 4. */
#define DEFAULT_HEADROOM 4

typedef struct convert_options {
    dtype narrow;
    double headroom, max_error;
    const input_options *inputs; /* one for each sample */
    size_t samples;
    bool vary_sizes; /* of generated inputs, from sample to sample */
    simulator *sim;
    const monitor *watcher;
} convert_options;

/* Start from {0}, and free it after a failure too. */
typedef struct conversion {
    convert_options options;
    const oxp_model *source; /* the model with its functions inlined, whose ids count */
    oxp_editor *result;
    kept_node *kept;
    size_t narrowed; /* nodes */
    double error;

    oxp_model *inlined;
    oxp_editor *widened; /* for a repair: all of `source` in float32 */
    trial_set trials;
    survey seen, narrow_types;
    bool *may_narrow, *chosen;
    frame converted;
    arena memory;
} conversion;

OXP_CHECKED oxp_status convert_narrow(conversion *out, const oxp_model *model,
                                      const convert_options *options);
/* For a model that computes in options->narrow: returns the fewest nodes to float32. The error is
 * that against the same model with all of them returned. */
OXP_CHECKED oxp_status convert_repair(conversion *out, const oxp_model *model,
                                      const convert_options *options);
void conversion_free(conversion *c);

/* Why the node stays in float32, for a person. */
void conversion_explain(buffer *out, const conversion *c, size_t node_id);

#endif
