/* The usual mistakes in preparing an image, tried in turn against what the other side got. */
#ifndef OXP_API_PREPROCESS_SEARCH_H
#define OXP_API_PREPROCESS_SEARCH_H

#include "io/preprocess.h"

typedef struct preprocess_search {
    image_recipe given; /* what the user's flags make */
    image_recipe plain; /* and what none do */
    int64_t size[2];    /* of the tensor, which every trial keeps */
    /* How far the other side is from what these options give. Infinite where they do not fit. It
     * may improve `how`, and fails only to end the search. */
    oxp_status (*measure)(double *distance, image_options *how, void *context);
    void *context;
    bool values_are_fitted; /* by `measure`, so only places and orders are tried */

    image_options best;
    double first_distance, best_distance;
} preprocess_search;

/* The user's options, with a preset spelled out. */
image_options preprocess_search_start(const preprocess_search *s);
OXP_CHECKED oxp_status preprocess_search_run(preprocess_search *s);
/* Replaces the values of `how` with usual ones that are the same but for a fit's noise. */
void preprocess_round_values(image_options *how, int channels);

/* The flags that stand for `how`, as pairs of a key and a value, which is NULL for a switch. */
typedef VEC(const char *) flag_list;
OXP_CHECKED oxp_status preprocess_flags(flag_list *out, arena *memory, const image_options *how,
                                        const image_recipe *plain);

#endif
