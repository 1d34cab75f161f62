/* The shapes in an edited model: inferred where that is plain, and else from running it. */
#include "api/edit.h"

#include "api/job.h"
#include "edit/select.h"
#include "model/save.h"
#include "trace/shapes.h"

typedef struct measuring {
    oxp_editor *e;
    const oxp_model *model;
    oxp_model *copy;                /* when that is not the editor's own */
    value_list wanted;              /* of `model` */
    const oxp_value **counterparts; /* in the editor, by the id of a wanted value */
    measure_kind kind;
    run_setup setup;
    arena scratch;
} measuring;

/* The bodies of calls are made by loading, so after an edit to a function a copy has to run. */
static oxp_status choose_model(measuring *m, const value_list *wanted)
{
    oxp_model *own = m->e->model;
    if (m->e->functions_changed)
        OXP_TRY(model_copy(&m->copy, own, own->path));
    m->model = m->copy ? m->copy : own;
    OXP_TRY(ARENA_NEW(&m->counterparts, &m->scratch, m->model->value_count));
    for (size_t i = 0; i < wanted->count; i++) {
        oxp_value *value = wanted->items[i], *twin = value;
        if (m->copy)
            twin =
                value->graph == own->graph ? graph_find_value(m->copy->graph, value->name) : NULL;
        if (!twin || !twin->producer || twin->graph->function || m->counterparts[twin->id])
            continue;
        m->counterparts[twin->id] = value;
        OXP_TRY(VEC_PUSH(&m->scratch, &m->wanted, twin));
    }
    return OXP_OK;
}

static oxp_status note_sizes(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    measuring *m = context;
    const oxp_value *own = m->counterparts[value->id];
    if (!own || tensor->kind != KIND_TENSOR)
        return OXP_OK;
    value_type type;
    OXP_TRY(type_of_tensor(&type, &m->scratch, tensor));
    return editor_copy_type(&VALUE_STATE(m->e, own)->seen, m->e, &type);
}

static oxp_status measure_sizes(measuring *m, const walk_options *how)
{
    frame inputs = {0};
    oxp_status status = inputs_make(&inputs, NULL, m->model, &m->setup.inputs, 0);
    const value_list *fed = &m->model->graph->inputs;
    for (size_t i = 0; !status && i < fed->count; i++) {
        const oxp_value *input = fed->items[i];
        m->counterparts[input->id] = editor_lookup(m->e, m->e->model->graph, input->name);
        if (frame_own(&inputs, input))
            status = note_sizes(m, input, frame_own(&inputs, input));
    }
    if (!status)
        status = walk_values(how, m->model, &inputs, &m->wanted, (tensor_sink){note_sizes, m});
    frame_clear(&inputs);
    return status;
}

static oxp_status measure_types(measuring *m, const walk_options *how)
{
    measured_shapes shapes = {0};
    oxp_status status = shapes_measure(&shapes, how, m->model, &m->setup.inputs, &m->wanted);
    for (size_t i = 0; !status && i < m->wanted.count; i++) {
        size_t id = m->wanted.items[i]->id;
        if (shapes.types[id])
            status = editor_copy_type(&VALUE_STATE(m->e, m->counterparts[id])->measured, m->e,
                                      shapes.types[id]);
    }
    arena_free(&shapes.memory);
    return status;
}

static oxp_status measure_on(measuring *m, engine_kind kind)
{
    engine_options options = m->setup.engine;
    options.kind = kind;
    walk_options how = {.watcher = options.watcher};
    OXP_TRY(engine_open(&how.engine, &options));
    oxp_status status = m->kind == MEASURE_SIZES ? measure_sizes(m, &how) : measure_types(m, &how);
    engine_close(how.engine);
    return status;
}

/* Whether the fault lies with the machine or with what the user gave, rather than the model. */
static bool is_fatal(const oxp_error *error, const oxp_options *options)
{
    bool steered = option_find(options, "input") || option_find(options, "shape") ||
                   option_find(options, "dim") || option_find(options, "range");
    bool refused = error_is(error, OXP_E_ARGUMENT) || error_is(error, OXP_E_IO) ||
                   error_is(error, OXP_E_FORMAT);
    return error_is(error, OXP_E_MEMORY) || error_is(error, OXP_E_CANCELLED) ||
           (steered && refused);
}

static oxp_status measure(measuring *m, const oxp_options *options)
{
    OXP_TRY(run_setup_read(&m->setup, options, m->model));
    oxp_status first = measure_on(m, m->setup.engine.kind);
    if (!first || is_fatal(first, options) || m->setup.engine.kind == ENGINE_SIM)
        return first;
    oxp_status second = measure_on(m, ENGINE_SIM);
    bool first_says_more = error_is(second, OXP_E_UNSUPPORTED) && error_is(first, OXP_E_RUNTIME);
    oxp_error_free(first_says_more ? second : first);
    return first_says_more ? first : second;
}

oxp_status edit_measure(oxp_status *why_not, oxp_editor *e, const value_list *wanted,
                        measure_kind kind, const oxp_options *options)
{
    *why_not = OXP_OK;
    OXP_TRY(editor_settle(e));
    measuring m = {.e = e, .kind = kind};
    oxp_status status = choose_model(&m, wanted);
    if (!status && (m.wanted.count || kind == MEASURE_SIZES))
        status = measure(&m, options);
    if (status && !is_fatal(status, options)) {
        *why_not = status;
        status = OXP_OK;
    }
    run_setup_free(&m.setup);
    model_free(m.copy);
    arena_free(&m.scratch);
    return status;
}

oxp_status edit_try_measure(oxp_editor *e, const value_list *wanted, const oxp_options *options,
                            const char *consequence)
{
    oxp_status why_not;
    if (!wanted->count)
        return OXP_OK;
    OXP_TRY(editor_infer(e));
    value_list open = {0};
    for (size_t i = 0; i < wanted->count; i++)
        if (!VALUE_STATE(e, wanted->items[i])->measured)
            OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &open, wanted->items[i]));
    OXP_TRY(edit_measure(&why_not, e, &open, MEASURE_TYPES, options));
    if (why_not)
        monitor_warn(options_monitor(options), "%s: %s", consequence, oxp_error_message(why_not));
    oxp_error_free(why_not);
    return OXP_OK;
}

static const value_type *type_seen(const void *context, const oxp_value *value)
{
    const oxp_editor *e = context;
    return VALUE_STATE(e, value)->seen;
}

oxp_status edit_select(node_list *out, oxp_editor *e, const char *selector,
                       const oxp_options *options)
{
    OXP_TRY(editor_settle(e));
    value_list all = {0}, unseen = {0};
    if (selector_asks_types(selector))
        OXP_TRY(walk_list_results(&all, EDITOR_MEMORY(e), e->model, NULL));
    for (size_t i = 0; i < all.count; i++)
        if (!all.items[i]->graph->function && !type_seen(e, all.items[i]))
            OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &unseen, all.items[i]));
    oxp_status why_not = OXP_OK;
    if (unseen.count)
        OXP_TRY(edit_measure(&why_not, e, &unseen, MEASURE_SIZES, options));
    if (why_not)
        monitor_warn(options_monitor(options), SELECT_WITHOUT_RUN ": %s",
                     oxp_error_message(why_not));
    oxp_error_free(why_not);
    select_options how = {.definitions = true, .seen = type_seen, .context = e};
    return select_nodes(out, EDITOR_MEMORY(e), e->model, selector, how);
}

oxp_status oxp_editor_measure(oxp_editor *editor, const oxp_options *options)
{
    OXP_TRY(options_accept(options, ENGINE_KEYS INPUT_KEYS));
    OXP_TRY(model_require_unchanged(editor->model));
    OXP_TRY(editor_settle(editor));
    for (size_t i = 0; i < editor->values.count; i++)
        editor->values.items[i].seen = NULL;
    arena scratch = {0};
    value_list all = {0};
    oxp_status why_not = OXP_OK;
    oxp_status status = walk_list_results(&all, &scratch, editor->model, NULL);
    if (!status)
        status = edit_measure(&why_not, editor, &all, MEASURE_SIZES, options);
    arena_free(&scratch);
    return status ? status : why_not;
}

/* In the middle of an edit the whole model may not run, while what this value needs does. */
static oxp_status measure_again(oxp_editor *e, const oxp_value *value, const oxp_options *options)
{
    oxp_status status = oxp_editor_measure(e, options);
    if (!status || is_fatal(status, options))
        return status;
    oxp_error_free(status);
    if (VALUE_STATE(e, value)->seen)
        return OXP_OK;
    oxp_value *one = (oxp_value *)value;
    OXP_TRY(edit_measure(&status, e, &(value_list){&one, 1, 1}, MEASURE_SIZES, options));
    return status;
}

oxp_status oxp_editor_shape(const char **type, int *rank, int64_t *dims, oxp_editor *editor,
                            const oxp_value *value, const oxp_options *options)
{
    _Static_assert(OXP_MAX_RANK == MAX_RANK, "the public limit is the library's");
    OXP_TRY(options_accept(options, ENGINE_KEYS INPUT_KEYS));
    OXP_TRY(model_require_unchanged(editor->model));
    if (!oxp_editor_has_value(editor, value))
        return edit_refused("the tensor was removed, or belongs to another model");
    OXP_TRY(editor_settle(editor));
    const oxp_tensor *constant = value_constant(value);
    if (!constant && !VALUE_STATE(editor, value)->seen)
        OXP_TRY(measure_again(editor, value, options));
    const value_type *seen = VALUE_STATE(editor, value)->seen;
    if (!constant && !seen)
        return edit_refused("\"%.*s\" has no measured shape: it is no tensor, lies in a function, "
                            "or was not computed in the run",
                            STR_ARG(value->name));
    *type = dtype_name(constant ? constant->type : seen->dtype);
    *rank = constant ? constant->rank : seen->rank;
    for (int i = 0; i < *rank; i++)
        dims[i] = constant ? constant->dims[i] : seen->dims[i].size;
    return OXP_OK;
}
