/* The samples that eval runs over, and their labels (docs/eval.md). */
#ifndef OXP_EVAL_DATASET_H
#define OXP_EVAL_DATASET_H

#include "eval/lists.h"
#include "model/model.h"
#include "tensor/set.h"

/* A file, or tensors in memory. */
typedef struct data_source {
    const char *path;
    const oxp_tensors *tensors;
} data_source;

static inline bool source_is_given(data_source source)
{
    return source.path || source.tensors;
}

typedef struct dataset_options {
    data_source data, labels;
    const char *classes; /* a file, or NULL */
    int64_t label_offset;
    value_list inputs; /* those that the samples are to feed */
    const monitor *watcher;
} dataset_options;

typedef struct sample {
    const char *name; /* as the list or the folder has it; NULL for a row of arrays */
    const char *path;
    const char *problem; /* why it cannot be used, or NULL */
    str label_text;
    int64_t label; /* the position of its class among the model's scores */
} sample;

/* An array whose rows feed one input. */
typedef struct data_column {
    str key;
    const oxp_tensor *array;
} data_column;

typedef struct dataset {
    VEC(sample) samples;
    data_column *columns; /* one for each of the options' inputs; NULL for images */
    bool labelled;
    class_list classes;  /* may be empty */
    bool classes_sorted; /* their numbers come from the order of their names */
    int64_t label_offset;
    oxp_tensors *arrays, *label_arrays;
    arena memory;
} dataset;

/* Free it even after a failure. */
OXP_CHECKED oxp_status dataset_open(dataset *out, const dataset_options *options);
void dataset_free(dataset *data);
str dataset_class_name(const dataset *data, int64_t label); /* empty when it has none */

/* For the parts of dataset_open. Each leaves labels as text. */
OXP_CHECKED oxp_status dataset_from_folder(dataset *data, const dataset_options *options);
OXP_CHECKED oxp_status dataset_from_list(dataset *data, const dataset_options *options, str text);
OXP_CHECKED oxp_status dataset_from_arrays(dataset *data, const dataset_options *options);
/* Reads `labels` as one label for each sample, in their order. */
OXP_CHECKED oxp_status dataset_label_in_order(dataset *data, data_source labels);
OXP_CHECKED oxp_status dataset_label_from_array(dataset *data, const oxp_tensor *labels);
/* Reads a text file. Its data is NULL if the file holds tensors instead. */
OXP_CHECKED oxp_status dataset_text(str *out, dataset *data, const char *path);

#endif
