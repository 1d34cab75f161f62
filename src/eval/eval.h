/* Runs a candidate and a reference over a data set. Each sample leaves a record, and all figures
 * come from the records in their order, so it does not matter where they were made. */
#ifndef OXP_EVAL_EVAL_H
#define OXP_EVAL_EVAL_H

#include "detect/head.h"
#include "engine/engine.h"
#include "eval/dataset.h"
#include "eval/slices.h"
#include "inputs/inputs.h"
#include "io/preprocess.h"

#define TOP_CLASSES 5
#define MOST_EXHIBITS 6

enum {
    CANDIDATE,
    REFERENCE,
    SIDES
};

/* In the order of eval_task, from 1. */
#define TASK_NAMES "classes values detect segment ctc text"

typedef enum eval_task {
    TASK_UNKNOWN,
    TASK_CLASSES,
    TASK_VALUES,
    TASK_DETECT,
    TASK_SEGMENT,
    TASK_CTC,
    TASK_TEXT, /* its loss is the mean KL divergence */
    TASK_COUNT
} eval_task;

const char *task_name(eval_task task);

typedef struct eval_options {
    const oxp_model *model;
    const oxp_model *against; /* NULL: the model itself, on the simulator */
    engine_options engine;
    input_options inputs; /* what it gives is the same for every sample */
    image_options images;
    dataset_options data; /* its inputs are filled in by eval_prepare */
    const char *output;   /* the only one to compare, or NULL */
    size_t batch;         /* 0: choose */
    eval_task task;
    double max_drop, max_error; /* fractions */
    head_kind head;             /* or HEAD_NONE */
    double min_score;           /* from which a box counts as a detection */
    category_numbering categories;
    int64_t blank;               /* CTC's, or -1 */
    int64_t context;             /* the tokens in a window of text, or 0 */
    struct tokenizer *tokenizer; /* or NULL */
    bool pictures;               /* keep the worst samples, to be drawn */
} eval_options;

typedef struct eval_side {
    const oxp_model *model;
    engine_kind engine;
    value_list inputs, outputs; /* in step with those of the other side */
    image_recipe recipe;
    size_t fixed_batch; /* the samples in each run, or 0 where any number will do */
} eval_side;

typedef struct eval_job {
    eval_options options;
    dataset data;
    eval_side sides[SIDES];
    int side_count; /* 1 when the simulator runs the model and there is nothing else to compare */
    size_t class_output;
    str *output_names; /* the reference's */
    /* Samples run in groups of this size, counted from the first. Since a sample's result can
     * depend on its neighbours, parts must begin at multiples of it. */
    size_t batch;
    arena memory;
} eval_job;

/* Whether `options` hold a language model with a text, or with nothing but its tokens. */
OXP_CHECKED oxp_status eval_is_of_text(bool *out, bool *needs_tokenizer, eval_job *job);
/* Opens the data set and pairs the two models. Free the job even after a failure. */
OXP_CHECKED oxp_status eval_prepare(eval_job *job);
void eval_job_free(eval_job *job);
/* Leaves only these samples. `rows` must outlive the job. */
OXP_CHECKED oxp_status eval_job_narrow(eval_job *job, const size_t *rows, size_t count);
/* For a job that cannot measure an accuracy. */
OXP_CHECKED oxp_status eval_require_reference(const eval_job *job);

/* Other ways to number the classes of box labels, which are tried on the reference. */
enum {
    FIT_AS_READ,
    FIT_ONE_UP,
    FIT_ONE_DOWN,
    FIT_OTHER_CATEGORIES,
    FITS
};

typedef struct detect_record {
    double head, boxes, matched, extra, iou, score_change; /* as in box_agreement */
    double unreadable;                                     /* a NaN, or another shape */
    double categories;
    double fits[FITS]; /* the labelled boxes that the reference finds */
} detect_record;

typedef struct segment_record {
    double pixels, unreadable;
    double logits; /* so that the values of a class that never wins can still be judged */
} segment_record;

typedef struct ctc_record {
    double classes;
    double first_wins, last_wins; /* frames, of the two classes that can be the blank */
} ctc_record;

/* A slice of an output: the elements with one index along one axis. */
typedef struct slice_record {
    double output, axis, index;
    double difference; /* root mean square */
} slice_record;

/* What a task leaves unjudged of a sample's outputs. */
typedef struct rest_record {
    double error, output;
} rest_record;

/* Only doubles, so that records cross between processes as a matrix. */
typedef struct eval_record {
    double fingerprint; /* of the sample's name */
    double scored;      /* 0 for a sample that could not be read */
    double classes;     /* the number of scores; 1 for a bare class number; 0 for neither */
    double top[SIDES][TOP_CLASSES]; /* -1 where there is none */
    double top_score[SIDES];
    rest_record beside_classes;
    double error; /* relative, of the output that differs most; infinite with a NaN */
    double worst_output;
    double max_abs, cosine;
    slice_record worst_slice;

    /* Every sample is scored as classes and as values, and also as the one other task whose shapes
     * its outputs have. Their values vote on whether it is the model's: 1, -1, or 0 if they cannot
     * tell. Deciding afterwards keeps the parts independent. */
    double task, vote;
    double harm; /* how much is wrong by that task's measure, to find the worst samples */
    rest_record rest;
    double detail_count;
    union {
        detect_record detect;
        segment_record segment;
        ctc_record ctc;
    };
} eval_record;

typedef struct eval_part {
    size_t count;
    eval_record *records;
    str *problems;           /* for each sample that was not scored */
    const int64_t **details; /* for each sample, what its task needs beyond the record */
    slice_table slices;
    struct exhibit *exhibits[MOST_EXHIBITS + 1]; /* the worst sample first; the last is spare */
    size_t exhibit_count;
    str engines[SIDES];
    double seconds, inference_seconds;
} eval_part;

OXP_CHECKED oxp_status eval_run(eval_part *out, eval_job *job, size_t first, size_t count);
double sample_fingerprint(const sample *s);
/* Fails when a label is none of the model's classes. */
OXP_CHECKED oxp_status eval_check_labels(const eval_job *job, size_t classes);

#endif
