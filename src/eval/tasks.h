/* What a task does with one sample's outputs, and with the records of all (docs/internals/eval.md).
 */
#ifndef OXP_EVAL_TASKS_H
#define OXP_EVAL_TASKS_H

#include "eval/score.h"
#include "eval/summary.h"

/* A relative error or a share from which nothing of the original is left to speak of. Honest int8
 * costs a network's outputs up to about 0.2. */
#define RUINED 0.5

typedef struct tally {
    eval_summary *summary;
    eval_job *job;
    const eval_part *all;
    VEC(size_t) used; /* the samples that count */

    /* What the task finds, beside the summary's `loss`, `flipped` and `headline`. */
    double disagreement;    /* the loss that it would find without labels */
    const char *fault;      /* fails the model, whatever its loss */
    const char *unseen;     /* why the samples did not put the task to the test */
    double reference_score; /* with labels: its accuracy, from 0 to 1 */
    bool labels_doubted;    /* they fit the reference no better than chance, or fit it otherwise */
} tally;

typedef struct task_rules {
    const char *name;
    /* Sets the record's `task` if the outputs have this task's shapes. */
    oxp_status (*score)(scoring *s);
    oxp_status (*add_up)(tally *t);
    const char *needs; /* of the outputs, for a message */
} task_rules;

const task_rules *task_rules_of(eval_task task);

extern const task_rules classes_rules, values_rules, detect_rules, segment_rules, ctc_rules,
    text_rules;

OXP_CHECKED PRINTF_LIKE(2, 3) oxp_status tally_note(const tally *t, const char *format, ...);
OXP_CHECKED PRINTF_LIKE(3, 4) oxp_status
    tally_text(const char **out, const tally *t, const char *format, ...);
OXP_CHECKED oxp_status tally_flipped(const tally *t, size_t index);
/* Sets the headline to "3.1% of the boxes differ; 1% may", from the loss. */
OXP_CHECKED oxp_status tally_share_headline(const tally *t, const char *of_what);
/* Sets it to "top-1 drops by 3.10 points; it may drop by 1". */
OXP_CHECKED oxp_status tally_drop_headline(const tally *t, const char *measure);
/* Fails the model if too many samples' outputs could not be read as the task's. */
OXP_CHECKED oxp_status tally_unreadable(tally *t, double samples);
/* Counts one labelled sample; then tally_accuracy turns the counts into the loss. */
void tally_hit(const tally *t, const bool right[SIDES]);
void tally_accuracy(tally *t);

/* A sample's details, word by word. Past the end they read as 0. */
typedef struct detail_reader {
    const int64_t *words;
    size_t left;
} detail_reader;

static inline detail_reader details_of(const eval_part *all, size_t index)
{
    return (detail_reader){all->details[index], (size_t)all->records[index].detail_count};
}

static inline int64_t detail_next(detail_reader *r)
{
    return r->left > 0 ? (r->left--, *r->words++) : 0;
}

#endif
