/* The samples that eval runs over, and their labels (docs/reference/eval.md). */
#ifndef OXP_EVAL_DATASET_H
#define OXP_EVAL_DATASET_H

#include "eval/box_labels.h"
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
    bool transcripts; /* labels are lines of text, and classes their characters */
    str alphabet;     /* the characters that the model itself lists, one a line, or nothing */
} dataset_options;

typedef struct sample {
    const char *name; /* as the list or the folder has it; NULL for a row of arrays */
    const char *path;
    const char *problem; /* why it cannot be used, or NULL */
    str label_text;
    int64_t label;             /* the position of its class among the model's scores */
    const image_labels *boxes; /* or NULL */
    const int64_t *tokens;     /* of a window of text, or NULL */
    size_t token_count;
} sample;

/* An array whose rows feed one input. */
typedef struct data_column {
    str key;
    const oxp_tensor *array;
} data_column;

typedef struct dataset {
    VEC(sample) samples;
    data_column *columns; /* one for each of the options' inputs; NULL for images */
    const size_t *rows;   /* in a part of a data set, each sample's row of the arrays; else NULL */
    bool labelled;        /* with classes */
    bool transcribed;     /* with lines of text */
    struct {
        bool present, given; /* YOLO's labels are also found by where they lie */
        coco_labels coco;
    } boxes;
    class_list classes;  /* may be empty */
    class_list alphabet; /* the same file or the model's own list, as characters */
    bool classes_sorted; /* their numbers come from the order of their names */
    int64_t label_offset;
    oxp_tensors *arrays, *label_arrays;
    str_map texts; /* by path, since a pipe can be read only once */
    arena memory;
} dataset;

/* Free it even after a failure. */
OXP_CHECKED oxp_status dataset_open(dataset *out, const dataset_options *options);
void dataset_free(dataset *data);
str dataset_class_name(const dataset *data, int64_t label); /* empty when it has none */

/* The boxes of a sample that has some, in pixels of its image, which has this size. */
OXP_CHECKED oxp_status dataset_boxes_of(image_labels *out, arena *memory, const sample *s,
                                        const int64_t size[2]);

/* For the parts of dataset_open. Each leaves labels as text. */
OXP_CHECKED oxp_status dataset_from_folder(dataset *data, const dataset_options *options);
OXP_CHECKED oxp_status dataset_from_list(dataset *data, const dataset_options *options, str text);
OXP_CHECKED oxp_status dataset_from_arrays(dataset *data, const dataset_options *options);
/* Reads `labels` as one label for each sample, in their order. */
OXP_CHECKED oxp_status dataset_label_in_order(dataset *data, data_source labels);
OXP_CHECKED oxp_status dataset_label_from_array(dataset *data, const oxp_tensor *labels);
/* Takes the classes that a list names in its header, unless there are some already. */
OXP_CHECKED oxp_status dataset_adopt_classes(dataset *data, const label_list *list);
OXP_CHECKED oxp_status dataset_has_box_labels(bool *out, dataset *data,
                                              const dataset_options *options);
/* Those of --labels, or without it those that lie where YOLO keeps them. */
OXP_CHECKED oxp_status dataset_attach_boxes(dataset *data, const dataset_options *options);
/* Reads a text file. Its data is NULL if the file holds tensors instead. */
OXP_CHECKED oxp_status dataset_text(str *out, dataset *data, const char *path);

#endif
