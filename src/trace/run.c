#include "trace/run.h"
#include <stdlib.h>

static oxp_status discard(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    (void)context;
    (void)value;
    (void)tensor;
    return OXP_OK;
}

static int by_value(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static run_latency summarise(double *seconds, size_t count)
{
    qsort(seconds, count, sizeof *seconds, by_value);
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += seconds[i];
    return (run_latency){
        .runs = count,
        .min = seconds[0],
        .median = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2,
        .mean = total / (double)count,
        .p90 = seconds[(count * 9 + 9) / 10 - 1],
        .max = seconds[count - 1],
    };
}

static oxp_status time_runs(run_latency *out, engine_plan *plan, const frame *inputs,
                            size_t repeats, const monitor *watcher)
{
    double *seconds = calloc(repeats, sizeof *seconds);
    if (!seconds)
        return error_memory();
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < repeats && !status; i++) {
        status = monitor_tick(watcher, "timing", i, repeats);
        if (!status)
            status = engine_plan_run(plan, inputs, (tensor_sink){discard, NULL});
        seconds[i] = engine_plan_seconds(plan);
    }
    *out = summarise(seconds, repeats);
    free(seconds);
    return status;
}

oxp_status run_model(run_result *out, engine *e, const oxp_model *model, const frame *inputs,
                     size_t repeats, const monitor *watcher)
{
    engine_request request = engine_request_deployed(model);
    request.timed = repeats > 0;
    engine_plan *plan;
    OXP_TRY(engine_prepare(&plan, e, &request, inputs));
    oxp_status status = engine_plan_run(plan, inputs, frame_sink(&out->outputs));
    out->seconds = engine_plan_seconds(plan);
    if (!status && repeats > 0)
        status = time_runs(&out->latency, plan, inputs, repeats, watcher);
    engine_plan_free(plan);
    return status;
}
