/* What the shapes of a model's values depend on, as far as its structure tells. */
#ifndef OXP_TRACE_DEPENDENCE_H
#define OXP_TRACE_DEPENDENCE_H

#include "model/model.h"

enum {
    ELEMENTS_FROM_DATA = 1, /* its elements may change with the elements of the inputs */
    SHAPE_FROM_DATA = 2,    /* so may its shape, which no number of runs can then pin down */
    FROM_OPEN_SIZE = 4,     /* it comes of an input that has a dimension left open */
};

/* Gives these flags for each value, by its id. */
OXP_CHECKED oxp_status dependence_of_values(uint8_t **out, arena *memory, const oxp_model *model);

#endif
