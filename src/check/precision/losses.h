/* Measuring the losses of a file, layer by layer. */
#ifndef OXP_CHECK_PRECISION_LOSSES_H
#define OXP_CHECK_PRECISION_LOSSES_H

#include "check/precision/cost.h"

/* The gap of a tensor half of whose elements have become one value. */
#define FLATTENED_GAP 0.25

/* One tensor of the file. Each error is a share of the true tensor's norm. */
typedef struct layer_loss {
    oxp_value *value, *copy;
    quant_grid grid; /* or no step */
    dtype type;
    oxp_tensor *own; /* what its node makes of true inputs, in real numbers */
    double own_error, accumulated;
    double gap;     /* the same for a typical element, where large ones dominate the norm */
    double clipped; /* the share of the true elements that lie outside its range */
    double effect;  /* on the ends, when nothing else errs; NaN until it is measured */
    /* It is a fused product that loses by its rounded operands, and its own range is sound. */
    bool by_operands;
    bool rectifies; /* its range starts at 0, and that alone costs it a notable share */
    bool overflows; /* inf or NaN from finite inputs */
    bool underflows;
    bool is_victim; /* an input did not fit its type */
    bool is_guilty;
} layer_loss;

typedef struct loss_table {
    const cost_job *job;
    VEC(layer_loss *) layers; /* those that lose anything, in the graph's order */
    pointer_map by_value;
    /* Where an error counts: the float outputs, and the scores that a choice is made from. */
    value_list ends;
    double total;  /* at the worst end, when the whole file runs */
    frame outputs; /* of that run, in which each choice is the copy's */
    double work;   /* of that run */
    arena memory;
} loss_table;

/* Fill in `job`. Free it after a failure too. */
OXP_CHECKED oxp_status losses_measure_whole(loss_table *t);
OXP_CHECKED oxp_status losses_measure_layers(loss_table *t);
OXP_CHECKED oxp_status losses_measure_effect(loss_table *t, layer_loss *layer);
void losses_free(loss_table *t);

#endif
