/* Inputs that one ordinary draw is not: each changes one thing, to reach what that draw does not.
 */
#ifndef OXP_INPUTS_VARIATIONS_H
#define OXP_INPUTS_VARIATIONS_H

#include "inputs/inputs.h"

typedef enum variation_kind {
    VARY_SWITCH,    /* an input that picks a branch gets another setting */
    VARY_SIZES,     /* a batch above 1, and other sizes for all else that is free */
    VARY_MASK,      /* other padding */
    VARY_ZEROS,     /* a row of zeros */
    VARY_AMPLITUDE, /* larger or smaller numbers */
    VARY_LENGTH,    /* a sequence past a length that the graph holds */
    VARY_VALUES,    /* another draw */
} variation_kind;

typedef enum padding_style {
    PADDING_USUAL,
    PADDING_NONE,
    PADDING_LEFT,
    PADDING_RIGHT,
    PADDING_WHOLE, /* all of the last row */
} padding_style;

/* Give it to inputs_make. Given inputs stay, unless it is their sizes or values that vary; sizes
 * and ranges that the user fixed always stay. A model that has nothing of the kind gets the same
 * inputs as without it. Any field may be 0, and the fields combine. */
typedef struct input_variation {
    const char *why;
    variation_kind kind;
    padding_style padding;
    double amplitude;
    int64_t batch, length;
    size_t other_sizes;     /* as the `sample` of inputs_make */
    const oxp_value *input; /* the switch */
    double setting;
    /* For a length: the node that holds it, and the table that ends there or NULL. */
    const oxp_node *holder;
    const oxp_tensor *table;
    unsigned cut_axes; /* as bits: the inputs' axes that get the length, whatever they stand for */
    bool past_weights; /* doubles each axis that weights_fix_a_free_axis means */
} input_variation;

typedef VEC(input_variation) variation_list;

/* Appends those worth trying after the inputs `usual`, the most telling first, without lengths. */
OXP_CHECKED oxp_status variations_list(variation_list *out, arena *memory, const oxp_model *model,
                                       const frame *usual);
/* Appends one just past each window, and one that fills each table, the shortest first. */
OXP_CHECKED oxp_status variations_of_lengths(variation_list *out, arena *memory,
                                             const oxp_model *model);

/* Appends one just past each constant at which a Slice would cut a free axis, and did not in the
 * run that gave `values`. */
OXP_CHECKED oxp_status variations_of_cuts(variation_list *out, arena *memory,
                                          const oxp_model *model, const frame *values);

/* Whether both models leave an input's axis free, and only the first one's weights fix its size. */
bool weights_fix_a_free_axis(const oxp_model *model, const oxp_model *partner);

#endif
