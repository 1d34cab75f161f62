/* Whole jobs on two models that differ a little, and their reports. The input is a message that
 * holds the models and the values of some options. */
#include "model/fields.h"
#include "mutate_wire.h"
#include "target.h"
#include <jansson.h>
#include <onnxprobe/onnxprobe.h>

#define MOST_STEPS 400

enum {
    FIELD_MODEL = 1,
    FIELD_OTHER,
    FIELD_FIRST_OPTION
};

/* By field number. None of them names a file. */
static const char *const keys[] = {"shape", "dim", "range", "seed", "mean", "resize"};

static int out_of_steps(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return ++*(size_t *)context > MOST_STEPS;
}

/* Takes both. */
static void read_report(oxp_status status, oxp_report **report)
{
    const char *text;
    if (!status)
        status = oxp_report_render(&text, *report, OXP_FORMAT_TEXT);
    expect(status || !strchr(text, '\x1b'), "a name cannot steer the terminal");
    if (!status)
        status = oxp_report_render(&text, *report, OXP_FORMAT_JSON);
    json_t *parsed =
        status ? NULL : json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    expect(status || parsed, "a report is valid JSON");
    json_decref(parsed);
    if (!status)
        tolerate(oxp_report_render(&text, *report, OXP_FORMAT_HTML));
    tolerate(status);
    oxp_report_free(*report);
    *report = NULL;
}

static oxp_status add_options(oxp_options *options, str message)
{
    OXP_TRY(oxp_options_add(options, "engine", "sim"));
    for (uint32_t i = 0; i < COUNT_OF(keys); i++) {
        str given = message_bytes(message, FIELD_FIRST_OPTION + i);
        char value[64];
        snprintf(value, sizeof value, "%.*s", STR_ARG(given));
        if (given.size)
            OXP_TRY(oxp_options_add(options, keys[i], value));
    }
    return OXP_OK;
}

static oxp_status do_jobs(oxp_options *options, const oxp_model *model, const oxp_model *other,
                          str message)
{
    oxp_report *report = NULL;
    size_t steps = 0;
    oxp_options_on_progress(options, out_of_steps, &steps);
    read_report(oxp_inspect(&report, model, options), &report);
    OXP_TRY(oxp_options_add(options, "threads", "1"));
    read_report(oxp_diff(&report, model, other, options), &report);
    OXP_TRY(add_options(options, message));
    read_report(oxp_trace(&report, model, options), &report);
    OXP_TRY(oxp_options_add_model(options, "against", other));
    OXP_TRY(oxp_options_add(options, "samples", "1"));
    OXP_TRY(oxp_options_add(options, "pictures", NULL));
    steps = 0;
    read_report(oxp_check(&report, model, options), &report);
    return OXP_OK;
}

static oxp_status draw(const oxp_model *model)
{
    oxp_options *options;
    oxp_report *report = NULL;
    OXP_TRY(oxp_options_new(&options));
    oxp_status status = oxp_options_add(options, "format", "dot");
    if (!status)
        status = oxp_options_add(options, "no-run", NULL);
    if (!status)
        status = oxp_plot(&report, model, options);
    oxp_report_free(report);
    oxp_options_free(options);
    return status;
}

static oxp_status exercise(block *file)
{
    str message = {file->data, file->size};
    str first = message_bytes(message, FIELD_MODEL), second = message_bytes(message, FIELD_OTHER);
    oxp_model *model = NULL, *other = NULL;
    oxp_options *options = NULL;
    oxp_status status = oxp_model_from_bytes(&model, first.data, first.size, NULL, NULL);
    if (!status)
        status = oxp_model_from_bytes(&other, second.data, second.size, NULL, NULL);
    if (!status)
        status = oxp_options_new(&options);
    if (!status)
        status = do_jobs(options, model, other, message);
    if (!status)
        status = draw(model);
    oxp_options_free(options);
    oxp_model_free(model);
    oxp_model_free(other);
    return status;
}
