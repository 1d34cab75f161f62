/* The figures and the verdict, from the records of a whole data set. */
#ifndef OXP_EVAL_SUMMARY_H
#define OXP_EVAL_SUMMARY_H

#include "eval/eval.h"

typedef enum eval_verdict {
    EVAL_PASS,
    EVAL_FAIL,
    EVAL_INCOMPLETE, /* the models disagree, and the labels cannot tell which is better */
    EVAL_MEASURED,   /* there was no reference */
} eval_verdict;

typedef struct interval {
    double low, high;
} interval;

typedef struct eval_summary {
    eval_task task;
    bool has_accuracy; /* there are labels, and classes to hold against them */
    size_t classes;    /* as in a record */
    size_t scored;
    size_t top1[SIDES], top5[SIDES];
    size_t lost, gained;  /* samples that only the reference, or only the candidate, got right */
    interval difference;  /* of top-1, the candidate's less the reference's, at 95% */
    VEC(size_t) flipped;  /* the samples on which the two disagree */
    VEC(size_t) left_out; /* those that could not be read, or have no label */
    double mean_error, median_error, max_abs, min_cosine;
    size_t worst; /* the sample with the largest error */
    VEC(const char *) notes;
    eval_verdict verdict;
} eval_summary;

/* `all` has a record for each sample. The result lives in the job's memory. */
OXP_CHECKED oxp_status eval_summarise(eval_summary *out, eval_job *job, const eval_part *all);
/* Why a sample was left out. */
str eval_problem(const eval_job *job, const eval_part *all, size_t index);

/* Tango's 95% score interval for (gained - lost) / count, from paired trials. */
interval paired_interval(size_t gained, size_t lost, size_t count);

#endif
