/* Drivers for operators that work element by element: threaded, in place where that is possible
 * (so the operator needs OP_IN_PLACE), and rounding each piece while it is in the cache. */
#ifndef OXP_SIM_SUPPORT_ELEMENTWISE_H
#define OXP_SIM_SUPPORT_ELEMENTWISE_H

#include "base/vectorised.h"
#include "sim/support/on_device.h"
#include <float.h>
#include <math.h>

enum {
    OPEN_AT_NAN = 1,      /* any result is allowed where the argument is NaN */
    OPEN_AT_INFINITY = 2, /* or where an infinite argument gives NaN */
    NEEDS_NO_ROUNDING = 4,
};

/* A floating function of one argument, with its parameters. */
typedef struct unary unary;
struct unary {
    /* At most STRETCH_LIMIT elements; `y` may be `x`. */
    void (*apply)(double *y, const double *x, size_t count, const unary *f);
    /* NULL when the scale is the result's own size. */
    void (*scale)(double *out, const double *x, const double *y, size_t count, const unary *f);
    unsigned flags;
    double alpha, beta;
    double (*scalar)(double); /* for apply_scalar */
    const char *formula;      /* its name on the device, if that is not the operator's */
};

void apply_scalar(double *y, const double *x, size_t count, const unary *f);

/* Defines an `apply` from an expression in `x`, `alpha` and `beta`. */
#define UNARY_LOOP(name, expression)                                                        \
    VECTORISED static void name(double *ys, const double *xs, size_t count, const unary *f) \
    {                                                                                       \
        const double alpha = f->alpha, beta = f->beta;                                      \
        (void)alpha, (void)beta;                                                            \
        for (size_t i = 0; i < count; i++) {                                                \
            double x = xs[i];                                                               \
            ys[i] = (expression);                                                           \
        }                                                                                   \
    }

/* Defines a `scale` from an expression in those and `y`, which holds where `x` is finite. */
#define SCALE_LOOP(name, expression)                                                           \
    VECTORISED static void name(double *out, const double *xs, const double *ys, size_t count, \
                                const unary *f)                                                \
    {                                                                                          \
        const double alpha = f->alpha, beta = f->beta;                                         \
        (void)alpha, (void)beta;                                                               \
        for (size_t i = 0; i < count; i++) {                                                   \
            double x = xs[i], y = ys[i];                                                       \
            out[i] = fabs(x) <= DBL_MAX ? (expression) : fabs(y);                              \
        }                                                                                      \
    }

/* Both make output 0 from input 0. */
OXP_CHECKED oxp_status map_unary(op_call *call, const unary *f);
OXP_CHECKED oxp_status map_integers(op_call *call, int64_t (*f)(int64_t x, dtype type));

/* Contiguous wide operands, broadcast already. `y` may be `a` or `b`. */
typedef struct pairs {
    void *y;
    const void *a, *b;
    size_t count;  /* at most STRETCH_LIMIT */
    double *scale; /* to be set, unless it is NULL */
    size_t at;     /* where `y` lies in the output */
    dtype type;    /* of `a` */
    op_call *call;
    const void *context;
} pairs;

typedef void (*pair_function)(const pairs *p);

/* Defines a pair_function from an expression in `a` and `b`. */
#define PAIR_LOOP(name, result, operand, expression)           \
    VECTORISED static void name(const pairs *p)                \
    {                                                          \
        typedef result result_type;                            \
        typedef operand operand_type;                          \
        result_type *ys = p->y;                                \
        const operand_type *as = p->a, *bs = p->b;             \
        for (size_t i = 0, count = p->count; i < count; i++) { \
            operand_type a = as[i], b = bs[i];                 \
            ys[i] = (expression);                              \
        }                                                      \
    }

typedef struct binary {
    pair_function floats, integers; /* by the type of the first operand; NULL if ruled out */
    bool scaled;                    /* `floats` sets the scale */
    bool gives_bool;
    bool mixed_types; /* the operands' types may differ */
    const void *context;
} binary;

/* Makes output 0. Before opset 7 the attributes `broadcast` and `axis` place `b`. */
OXP_CHECKED oxp_status map_binary(op_call *call, const oxp_tensor *a, const oxp_tensor *b,
                                  const binary *f);
/* y = f(y, operand), for a wide `y` of the shape of `like`. Nothing is rounded. */
OXP_CHECKED oxp_status fold_into(void *y, op_call *call, const oxp_tensor *like,
                                 const oxp_tensor *operand, pair_function f, formula on_device);
/* `t` with sizes of 1 appended until it has `rank`. It ends with the call. */
OXP_CHECKED oxp_status with_trailing_ones(const oxp_tensor **out, op_call *call,
                                          const oxp_tensor *t, int rank);

#endif
