/* The figures and the verdict, from the records of a whole data set. */
#ifndef OXP_EVAL_SUMMARY_H
#define OXP_EVAL_SUMMARY_H

#include "eval/eval.h"
#include "eval/interval.h"

typedef enum eval_verdict {
    EVAL_PASS,
    EVAL_FAIL,
    EVAL_INCOMPLETE, /* what was seen does not decide */
    EVAL_MEASURED,   /* there was no reference */
} eval_verdict;

/* Another way to number the labels, which fits the reference far better. */
typedef struct numbering {
    const char *order; /* NULL if there is none */
    double top1;       /* the reference's, under it */
    const char *flag;  /* that gives it, or NULL where that takes a list of classes */
    VEC(str) labels;   /* by class; empty for a class that no label stands for */
} numbering;

typedef struct detect_summary {
    head_kind head;
    box_agreement boxes;
    bool labelled;
    category_numbering categories;
    size_t labelled_boxes;
    double map[SIDES], map50[SIDES];
} detect_summary;

typedef struct class_overlap {
    int64_t class;
    int64_t pixels[SIDES], shared;
    int64_t tied; /* that only one side gives this class, where the reference is nearly tied */
} class_overlap;

typedef struct segment_summary {
    VEC(class_overlap) classes; /* those that either side shows */
    double iou;                 /* their mean */
} segment_summary;

typedef struct ctc_summary {
    int64_t blank;
    size_t characters, edits; /* of the reference's strings, and to the candidate's */
    size_t tied;              /* strings that differ only where the reference is nearly tied */
    double label_cer[SIDES];
    const char *(*strings)[SIDES]; /* by sample */
} ctc_summary;

#define MOST_PARTINGS 8
#define MOST_CURVE_POINTS 400

/* A prediction on which the two sides lie far apart. */
typedef struct text_parting {
    size_t sample, column; /* of the token that is predicted */
    size_t place;          /* among all predictions */
    double divergence;
    int64_t top[SIDES];
    str before, token, choices[SIDES]; /* spelled, if there is a tokenizer */
} text_parting;

typedef struct text_summary {
    size_t predictions, same_top;
    double perplexity[SIDES];
    double kl_median, kl_p90, kl_p99, kl_max;
    text_parting partings[MOST_PARTINGS]; /* the furthest first */
    size_t parting_count;
    double curve[MOST_CURVE_POINTS]; /* the mean divergence of each `stretch` of predictions */
    size_t stretch;
} text_summary;

typedef struct eval_summary {
    eval_task task;
    double loss;          /* what may not exceed --max-drop */
    const char *headline; /* the reason for the verdict */
    bool has_accuracy;    /* there are labels, and classes or strings to hold against them */
    size_t classes;       /* as in a record */
    size_t scored;
    size_t top1[SIDES], top5[SIDES];
    size_t lost, gained;  /* samples that only the reference, or only the candidate, got right */
    interval difference;  /* of top-1, the candidate's less the reference's, at 95% */
    VEC(size_t) flipped;  /* the samples on which the two disagree */
    VEC(size_t) left_out; /* those that could not be read, or have no label */
    double mean_error, median_error, max_error, max_abs, min_cosine;
    size_t worst; /* the sample with the most harm, and then the largest error */
    numbering renumbered;
    slice_error worst_slice; /* for values */
    detect_summary detect;
    segment_summary segment;
    ctc_summary ctc;
    text_summary text;
    VEC(const char *) notes;
    eval_verdict verdict;
} eval_summary;

/* `all` has a record for each sample. The result lives in the job's memory. */
OXP_CHECKED oxp_status eval_summarise(eval_summary *out, eval_job *job, const eval_part *all);
/* With interpolation, as NumPy does it. Sorts the values. */
double percentile(double *values, size_t count, double share);
/* Why a sample was left out. */
str eval_problem(const eval_job *job, const eval_part *all, size_t index);

static inline double overlap_iou(const class_overlap *c)
{
    return (double)c->shared / (double)(c->pixels[CANDIDATE] + c->pixels[REFERENCE] - c->shared);
}

#endif
