/* The rules that the operator table cannot hold and that need no shapes: choices, ranges, and how
 * a subgraph fits its node. */
#include "model/rules.h"
#include "base/words.h"

#include <inttypes.h>
#include <string.h>

typedef struct choice_rule {
    const char *op_type; /* NULL for any */
    const char *attr;
    const char *choices;
    int first_opset, last_opset; /* 0: no last */
} choice_rule;

static const choice_rule choice_rules[] = {
    {NULL, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID"},
    {NULL, "round_mode", "up down nearest"},
    {NULL, "approximate", "none tanh"},
    {"BitShift", "direction", "LEFT RIGHT"},
    {"DepthToSpace", "mode", "DCR CRD"},
    {"GRU", "direction", "forward reverse bidirectional"},
    {"GridSample", "mode", "bilinear nearest bicubic", 0, 19},
    {"GridSample", "mode", "linear nearest cubic", 20},
    {"GridSample", "padding_mode", "zeros border reflection"},
    {"LSTM", "direction", "forward reverse bidirectional"},
    {"NegativeLogLikelihoodLoss", "reduction", "none sum mean"},
    {"Pad", "mode", "constant reflect edge wrap"},
    {"RNN", "direction", "forward reverse bidirectional"},
    {"Resize", "mode", "nearest linear cubic"},
    {"Resize", "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"},
    {"Resize", "keep_aspect_ratio_policy", "stretch not_larger not_smaller"},
    {"Resize", "coordinate_transformation_mode",
     "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
     "tf_half_pixel_for_nn tf_crop_and_resize"},
    {"RoiAlign", "mode", "avg max"},
    {"RoiAlign", "coordinate_transformation_mode", "half_pixel output_half_pixel"},
    {"ScatterElements", "reduction", "none add mul max min mean"},
    {"ScatterND", "reduction", "none add mul max min mean"},
    {"SoftmaxCrossEntropyLoss", "reduction", "none sum mean"},
    {"SpaceToDepth", "mode", "DCR CRD"},
    {"TensorScatter", "mode", "linear circular"},
    {"TfIdfVectorizer", "mode", "TF IDF TFIDF"},
    {"Upsample", "mode", "nearest linear bilinear"},
};

static oxp_status check_choice(const choice_rule *rule, str value)
{
    str nearest = {0};
    const char *rest = rule->choices;
    for (str choice; words_next(&choice, &rest);) {
        if (str_equal(choice, value))
            return OXP_OK;
        if (!nearest.size || str_distance(value, choice) < str_distance(value, nearest))
            nearest = choice;
    }
    return invalid("%s cannot be \"%.*s\"; the nearest is \"%.*s\" (of: %s)", rule->attr,
                   STR_ARG(value), STR_ARG(nearest), rule->choices);
}

static oxp_status check_choices(const oxp_node *node, const oxp_attr *attr)
{
    /* Old exporters write an empty string for the default. */
    for (size_t i = 0; attr->strings[0].size && i < COUNT_OF(choice_rules); i++) {
        const choice_rule *rule = &choice_rules[i];
        if (str_is(attr->name, rule->attr) && (!rule->op_type || node_is(node, rule->op_type)) &&
            node->opset >= rule->first_opset &&
            (!rule->last_opset || node->opset <= rule->last_opset))
            return check_choice(rule, attr->strings[0]);
    }
    return OXP_OK;
}

static oxp_status check_least(const oxp_node *node, const oxp_attr *attr)
{
    static const char positive[][16] = {"kernel_shape", "strides",     "dilations",  "group",
                                        "blocksize",    "hidden_size", "num_groups", "num_outputs"};
    int64_t least = INT64_MIN;
    for (size_t i = 0; i < COUNT_OF(positive); i++)
        if (str_is(attr->name, positive[i]))
            least = 1;
    if (node_is(node, "LRN"))
        least = 1;
    if ((str_is(attr->name, "pads") && !node_is(node, "Pad")) || str_is(attr->name, "split") ||
        str_is(attr->name, "output_padding"))
        least = 0;
    for (size_t i = 0; i < attr->count; i++)
        if (attr->ints[i] < least)
            return invalid("%.*s holds %" PRId64 ", but must be at least %" PRId64,
                           STR_ARG(attr->name), attr->ints[i], least);
    return OXP_OK;
}

static oxp_status check_permutation(const oxp_attr *perm)
{
    bool seen[MAX_RANK] = {0};
    for (size_t i = 0; perm && i < perm->count; i++) {
        int64_t axis = perm->ints[i];
        if (perm->count > MAX_RANK || axis < 0 || axis >= (int64_t)perm->count || seen[axis])
            return invalid("perm must hold each of 0 to %zu once", perm->count - 1);
        seen[axis] = true;
    }
    return OXP_OK;
}

static oxp_status check_reshape_target(const oxp_tensor *shape)
{
    size_t inferred = 0;
    for (size_t i = 0; shape && i < MIN(shape->count, MAX_RANK); i++) {
        int64_t size = tensor_int_at(shape, i);
        if (size < -1)
            return invalid("the shape holds %" PRId64 "; only -1 may be negative", size);
        inferred += size == -1;
    }
    return inferred > 1 ? invalid("the shape holds -1 more than once") : OXP_OK;
}

static oxp_status check_subgraph(const oxp_node *node, const char *name, size_t inputs,
                                 size_t outputs)
{
    const oxp_attr *attr = node_typed_attr(node, name, ATTR_GRAPH);
    if (!attr)
        return OXP_OK;
    const oxp_graph *graph = attr->graphs[0];
    size_t fed = 0;
    for (size_t i = 0; i < graph->inputs.count; i++)
        fed += !graph->inputs.items[i]->initializer;
    if (fed != inputs && graph->inputs.count != inputs)
        return invalid("%s has %zu inputs, but the node gives it %zu", name, fed, inputs);
    if (graph->outputs.count != outputs)
        return invalid("%s has %zu outputs, but the node needs %zu", name, graph->outputs.count,
                       outputs);
    return OXP_OK;
}

static oxp_status check_control_flow(const oxp_node *node)
{
    size_t inputs = node->inputs.count, outputs = node->outputs.count;
    if (node_is(node, "If")) {
        OXP_TRY(check_subgraph(node, "then_branch", 0, outputs));
        return check_subgraph(node, "else_branch", 0, outputs);
    }
    if (node_is(node, "Loop"))
        return check_subgraph(node, "body", inputs, outputs + 1);
    if (node_is(node, "Scan") && node->opset >= 9)
        return check_subgraph(node, "body", inputs, outputs);
    return OXP_OK;
}

oxp_status check_attr_values(const oxp_node *node)
{
    size_t constant_forms = 0;
    for (size_t i = 0; i < node->attrs.count; i++) {
        const oxp_attr *attr = &node->attrs.items[i];
        constant_forms += !str_starts_with(attr->name, "__");
        if (attr->reference.size)
            continue;
        if (attr->type == ATTR_STRING)
            OXP_TRY(check_choices(node, attr));
        if (attr->type == ATTR_INT || attr->type == ATTR_INTS)
            OXP_TRY(check_least(node, attr));
    }
    if (node_is(node, "Constant") && constant_forms != 1)
        return invalid("it needs exactly one value attribute, but has %zu", constant_forms);
    int64_t to = node_int(node, "to", DT_FLOAT32);
    if (node_is(node, "Cast") && !dtype_from_number(to))
        return invalid("to is %" PRId64 ", which is no element type", to);
    if (node_is(node, "Reshape"))
        return check_reshape_target(value_constant(node_input(node, 1)));
    if (node_is(node, "Transpose"))
        return check_permutation(node_typed_attr(node, "perm", ATTR_INTS));
    return check_control_flow(node);
}
