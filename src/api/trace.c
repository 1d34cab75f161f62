#include "api/job.h"
#include "api/selection.h"
#include "io/tensor_file.h"
#include "model/save.h"
#include "report/input_origins.h"
#include "report/trace_report.h"
#include "trace/shapes.h"
#include <onnxprobe/trace.h>

typedef struct trace_job {
    const oxp_model *model;
    const oxp_options *options;
    run_setup setup;
    walk_options walk;
    frame inputs;
    value_list wanted;
    tensor_writer *writer; /* or NULL */
    oxp_tensors *kept;     /* or NULL */
    trace_result result;
    measured_shapes shapes;
} trace_job;

static oxp_status take_tensor(void *context, const trace_entry *entry, const oxp_tensor *tensor)
{
    trace_job *job = context;
    if (job->writer)
        OXP_TRY(tensor_writer_add(job->writer, entry->name, tensor, entry->value->type.optional));
    if (!job->kept)
        return OXP_OK;
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, NULL, tensor, FORM_STORED));
    oxp_status status = tensor_set_add(job->kept, entry->name, stored);
    tensor_unref(stored);
    return status;
}

static oxp_status choose_values(trace_job *job)
{
    arena *memory = &job->setup.memory;
    node_list chosen = {0};
    job_selection how = {"select", .setup = &job->setup};
    OXP_TRY(job_select(&chosen, memory, job->model, job->options, how));
    return walk_list_results(&job->wanted, memory, job->model, chosen.count ? &chosen : NULL);
}

/* The input of the model that decides an If of the main graph, or NULL. */
static const oxp_value *deciding_input(const oxp_node *node)
{
    const oxp_value *condition = node_is(node, "If") ? node_input(node, 0) : NULL;
    return condition && condition->is_input && !condition->initializer ? condition : NULL;
}

/* 1 or 0 where the wanted values inside the If all lie in that branch; else -1. */
static int wanted_branch(const value_list *wanted, const oxp_node *node)
{
    const oxp_attr *then = node_typed_attr(node, "then_branch", ATTR_GRAPH);
    bool in[2] = {false, false};
    for (size_t i = 0; then && i < wanted->count; i++)
        for (const oxp_graph *g = wanted->items[i]->graph; g->parent; g = g->parent->graph)
            in[g == then->graphs[0]] |= g->parent == node;
    return in[0] == in[1] ? -1 : in[1];
}

static bool is_steered(const input_options *inputs, const oxp_value *input)
{
    for (size_t i = 0; i < inputs->ranges.count; i++)
        if (str_equal(inputs->ranges.items[i].name, input->name))
            return true;
    return !inputs->made_up[input->id];
}

/* Gives a generated condition the value that leads to `branch`, or else to the wanted values. */
static oxp_status steer(bool *steered, trace_job *job, int branch)
{
    input_options *inputs = &job->setup.inputs;
    const node_list *nodes = &job->model->graph->nodes;
    for (size_t i = 0; i < nodes->count; i++) {
        const oxp_value *input = deciding_input(nodes->items[i]);
        if (!input || is_steered(inputs, input))
            continue;
        int value = branch >= 0 ? branch : wanted_branch(&job->wanted, nodes->items[i]);
        if (value >= 0)
            OXP_TRY(VEC_PUSH(&job->setup.memory, &inputs->ranges,
                             (input_range){input->name, value, value}));
        *steered |= value >= 0;
    }
    return OXP_OK;
}

static oxp_status choose_inputs_and_values(trace_job *job)
{
    input_options *inputs = &job->setup.inputs;
    int branch = -1;
    bool steered = false;
    OXP_TRY(option_choice(&branch, job->options, "branch", "else then"));
    OXP_TRY(ARENA_NEW(&inputs->made_up, &job->setup.memory, job->model->value_count));
    OXP_TRY(inputs_make(&job->inputs, NULL, job->model, inputs, 0));
    if (branch >= 0)
        OXP_TRY(steer(&steered, job, branch));
    if (branch >= 0 && !steered)
        return error_new(
            OXP_E_ARGUMENT,
            "--branch sets a generated input that is the condition of an If, and %s has "
            "none; `edit --select op=If --take-branch` makes a model of one branch",
            job->model->path);
    OXP_TRY(choose_values(job));
    OXP_TRY(steer(&steered, job, -1));
    if (!steered)
        return OXP_OK;
    frame_clear(&job->inputs);
    input_options again = *inputs;
    again.watcher = NULL; /* it has been warned */
    again.origins->known = false;
    return inputs_make(&job->inputs, NULL, job->model, &again, 0);
}

/* A function's definition serves all its calls, so it gets the shapes of none. */
static const value_type *measured_type(void *context, const oxp_value *value)
{
    const measured_shapes *shapes = context;
    return value->graph->function ? NULL : shapes->types[value->id];
}

static oxp_status write_shapes(trace_job *job, const char *path)
{
    value_list all = {0}, outside_functions = {0};
    OXP_TRY(walk_list_results(&all, &job->setup.memory, job->model, NULL));
    for (size_t i = 0; i < all.count; i++)
        if (!all.items[i]->graph->function)
            OXP_TRY(VEC_PUSH(&job->setup.memory, &outside_functions, all.items[i]));
    OXP_TRY(shapes_measure(&job->shapes, &job->walk, job->model, &job->setup.inputs,
                           &outside_functions));
    save_options how = {
        .retype = measured_type, .context = &job->shapes, .watcher = job->walk.watcher};
    job_may_replace_model(job->model); /* which only gains annotations */
    return model_save(job->model, path, &how);
}

static oxp_status trace(trace_job *job)
{
    const oxp_options *options = job->options;
    const char *path = option_text(options, "output"), *copy = option_text(options, "write-shapes");
    OXP_TRY(options_accept(options, ENGINE_KEYS INPUT_KEYS "select branch output write-shapes "));
    OXP_TRY(run_setup_read(&job->setup, options, job->model));
    OXP_TRY(choose_inputs_and_values(job));
    if (path)
        OXP_TRY(tensor_writer_open(&job->writer, path, ROLE_OUTPUT));
    OXP_TRY(run_setup_open_engine(&job->walk.engine, &job->setup));
    /* With every tensor exposed there is little left to optimise, and that little would hide a
     * node's own result. */
    job->walk.optimised = option_find(options, "ort-level") != NULL;
    job->walk.watcher = options_monitor(options);
    OXP_TRY(trace_values(&job->result, &job->walk, job->model, &job->inputs, &job->wanted,
                         (trace_sink){take_tensor, job}));
    OXP_TRY(tensor_writer_commit_held(&job->writer));
    return copy ? write_shapes(job, copy) : OXP_OK;
}

static void free_job(trace_job *job)
{
    tensor_writer_abandon(job->writer);
    engine_close(job->walk.engine);
    arena_free(&job->shapes.memory);
    arena_free(&job->result.memory);
    frame_clear(&job->inputs);
    run_setup_free(&job->setup);
}

oxp_status oxp_trace(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    trace_job job = {.model = model, .options = options};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = trace(&job);
    if (!status)
        status = trace_report(out, model, job.walk.engine, &job.inputs, &job.result,
                              option_text(options, "output"), option_text(options, "write-shapes"));
    if (!status)
        status = report_add_origins(*out, job.setup.inputs.origins);
    free_job(&job);
    return job_end(&files, out, status);
}

oxp_status oxp_trace_tensors(oxp_tensors **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    trace_job job = {.model = model, .options = options};
    OXP_TRY(tensor_set_new(&job.kept));
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = trace(&job);
    free_job(&job);
    *out = job.kept;
    return job_end_with_tensors(&files, out, status);
}
