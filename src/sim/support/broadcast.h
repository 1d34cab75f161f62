/* Walking a dense result while reading operands through strides: broadcasting, slices, transposes.
 *
 *     walk w;
 *     OXP_TRY(walk_broadcast(&w, (const oxp_tensor *[]){a, b}, 2));
 *     OXP_TRY(op_output(&y, call, 0, a->type, w.rank, w.dims));
 *     walk_each(call->pool, &w, task, &job); */
#ifndef OXP_SIM_SUPPORT_BROADCAST_H
#define OXP_SIM_SUPPORT_BROADCAST_H

#include "sim/op.h"

#define WALK_OPERANDS 3
#define STRETCH_LIMIT 1024

typedef struct walk {
    int rank; /* with dims and count: the result's shape */
    int64_t dims[MAX_RANK];
    size_t count;
    int64_t origin[WALK_OPERANDS]; /* in elements, like the strides */
    int64_t strides[WALK_OPERANDS][MAX_RANK];
} walk;

/* Element `at + i` of the result goes with element `from[k] + i * step[k]` of operand k. */
typedef struct stretch {
    size_t at;
    ptrdiff_t count; /* 1 to STRETCH_LIMIT */
    ptrdiff_t from[WALK_OPERANDS];
    ptrdiff_t step[WALK_OPERANDS]; /* 0 or 1 when broadcasting */
} stretch;

typedef void (*stretch_task)(void *context, const stretch *s);

/* Over a shape, with all strides zero. */
OXP_CHECKED oxp_status walk_over(walk *out, int rank, const int64_t *dims);
/* Broadcasts a dense operand of this shape to the walk's, in that direction only. */
OXP_CHECKED oxp_status walk_attach(walk *w, int operand, int rank, const int64_t *dims);
/* NumPy's rule, for up to WALK_OPERANDS tensors. */
OXP_CHECKED oxp_status walk_broadcast(walk *out, const oxp_tensor *const *operands, int count);
/* Grows the shape (*rank, dims) until it holds the other. `dims` has room for MAX_RANK. */
OXP_CHECKED oxp_status broadcast_shape(int *rank, int64_t *dims, int other_rank,
                                       const int64_t *other_dims);

/* The same walk in the fewest axes, and at least one, so that stretches are long. */
walk walk_merged(const walk *w);
/* Covers the result. With a NULL pool the stretches come in order. */
void walk_each(thread_pool *pool, const walk *w, stretch_task task, void *context);
/* Where element `index` of the result lies in an operand. Slow: meant for batches. */
size_t walk_offset(const walk *w, int operand, size_t index);
/* Copies operand 0, whose elements have `size` bytes, into the dense `to`. */
void walk_copy(thread_pool *pool, const walk *w, void *to, const void *from, size_t size);
/* The same between tensors of one type and form, on the host or the device. */
OXP_CHECKED oxp_status op_walk_copy(op_call *call, const walk *w, oxp_tensor *to,
                                    const oxp_tensor *from);

/* `t`, wide, broadcast to a shape. It is `t` itself or a copy that ends with the call; only its
 * count and elements are those of the shape. NULL for NULL. */
OXP_CHECKED oxp_status broadcast_to(const oxp_tensor **out, op_call *call, const oxp_tensor *t,
                                    int rank, const int64_t *dims);

/* A wide gain or bias, for the rows that `x` has from `axis` on. Row i's starts at i * *step, and
 * the step is 0 where `t` does not vary along the leading axes. */
OXP_CHECKED oxp_status broadcast_to_rows(const double **out, size_t *step, op_call *call,
                                         const oxp_tensor *t, const oxp_tensor *x, int axis);

/* Row-major strides of a tensor's shape; all zero when it is empty. */
void dense_strides(int64_t *strides, int rank, const int64_t *dims);

#endif
