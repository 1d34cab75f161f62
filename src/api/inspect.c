#include "api/job.h"
#include "edit/select.h"
#include "report/inspect_report.h"
#include <onnxprobe/inspect.h>

/* Appends the matches that are not listed yet. */
static oxp_status select_more(node_list *selected, bool *listed, arena *memory,
                              const oxp_model *model, const char *selector, const monitor *watcher)
{
    node_list matches = {0};
    OXP_TRY(select_nodes(&matches, memory, model, selector ? selector : ""));
    for (size_t i = 0; i < matches.count; i++) {
        if (!listed[matches.items[i]->id])
            OXP_TRY(VEC_PUSH(memory, selected, matches.items[i]));
        listed[matches.items[i]->id] = true;
    }
    if (!matches.count) {
        oxp_status hint = select_nothing_error(model, selector);
        monitor_warn(watcher, "%s", oxp_error_message(hint));
        oxp_error_free(hint);
    }
    return OXP_OK;
}

static oxp_status inspect(oxp_report **out, arena *memory, const oxp_model *model,
                          const oxp_options *options)
{
    OXP_TRY(options_accept(options, "select "));
    node_list selected = {0};
    bool *listed;
    OXP_TRY(ARENA_NEW(&listed, memory, model->node_count));
    for (const option *o = NULL; (o = option_next(options, "select", o));)
        OXP_TRY(select_more(&selected, listed, memory, model, o->text, options_monitor(options)));
    model_census census;
    problem_list problems = {0};
    OXP_TRY(model_take_census(&census, memory, model));
    OXP_TRY(model_validate(&problems, memory, model));
    return inspect_report(out, model, &census, &problems,
                          option_find(options, "select") ? &selected : NULL);
}

oxp_status oxp_inspect(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    arena memory = {0};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = inspect(out, &memory, model, options);
    arena_free(&memory);
    return job_end(&files, out, status);
}
