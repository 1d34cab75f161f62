/* A tensor that the narrow type cannot hold keeps the node that makes it, and all that read it. */
#include "fix/mixed/keep.h"

#include "model/traits.h"

/* In roundoffs. Normal numbers lose at most one, so a tensor that loses this is mostly subnormal.
 */
#define UNDERFLOW_LOSS 8
/* Elements. A table of frequencies is smaller, and a layer's weights are not. */
#define LARGEST_FORMULA_CONSTANT 1024

typedef struct value_facts {
    keep_reason unfit;
    bool is_guard; /* holds an epsilon that the narrow type cannot */
    bool counts;   /* comes from whole numbers and small constants alone */
} value_facts;

typedef struct range_planner {
    const keep_job *job;
    retyping how;
    kept_node *kept;
    value_facts *facts;
    node_list nodes;
    arena memory;
} range_planner;

static bool is_single(const range_planner *p, const oxp_value *value)
{
    return value && survey_type(p->job->seen, value) == DT_FLOAT32;
}

static void judge_value(const range_planner *p, const oxp_value *value, bool follows_guard)
{
    const value_survey *seen = &p->job->seen->values[value->id];
    value_facts *facts = &p->facts[value->id];
    dtype narrow = p->job->seen->narrow;
    /* A constant does not vary, and bfloat16 ends where float32 does. */
    bool varies = !value_literal(value) && narrow == DT_FLOAT16;
    bool is_epsilon = value_is_epsilon(value);
    facts->is_guard = seen->flushes && (is_epsilon || follows_guard);
    if (seen->largest * (varies ? p->job->headroom : 1) > dtype_largest(narrow))
        facts->unfit = KEEP_OVERFLOW;
    else if (facts->is_guard ||
             (!is_epsilon && seen->loss > UNDERFLOW_LOSS * dtype_roundoff(narrow)))
        facts->unfit = KEEP_UNDERFLOW;
    const oxp_tensor *constant = value_constant(value);
    facts->counts |= constant && constant->count <= LARGEST_FORMULA_CONSTANT;
}

static oxp_status judge_node(void *context, oxp_node *node)
{
    range_planner *p = context;
    bool follows_guard = false, counts = !node_has_body(node) && !node_is_random(node);
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        dtype type = survey_type(p->job->seen, input);
        if (type == DT_FLOAT32 && !input->producer)
            judge_value(p, input, false);
        if (type == DT_FLOAT32)
            follows_guard |= p->facts[input->id].is_guard;
        if (input && type != DT_INT64 && type != DT_INT32 && type != DT_BOOL)
            counts &= type == DT_FLOAT32 && p->facts[input->id].counts;
    }
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *output = node->outputs.items[i];
        if (!is_single(p, output))
            continue;
        p->facts[output->id].counts = counts && !value_constant(output);
        judge_value(p, output, follows_guard);
    }
    return VEC_PUSH(&p->memory, &p->nodes, node);
}

/* A length or a position past 2048 is not a float16, whatever the samples held. */
static bool needs_exact_counts(const range_planner *p, const oxp_node *node, size_t slot)
{
    dtype result = survey_type(p->job->seen, node_output(node, 0));
    if (result == DT_FLOAT32 && p->facts[node_output(node, 0)->id].unfit == KEEP_POSITIONS)
        return true;
    if (node_among(node, "Cast"))
        return dtype_is_integer(result) && result != DT_BOOL;
    return node_among(node, "Sin Cos Floor Ceil Round Mod Range") ||
           (node_among(node, "Resize Upsample") && slot > 0);
}

static void keep_around(const range_planner *p, const oxp_node *node, const oxp_value *value)
{
    kept_node *kept = &p->kept[node->id];
    if (value && is_single(p, value) && p->facts[value->id].unfit && p->job->may_narrow[node->id] &&
        !kept->why)
        *kept = (kept_node){p->facts[value->id].unfit, value};
}

static oxp_status plan(range_planner *p)
{
    const oxp_model *model = p->job->seen->model;
    OXP_TRY(ARENA_NEW(&p->facts, &p->memory, model->value_count));
    OXP_TRY(graph_walk(model->graph, judge_node, p));
    for (size_t n = p->nodes.count; n-- > 0;) {
        const oxp_node *node = p->nodes.items[n];
        for (size_t i = 0; i < node->inputs.count; i++) {
            const oxp_value *input = node->inputs.items[i];
            if (is_single(p, input) && p->facts[input->id].counts && !value_constant(input) &&
                needs_exact_counts(p, node, i))
                p->facts[input->id].unfit = KEEP_POSITIONS;
        }
    }
    for (size_t n = 0; n < p->nodes.count; n++) {
        const oxp_node *node = p->nodes.items[n];
        for (size_t i = 0; i < node->outputs.count; i++)
            keep_around(p, node, node->outputs.items[i]);
        for (size_t i = 0; i < node->inputs.count; i++)
            if (retype_input_follows(&p->how, node, i))
                keep_around(p, node, node->inputs.items[i]);
    }
    return OXP_OK;
}

oxp_status keep_for_range(kept_node *kept, const keep_job *job)
{
    range_planner p = {job, {job->seen, DT_FLOAT32, job->seen->narrow}, kept};
    oxp_status status = plan(&p);
    arena_free(&p.memory);
    return status;
}
