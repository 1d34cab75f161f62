/* Tensors, and the sequences, maps and empty optionals that ONNX passes in their place. */
#ifndef OXP_TENSOR_TENSOR_H
#define OXP_TENSOR_TENSOR_H

#include "base/arena.h"
#include "base/block.h"
#include "base/buffer.h"
#include "base/checked.h"
#include "tensor/dtype.h"

/* An optional that holds something is that thing itself. */
typedef enum tensor_kind {
    KIND_TENSOR,
    KIND_SEQUENCE, /* `items` holds `count` values; `type` is theirs, where known */
    KIND_MAP,      /* `items` holds two vectors, the keys and the values; `count` is 2 */
    KIND_NONE,     /* an empty optional */
} tensor_kind;

typedef enum tensor_form {
    FORM_STORED, /* as in raw_data and in NumPy: `type`'s own bits, perhaps unaligned */
    FORM_WIDE,   /* double, int64_t or str by the class of `type`, aligned */
    FORM_DEVICE, /* doubles on a GPU; only the simulator's sim/device/ can read them */
} tensor_form;

/* Row-major and dense. Counted, and not changed once someone else holds it. */
typedef struct oxp_tensor oxp_tensor;
struct oxp_tensor {
    tensor_kind kind;
    dtype type;
    tensor_form form; /* strings are always wide */
    int rank;
    size_t count;
    union {
        void *data;
        double *f;
        int64_t *i;
        str *s;
        oxp_tensor **items;
    };
    block *owner; /* keeps `data` alive, and the bytes of strings */
    atomic_size_t references;
    int64_t dims[];
};

/* The product of `dims`. Fails on a negative size, or past MAX_RANK or MAX_ELEMENTS. */
OXP_CHECKED oxp_status shape_count(size_t *out, int rank, const int64_t *dims);
/* The product of dims[from..to) of a tensor's own, hence checked, shape. */
size_t shape_span(const oxp_tensor *t, int from, int to);
bool shape_equal(const oxp_tensor *a, const oxp_tensor *b);
/* "[1,3,224,224]", cut short if need be. Use as shape_text(rank, dims).text inside a printf. */
typedef struct short_text {
    char text[96];
} short_text;
short_text shape_text(int rank, const int64_t *dims);
#define SHAPE_OF(t) (shape_text((t)->rank, (t)->dims).text)

/* The elements are not set, except that strings are empty. `cache` may be NULL. */
OXP_CHECKED oxp_status tensor_new(oxp_tensor **out, block_cache *cache, dtype type,
                                  tensor_form form, int rank, const int64_t *dims);
/* Over memory that `owner` keeps alive; takes a reference to it. With a NULL owner the caller does
 * that. The caller has checked that `data` is long enough. */
OXP_CHECKED oxp_status tensor_view(oxp_tensor **out, block *owner, const void *data, dtype type,
                                   tensor_form form, int rank, const int64_t *dims);
/* Shares the elements. Fails when the counts differ. */
OXP_CHECKED oxp_status tensor_reshaped(oxp_tensor **out, const oxp_tensor *t, int rank,
                                       const int64_t *dims);
/* A sequence, a map or an empty optional. Takes a reference to each item. */
OXP_CHECKED oxp_status tensor_container(oxp_tensor **out, tensor_kind kind, dtype type,
                                        const oxp_tensor *const *items, size_t count);
/* Copies the bytes that the elements of a string tensor point to into the tensor. */
OXP_CHECKED oxp_status tensor_own_strings(oxp_tensor *t);

oxp_tensor *tensor_ref(const oxp_tensor *t); /* both accept NULL */
void tensor_unref(oxp_tensor *t);

/* A new reference to `t` itself when it has that form already. Containers are converted inside. */
OXP_CHECKED oxp_status tensor_to_form(oxp_tensor **out, block_cache *cache, const oxp_tensor *t,
                                      tensor_form form);
/* The same numbers in another type, wide; a float becomes an integer by saturating truncation. */
OXP_CHECKED oxp_status tensor_convert(oxp_tensor **out, const oxp_tensor *t, dtype type);
/* Axis `k` of the result is axis `perm[k]` of `t`. The result is wide. */
OXP_CHECKED oxp_status tensor_transposed(oxp_tensor **out, const oxp_tensor *t, const int *perm);

size_t tensor_bytes(const oxp_tensor *t); /* of `data`, in its present form */
/* Elements [first, first + count) as wide elements, from either form. */
void tensor_read(void *wide, const oxp_tensor *t, size_t first, size_t count);
/* The same as doubles, for any floating or integer type. Others read as NaN. */
void tensor_read_doubles(double *out, const oxp_tensor *t, size_t first, size_t count);
/* The same where they lie if they are doubles already, or else a copy in `room`. */
const double *tensor_doubles_at(double *room, const oxp_tensor *t, size_t first, size_t count);
double tensor_double_at(const oxp_tensor *t, size_t index);
int64_t tensor_int_at(const oxp_tensor *t, size_t index); /* floats truncate and saturate */
/* Truncates and saturates; NaN gives 0. */
int64_t double_to_int(double value);

/* Same kind, type, shape and values, in either form. NaN equals NaN, and -0 equals 0. */
bool tensor_equal(const oxp_tensor *a, const oxp_tensor *b);

#endif
