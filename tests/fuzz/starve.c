/* starve TRIALS JOB MODEL [KEY[=VALUE]]...
 *
 * Does a job again and again while its n-th allocation fails: alone, or with all that follow. Each
 * trial must end in an error, in an incomplete report, or in the outcome of an undisturbed run. The
 * sanitizers look for crashes and leaks. tests/fuzz/starved_jobs.py gives it its work. */
#include "allocations.h"
#include "base/error.h"
#include "base/random.h"
#include <jansson.h>
#include <onnxprobe/onnxprobe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAILED (-1)

typedef oxp_status (*job_function)(oxp_report **, const oxp_model *, const oxp_options *);

static oxp_status diff_with_other(oxp_report **out, const oxp_model *model,
                                  const oxp_options *options)
{
    oxp_model *other;
    OXP_TRY(oxp_model_load(&other, "other.onnx", NULL));
    oxp_status status = oxp_diff(out, model, other, options);
    oxp_model_free(other);
    return status;
}

static const struct {
    const char *name;
    job_function run;
} jobs[] = {
    {"inspect", oxp_inspect}, {"run", oxp_run},   {"trace", oxp_trace},
    {"check", oxp_check},     {"edit", oxp_edit}, {"extract", oxp_extract},
    {"decode", oxp_decode},   {"fix", oxp_fix},   {"convert", oxp_convert},
    {"eval", oxp_eval},       {"plot", oxp_plot}, {"diff", diff_with_other},
};

static oxp_status add_option(oxp_options *options, const char *word)
{
    char key[64];
    size_t size = strcspn(word, "=");
    snprintf(key, sizeof key, "%.*s", (int)size, word);
    return oxp_options_add(options, key, word[size] ? word + size + 1 : NULL);
}

/* The report's outcome, or FAILED. `words` is the model's path, the options, and NULL. */
static int attempt(job_function job, char **words, bool quiet)
{
    oxp_options *options = NULL;
    oxp_model *model = NULL;
    oxp_report *report = NULL;
    oxp_status status = oxp_options_new(&options);
    for (size_t i = 1; !status && words[i]; i++)
        status = add_option(options, words[i]);
    if (!status)
        status = oxp_model_load(&model, words[0], options);
    if (!status)
        status = job(&report, model, options);
    const char *text;
    for (oxp_format format = OXP_FORMAT_TEXT; !status && format <= OXP_FORMAT_HTML; format++)
        status = oxp_report_render(&text, report, format);
    int outcome = status ? FAILED : (int)oxp_report_outcome(report);
    if (status && !quiet)
        fprintf(stderr, "%s\n", oxp_error_message(status));
    oxp_error_free(status);
    oxp_report_free(report);
    oxp_model_free(model);
    oxp_options_free(options);
    return outcome;
}

int main(int argc, char **argv)
{
    job_function job = NULL;
    for (size_t i = 0; argc > 3 && i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(argv[2], jobs[i].name) == 0)
            job = jobs[i].run;
    json_set_alloc_funcs(wrapped_malloc, free);
    int right = job ? attempt(job, argv + 3, false) : FAILED;
    if (right == FAILED)
        return 2;

    /* One trial in each of as many equal stretches, or one for each allocation. */
    size_t total = allocations.count, trials = strtoul(argv[1], NULL, 10), errors = 0, wrong = 0;
    trials = trials < total ? trials : total;
    rng dice = {1};
    for (size_t trial = 0; trial < trials; trial++) {
        size_t from = trial * total / trials, to = (trial + 1) * total / trials;
        allocations.count = 0;
        allocations.first = 1 + from + rng_next(&dice) % (to - from);
        allocations.last = trial % 4 == 3 ? SIZE_MAX : allocations.first;
        int outcome = attempt(job, argv + 3, true);
        errors += outcome == FAILED;
        if (outcome != FAILED && outcome != OXP_OUTCOME_INCOMPLETE && outcome != right) {
            fprintf(stderr, "without allocation %zu the outcome is %d\n", allocations.first,
                    outcome);
            wrong++;
        }
    }
    printf("{\"outcome\": %d, \"allocations\": %zu, \"trials\": %zu, \"errors\": %zu}\n", right,
           total, trials, errors);
    return wrong > 0;
}
