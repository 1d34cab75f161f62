#include "api/job.h"

#include "api/selection.h"
#include "base/file.h"
#include "io/graphviz.h"
#include "model/census.h"
#include "report/plot_report.h"
#include "trace/shapes.h"
#include <onnxprobe/plot.h>

/* A picture should come in seconds, so a larger model is not run for its shapes. */
#define MOST_WEIGHT_BYTES ((uint64_t)1 << 30)
#define DEFAULT_RADIUS 3

typedef enum picture_format {
    FORMAT_DOT,
    FORMAT_SVG,
    FORMAT_PNG,
} picture_format;

static const char *const format_names[] = {"dot", "svg", "png"};

typedef struct plot_job {
    const oxp_model *model;
    const oxp_options *options;
    diagram diagram;
    run_setup setup;
    walk_options walk;
    measured_shapes shapes;
    buffer dot, picture;
    arena memory;
} plot_job;

static oxp_status read_format(int *out, const oxp_options *options)
{
    const char *path = option_text(options, "output");
    str name = str_of(path);
    *out = str_has_suffix(name, ".svg")   ? FORMAT_SVG
           : str_has_suffix(name, ".png") ? FORMAT_PNG
                                          : FORMAT_DOT;
    if (path && !path_is_stream(path) && *out == FORMAT_DOT && !str_has_suffix(name, ".dot") &&
        !str_has_suffix(name, ".gv") && !option_find(options, "format"))
        return error_new(OXP_E_ARGUMENT, "%s: end the name in .svg, .png or .dot, or give --format",
                         path);
    OXP_TRY(option_choice(out, options, "format", "dot svg png"));
    if (!path && *out == FORMAT_PNG)
        return error_new(OXP_E_ARGUMENT, "a PNG needs a file: give -o graph.png");
    return OXP_OK;
}

static oxp_status read_drawing(diagram_options *out, plot_job *job)
{
    const oxp_options *options = job->options;
    int64_t radius = DEFAULT_RADIUS, depth = 0;
    OXP_TRY(option_int(&radius, options, "radius", 0, INT32_MAX));
    OXP_TRY(option_int(&depth, options, "depth", 1, INT32_MAX));
    if (option_find(options, "radius") && !option_find(options, "around"))
        return error_new(OXP_E_ARGUMENT, "--radius needs --around");
    if (depth && option_switch(options, "unfold"))
        return error_new(OXP_E_ARGUMENT, "give --depth or --unfold, not both");
    *out = (diagram_options){.radius = (size_t)radius,
                             .depth = option_switch(options, "unfold") ? SIZE_MAX : (size_t)depth};
    return job_select(&out->around, &job->memory, job->model, options, (job_selection){"around"});
}

static oxp_status list_undeclared(value_list *out, plot_job *job)
{
    bool *listed;
    OXP_TRY(ARENA_NEW(&listed, &job->memory, job->model->value_count));
    for (size_t i = 0; i < job->diagram.edges.count; i++) {
        const oxp_value *value = job->diagram.edges.items[i].value;
        if (!value->producer || value->type.kind != KIND_TENSOR || value->type.rank >= 0 ||
            listed[value->id])
            continue;
        listed[value->id] = true;
        OXP_TRY(VEC_PUSH(&job->memory, out, (oxp_value *)value));
    }
    return OXP_OK;
}

static oxp_status measure(plot_job *job, const value_list *wanted)
{
    model_census census;
    OXP_TRY(model_take_census(&census, &job->memory, job->model));
    if (census.weight_bytes > MOST_WEIGHT_BYTES)
        return error_new(OXP_E_LIMIT, "a model with over 1 GiB of weights is not run for a "
                                      "picture; trace --write-shapes makes a copy that has them");
    OXP_TRY(run_setup_read(&job->setup, job->options, job->model));
    job->walk = (walk_options){.watcher = options_monitor(job->options)};
    OXP_TRY(run_setup_open_engine(&job->walk.engine, &job->setup));
    OXP_TRY(shapes_measure(&job->shapes, &job->walk, job->model, &job->setup.inputs, wanted));
    job->diagram.measured = job->shapes.types;
    return OXP_OK;
}

/* A model that cannot run is often the one that people want to see. */
static oxp_status find_shapes(plot_job *job)
{
    value_list wanted = {0};
    OXP_TRY(list_undeclared(&wanted, job));
    if (!wanted.count || option_switch(job->options, "no-run"))
        return OXP_OK;
    oxp_status status = measure(job, &wanted);
    if (!status || error_is(status, OXP_E_MEMORY) || error_is(status, OXP_E_CANCELLED))
        return status;
    monitor_warn(options_monitor(job->options), "only the declared shapes are drawn: %s",
                 oxp_error_message(status));
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status plot(oxp_report **out, plot_job *job)
{
    const char *path = option_text(job->options, "output");
    int format;
    diagram_options drawing;
    OXP_TRY(options_accept(job->options, ENGINE_KEYS INPUT_KEYS
                           "output format around radius depth unfold no-run "));
    OXP_TRY(read_format(&format, job->options));
    if (path)
        OXP_TRY(file_may_hold_document(path));
    OXP_TRY(read_drawing(&drawing, job));
    OXP_TRY(diagram_make(&job->diagram, job->model, &drawing));
    if (format != FORMAT_DOT && job->diagram.layout_size > LARGEST_LAYOUT)
        return error_new(OXP_E_LIMIT,
                         "%zu boxes with these edges are more than Graphviz lays out in reasonable "
                         "time; draw less with --depth or --around, or write a .dot file",
                         job->diagram.box_count);
    OXP_TRY(find_shapes(job));

    diagram_write_dot(&job->dot, &job->diagram);
    OXP_TRY(buffer_status(&job->dot));
    if (format != FORMAT_DOT)
        OXP_TRY(graphviz_render(&job->picture, buffer_str(&job->dot), format_names[format],
                                options_monitor(job->options)));
    const buffer *picture = format == FORMAT_DOT ? &job->dot : &job->picture;
    if (path)
        OXP_TRY(file_write(path, buffer_str(picture)));
    return plot_report(out, job->model, &job->diagram, format_names[format], path, picture);
}

oxp_status oxp_plot(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    plot_job job = {model, options};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = plot(out, &job);
    engine_close(job.walk.engine);
    run_setup_free(&job.setup);
    arena_free(&job.shapes.memory);
    arena_free(&job.diagram.memory);
    arena_free(&job.memory);
    buffer_free(&job.dot);
    buffer_free(&job.picture);
    return job_end(&files, out, status);
}
