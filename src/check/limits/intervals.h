/* The values that a tensor can take on any input, by interval arithmetic. */
#ifndef OXP_CHECK_LIMITS_INTERVALS_H
#define OXP_CHECK_LIMITS_INTERVALS_H

#include "base/pointer_map.h"
#include "check/limits/roles.h"
#include "inputs/inputs.h"

typedef enum interval_kind {
    INTERVAL_REAL,    /* any number between the ends, which may be infinite */
    INTERVAL_WHOLE,   /* any whole number between them */
    INTERVAL_ENDS,    /* one end or the other, as in a mask */
    INTERVAL_UNKNOWN, /* some whole numbers or labels, and no telling which */
} interval_kind;

typedef struct interval {
    interval_kind kind;
    double low, high;
} interval;

/* Fill in the first three, which are borrowed. */
typedef struct interval_analysis {
    const value_roles *roles;
    const frame *values;        /* of one run, for types, sizes and computed constants */
    const pointer_map *domains; /* an input_domain for each input */
    pointer_map known;
    arena memory;
} interval_analysis;

/* It looks back a few dozen nodes, and takes what lies before them for unbounded. */
OXP_CHECKED oxp_status interval_of(interval *out, interval_analysis *a, const oxp_value *value);

#endif
