/* Lining a model up with another side's tensors, region by region (docs/internals/method.md).
 *
 * The sweep simulates node after node. A result that the other side has too, to within rounding, is
 * paired and replaced by that side's own, so that each region starts from the same inputs. Where
 * results stop pairing, it looks for the first tensor whose replacement makes them pair again. */
#ifndef OXP_CHECK_PAIRING_SWEEP_H
#define OXP_CHECK_PAIRING_SWEEP_H

#include "check/checker.h"
#include "check/limits/grid.h"
#include "check/pairing/catalog.h"

typedef struct sweep_pair {
    oxp_value *value;
    catalog_entry *entry;

    layer_finding *layer; /* or NULL */
    oxp_tensor *adopted;  /* borrowed: the entry as the sweep went on with it */
    bool exact, differs;
    const char *choice; /* why they may differ, if no tie in the data is the reason; or NULL */
    finding *culprit;   /* when they differ, unless the fault was named inside a body */
    bool is_twin;
    bool is_firm;  /* it is accounted for, so that later regions may start from it */
    bool differed; /* on a probe of a region that holds it */
} sweep_pair;

typedef struct region_verdict region_verdict;
/* Two regions that agreed on the sample, and not on a probe at their own boundary. */
typedef struct suspect {
    oxp_value *value, *theirs; /* their results */
    window nodes;              /* ours */
    value_list ports;
    frame probe;     /* those ports, in the probe that showed it */
    bool only_masks; /* it took other masks or conditions than the sample's */
    bool unreached;  /* no probe showed it, but one of its branches was never taken */
    bool is_open;    /* nothing after it takes the difference back, and no input has shown it */
} suspect;

/* What the comparison of two models carries from sample to sample. */
typedef struct comparison_record {
    bool sizes_vary;          /* some input has a free dimension */
    bool differ;              /* in more than their spelling */
    bool accounted;           /* the regions that differ have been probed */
    pointer_map same_weights; /* ours, to theirs */
    VEC(suspect *) suspects;
    arena memory;
} comparison_record;

struct sweep;

/* How to treat the other side. Each source fills it in once. */
typedef struct pairing_policy {
    checker *c;
    tensor_catalog *catalog;
    arithmetic model;
    const char *link;
    blame blame;
    bool catalog_is_tested; /* and the file is taken to be right */
    /* The catalog has every step once, in order and in its true shape. A second result that is
     * merely near one of them is then not its counterpart, and a step that none has is missing. */
    bool lists_steps;
    /* When the other side is a model: its referee, and all its tensors. */
    const referee *other;
    const frame *other_values;
    comparison_record *known;
    const pointer_map *input_entries; /* by our input */
    const pointer_map *domains;       /* an input_domain for each of its inputs */
    /* Either model may be an unrounded copy; else these are 0. */
    double inexact_gap; /* what the weights that have no original may cost */
    /* Sees a node before its twin is looked for; `theirs` is the counterpart of its first input. */
    oxp_status (*prepare)(void *context, const oxp_node *node, const oxp_value *theirs);
    /* Whether one of two constants is a rounding of the other. */
    oxp_status (*rounds_to)(bool *out, void *context, const oxp_value *ours,
                            const oxp_value *theirs);
    /* Whether such weights in `e` explain how `other` differs from `value`. `ours` is our node
     * there. */
    oxp_status (*allow_inexact)(bool *out, void *context, const envelope *e, oxp_value *value,
                                const oxp_tensor *other, const oxp_node *ours, bool probing);
    /* Sees the sweep itself once it is done; or NULL. */
    oxp_status (*review)(void *context, struct sweep *s);
    /* Makes a tied entry's tensor comparable with the simulated one; or NULL. */
    oxp_status (*adapt)(void *context, catalog_entry *entry, const oxp_tensor *own);
    /* Sees the pairs, in order, once the sweep is done; or NULL. */
    oxp_status (*conclude)(void *context, sweep_pair *const *pairs, size_t count);
    void *context;
    /* For a recording or a framework, whose arithmetic is known region by region; else all 0. */
    double roundoff; /* about what a node there may lose, if more than in float32 */
    /* Sets the model of a region's envelope, before `theirs` is judged by it. */
    oxp_status (*choose_arithmetic)(void *profile, envelope *e, const oxp_value *value,
                                    const oxp_tensor *theirs);
    /* May find that a region which has failed agrees after all. It is asked once more, and may
     * then guess, when the entry is `certain` to be the value's counterpart. */
    oxp_status (*look_again)(void *profile, region_verdict *verdict, oxp_value *value,
                             bool certain);
    void *profile;
} pairing_policy;

OXP_CHECKED oxp_status sweep_model(size_t *faults, const pairing_policy *policy);

/* Fills in each pair's accumulated error, from a simulation in which nothing is replaced. */
OXP_CHECKED oxp_status sweep_accumulate(checker *c, sweep_pair *const *pairs, size_t count);

/* The rest is shared by the sweep's own files. */

typedef struct sweep {
    const pairing_policy *policy;
    checker *c;
    const oxp_graph *graph;
    frame paired;  /* the other side's tensors, in this model's shapes and types */
    frame current; /* over that, the unpaired results */
    pointer_map pair_of;
    pointer_map twin_of;    /* sizes and masks, which have no entries */
    pointer_map readers_of; /* see twins.c */
    VEC(sweep_pair *) pairs;
    size_t *depth; /* by node order: unpaired steps since the last pair */
    size_t *place; /* by node order: see sweep_place */
    bool *pending; /* by node order: to be run, or run again */
    bool *idle;    /* by node order: its result was its input */
    bool *tried;   /* by node order: as the place of a fault */
    size_t next;
    size_t faults;
    size_t settling; /* how deep the blame has been passed back */
    dtype coarse;    /* a 16-bit type that either side has, or DT_UNKNOWN */
    bool has_loose_entries;
    arena memory;
} sweep;

sweep_pair *sweep_pair_of(const sweep *s, const oxp_value *value);
/* The latest place in the catalog among the pairs that `value` is computed from. */
size_t sweep_place(const sweep *s, const oxp_value *value);
/* The unpaired nodes behind a value, its producer included. */
OXP_CHECKED oxp_status sweep_region(window *out, const sweep *s, arena *memory, oxp_value *value);
/* The gap below which two tensors are taken for the same one while searching. */
double sweep_same_gap(const sweep *s);
/* Up to this gap a judgement is worth its cost. */
double sweep_widest_gap(const sweep *s);
/* The entry's tensor as a stand-in for `own`: in its type, and its shape if the count allows. */
OXP_CHECKED oxp_status sweep_adopt(oxp_tensor **out, const sweep *s, const oxp_value *value,
                                   const catalog_entry *entry, bool reshape);
/* Pairs the two, and has what depends on the value run again. */
OXP_CHECKED oxp_status sweep_join(sweep_pair **out, sweep *s, oxp_value *value,
                                  catalog_entry *entry, bool reshape);
/* The same for the result of a twin, which is not judged. */
OXP_CHECKED oxp_status sweep_join_twin(sweep *s, oxp_value *value, catalog_entry *entry);
/* Gives an unpaired value its tensor, and has what depends on it run again. */
OXP_CHECKED oxp_status sweep_store(sweep *s, const oxp_value *value, const oxp_tensor *tensor);
/* Undoes a pair whose entry has another. The value keeps the tensor that it was given. */
OXP_CHECKED oxp_status sweep_part(sweep *s, sweep_pair *pair);
/* Sweeps a body, on the values of one trip. Tells how many faults it found. */
OXP_CHECKED oxp_status sweep_body(size_t *faults, oxp_tensor **outputs,
                                  const pairing_policy *policy, const oxp_graph *graph,
                                  const frame *scope);

/* compare.c: a region of the model against an entry. */
struct region_verdict {
    envelope envelope;
    judgement judgement;
    oxp_tensor *theirs; /* the entry, as it was judged */
    bool agrees, exact, proves_nothing;
};

/* The caller frees the verdict, after a failure too. */
OXP_CHECKED oxp_status region_compare(region_verdict *out, const sweep *s, oxp_value *value,
                                      const catalog_entry *entry);
void region_verdict_free(region_verdict *verdict);
/* The other model's unpaired nodes behind an entry. */
OXP_CHECKED oxp_status region_of_entry(window *out, const sweep *s, arena *memory,
                                       const catalog_entry *entry);

/* resync.c: looks among the unpaired values behind `stalled` for the first that is wrong, reports
 * it, and goes on from the other side's value. Unless `certain`, the stall may be no fault. */
OXP_CHECKED oxp_status sweep_resync(bool *resynced, sweep *s, oxp_value *stalled, bool certain);

/* weak_evidence.c: `value` agrees with `entry`. If so plain a tensor could hide a fault of the
 * nodes before it, looks for one there. */
OXP_CHECKED oxp_status sweep_doubt_weak_evidence(bool *resynced, sweep *s, oxp_value *value,
                                                 const catalog_entry *entry);

/* wrong_reshape.c: looks for a wrong Reshape behind a node that fails or gives the wrong shape. */
OXP_CHECKED oxp_status sweep_find_wrong_reshape(bool *found, sweep *s, const oxp_node *node);

/* missing_step.c: the framework's step on which a region that differs from `entry` would be right,
 * in place of the earlier one that it reads; or NULL. */
OXP_CHECKED oxp_status sweep_find_missing_step(const catalog_entry **out, const sweep *s,
                                               region_verdict *verdict, oxp_value *value,
                                               const catalog_entry *entry);

/* attribute_fault.c: `value` should equal `entry`. If it does not, names the fewest nodes for it.
 * Pairs them either way. */
OXP_CHECKED oxp_status sweep_pair_or_blame(sweep *s, oxp_value *value, catalog_entry *entry);
/* Reports a view whose elements are right and whose shape is not, and goes on from `theirs`. */
OXP_CHECKED oxp_status sweep_accuse_view(sweep *s, sweep_pair *pair, catalog_entry *theirs);
/* derived_fault.c: if a mask or positions that are computed from sizes are not the other model's
 * `theirs`, names the node where that starts, and goes on from theirs. */
OXP_CHECKED oxp_status sweep_blame_sizes(bool *blamed, sweep *s, oxp_value *value,
                                         const oxp_value *theirs);
/* Pairs two that agree, and credits the region's nodes. */
OXP_CHECKED oxp_status sweep_accept(sweep *s, oxp_value *value, catalog_entry *entry,
                                    const region_verdict *verdict);

#endif
