/* Mending a quantised model until its accuracy on a data set holds (docs/internals/fixing.md). */
#ifndef OXP_FIX_QUANTISED_SEARCH_H
#define OXP_FIX_QUANTISED_SEARCH_H

#include "eval/eval.h"
#include "fix/changes.h"
#include "fix/quantised/layers.h"
#include <onnxprobe/fix.h>

/* Ascending numbers of samples. */
typedef VEC(size_t) row_list;

/* What eval says of a model on some samples. */
typedef struct accuracy {
    bool passes;
    double loss;
    double harm;  /* by the task's measure, without the luck of the labels */
    double error; /* relative, on average */
    double score; /* with labels, the top-1 or the mAP; else NaN */
    size_t samples;
    row_list flipped;
    const char *summary;
} accuracy;

/* One model that the search tried on all of its samples. */
typedef struct curve_point {
    size_t layers, low_products, bytes;
    accuracy found;
    bool as_given, chosen;
} curve_point;

/* Start from the fields down to `spread_context`. Free it after a failure too. */
typedef struct accuracy_search {
    const eval_job *job;
    const oxp_model *model;
    engine *runtime;
    simulator *sim;
    const monitor *watcher;
    oxp_parts_fn spread; /* NULL: it evaluates in this process */
    void *spread_context;

    const oxp_model *result; /* NULL if nothing helps; `model` itself if it needs no help */
    change_log changes;
    VEC(curve_point) curve;
    size_t products;
    accuracy before, searched, held_out;
    bool saw_held_out; /* the first choice failed on it, so it took part in the search */

    row_list search_rows, held_rows, ranking_rows;
    VEC(oxp_model *) models; /* each mended a step further */
    quant_layers layers;     /* of the last of them */
    arena memory;
} accuracy_search;

OXP_CHECKED oxp_status search_accuracy(accuracy_search *s);
void search_free(accuracy_search *s);

/* For the parts of the search. */

OXP_CHECKED oxp_status accuracy_measure(accuracy *out, accuracy_search *s,
                                        const oxp_model *candidate, const row_list *rows);
/* Squares of independent errors add up, and so does this. */
double accuracy_damage(const accuracy *a);
/* With the chosen layers in float. `bytes` may be NULL. */
OXP_CHECKED oxp_status search_measure(accuracy *out, size_t *bytes, accuracy_search *s,
                                      const bool *chosen, const row_list *rows);
/* By layer: the damage that it does when it alone is quantised. */
OXP_CHECKED oxp_status rank_layers(double *damage, accuracy_search *s, double negligible_share);
/* Takes the changes that leave every layer quantised, where they help. */
OXP_CHECKED oxp_status search_mend(accuracy_search *s);
/* Makes a copy of the editor's model the one that the search goes on from. */
OXP_CHECKED oxp_status search_adopt(accuracy_search *s, const oxp_editor *e);

#endif
