/* Two predictions of one token, as rows of logits. */
#ifndef OXP_ENGINE_LOGITS_H
#define OXP_ENGINE_LOGITS_H

#include <stddef.h>

/* Of ours against theirs. Any NaN or +inf makes the distances infinite. */
typedef struct logit_distance {
    double relative; /* the norm of the difference over their norm, which rounding goes with */
    double centred;  /* the same without the means, which softmax ignores */
    double max_abs, cosine;
    double size; /* of their typical logit */
} logit_distance;

logit_distance logits_distance(const double *ours, const double *theirs, size_t count);
/* The first of the largest; 0 with a NaN. */
size_t logits_top(const double *logits, size_t count);
/* The logarithm of softmax's sum. `probabilities` gets the softmax. */
double logits_normalise(double *probabilities, const double *logits, size_t count);
/* KL(theirs || ours) in nats, from what logits_normalise gave. */
double logits_divergence(const double *ours, double our_sum, const double *theirs, double their_sum,
                         const double *their_probabilities, size_t count);

#endif
