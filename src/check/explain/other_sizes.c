#include "check/explain/other_sizes.h"

#include "check/limits/similarity.h"

/* The same tensor after a rounding to bfloat16 is nearer than this, and unrelated ones near 0.6. */
#define SAME_TENSOR 0.01

/* A tensor on the region's border, and the reference's value that holds the same. */
typedef struct border {
    oxp_value *ours;
    const oxp_tensor *tensor;
    bool is_target;
    oxp_value *theirs;
    double gap;
} border;

typedef struct resizing {
    checker *c;
    const oxp_model *reference;
    const window *models;
    window behind; /* of the reference: its region, and all before that */
    VEC(border) borders;
    resized_goal *filling;
    arena memory;
} resizing;

bool sizes_are_free(const checker *c)
{
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const value_type *type = &inputs->items[i]->type;
        for (int axis = 0; !inputs->items[i]->initializer && axis < type->rank; axis++)
            if (type->dims[axis].size < 0)
                return true;
    }
    return false;
}

/* Of equal tensors, as around a clamp that this input does not reach, the last one counts. */
static oxp_status match_borders(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    resizing *r = context;
    for (size_t i = 0; i < r->borders.count; i++) {
        border *b = &r->borders.items[i];
        double gap = same_structure(b->tensor, tensor) ? tensor_gap(b->tensor, tensor) : 1;
        if (gap <= b->gap && (b->is_target || !window_produces(r->models, value))) {
            b->gap = gap;
            b->theirs = (oxp_value *)value;
        }
    }
    return OXP_OK;
}

static oxp_status put_as(frame *to, const oxp_value *value, const oxp_tensor *tensor, dtype type)
{
    if (tensor->type == type || !tensor_holds_numbers(tensor) || !type)
        return frame_put(to, value, tensor);
    oxp_tensor *converted;
    OXP_TRY(tensor_convert(&converted, tensor, type));
    oxp_status status = frame_put(to, value, converted);
    tensor_unref(converted);
    return status;
}

static oxp_status fill_borders(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    resizing *r = context;
    for (size_t i = 0; i < r->borders.count; i++) {
        const border *b = &r->borders.items[i];
        if (b->theirs == value)
            OXP_TRY(put_as(b->is_target ? &r->filling->wanted : &r->filling->inputs, b->ours,
                           tensor, b->tensor->type));
    }
    return OXP_OK;
}

/* Hands the reference's inputs, and all that it makes of them, to `take`. */
static oxp_status run_reference(resizing *r, const frame *inputs,
                                oxp_status (*take)(void *, const oxp_value *, const oxp_tensor *))
{
    value_list wanted = {0};
    const value_list *given = &r->reference->graph->inputs;
    for (size_t i = 0; i < given->count; i++)
        if (frame_own(inputs, given->items[i]))
            OXP_TRY(take(r, given->items[i], frame_own(inputs, given->items[i])));
    OXP_TRY(window_products(&wanted, &r->memory, &r->behind));
    return sim_run_window(r->c->referee.sim, &r->behind, inputs, wanted.items, wanted.count,
                          (tensor_sink){take, r}, NULL);
}

/* The tensor that the sample holds for an input of the reference: by name, else by position. */
static const oxp_tensor *present_input(const resizing *r, size_t position)
{
    const oxp_model *model = r->c->model;
    const oxp_value *ours = graph_find_value(model->graph, inputs_at(r->reference, position)->name);
    return frame_own(&r->c->sample.inputs,
                     ours && ours->is_input ? ours : inputs_at(model, position));
}

static oxp_status present_inputs(frame *out, const resizing *r)
{
    const oxp_value *input;
    for (size_t i = 0; (input = inputs_at(r->reference, i)); i++)
        if (present_input(r, i))
            OXP_TRY(put_as(out, input, present_input(r, i), input->type.dtype));
    return OXP_OK;
}

static oxp_status find_borders(bool *all, resizing *r, const cure_goal *goal,
                               const value_list *targets)
{
    value_list ours = {0}, made = {0};
    OXP_TRY(window_inputs(&ours, &r->memory, &goal->region->window));
    for (size_t i = 0; i < ours.count + targets->count; i++) {
        bool is_target = i >= ours.count;
        oxp_value *value = is_target ? targets->items[i - ours.count] : ours.items[i];
        const oxp_tensor *tensor = frame_get(is_target ? goal->wanted : goal->region->scope, value);
        if (tensor && !value_constant(value))
            OXP_TRY(VEC_PUSH(&r->memory, &r->borders,
                             (border){value, tensor, is_target, NULL, SAME_TENSOR}));
    }
    OXP_TRY(window_products(&made, &r->memory, goal->models));
    OXP_TRY(window_behind(&r->behind, &r->memory, r->reference->graph, made.items, made.count, NULL,
                          NULL));
    frame inputs = {0};
    oxp_status status = present_inputs(&inputs, r);
    if (!status)
        status = run_reference(r, &inputs, match_borders);
    frame_clear(&inputs);
    *all = !status;
    for (size_t i = 0; i < r->borders.count; i++)
        *all &= r->borders.items[i].theirs != NULL;
    return status;
}

static oxp_status unless_refused(oxp_status status)
{
    if (!simulator_declined(status) && !error_is(status, OXP_E_ARGUMENT))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

/* Generated sizes are round, and rules for padding and rounding differ most at odd ones. */
static oxp_status grow_by_one(input_options *how, resizing *r)
{
    const oxp_value *input;
    for (size_t i = 0; (input = inputs_at(r->reference, i)); i++) {
        const oxp_tensor *present = present_input(r, i);
        if (!present || present->kind != KIND_TENSOR || present->rank != input->type.rank)
            continue;
        input_shape shape = {input->name, present->rank};
        for (int axis = 0; axis < present->rank; axis++)
            shape.dims[axis] = present->dims[axis] + (input->type.dims[axis].size < 0);
        OXP_TRY(VEC_PUSH(&r->memory, &how->shapes, shape));
    }
    return OXP_OK;
}

static oxp_status add_size(other_sizes *out, resizing *r, size_t sample)
{
    input_options how = {.seed = r->c->options->inputs->seed, .partner = r->c->model};
    if (!sample)
        OXP_TRY(grow_by_one(&how, r));
    frame inputs = {0};
    r->filling = &out->goals[out->count];
    oxp_status status = inputs_make(&inputs, NULL, r->reference, &how, sample);
    if (!status)
        status = run_reference(r, &inputs, fill_borders);
    frame_clear(&inputs);
    out->count += !status;
    return unless_refused(status);
}

oxp_status other_sizes_make(other_sizes *out, checker *c, const cure_goal *goal,
                            const value_list *targets)
{
    const window *models = goal->models;
    if (!models || !models->count || models->graph != models->graph->model->graph)
        return OXP_OK;
    resizing r = {c, models->graph->model, models};
    bool found = false;
    oxp_status status = unless_refused(find_borders(&found, &r, goal, targets));
    for (size_t sample = 0; found && !status && sample <= OTHER_SIZES && out->count < OTHER_SIZES;
         sample++)
        status = add_size(out, &r, sample);
    arena_free(&r.memory);
    return status;
}

void other_sizes_free(other_sizes *sizes)
{
    for (size_t i = 0; i < OTHER_SIZES; i++) {
        frame_clear(&sizes->goals[i].inputs);
        frame_clear(&sizes->goals[i].wanted);
    }
}
