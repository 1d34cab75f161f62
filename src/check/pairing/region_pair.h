/* Our nodes and the other model's between the same paired tensors. */
#ifndef OXP_CHECK_PAIRING_REGION_PAIR_H
#define OXP_CHECK_PAIRING_REGION_PAIR_H

#include "check/pairing/sweep.h"

enum {
    OURS,
    THEIRS,
};

/* A tensor at which both regions start. */
typedef struct region_port {
    const sweep_pair *pair; /* the first of those that share its entry */
    value_list ours;        /* all that our region reads of them, in whatever shape */
    bool read[2];
} region_port;

typedef struct region_pair {
    const sweep *s;
    const sweep_pair *result;
    window nodes[2];
    VEC(region_port *) ports;
    pointer_map crossed; /* pairs that would be ports, but lie inside */
    arena memory;
} region_pair;

/* Goes back from `result` to the pairs in `firm`, which maps their values to them, until both sides
 * start from the same ones. With `past_dependent`, one that is computed from another is passed too,
 * since the two cannot take any values apart. The caller frees the arena. */
OXP_CHECKED oxp_status region_pair_find(region_pair *out, const sweep *s, const pointer_map *firm,
                                        const sweep_pair *result, bool past_dependent);

#endif
