/* Runs a candidate and a reference over a data set. Each sample leaves a record, and all figures
 * come from the records in their order, so it does not matter where they were made. */
#ifndef OXP_EVAL_EVAL_H
#define OXP_EVAL_EVAL_H

#include "engine/engine.h"
#include "eval/dataset.h"
#include "inputs/inputs.h"
#include "io/preprocess.h"

#define TOP_CLASSES 5

enum {
    CANDIDATE,
    REFERENCE,
    SIDES
};

typedef enum eval_task {
    TASK_UNKNOWN,
    TASK_CLASSES,
    TASK_VALUES,
} eval_task;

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
    /* Samples run in groups of this size, counted from the first. Since a sample's result can
     * depend on its neighbours, parts must begin at multiples of it. */
    size_t batch;
    arena memory;
} eval_job;

/* Opens the data set and pairs the two models. Free the job even after a failure. */
OXP_CHECKED oxp_status eval_prepare(eval_job *job);
void eval_job_free(eval_job *job);
/* For a job that cannot measure an accuracy. */
OXP_CHECKED oxp_status eval_require_reference(const eval_job *job);

/* Only doubles, so that records cross between processes as a matrix. */
typedef struct eval_record {
    double fingerprint; /* of the sample's name */
    double scored;      /* 0 for a sample that could not be read */
    double classes;     /* the number of scores; 1 for a bare class number; 0 for neither */
    double top[SIDES][TOP_CLASSES]; /* -1 where there is none */
    double top_score[SIDES];
    double error; /* relative, of the output that differs most; infinite with a NaN */
    double worst_output;
    double max_abs, cosine;
} eval_record;

typedef struct eval_part {
    size_t count;
    eval_record *records;
    str *problems; /* for each sample that was not scored */
    str engines[SIDES];
    double seconds, inference_seconds;
} eval_part;

OXP_CHECKED oxp_status eval_run(eval_part *out, eval_job *job, size_t first, size_t count);
double sample_fingerprint(const sample *s);
/* `outputs[side]` holds one sample's share of each output. */
void eval_score(eval_record *record, const eval_job *job, oxp_tensor **const outputs[SIDES]);
/* Fails when a label is none of the model's classes. */
OXP_CHECKED oxp_status eval_check_labels(const eval_job *job, size_t classes);

#endif
