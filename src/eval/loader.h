/* Reads and prepares the next group of samples while the engines run the present one. */
#ifndef OXP_EVAL_LOADER_H
#define OXP_EVAL_LOADER_H

#include "base/pool.h"
#include "eval/eval.h"
#include "os/thread.h"

typedef struct sample_group {
    size_t first, count;
    oxp_tensor **tensors;    /* see group_tensors */
    oxp_status *problems;    /* for each sample */
    image_placement *places; /* for each sample and side; zero for arrays */
} sample_group;

/* Start from {0}. */
typedef struct loader {
    const eval_job *job;
    size_t end;
    sample_group ready, loading;
    thread_pool *pool;
    block_cache *cache;
    os_thread thread;
    bool running;
    arena memory;
} loader;

/* For samples [first, end). Stop it even after a failure. */
OXP_CHECKED oxp_status loader_start(loader *l, const eval_job *job, size_t first, size_t end);
/* Borrowed until the next call; NULL at the end. */
const sample_group *loader_next(loader *l);
void loader_stop(loader *l);

/* Adds what one sample gives to the candidate's inputs, with those that all samples share. */
OXP_CHECKED oxp_status eval_sample_inputs(oxp_tensors *given, const eval_job *job, size_t index);

/* What the group's samples give to one input of one side; NULL for those with a problem. */
oxp_tensor **group_tensors(const sample_group *group, const eval_job *job, int side, size_t input);

#endif
