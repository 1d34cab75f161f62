/* What the classifiers and regressors of ai.onnx.ml share: rows of features in, and rows of
 * transformed scores and a label out. */
#ifndef OXP_SIM_SUPPORT_SCORES_H
#define OXP_SIM_SUPPORT_SCORES_H

#include "sim/support/inexact.h"
#include "sim/support/tables.h"

/* The numbers are those of TreeEnsemble's attribute. */
typedef enum post_transform {
    POST_NONE,
    POST_SOFTMAX,
    POST_LOGISTIC,
    POST_SOFTMAX_ZERO,
    POST_PROBIT,
} post_transform;

typedef struct predictor {
    op_call *call;
    post_transform transform;
    size_t rows, features;
    const double *x;
    const oxp_tensor *classes; /* their labels; NULL in a regressor */
    inexact *scores;           /* of the row at hand, for the operator to fill */
    size_t width;
    oxp_tensor *labels, *y;
    double *scale;
} predictor;

/* Reads the input, post_transform and, for a classifier, the class labels. */
OXP_CHECKED oxp_status predictor_open(predictor *out, op_call *call, bool classifier);
/* Makes the outputs, with `width` scores of this type a row. */
OXP_CHECKED oxp_status predictor_outputs(predictor *p, dtype type, int64_t width);
/* Transforms p->scores and writes them. */
void predictor_emit(predictor *p, size_t row);

void predictor_choose(predictor *p, size_t row, size_t class_index);
/* Records that rounding could have given this class as well. */
void predictor_allow(predictor *p, size_t row, size_t class_index);
/* Chooses the first class with the highest of p->scores, and allows those that tie with it. */
void predictor_choose_best(predictor *p, size_t row);
/* Whether float32 could put the number on the other side of zero. */
bool sign_is_doubtful(inexact number);

/* The position of `name` among `names`, which end with NULL; the error lists them. */
OXP_CHECKED oxp_status choose_name(int *out, str name, const char *what, const char *const *names);

#endif
