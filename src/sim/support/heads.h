/* Queries, keys and values, as [batch, heads, length, size], on their way into attention. */
#ifndef OXP_SIM_SUPPORT_HEADS_H
#define OXP_SIM_SUPPORT_HEADS_H

#include "sim/op.h"

/* Never changed in place, so it may borrow an input. */
typedef struct heads {
    int64_t batch, count, length, size;
    const double *values;
    const double *scale; /* of what computing the values lost, or NULL if nothing */
} heads;

size_t heads_elements(const heads *h);

/* Borrows a wide tensor of four axes. */
OXP_CHECKED oxp_status heads_of(heads *out, const oxp_tensor *t, const char *what);
/* Cuts the last axis of [batch, length, width] into `count` heads. */
OXP_CHECKED oxp_status heads_split(heads *out, op_call *call, const oxp_tensor *t, int64_t count,
                                   const char *what);
/* Either of the two, by the rank. */
OXP_CHECKED oxp_status heads_read(heads *out, op_call *call, const oxp_tensor *t, int64_t count,
                                  const char *what);

/* Where heads lie among the columns of a [batch, length, ...] tensor that holds other things. */
typedef struct head_columns {
    int64_t count, size;
    int64_t first, stride; /* the column of head 0, and from one head to the next */
} head_columns;

/* The caller has checked that they fit. `scale` is that of `t`, or NULL. */
OXP_CHECKED oxp_status heads_unpack(heads *out, op_call *call, const oxp_tensor *t,
                                    const double *scale, head_columns at);

/* Adds count * size values, the same at each position. */
OXP_CHECKED oxp_status heads_add_bias(heads *h, op_call *call, const double *bias, dtype type);

/* Puts the first kept[b] positions of `past` before those of `h`, and zeros after them up to
 * `length`. Without `kept` it takes them all. The caller has checked the lengths. */
OXP_CHECKED oxp_status heads_after(heads *h, op_call *call, const heads *past, const int64_t *kept,
                                   int64_t length);
/* The same with all of a tensor, which may be NULL. */
OXP_CHECKED oxp_status heads_after_past(heads *h, op_call *call, const oxp_tensor *past);

typedef struct rotation {
    const oxp_tensor *cos, *sin; /* in either form; a row for each position */
    const int64_t *rows;         /* [batch, length]: the row that each token takes */
    int64_t size;                /* how many leading elements of a head turn */
    bool interleaved;
} rotation;

/* Rotary position embedding. Checks `r` against `h`. */
OXP_CHECKED oxp_status heads_rotate(heads *h, op_call *call, const rotation *r);

/* Makes an output of four axes, or of three with the heads side by side again. */
OXP_CHECKED oxp_status heads_output(op_call *call, size_t slot, dtype type, int rank,
                                    const heads *h);

#endif
