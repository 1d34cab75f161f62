#include "api/job.h"
#include "api/selection.h"
#include "report/inspect_report.h"
#include <onnxprobe/inspect.h>

static oxp_status inspect(oxp_report **out, arena *memory, const oxp_model *model,
                          const oxp_options *options)
{
    OXP_TRY(options_accept(options, "select "));
    node_list selected = {0};
    OXP_TRY(job_select(&selected, memory, model, options,
                       (job_selection){"select", .may_be_empty = true}));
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
