#include "api/preprocess_suspect.h"

#include "api/dumped.h"
#include "api/input_forms.h"
#include "api/preprocess_search.h"
#include "base/words.h"
#include "eval/batch.h"
#include "eval/image_input.h"
#include "io/channel_fit.h"
#include "report/json.h"
#include "report/report.h"
#include <math.h>
#include <onnxprobe/check.h>
#include <string.h>

#define MOST_TARGETS 4
/* Other flags are put to a whole check if they halve the distance, and are worth a note even if
 * that still fails, at a tenth of it. */
#define WORTH_A_CHECK 0.5
#define WORTH_A_NOTE 0.1
/* A recorded input is ours in another form if a fit leaves this share of its deviation. Another
 * filter or JPEG decoder leaves a few hundredths, and another crop about a half. */
#define SAME_PICTURE 0.1
/* Closer than this, it is ours in float16. */
#define SAME_INPUT 1e-3

typedef struct target {
    oxp_value *value;
    const oxp_tensor *theirs;
} target;

typedef struct suspect {
    check_findings *found;
    const check_options *check;
    const run_setup *setup;
    const oxp_options *options;
    preprocess_search search;
    image pictures[MOST_IMAGES];
    oxp_tensor *recorded_input; /* or NULL */
    target targets[MOST_TARGETS];
    oxp_value *wanted[MOST_TARGETS];
    size_t target_count;
    engine *own_engine;
    engine_plan *plan;
    double deadline;
} suspect;

static const oxp_tensor *tensor_of(const named_tensor *entry)
{
    return entry ? entry->tensor : NULL;
}

static void add_target(suspect *s, oxp_value *value, const oxp_tensor *theirs)
{
    if (theirs && s->target_count < MOST_TARGETS) {
        s->wanted[s->target_count] = value;
        s->targets[s->target_count++] = (target){value, theirs};
    }
}

/* The outputs; or of a dump, its first tensor, which is nearest to the input. */
static void find_targets(suspect *s)
{
    const oxp_graph *graph = s->found->model->graph;
    const oxp_tensors *saved = s->check->saved, *dump = s->check->recording;
    for (size_t i = 0; saved && i < graph->outputs.count; i++)
        add_target(s, graph->outputs.items[i], tensor_of(find_saved(saved, graph, i)));
    const finding *first = s->found->culprits.count ? s->found->culprits.items[0] : NULL;
    if (!saved && first && first->tensor)
        add_target(s, (oxp_value *)first->tensor, tensor_of(find_dumped(dump, first->tensor)));
    for (size_t i = 0; !saved && !s->target_count && i < s->found->outputs.count; i++)
        add_target(s, (oxp_value *)s->found->outputs.items[i].value,
                   s->found->outputs.items[i].candidate);
}

/* A dump may hold its channels last. */
static oxp_status distance_to(double *out, const oxp_tensor *ours, const oxp_tensor *dumped)
{
    oxp_tensor *theirs, *turned = NULL;
    OXP_TRY(dumped_numbers(&theirs, dumped, ours));
    *out = theirs ? tensor_distance_between(ours, theirs).relative_rms : NAN;
    oxp_status status =
        theirs && ours->rank == 4 ? tensor_transposed(&turned, ours, (int[]){0, 2, 3, 1}) : OXP_OK;
    if (turned)
        *out = fmin(*out, tensor_distance_between(turned, theirs).relative_rms);
    tensor_unref(turned);
    tensor_unref(theirs);
    return status;
}

/* NULL where the options do not fit the input, or would change its shape. */
static oxp_status prepare_image(oxp_tensor **out, const suspect *s, size_t index,
                                const image_options *how, bool as_floats)
{
    const oxp_value *input = s->setup->images[index].input;
    const oxp_tensor *given = tensor_set_find(s->setup->given, input->name);
    image_recipe recipe;
    oxp_tensor *one = NULL;
    *out = NULL;
    oxp_status status = image_recipe_for(&recipe, how, input, &s->setup->inputs);
    recipe.type = as_floats ? DT_FLOAT32 : recipe.type;
    if (!status)
        status = image_to_tensor(&one, NULL, &s->pictures[index], &recipe);
    if (!status && one->count * (size_t)MAX(recipe.batch, 1) == given->count)
        status = batch_of(out, NULL, &one, 1, (size_t)MAX(recipe.batch, 1));
    tensor_unref(one);
    if (error_is(status, OXP_E_MEMORY))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status run_on(double *distance, suspect *s, frame *inputs, frame *outputs,
                         const image_options *how)
{
    input_options quiet = s->setup->inputs;
    quiet.watcher = NULL;
    quiet.made_up = NULL;
    OXP_TRY(inputs_make(inputs, NULL, s->found->model, &quiet, 0));
    for (size_t i = 0; i < s->setup->image_count; i++) {
        oxp_tensor *prepared;
        OXP_TRY(prepare_image(&prepared, s, i, how, false));
        oxp_status status =
            prepared ? frame_put(inputs, s->setup->images[i].input, prepared) : OXP_OK;
        tensor_unref(prepared);
        if (status || !prepared)
            return status;
    }
    engine_request request = {window_of_graph(s->found->model->graph), s->wanted, s->target_count,
                              .optimised = true};
    if (!s->plan)
        OXP_TRY(engine_prepare(&s->plan, s->own_engine ? s->own_engine : s->check->runtime,
                               &request, inputs));
    OXP_TRY(engine_plan_run(s->plan, inputs, frame_sink(outputs)));
    double worst = NAN;
    for (size_t i = 0; i < s->target_count; i++) {
        double own;
        OXP_TRY(distance_to(&own, frame_get(outputs, s->targets[i].value), s->targets[i].theirs));
        worst = fmax(worst, own);
    }
    *distance = isnan(worst) ? INFINITY : worst;
    return OXP_OK;
}

static oxp_status measure_outputs(double *distance, image_options *how, void *context)
{
    suspect *s = context;
    *distance = INFINITY;
    OXP_TRY(monitor_tick(s->check->watcher, "trying other preprocessing", 0, 0));
    if (clock_seconds() > s->deadline)
        return OXP_OK;
    frame inputs = {0}, outputs = {0};
    oxp_status status = run_on(distance, s, &inputs, &outputs, how);
    frame_clear(&outputs);
    frame_clear(&inputs);
    return status;
}

/* With the input at hand, the mean and the deviation need no guessing. */
static oxp_status measure_input(double *distance, image_options *how, void *context)
{
    suspect *s = context;
    const image_recipe *r = &s->search.given;
    how->range = (channel_values){2, {0, 255}};
    how->mean = how->std = (channel_values){0};
    oxp_tensor *pixels;
    *distance = INFINITY;
    OXP_TRY(prepare_image(&pixels, s, 0, how, true));
    if (!pixels)
        return OXP_OK;
    bool interleaved = (r->how.layout == LAYOUT_NHWC) != how->reshaped;
    channel_fit fit = fit_channels((channel_view){pixels, interleaved},
                                   (channel_view){s->recorded_input, interleaved}, r->channels,
                                   (size_t)(s->search.size[0] * s->search.size[1]));
    tensor_unref(pixels);
    *distance = fit.residual;
    how->mean.count = how->std.count = isfinite(fit.residual) ? r->channels : 0;
    for (int c = 0; c < how->mean.count; c++) {
        how->std.values[c] = 1 / fit.gain[c];
        how->mean.values[c] = -fit.offset[c] / fit.gain[c];
    }
    return OXP_OK;
}

static oxp_status check_with(bool *passes, const suspect *s, oxp_options *other,
                             const flag_list *flags)
{
    for (size_t i = 0; i < s->options->entries.count; i++) {
        const option *entry = &s->options->entries.items[i];
        if (!words_have(IMAGE_KEYS "reproducer pictures search-time", str_of(entry->key)))
            OXP_TRY(VEC_PUSH(&other->memory, &other->entries, *entry));
    }
    for (size_t i = 0; i < flags->count; i += 2)
        OXP_TRY(oxp_options_add(other, flags->items[i], flags->items[i + 1]));
    /* Without time to search, it does not come here again. */
    OXP_TRY(oxp_options_add(other, "search-time", "0"));
    other->watcher = s->options->watcher;
    other->watcher.warning = NULL;
    oxp_report *report;
    OXP_TRY(oxp_check(&report, s->found->model, other));
    *passes = oxp_report_outcome(report) != OXP_OUTCOME_DIFFERENT;
    oxp_report_free(report);
    return OXP_OK;
}

static oxp_status confirm(preprocess_finding *out, const suspect *s, const image_options *how)
{
    check_findings *found = s->found;
    flag_list flags;
    image_recipe recipe;
    oxp_options *other;
    OXP_TRY(preprocess_flags(&flags, &found->memory, how, &s->search.plain));
    OXP_TRY(image_recipe_for(&recipe, how, s->setup->images[0].input, &s->setup->inputs));
    OXP_TRY(oxp_options_new(&other));
    oxp_status status = check_with(&out->confirmed, s, other, &flags);
    oxp_options_free(other);
    OXP_TRY(status);
    buffer text = {0};
    for (size_t i = 0; i < flags.count; i += 2) {
        const char *value = flags.items[i + 1];
        buffer_printf(&text, "%s--%s%s%s", i ? " " : "", flags.items[i],
                      !value            ? ""
                      : value[0] == '-' ? "="
                                        : " ",
                      value ? value : "");
    }
    OXP_TRY(finding_text(&out->flags, found, &text));
    text = (buffer){0};
    image_recipe_describe(&text, &recipe);
    return finding_text(&out->steps, found, &text);
}

static const char *spelled(const preprocess_finding *other)
{
    return *other->flags ? other->flags : "no image flags";
}

static oxp_status search_by_input(preprocess_finding *out, suspect *s)
{
    s->search.measure = measure_input;
    s->search.values_are_fitted = true;
    OXP_TRY(preprocess_search_run(&s->search));
    if (s->search.best_distance > SAME_PICTURE)
        return findings_note(s->found, NULL,
                             "no usual preprocessing of %s gives the recording's input",
                             s->setup->images[0].path);
    /* A dump with its channels last looks like a reshape that was meant as a transposition. */
    image_options how = s->search.best;
    bool may_be_reshaped = how.reshaped;
    how.reshaped = false;
    preprocess_round_values(&how, s->search.given.channels);
    OXP_TRY(confirm(out, s, &how));
    how.reshaped = true;
    if (!out->confirmed && may_be_reshaped)
        OXP_TRY(confirm(out, s, &how));
    return out->confirmed
               ? OXP_OK
               : findings_note(s->found, NULL,
                               "the recording's input is %s; %s gives that to within %.2g%%",
                               out->steps, spelled(out), 100 * s->search.best_distance);
}

static oxp_status search_by_outputs(preprocess_finding *out, suspect *s)
{
    find_targets(s);
    if (s->target_count == 0)
        return OXP_OK;
    /* A dump is checked without a runtime, but so many runs go faster with one. */
    engine_options how = s->setup->engine;
    oxp_status absent = s->check->runtime ? OXP_OK : engine_open(&s->own_engine, &how);
    how.kind = ENGINE_SIM;
    oxp_error_free(absent);
    OXP_TRY(absent ? engine_open(&s->own_engine, &how) : OXP_OK);
    s->search.measure = measure_outputs;
    s->deadline = clock_seconds() + s->check->search_seconds;
    OXP_TRY(preprocess_search_run(&s->search));
    bool cut_short = clock_seconds() > s->deadline;
    double first = s->search.first_distance, best = s->search.best_distance;
    if (best < WORTH_A_CHECK * first)
        OXP_TRY(confirm(out, s, &s->search.best));
    if (out->confirmed)
        return OXP_OK;
    if (best < WORTH_A_NOTE * first)
        return findings_note(s->found, NULL,
                             "with %s the difference falls from %.2g%% to %.2g%%, so the image was "
                             "likely prepared otherwise there",
                             spelled(out), 100 * first, 100 * best);
    *out = (preprocess_finding){0};
    return findings_note(
        s->found, NULL, "%s",
        cut_short ? "--search-time cut short the search for another preprocessing of the image"
                  : "no usual mistake in preparing the image explains the difference");
}

static oxp_status search(preprocess_finding *out, suspect *s)
{
    const oxp_value *input = s->setup->images[0].input;
    image_options how;
    OXP_TRY(image_options_read(&how, s->options));
    OXP_TRY(image_recipe_for(&s->search.given, &how, input, &s->setup->inputs));
    OXP_TRY(image_recipe_for(&s->search.plain, &(image_options){0}, input, &s->setup->inputs));
    for (size_t i = 0; i < s->setup->image_count; i++) {
        block *file;
        OXP_TRY(block_map_file(&file, s->setup->images[i].path));
        oxp_status status = image_decode(&s->pictures[i], (str){file->data, file->size});
        block_unref(file);
        OXP_TRY(status);
    }
    image_placement place = image_place(&s->pictures[0], &s->search.given);
    memcpy(s->search.size, place.tensor_size, sizeof s->search.size);
    s->search.context = s;
    if (!s->check->recording)
        return search_by_outputs(out, s);
    const oxp_tensor *given = tensor_set_find(s->setup->given, input->name);
    const oxp_tensor *dumped = tensor_of(find_dumped(s->check->recording, input));
    double gap;
    OXP_TRY(dumped_numbers(&s->recorded_input, dumped, given));
    if (!s->recorded_input)
        return search_by_outputs(out, s);
    OXP_TRY(distance_to(&gap, given, s->recorded_input));
    if (gap > SAME_INPUT)
        return search_by_input(out, s);
    /* Ours, but with its channels last: in the dump alone, or in what the other side computed on?
     */
    if (tensor_distance_between(given, s->recorded_input).relative_rms <= SAME_INPUT)
        return OXP_OK;
    how = preprocess_search_start(&s->search);
    how.reshaped = !how.reshaped;
    OXP_TRY(confirm(out, s, &how));
    *out = out->confirmed ? *out : (preprocess_finding){0};
    return OXP_OK;
}

static void describe_numbers(buffer *out, const char *step, const double *values, int channels,
                             double plain, double unit)
{
    bool uniform = true;
    for (int c = 0; c < channels; c++)
        uniform &= fabs(values[c] - values[0]) <= SAME_INPUT * unit;
    for (int c = 0;
         c < (uniform ? 1 : channels) && !(uniform && fabs(values[0] - plain) <= SAME_INPUT * unit);
         c++)
        buffer_printf(out, "%s%.4g", c ? "," : step, values[c]);
}

/* For an input that was given as a tensor, which no flag changes. */
static oxp_status describe_difference(const suspect *s, const oxp_value *input,
                                      const oxp_tensor *ours, const oxp_tensor *theirs)
{
    bool last = ours->rank == 4 && ours->dims[1] > 4 && ours->dims[3] <= 4;
    int channels =
        ours->rank == 4 && (last || ours->dims[1] <= 4) ? (int)ours->dims[last ? 3 : 1] : 1;
    size_t pixels = (ours->rank == 4 ? shape_span(ours, 1, 4) : ours->count) / (size_t)channels;
    channel_fit best = {.residual = INFINITY};
    int form = 0;
    for (int k = 0; k < (channels > 1 ? 4 : 1); k++) {
        channel_fit fit = fit_channels((channel_view){ours, last, k & 1},
                                       (channel_view){theirs, last != (k >> 1)}, channels, pixels);
        form = fit.residual < best.residual ? k : form;
        best = fit.residual < best.residual ? fit : best;
    }
    if (best.residual > SAME_PICTURE)
        return OXP_OK;
    buffer text = {0};
    buffer_printf(&text, "%s%s", form & 1 ? ", with its channels reversed" : "",
                  !(form >> 1) ? ""
                  : last       ? ", with its channels first"
                               : ", with its channels last");
    describe_numbers(&text, ", times ", best.gain, channels, 1, best.gain[0]);
    describe_numbers(&text, ", plus ", best.offset, channels, 0, tensor_statistics(theirs).std);
    if (best.residual > SAME_INPUT)
        buffer_printf(&text, ", to within %.2g%%", 100 * best.residual);
    oxp_status status = findings_note(s->found, NULL, "the recording's \"%.*s\" is the given one%s",
                                      STR_ARG(input->name), buffer_text(&text));
    buffer_free(&text);
    return status;
}

static oxp_status describe_recorded_inputs(const suspect *s)
{
    const oxp_tensors *given = s->setup->given;
    for (size_t i = 0; i < given->entries.count; i++) {
        const named_tensor *entry = &given->entries.items[i];
        const oxp_value *input = entry->name.size
                                     ? graph_find_value(s->found->model->graph, entry->name)
                                     : inputs_at(s->found->model, i);
        oxp_tensor *theirs = NULL;
        double gap = 0;
        if (input && entry->tensor->count > 0)
            OXP_TRY(dumped_numbers(&theirs, tensor_of(find_dumped(s->check->recording, input)),
                                   entry->tensor));
        oxp_status status = theirs ? distance_to(&gap, entry->tensor, theirs) : OXP_OK;
        if (!status && input && theirs && gap > SAME_INPUT)
            status = describe_difference(s, input, entry->tensor, theirs);
        tensor_unref(theirs);
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* What the runtime did wrong on our input stays wrong. */
static void drop_explained_culprits(check_findings *found, bool recorded)
{
    size_t kept = 0;
    found->blamed[BLAME_MODEL] = found->blamed[BLAME_PRECISION] = 0;
    found->blamed[BLAME_RUNTIME] *= !recorded;
    for (size_t i = 0; i < found->culprits.count; i++)
        if (found->blamed[found->culprits.items[i]->blame])
            found->culprits.items[kept++] = found->culprits.items[i];
    found->culprits.count = kept;
}

oxp_status preprocess_suspect(preprocess_finding *out, check_findings *found,
                              const check_options *check, const run_setup *setup,
                              const oxp_options *options)
{
    *out = (preprocess_finding){0};
    bool by_saved = check->saved && (found->blamed[BLAME_MODEL] || found->blamed[BLAME_PRECISION]);
    if (found->verdict != VERDICT_MISMATCH || !(by_saved || check->recording) ||
        check->search_seconds == 0)
        return OXP_OK;
    suspect s = {found, check, setup, options};
    oxp_status status = setup->image_count ? search(out, &s)
                        : check->recording ? describe_recorded_inputs(&s)
                                           : OXP_OK;
    if (s.plan)
        engine_plan_free(s.plan);
    engine_close(s.own_engine);
    tensor_unref(s.recorded_input);
    for (size_t i = 0; i < MOST_IMAGES; i++)
        image_free(&s.pictures[i]);
    if (status && !error_is(status, OXP_E_MEMORY) && !error_is(status, OXP_E_CANCELLED)) {
        oxp_status noted = findings_note(found, NULL, "no other preprocessing could be tried: %s",
                                         oxp_error_message(status));
        oxp_error_free(status);
        *out = (preprocess_finding){0};
        return noted;
    }
    if (!status && out->confirmed)
        drop_explained_culprits(found, check->recording);
    return status;
}

oxp_status preprocess_report(oxp_report *report, const preprocess_finding *other)
{
    if (!other->flags)
        return OXP_OK;
    json_doc doc = {report->root};
    json_at at = put_object((json_at){&doc, report->root}, "preprocessing");
    put_text(at, "flags", other->flags);
    put_text(at, "steps", other->steps);
    put_bool(at, "confirmed", other->confirmed);
    if (other->confirmed)
        put_text((json_at){&doc, json_object_get(report->root, "blame")}, NULL, "preprocessing");
    return doc.failed ? error_memory() : OXP_OK;
}
