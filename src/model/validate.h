/* What is wrong with a model, as far as can be told without running it. */
#ifndef OXP_MODEL_VALIDATE_H
#define OXP_MODEL_VALIDATE_H

#include "model/model.h"

typedef enum problem_kind {
    PROBLEM_STRUCTURE,  /* nothing can run: a dangling input, a cycle, two producers, lost data */
    PROBLEM_NODE,       /* this node breaks its operator's rules */
    PROBLEM_UNKNOWN_OP, /* a standard domain has no such operator at this opset */
    PROBLEM_REMARK,     /* odd but harmless, such as nodes out of order */
} problem_kind;

typedef struct model_problem {
    problem_kind kind;
    const oxp_node *node; /* or NULL */
    const char *detail;   /* without the file's or the node's name */
    bool unknown_attribute;
} model_problem;

typedef VEC(model_problem) problem_list;

/* Appends all problems, those of subgraphs and function bodies too. */
OXP_CHECKED oxp_status model_validate(problem_list *out, arena *memory, const oxp_model *model);
/* The first PROBLEM_STRUCTURE as an error that names the file. Engines assume that this passed. */
OXP_CHECKED oxp_status model_require_runnable(const oxp_model *model);
/* The node against the operator table: arity, attributes and the element types of `inputs`, which
 * lines up with node->inputs. OXP_E_INVALID, without the node's name. Cheap enough for every run.
 */
OXP_CHECKED oxp_status node_check_call(const oxp_node *node, const oxp_tensor *const *inputs);

/* Appends the problems that this node alone has with its operator; its wiring is not looked at. */
OXP_CHECKED oxp_status node_validate_operator(problem_list *out, arena *memory,
                                              const oxp_node *node);

/* OXP_E_INVALID for an attribute that the node's schema lacks, with the nearest that it has. */
OXP_CHECKED oxp_status attr_unknown(const oxp_node *node, str name);

#endif
