#include "api/job.h"
#include "report/diff_report.h"
#include "report/excerpt.h"
#include <float.h>
#include <onnxprobe/diff.h>

static oxp_status read_options(diff_options *out, diff_view *view, const oxp_options *options)
{
    OXP_TRY(options_accept(options,
                           "threshold weights-only ignore-weights all classic threads label "
                           "pictures "));
    int64_t threads = 0;
    OXP_TRY(option_double(&out->threshold, options, "threshold", 0, DBL_MAX));
    OXP_TRY(option_int(&threads, options, "threads", 1, 1024));
    out->threads = (size_t)threads;
    out->watcher = options_monitor(options);
    bool only = option_switch(options, "weights-only");
    bool ignore = option_switch(options, "ignore-weights");
    if (only && ignore)
        return error_new(OXP_E_ARGUMENT, "give --weights-only or --ignore-weights, not both");
    out->scope = only ? SCOPE_WEIGHTS_ONLY : ignore ? SCOPE_IGNORE_WEIGHTS : SCOPE_ALL;
    if (option_switch(options, "classic") && (out->scope != SCOPE_ALL || out->threshold > 0))
        return error_new(OXP_E_ARGUMENT, "--classic counts exact matches, so it does not go with "
                                         "--threshold, --weights-only or --ignore-weights");
    view->unfolded = option_switch(options, "all");
    int side = 0;
    for (const option *label = NULL; (label = option_next(options, "label", label)); side++) {
        if (side == SIDES || !label->text)
            return error_new(OXP_E_ARGUMENT, "--label takes a name, once for each of two models");
        view->labels[side] = label->text;
    }
    return OXP_OK;
}

static oxp_status diff(oxp_report **out, arena *memory, const oxp_model *a, const oxp_model *b,
                       const oxp_options *options)
{
    if (!a || !b)
        return error_new(OXP_E_ARGUMENT, "a diff needs two models");
    OXP_TRY(job_reads_model(b));
    diff_options settings = {0};
    diff_view view = {{a->path, b->path}};
    OXP_TRY(read_options(&settings, &view, options));
    model_diff found;
    classic_diff classic;
    OXP_TRY(diff_models(&found, memory, a, b, &settings));
    if (option_switch(options, "classic")) {
        OXP_TRY(diff_classic(&classic, memory, a, b, settings.watcher));
        view.classic = &classic;
    }
    OXP_TRY(diff_report(out, &found, &view));
    return option_switch(options, "pictures") ? report_add_change_graphs(*out, a, b) : OXP_OK;
}

oxp_status oxp_diff(oxp_report **out, const oxp_model *a, const oxp_model *b,
                    const oxp_options *options)
{
    *out = NULL;
    arena memory = {0};
    job_files files;
    oxp_status status = job_begin(&files, a, options);
    if (!status)
        status = diff(out, &memory, a, b, options);
    arena_free(&memory);
    return job_end(&files, out, status);
}
