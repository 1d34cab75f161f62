/* What an input is for, told by the nodes that it reaches and by its name. */
#ifndef OXP_INPUTS_ROLE_H
#define OXP_INPUTS_ROLE_H

#include "inputs/slot.h"

/* Where an input has several uses, the later role wins. */
typedef enum role_kind {
    USE_DATA,
    USE_INTERVAL, /* any value from `low` to `high` */
    USE_MASK,
    USE_LENGTHS, /* from 1 to `high` */
    USE_INDEX,   /* from `low` to `high` */
    USE_DISTINCT_INDEX,
    USE_TOKEN_TYPES,
    USE_COUNTING, /* `low`, `low` + 1, ... along the last axis, up to `high` */
    USE_LISTED,   /* `listed`, or `low` everywhere */
} role_kind;

typedef struct input_role {
    role_kind kind;
    double low, high;
    double kept, dropped; /* a mask's two values */
    size_t listed_count;
    double listed[MAX_RANK];
    const oxp_attr *vocabulary; /* the keys that some node looks the input up in, or NULL */
} input_role;

OXP_CHECKED oxp_status input_role_of(input_role *out, const input_job *job, const input_slot *slot);

#endif
