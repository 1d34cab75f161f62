/* A protobuf message as a list of borrowed pieces, so that writing one copies no weights. */
#ifndef OXP_MODEL_ROPE_H
#define OXP_MODEL_ROPE_H

#include "base/wire.h"
#include "tensor/tensor.h"

/* Start from {0}. */
typedef struct rope {
    VEC(str) pieces;
    uint64_t size;
    size_t sealed;             /* pieces before this one must not grow */
    VEC(oxp_tensor *) tensors; /* that pieces point into */
    arena memory;
} rope;

OXP_CHECKED oxp_status rope_add(rope *r, str borrowed);
/* Adds a copy of what `b` holds, and frees `b`. */
OXP_CHECKED oxp_status rope_take(rope *r, buffer *b);
/* Adds the tensor's elements in stored form. Not for strings. */
OXP_CHECKED oxp_status rope_add_elements(rope *r, const oxp_tensor *t);
void rope_flatten(char *out, const rope *r);
void rope_free(rope *r);

/* A length-delimited field that is to occur `count` times. */
typedef struct field_rule {
    uint32_t number;
    size_t count;
    /* Adds occurrence `index`. `old` is the payload that the source has in that place, if any. */
    oxp_status (*put)(void *context, const void *owner, size_t index, str old);
    const void *owner;
} field_rule;

#define MAX_FIELD_RULES 8

/* Adds `source` with the ruled fields written anew where they stood. A rule without `put` is
 * ignored. The rules are in the order of their numbers. */
OXP_CHECKED oxp_status rope_merge(rope *r, str source, const field_rule *rules, size_t count,
                                  void *context);

#endif
