#include "api/selection.h"

#include "edit/select.h"
#include "trace/walk.h"

typedef struct seen_types {
    value_type **by_value;
    arena *memory;
} seen_types;

static oxp_status note_type(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    seen_types *seen = context;
    if (tensor->kind != KIND_TENSOR)
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&seen->by_value[value->id], seen->memory, 1));
    return type_of_tensor(seen->by_value[value->id], seen->memory, tensor);
}

static const value_type *type_seen(const void *context, const oxp_value *value)
{
    const seen_types *seen = context;
    return seen->by_value ? seen->by_value[value->id] : NULL;
}

static oxp_status run_once(seen_types *seen, const oxp_model *model, const run_setup *setup)
{
    walk_options walk = {.watcher = setup->inputs.watcher};
    value_list all = {0};
    frame inputs = {0};
    OXP_TRY(walk_list_results(&all, seen->memory, model, NULL));
    oxp_status status = inputs_make(&inputs, NULL, model, &setup->inputs, 0);
    if (!status)
        status = run_setup_open_engine(&walk.engine, setup);
    if (!status)
        status = walk_values(&walk, model, &inputs, &all, (tensor_sink){note_type, seen});
    engine_close(walk.engine);
    frame_clear(&inputs);
    return status;
}

static oxp_status measure(seen_types *seen, const oxp_model *model, const oxp_options *options,
                          const run_setup *given)
{
    OXP_TRY(ARENA_NEW(&seen->by_value, seen->memory, model->value_count));
    run_setup own = {0};
    oxp_status status = given ? OXP_OK : run_setup_read(&own, options, model);
    if (!status)
        status = run_once(seen, model, given ? given : &own);
    run_setup_free(&own);
    if (!status || error_is(status, OXP_E_MEMORY) || error_is(status, OXP_E_CANCELLED))
        return status;
    monitor_warn(options_monitor(options), SELECT_WITHOUT_RUN ": %s", oxp_error_message(status));
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status job_select(node_list *out, arena *memory, const oxp_model *model,
                      const oxp_options *options, job_selection how)
{
    seen_types seen = {.memory = memory};
    bool *listed;
    OXP_TRY(ARENA_NEW(&listed, memory, model->node_count));
    for (const option *o = NULL; (o = option_next(options, how.key, o));) {
        const char *selector = o->text ? o->text : "";
        if (selector_asks_types(selector) && !seen.by_value && !option_switch(options, "no-run"))
            OXP_TRY(measure(&seen, model, options, how.setup));
        node_list matches = {0};
        select_options typed = {.seen = type_seen, .context = &seen};
        OXP_TRY(select_nodes(&matches, memory, model, selector, typed));
        for (size_t i = 0; i < matches.count; i++) {
            if (!listed[matches.items[i]->id])
                OXP_TRY(VEC_PUSH(memory, out, matches.items[i]));
            listed[matches.items[i]->id] = true;
        }
        oxp_status nothing = matches.count ? OXP_OK : select_nothing_error(model, selector);
        if (nothing && !how.may_be_empty)
            return nothing;
        if (nothing)
            monitor_warn(options_monitor(options), "%s", oxp_error_message(nothing));
        oxp_error_free(nothing);
    }
    return OXP_OK;
}
