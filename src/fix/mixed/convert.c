#include "fix/mixed/convert.h"

#include "edit/steps.h"
#include "model/save.h"
#include "model/traits.h"

/* Of the error that is allowed, clamping constants may take this share. */
#define CLAMP_SHARE 0.25

static oxp_status inline_functions(conversion *c, const oxp_model *model)
{
    c->source = model;
    if (!model->functions.count)
        return OXP_OK;
    oxp_editor *e;
    OXP_TRY(editor_new(&e, model));
    oxp_status status = edit_inline_functions(e);
    if (!status)
        status = model_copy(&c->inlined, e->model, model->path);
    editor_free(e);
    c->source = c->inlined;
    return status;
}

static oxp_status survey_samples(conversion *c, const oxp_model *model, dtype narrow)
{
    const convert_options *o = &c->options;
    double error;
    c->trials = (trial_set){model, o->sim};
    c->seen = (survey){model, narrow};
    OXP_TRY(monitor_tick(o->watcher, "simulating", 0, 0));
    for (size_t i = 0; i < o->samples; i++)
        OXP_TRY(trials_add(&c->trials, &o->inputs[i], o->vary_sizes ? i : 0, false));
    OXP_TRY(survey_begin(&c->seen));
    OXP_TRY(trials_survey(&error, &c->trials, &c->seen, 0));
    OXP_TRY(trials_add_unusual(&c->trials, &o->inputs[0], &c->seen));
    return trials_survey(&error, &c->trials, &c->seen, o->samples);
}

/* Takes as many kinds of clamp as leave the results alone. */
static oxp_status try_clamps(conversion *c)
{
    unsigned possible = survey_possible_clamps(c->source, c->options.narrow);
    static const unsigned choices[] = {CLAMP_MASKS | CLAMP_EPSILONS, CLAMP_MASKS, CLAMP_EPSILONS};
    for (size_t i = 0; i < COUNT_OF(choices) && !c->seen.clamps; i++) {
        if ((choices[i] & possible) != choices[i])
            continue;
        survey clamped = {c->source, c->options.narrow, choices[i]};
        double error = 0;
        oxp_status status = survey_begin(&clamped);
        if (!status)
            status = trials_survey(&error, &c->trials, &clamped, 0);
        if (!status && error <= CLAMP_SHARE * c->options.max_error) {
            survey plain = c->seen;
            c->seen = clamped;
            clamped = plain;
        }
        survey_free(&clamped);
        if (!error_is(status, OXP_E_INVALID))
            OXP_TRY(status);
        oxp_error_free(status);
    }
    return OXP_OK;
}

static retyping retyping_of(conversion *c)
{
    return c->widened
               ? (retyping){&c->narrow_types, c->options.narrow, DT_FLOAT32, c->chosen,
                            &c->converted}
               : (retyping){&c->seen, DT_FLOAT32, c->options.narrow, c->chosen, &c->converted};
}

static oxp_status build(oxp_editor **out, void *context, const kept_node *kept)
{
    conversion *c = context;
    c->narrowed = 0;
    for (size_t id = 0; id < c->source->node_count; id++) {
        bool narrow = c->may_narrow[id] && !kept[id].why;
        c->chosen[id] = c->widened ? c->may_narrow[id] && !narrow : narrow;
        c->narrowed += narrow;
    }
    retyping how = retyping_of(c);
    OXP_TRY(editor_new(out, c->source));
    return retype_nodes(*out, &how);
}

static oxp_status choose_and_build(conversion *c)
{
    const convert_options *o = &c->options;
    keep_job job = {&c->trials, &c->seen, c->may_narrow, o->headroom, o->max_error,
                    build,      c,        o->watcher};
    OXP_TRY(keep_for_range(c->kept, &job));
    OXP_TRY(keep_for_error(&c->error, c->kept, &job));
    return build(&c->result, c, c->kept);
}

static oxp_status make_tables(conversion *c, size_t nodes)
{
    OXP_TRY(ARENA_NEW(&c->kept, &c->memory, nodes));
    OXP_TRY(ARENA_NEW(&c->may_narrow, &c->memory, nodes));
    return ARENA_NEW(&c->chosen, &c->memory, nodes);
}

/* A node that never ran has no surveyed types, so it may be one that computes in float32. */
static bool may_compute_floats(const conversion *c, const oxp_node *node)
{
    bool any = false;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        const oxp_tensor *constant = input ? value_constant(input) : NULL;
        dtype type = constant ? constant->type : survey_type(&c->seen, input);
        any |= input && (type == DT_FLOAT32 || type == DT_UNKNOWN);
    }
    return any && !node_has_body(node) && !node_among(node, "Cast ConstantOfShape Shape Size");
}

oxp_status convert_narrow(conversion *out, const oxp_model *model, const convert_options *options)
{
    out->options = *options;
    OXP_TRY(inline_functions(out, model));
    OXP_TRY(survey_samples(out, out->source, options->narrow));
    OXP_TRY(try_clamps(out));
    OXP_TRY(make_tables(out, out->source->node_count));
    retyping how = retyping_of(out);
    size_t possible = 0, impossible = 0;
    for (size_t id = 0; id < out->source->node_count; id++) {
        const oxp_node *node = out->trials.nodes[id];
        retype_role role = node ? retype_role_of(&how, node) : RETYPE_NO_MATTER;
        possible += out->may_narrow[id] = role == RETYPE_POSSIBLE;
        impossible += role == RETYPE_IMPOSSIBLE;
        if (role == RETYPE_IMPOSSIBLE)
            out->kept[id].why = KEEP_OPERATOR;
        else if (node && !out->seen.ran[id] && may_compute_floats(out, node))
            out->kept[id].why = KEEP_UNREACHED;
    }
    if (!possible && impossible)
        return error_new(OXP_E_ARGUMENT, "%s: at opset %d, none of its operators takes %s",
                         model->path, graph_opset(model->graph, str_of("")),
                         dtype_name(options->narrow));
    if (!possible)
        return error_new(OXP_E_ARGUMENT,
                         "%s: no node computes in float32, so none can be converted", model->path);
    return choose_and_build(out);
}

/* The trials are made anew for the widened model, so the first ones serve only for the types. */
static oxp_status widen_all(conversion *c)
{
    OXP_TRY(survey_samples(c, c->source, DT_UNKNOWN));
    c->narrow_types = c->seen;
    c->seen = (survey){0};
    OXP_TRY(make_tables(c, c->source->node_count));
    OXP_TRY(editor_new(&c->widened, c->source));
    retyping how = retyping_of(c);
    for (size_t id = 0; id < c->source->node_count; id++)
        c->chosen[id] =
            c->trials.nodes[id] && retype_role_of(&how, c->trials.nodes[id]) == RETYPE_POSSIBLE;
    trials_free(&c->trials);
    c->trials = (trial_set){0};
    return retype_nodes(c->widened, &how);
}

oxp_status convert_repair(conversion *out, const oxp_model *model, const convert_options *options)
{
    out->options = *options;
    OXP_TRY(inline_functions(out, model));
    OXP_TRY(widen_all(out));
    const bool *narrow = out->chosen;
    OXP_TRY(make_tables(out, out->widened->model->node_count));
    for (size_t id = 0; id < out->source->node_count; id++)
        out->may_narrow[id] = narrow[id];
    OXP_TRY(survey_samples(out, out->widened->model, options->narrow));
    return choose_and_build(out);
}

void conversion_free(conversion *c)
{
    editor_free(c->result);
    frame_clear(&c->converted);
    trials_free(&c->trials);
    survey_free(&c->seen);
    survey_free(&c->narrow_types);
    editor_free(c->widened);
    model_free(c->inlined);
    arena_free(&c->memory);
}

void conversion_explain(buffer *out, const conversion *c, size_t node_id)
{
    const kept_node *kept = &c->kept[node_id];
    const oxp_node *node = c->trials.nodes[node_id];
    const char *narrow = dtype_name(c->options.narrow);
    const char *side = kept->tensor && kept->tensor->producer == node ? "result" : "input";
    double largest = kept->tensor ? c->seen.values[kept->tensor->id].largest : 0;
    switch (kept->why) {
    case KEEP_OVERFLOW:
        buffer_printf(out, "its %s reaches %.3g", side, largest);
        break;
    case KEEP_UNDERFLOW:
        buffer_printf(out, "its %s is too small for %s", side, narrow);
        break;
    case KEEP_POSITIONS:
        buffer_puts(out, "it computes sizes or positions");
        break;
    case KEEP_OPERATOR:
        buffer_printf(out, "at opset %d it has no %s form", node->opset, narrow);
        break;
    case KEEP_UNREACHED:
        buffer_puts(out, "no input reached it");
        break;
    default:
        buffer_puts(out, "its rounding costs too much");
    }
}
