/* Holding each element of a tensor to its own limit (docs/internals/method.md). */
#ifndef OXP_CHECK_LIMITS_ELEMENT_H
#define OXP_CHECK_LIMITS_ELEMENT_H

#include "engine/arithmetic.h"
#include "sim/sim.h"

/* The elements that a sensitivity is taken from. */
#define SENSITIVITY_PLACES 256

/* What a tensor should be. All pointers are borrowed. */
typedef struct expectation {
    const oxp_tensor *value;
    arithmetic model;
    const node_result *origin; /* the call that made it, with bounds; or NULL */
    size_t slot;
    const oxp_node *node; /* of that call; or NULL */
    const double *spread; /* what rounding before that call can add, for each number; or NULL */
    const oxp_tensor *alternative; /* a second right value, or NULL */
    /* Why a number that is past its limit is right all the same, or NULL; asked in order. */
    const char *(*excuse)(void *context, size_t at, double got, double wanted, double limit);
    void *excuse_context;
} expectation;

typedef enum element_mark {
    MARK_RIGHT,
    MARK_EXCUSED,
    MARK_WRONG,
} element_mark;

/* Decisions that the candidate took otherwise, within rounding. */
typedef struct flip_count {
    const oxp_node *node; /* NULL when no decision is open */
    size_t flipped, decisions;
    size_t in_float32;  /* those flips at a threshold in float32 that are no exact ties */
    size_t unconfirmed; /* elements that no run gave, near others that flips gave */
} flip_count;

typedef struct judgement {
    bool misshapen; /* another kind or shape: no element was compared */
    size_t count, wrong, excused;
    size_t clipped; /* by the ends of an 8-bit grid; they are marked as excused */
    const char *excuse;
    /* The element that is furthest past its limit, or nearest to it. */
    size_t worst;
    double worst_error, worst_limit;
    double ratio;
    unsigned char *marks; /* an element_mark for each number; NULL when all are right */
    double sensitivity;   /* see expectation_sensitivity */
    flip_count flips;
} judgement;

OXP_CHECKED oxp_status judge(judgement *out, thread_pool *pool, const oxp_tensor *candidate,
                             const expectation *expected);
void judgement_free(judgement *j);
bool judgement_passes(const judgement *j);
/* Frees one of the two: `other` replaces a judgement that has failed, if it passes. */
void judgement_take_if_it_passes(judgement *failed, judgement *other);

/* The limits of numbers [first, first + count), whose expected values are `values`. */
void expectation_limits(double *out, const expectation *expected, const double *values,
                        size_t first, size_t count);

/* The smallest factor, less 1, that would take the larger elements past their limits. */
double expectation_sensitivity(const expectation *expected);

/* The step of the 8-bit grid that `candidate` lies on, or else a likely one. */
double grid_step_of(const oxp_tensor *candidate, const oxp_tensor *right);

size_t count_numbers(const oxp_tensor *t);
/* The tensor itself, or one float64 vector of all the numbers in a container or a complex tensor.
 */
OXP_CHECKED oxp_status numbers_of(oxp_tensor **out, const oxp_tensor *t);
/* Same kinds and shapes throughout, and strings where the other has strings. */
bool same_structure(const oxp_tensor *a, const oxp_tensor *b);
/* A floating type of fewer than 32 bits. */
bool dtype_is_coarse(dtype type);
/* The roundoff of the sums behind a result of this type. */
double accumulation_roundoff(dtype type);

#endif
