/* A model's weights as a converter may have found them: as they are, and with the normalisation and
 * the scales after them folded in. */
#ifndef OXP_CHECK_PRECISION_ORIGINALS_H
#define OXP_CHECK_PRECISION_ORIGINALS_H

#include "check/limits/referee.h"
#include "check/precision/weights.h"

typedef struct original_weight {
    str name;
    const oxp_tensor *tensor;
    const double *gains; /* a factor for each place along `axis`; or NULL */
    int axis;
    rounded_weight *rounded; /* if it is itself a rounding; else NULL */
} original_weight;

typedef VEC(original_weight *) original_list;

/* Start from {0}. */
typedef struct original_set {
    original_list all;
    frame constants;
    VEC(oxp_tensor *) made;
    arena memory;
} original_set;

/* `rounded` maps the model's values to their rounded_weight, or is NULL. */
OXP_CHECKED oxp_status originals_collect(original_set *out, const referee *model,
                                         const pointer_map *rounded);
void originals_free(original_set *set);

/* `turned` swaps the last two axes, as when a Gemm becomes a MatMul. */
double original_at(const original_weight *o, bool turned, size_t at);
/* All of it, in float32. */
OXP_CHECKED oxp_status original_read(oxp_tensor **out, const original_weight *o, bool turned);

#endif
