#include "api/job.h"
#include "report/conform_report.h"
#include <onnxprobe/conform.h>
#include <string.h>

#define MOST_CASES 1000000
/* A model of one small node that takes longer hangs, even on a board that must compile it first. */
#define HANG_SECONDS 60.0

typedef struct conform_job {
    run_setup setup;
    conform_options options;
    arithmetic arithmetic;
    conform_findings found;
} conform_job;

/* "--op Conv,Resize" is as good as the flag twice. */
static oxp_status read_op_types(word_list *out, arena *memory, const oxp_options *options)
{
    for (const option *entry = NULL; (entry = option_next(options, "op", entry));) {
        size_t before = out->count;
        for (const char *at = entry->text ? entry->text : ""; *(at += strspn(at, ", "));) {
            size_t size = strcspn(at, ", ");
            char *name = arena_copy(memory, at, size);
            OXP_TRY(name ? VEC_PUSH(memory, out, name) : error_memory());
            at += size;
        }
        if (out->count == before)
            return error_new(OXP_E_ARGUMENT, "--op takes an operator's type, such as Resize");
    }
    return OXP_OK;
}

static oxp_status read_job(conform_job *job, const oxp_options *options)
{
    conform_options *to = &job->options;
    int64_t cases = 0, opset = 0;
    OXP_TRY(options_accept(options, ENGINE_KEYS "op seed cases opset arithmetic reproducer "));
    OXP_TRY(option_int(&cases, options, "cases", 1, MOST_CASES));
    OXP_TRY(option_int(&opset, options, "opset", OLDEST_CASE_OPSET, schema_latest_opset((str){0})));
    OXP_TRY(run_setup_read(&job->setup, options, NULL));
    OXP_TRY(read_op_types(&to->op_types, &job->setup.memory, options));
    to->cases = (size_t)cases;
    to->opset = (int)opset;
    to->seed = job->setup.engine.seed;
    to->reproducer = option_text(options, "reproducer");
    to->watcher = options_monitor(options);
    if (to->reproducer && !to->reproducer[0])
        return error_new(OXP_E_ARGUMENT, "--reproducer takes a folder");
    if (option_text(options, "arithmetic")) {
        OXP_TRY(arithmetic_parse(&job->arithmetic, option_text(options, "arithmetic")));
        to->declared = &job->arithmetic;
    }
    if (job->setup.engine.kind == ENGINE_SIM)
        return error_new(OXP_E_ARGUMENT, "the simulator is the referee; name another --engine");
    if (!option_find(options, "timeout"))
        job->setup.engine.timeout = HANG_SECONDS;
    return run_setup_open_engine(&to->runtime, &job->setup);
}

static oxp_status conform(oxp_report **out, conform_job *job, const oxp_options *options)
{
    OXP_TRY(read_job(job, options));
    OXP_TRY(conform_runtime(&job->found, &job->options));
    if (job->found.unwritten)
        monitor_warn(job->options.watcher, "a reproducer was not written: %s",
                     job->found.unwritten);
    return conform_report(out, &job->found, &job->options);
}

oxp_status oxp_conform(oxp_report **out, const oxp_options *options)
{
    *out = NULL;
    conform_job job = {0};
    job_files files;
    oxp_status status = job_begin(&files, NULL, options);
    if (!status)
        status = conform(out, &job, options);
    engine_close(job.options.runtime);
    arena_free(&job.found.memory);
    run_setup_free(&job.setup);
    return job_end(&files, out, status);
}
