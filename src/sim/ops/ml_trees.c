/* The tree ensembles of ai.onnx.ml. Both encodings are read into one forest. */
#include "sim/support/scores.h"

/* The numbers are those of TreeEnsemble's attributes. */
enum {
    AT_MOST,
    BELOW,
    AT_LEAST,
    ABOVE,
    EQUAL,
    UNEQUAL,
    MEMBER,
    LEAF
};
enum {
    AVERAGE,
    SUM,
    MINIMUM,
    MAXIMUM
};

typedef struct vote {
    size_t target;
    double weight;
    const struct vote *next;
} vote;

typedef struct tree_node {
    int mode;
    bool missing_is_true;
    bool has_parent;
    size_t feature;
    double threshold;
    const double *members;
    size_t member_count;
    struct tree_node *children[2]; /* for false and for true */
    const vote *votes;
} tree_node;

typedef struct forest {
    predictor p;
    int aggregate;
    tree_node *nodes;
    size_t node_count;
    VEC(const tree_node *) roots;
    vote *votes;
    size_t vote_count;
    const oxp_tensor *base; /* empty, or a value for each target */
    bool *voted;
} forest;

/* A list that runs parallel to others of `count` entries. */
static oxp_status column(const oxp_tensor **out, forest *f, const char *name, dtype_class elements,
                         size_t count)
{
    OXP_TRY(table_of_class(out, f->p.call, name, elements));
    if ((*out)->count != count)
        return op_invalid("%s has %zu entries, but needs %zu", name, (*out)->count, count);
    return OXP_OK;
}

static oxp_status integers(const int64_t **out, forest *f, const char *name, size_t count)
{
    const oxp_tensor *list;
    OXP_TRY(column(&list, f, name, CLASS_INTEGER, count));
    *out = list->i;
    return OXP_OK;
}

/* What both encodings say alike of the first `count` nodes, whose modes are set. */
static oxp_status read_tests(forest *f, size_t count, const char *thresholds_name)
{
    const oxp_tensor *thresholds, *missing;
    const int64_t *features;
    OXP_TRY(column(&thresholds, f, thresholds_name, CLASS_FLOAT, count));
    OXP_TRY(integers(&features, f, "nodes_featureids", count));
    OXP_TRY(table_of_class(&missing, f->p.call, "nodes_missing_value_tracks_true", CLASS_INTEGER));
    for (size_t n = 0; n < count; n++) {
        tree_node *node = &f->nodes[n];
        node->feature = (size_t)features[n];
        node->threshold = thresholds->f[n];
        node->missing_is_true = n < missing->count && missing->i[n];
        if (node->mode != LEAF && node->feature >= f->p.features)
            return op_invalid("a node tests feature %lld, but the input has %zu",
                              (long long)features[n], f->p.features);
    }
    return OXP_OK;
}

static oxp_status read_votes(forest *f, const char *targets_name, const char *weights_name)
{
    const oxp_tensor *weights;
    const int64_t *targets;
    OXP_TRY(table_of_class(&weights, f->p.call, weights_name, CLASS_FLOAT));
    f->vote_count = weights->count;
    OXP_TRY(integers(&targets, f, targets_name, f->vote_count));
    OXP_TRY(ARENA_NEW(&f->votes, f->p.call->scratch, f->vote_count));
    for (size_t n = 0; n < f->vote_count; n++) {
        if ((uint64_t)targets[n] >= f->p.width)
            return op_invalid("%s holds %lld, but there are %zu", targets_name,
                              (long long)targets[n], f->p.width);
        f->votes[n] = (vote){(size_t)targets[n], weights->f[n]};
    }
    return OXP_OK;
}

static oxp_status read_members(forest *f, size_t count)
{
    const oxp_tensor *values;
    OXP_TRY(table_of_class(&values, f->p.call, "membership_values", CLASS_FLOAT));
    for (size_t n = 0, at = 0; n < count; n++) {
        tree_node *node = &f->nodes[n];
        if (node->mode != MEMBER)
            continue;
        if (at >= values->count)
            return op_invalid("membership_values has too few sets");
        node->members = values->f + at;
        while (at < values->count && !isnan(values->f[at++]))
            node->member_count++;
    }
    return OXP_OK;
}

static oxp_status link_by_position(forest *f, size_t count, bool side, const char *ids_name,
                                   const char *leaves_name)
{
    const int64_t *ids, *leaves;
    OXP_TRY(integers(&ids, f, ids_name, count));
    OXP_TRY(integers(&leaves, f, leaves_name, count));
    for (size_t n = 0; n < count; n++) {
        if ((uint64_t)ids[n] >= (leaves[n] ? f->vote_count : count))
            return op_invalid("%s holds %lld, which does not exist", ids_name, (long long)ids[n]);
        f->nodes[n].children[side] = &f->nodes[(leaves[n] ? count : 0) + (size_t)ids[n]];
    }
    return OXP_OK;
}

/* TreeEnsemble lists the inner nodes and the leaves apart. Here the leaves follow the others. */
static oxp_status read_by_position(forest *f)
{
    op_call *call = f->p.call;
    const oxp_tensor *modes, *roots;
    OXP_TRY(table_of_class(&modes, call, "nodes_modes", CLASS_INTEGER));
    OXP_TRY(read_votes(f, "leaf_targetids", "leaf_weights"));
    size_t inner = modes->count;
    f->node_count = inner + f->vote_count;
    OXP_TRY(ARENA_NEW(&f->nodes, call->scratch, f->node_count));
    for (size_t n = 0; n < inner; n++) {
        if ((uint64_t)modes->i[n] > MEMBER)
            return op_invalid("nodes_modes holds %lld", (long long)modes->i[n]);
        f->nodes[n].mode = (int)modes->i[n];
    }
    for (size_t n = 0; n < f->vote_count; n++)
        f->nodes[inner + n] = (tree_node){.mode = LEAF, .votes = &f->votes[n]};
    OXP_TRY(read_tests(f, inner, "nodes_splits"));
    OXP_TRY(read_members(f, inner));
    OXP_TRY(link_by_position(f, inner, false, "nodes_falsenodeids", "nodes_falseleafs"));
    OXP_TRY(link_by_position(f, inner, true, "nodes_truenodeids", "nodes_trueleafs"));

    OXP_TRY(table_of_class(&roots, call, "tree_roots", CLASS_INTEGER));
    for (size_t n = 0; n < roots->count; n++) {
        if ((uint64_t)roots->i[n] >= inner)
            return op_invalid("tree_roots holds %lld, which does not exist",
                              (long long)roots->i[n]);
        OXP_TRY(VEC_PUSH(call->scratch, &f->roots, &f->nodes[roots->i[n]]));
    }
    return OXP_OK;
}

typedef struct node_name {
    int64_t tree, id;
} node_name;

static str name_bytes(const node_name *name)
{
    return (str){(const char *)name, sizeof *name};
}

static oxp_status find_node(tree_node **out, const str_map *by_name, int64_t tree, int64_t id)
{
    *out = map_get(by_name, name_bytes(&(node_name){tree, id}));
    if (!*out)
        return op_invalid("tree %lld has no node %lld", (long long)tree, (long long)id);
    return OXP_OK;
}

static oxp_status name_nodes(str_map *by_name, forest *f, const int64_t *trees)
{
    const int64_t *ids;
    node_name *names;
    OXP_TRY(integers(&ids, f, "nodes_nodeids", f->node_count));
    OXP_TRY(ARENA_NEW(&names, f->p.call->scratch, f->node_count));
    for (size_t n = 0; n < f->node_count; n++) {
        names[n] = (node_name){trees[n], ids[n]};
        OXP_TRY(map_put(f->p.call->scratch, by_name, name_bytes(&names[n]), &f->nodes[n]));
    }
    if (by_name->count != f->node_count)
        return op_invalid("two nodes of one tree have the same id");
    return OXP_OK;
}

static oxp_status link_by_name(forest *f, const str_map *by_name, const int64_t *trees, bool side)
{
    const int64_t *ids;
    OXP_TRY(integers(&ids, f, side ? "nodes_truenodeids" : "nodes_falsenodeids", f->node_count));
    for (size_t n = 0; n < f->node_count; n++) {
        if (f->nodes[n].mode == LEAF)
            continue;
        OXP_TRY(find_node(&f->nodes[n].children[side], by_name, trees[n], ids[n]));
        f->nodes[n].children[side]->has_parent = true;
    }
    return OXP_OK;
}

/* A tree's root is its first test without a parent. Failing that it is its first node: a lone leaf,
 * or the start of a cycle that the walk will report. */
static oxp_status find_roots(forest *f, const int64_t *trees)
{
    arena *scratch = f->p.call->scratch;
    str_map rooted = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t n = 0; n < f->node_count; n++) {
            str tree = {(const char *)&trees[n], sizeof *trees};
            bool likely = !f->nodes[n].has_parent && f->nodes[n].mode != LEAF;
            if ((pass == 0 && !likely) || map_get(&rooted, tree))
                continue;
            OXP_TRY(map_put(scratch, &rooted, tree, &f->nodes[n]));
            OXP_TRY(VEC_PUSH(scratch, &f->roots, &f->nodes[n]));
        }
    }
    return OXP_OK;
}

static oxp_status attach_votes(forest *f, const str_map *by_name)
{
    bool classes = f->p.classes;
    const int64_t *trees, *ids;
    OXP_TRY(read_votes(f, classes ? "class_ids" : "target_ids",
                       classes ? "class_weights" : "target_weights"));
    OXP_TRY(integers(&trees, f, classes ? "class_treeids" : "target_treeids", f->vote_count));
    OXP_TRY(integers(&ids, f, classes ? "class_nodeids" : "target_nodeids", f->vote_count));
    for (size_t n = 0; n < f->vote_count; n++) {
        tree_node *leaf;
        OXP_TRY(find_node(&leaf, by_name, trees[n], ids[n]));
        f->votes[n].next = leaf->votes;
        leaf->votes = &f->votes[n];
    }
    return OXP_OK;
}

/* The older operators know a node by its tree and its id. */
static oxp_status read_by_name(forest *f)
{
    static const char *const mode_names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                             "BRANCH_EQ",  "BRANCH_NEQ", "LEAF",       NULL};
    op_call *call = f->p.call;
    const oxp_tensor *modes;
    OXP_TRY(table_of_class(&modes, call, "nodes_modes", CLASS_STRING));
    f->node_count = modes->count;
    OXP_TRY(ARENA_NEW(&f->nodes, call->scratch, f->node_count));
    for (size_t n = 0; n < f->node_count; n++) {
        int mode;
        OXP_TRY(choose_name(&mode, modes->s[n], "a node's mode", mode_names));
        f->nodes[n].mode = mode > UNEQUAL ? LEAF : mode;
    }
    OXP_TRY(read_tests(f, f->node_count, "nodes_values"));

    const int64_t *trees;
    str_map by_name = {0};
    OXP_TRY(integers(&trees, f, "nodes_treeids", f->node_count));
    OXP_TRY(name_nodes(&by_name, f, trees));
    OXP_TRY(link_by_name(f, &by_name, trees, false));
    OXP_TRY(link_by_name(f, &by_name, trees, true));
    OXP_TRY(find_roots(f, trees));
    return attach_votes(f, &by_name);
}

static bool passes(const tree_node *node, double value)
{
    if (isnan(value))
        return node->missing_is_true;
    switch (node->mode) {
    case AT_MOST:
        return value <= node->threshold;
    case BELOW:
        return value < node->threshold;
    case AT_LEAST:
        return value >= node->threshold;
    case ABOVE:
        return value > node->threshold;
    case EQUAL:
        return value == node->threshold;
    case UNEQUAL:
        return value != node->threshold;
    default:
        for (size_t k = 0; k < node->member_count; k++)
            if (value == node->members[k])
                return true;
        return false;
    }
}

static void cast_vote(forest *f, const vote *v)
{
    inexact *score = &f->p.scores[v->target];
    if (f->aggregate == AVERAGE || f->aggregate == SUM)
        *score = inexact_add(*score, inexact_of(v->weight));
    else if (!f->voted[v->target] || (v->weight < score->value) == (f->aggregate == MINIMUM))
        *score = inexact_of(v->weight);
    f->voted[v->target] = true;
}

static oxp_status score_row(forest *f, size_t row)
{
    predictor *p = &f->p;
    for (size_t k = 0; k < p->width; k++) {
        p->scores[k] = (inexact){0};
        f->voted[k] = false;
    }
    const double *x = p->x + row * p->features;
    for (size_t tree = 0; tree < f->roots.count; tree++) {
        const tree_node *node = f->roots.items[tree];
        for (size_t depth = 0; node->mode != LEAF; depth++) {
            if (depth == f->node_count)
                return op_invalid("tree %zu has a cycle", tree);
            node = node->children[passes(node, x[node->feature])];
        }
        for (const vote *v = node->votes; v; v = v->next)
            cast_vote(f, v);
    }
    for (size_t k = 0; k < p->width; k++) {
        if (f->aggregate == AVERAGE && f->roots.count)
            p->scores[k] = inexact_times(p->scores[k], 1 / (double)f->roots.count);
        if (k < f->base->count)
            p->scores[k] = inexact_add(p->scores[k], inexact_of(f->base->f[k]));
    }
    return op_tick(p->call);
}

/* Converters give a forest of two classes just one score, filed under the first class but meant for
 * the second. It is a probability if no weight is negative and nothing will squash it. */
typedef enum lone_score {
    NO_LONE_SCORE,
    LONE_PROBABILITY,
    LONE_MARGIN
} lone_score;

static lone_score lone_score_of(const forest *f)
{
    if (!f->p.classes || f->p.width != 2 || f->base->count > 1)
        return NO_LONE_SCORE;
    bool negative = false;
    for (size_t n = 0; n < f->vote_count; n++) {
        if (f->votes[n].target != 0)
            return NO_LONE_SCORE;
        negative = negative || f->votes[n].weight < 0;
    }
    bool probability = f->p.transform == POST_PROBIT || (f->p.transform == POST_NONE && !negative);
    return probability ? LONE_PROBABILITY : LONE_MARGIN;
}

static oxp_status predict(forest *f)
{
    predictor *p = &f->p;
    OXP_TRY(table_of_class(&f->base, p->call, "base_values", CLASS_FLOAT));
    OXP_TRY(ARENA_NEW(&f->voted, p->call->scratch, p->rows ? p->width : 0));
    lone_score lone = lone_score_of(f);
    if (!lone && f->base->count && f->base->count != p->width)
        return op_invalid("base_values has %zu entries, but needs %zu", f->base->count, p->width);
    p->call->terms = f->roots.count;
    for (size_t row = 0; row < p->rows; row++) {
        OXP_TRY(score_row(f, row));
        if (lone) {
            p->scores[1] = p->scores[0];
            p->scores[0] =
                inexact_add(inexact_of(lone == LONE_PROBABILITY), inexact_times(p->scores[1], -1));
        }
        if (p->classes)
            predictor_choose_best(p, row);
        predictor_emit(p, row);
    }
    return OXP_OK;
}

static oxp_status tree_ensemble(op_call *call)
{
    int64_t aggregate = node_int(call->node, "aggregate_function", SUM);
    if (aggregate < AVERAGE || aggregate > MAXIMUM)
        return op_invalid("aggregate_function must be from 0 to 3");
    forest f = {.aggregate = (int)aggregate};
    OXP_TRY(predictor_open(&f.p, call, false));
    OXP_TRY(predictor_outputs(&f.p, op_input(call, 0)->type, node_int(call->node, "n_targets", 1)));
    OXP_TRY(read_by_position(&f));
    return predict(&f);
}

static oxp_status tree_ensemble_regressor(op_call *call)
{
    static const char *const aggregates[] = {"AVERAGE", "SUM", "MIN", "MAX", NULL};
    forest f = {0};
    OXP_TRY(choose_name(&f.aggregate, node_string(call->node, "aggregate_function", "SUM"),
                        "aggregate_function", aggregates));
    OXP_TRY(predictor_open(&f.p, call, false));
    OXP_TRY(predictor_outputs(&f.p, DT_FLOAT32, node_int(call->node, "n_targets", 1)));
    OXP_TRY(read_by_name(&f));
    return predict(&f);
}

static oxp_status tree_ensemble_classifier(op_call *call)
{
    forest f = {.aggregate = SUM};
    OXP_TRY(predictor_open(&f.p, call, true));
    OXP_TRY(predictor_outputs(&f.p, DT_FLOAT32, (int64_t)f.p.classes->count));
    OXP_TRY(read_by_name(&f));
    return predict(&f);
}

const op_def ml_trees_ops[] = {
    {"TreeEnsemble", tree_ensemble, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {"TreeEnsembleRegressor", tree_ensemble_regressor, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {"TreeEnsembleClassifier", tree_ensemble_classifier, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {0},
};
