/* Which operators a runtime gets wrong (docs/reference/engines.md). */
#ifndef OXP_CONFORM_CONFORM_H
#define OXP_CONFORM_CONFORM_H

#include "conform/trial.h"

typedef struct conform_options {
    engine *runtime;
    const arithmetic *declared; /* or NULL */
    word_list op_types;         /* empty: all that have a recipe */
    uint64_t seed;
    size_t cases;           /* of each operator; 0: by how many options it has */
    int opset;              /* the newest to use; 0: as new as runtimes commonly take */
    const char *reproducer; /* a folder, or NULL */
    const monitor *watcher;
} conform_options;

/* A choice that a failure needs, and the other options of its menu that fail in the same way. */
typedef struct case_need {
    const char *name;
    word_list options, shown;
} case_need;

/* A failure, shrunk. */
typedef struct conform_finding {
    trial_result result;
    VEC(case_need) needs; /* without any one of these it is gone */
    const char *ignored;  /* the attribute among them that changes nothing in its result, or NULL */
    const char *node;     /* see draft_describe */
    const char *reproducer; /* or NULL */
} conform_finding;

typedef struct operator_findings {
    const char *op_type;
    size_t outcomes[CASE_VOID]; /* of the drawn cases, without those that shrinking tried */
    VEC(conform_finding) findings;
} operator_findings;

typedef struct conform_findings {
    VEC(operator_findings) operators; /* by name */
    VEC(const char *) untried;        /* standard operators that have no recipe */
    size_t runs;
    arithmetic arithmetic;
    const char *unwritten; /* why a reproducer was not written, or NULL */
    arena memory;
} conform_findings;

/* The caller frees out->memory, after a failure too. */
OXP_CHECKED oxp_status conform_runtime(conform_findings *out, const conform_options *options);

/* search.c: the cases of one operator. */
OXP_CHECKED oxp_status conform_operator(operator_findings *out, conform_findings *all,
                                        const trial_bench *bench, const case_source *source,
                                        const conform_options *options);

#endif
