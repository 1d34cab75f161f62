/* Whether the model was trained with other numbers for the classes than the labels have here. */
#ifndef OXP_EVAL_NUMBERING_H
#define OXP_EVAL_NUMBERING_H

#include "eval/tasks.h"

/* Whether `hits` of `count`, under another numbering, beat `before` by more than luck would. */
bool numbering_fits_better(double hits, double before, double count);
/* For a classifier with labels: sets the summary's `renumbered`, and a note, if one fits. */
OXP_CHECKED oxp_status find_better_numbering(tally *t);

#endif
