#include "command.h"
#include "console.h"
#include "page_flag.h"
#include <onnxprobe/diff.h>
#include <onnxprobe/inspect.h>
#include <stdlib.h>
#include <string.h>

/* What git gives a diff driver. A renamed file has two more, and an unmerged one only its path. */
enum {
    GIT_PATH = 0,
    GIT_OLD_FILE = 1,
    GIT_NEW_FILE = 4,
    GIT_ARGUMENTS = 7,
    GIT_NEW_PATH = 7,
    GIT_MOST_ARGUMENTS = 9,
};

static const cli_flag flags[] = {
    {"threshold", "T", "weights' values that differ by T or less count as equal (default: 0)"},
    {"weights-only", NULL, "list only the weights that differ"},
    {"ignore-weights", NULL, "compare the weights' types and shapes, but not their values"},
    {"all", NULL, "show every change, not one example of each kind"},
    {"classic", NULL, "print the score and the table of the onnx-diff package"},
    {"git", NULL, "serve as git's diff driver: take its seven arguments, and exit 0",
     .local = true},
    {"label", "NAME", "what the report calls A; repeatable once, for what it calls B"},
    {"threads", "N", "how many threads compare weights (default: one for each CPU)"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_example examples[] = {
    {"What did the vendor change?", "diff official.onnx vendor.onnx"},
    {"Which weights did fine-tuning move?",
     "diff base.onnx tuned.onnx --weights-only --threshold 1e-4"},
    {"Is it the same architecture?", "diff base.onnx tuned.onnx --ignore-weights"},
    {0},
};

static oxp_status diff_files(oxp_report **out, const char *a_path, const char *b_path,
                             const oxp_options *options)
{
    oxp_model *a, *b = NULL;
    oxp_status status = oxp_model_load(&a, a_path, options);
    if (!status)
        status = oxp_model_load(&b, b_path, options);
    if (!status)
        status = oxp_diff(out, a, b, options);
    oxp_model_free(a);
    oxp_model_free(b);
    return status;
}

static oxp_status inspect_file(oxp_report **out, const char *path)
{
    oxp_model *model;
    oxp_status status = oxp_model_load(&model, path, NULL);
    if (!status)
        status = oxp_inspect(out, model, NULL);
    oxp_model_free(model);
    return status;
}

static oxp_status add_label(cli_call *call, const char *side, const char *path)
{
    char label[4096];
    snprintf(label, sizeof label, "%s/%s", side, path);
    return oxp_options_add(call->options, "label", label);
}

/* A path may hold anything, and the terminal must not obey it. */
static void print_remark(const cli_call *call, const char *remark, const char *detail)
{
    FILE *stream = call->json ? stderr : stdout;
    for (const char *c = call->operands[GIT_PATH]; *c; c++)
        fputc((unsigned char)*c < ' ' || *c == 0x7f ? '?' : *c, stream);
    fprintf(stream, ": %s%s\n", remark, detail);
}

static oxp_status compare_for_git(oxp_report **out, cli_call *call)
{
    const char **given = call->operands;
    if (call->operand_count == 1) {
        print_remark(call, "unmerged", "");
        return OXP_OK;
    }
    bool added = strcmp(given[GIT_OLD_FILE], "/dev/null") == 0;
    if (added || strcmp(given[GIT_NEW_FILE], "/dev/null") == 0) {
        print_remark(call, added ? "new model" : "deleted model", "");
        return inspect_file(out, given[added ? GIT_NEW_FILE : GIT_OLD_FILE]);
    }
    oxp_status status = OXP_OK;
    if (!cli_value(call, "label")) {
        const char *new_path = given[call->operand_count > GIT_NEW_PATH ? GIT_NEW_PATH : GIT_PATH];
        status = add_label(call, "a", given[GIT_PATH]);
        status = status ? status : add_label(call, "b", new_path);
    }
    return status ? status
                  : diff_files(out, given[GIT_OLD_FILE], given[GIT_NEW_FILE], call->options);
}

/* Git stops at a driver that fails, so a file that cannot be read is only a line of the output. */
static oxp_status run_for_git(cli_call *call)
{
    size_t count = call->operand_count;
    if (count != 1 && count < GIT_ARGUMENTS)
        return cli_refuse(call, "--git takes git's seven arguments: PATH OLD-FILE OLD-HEX OLD-MODE "
                                "NEW-FILE NEW-HEX NEW-MODE");
    const char *no_colour = getenv("NO_COLOR");
    bool colour =
        console_wants_colour(stdout) || (getenv("GIT_PAGER_IN_USE") && !(no_colour && *no_colour));
    oxp_format plain = colour ? OXP_FORMAT_COLOUR_TEXT : OXP_FORMAT_TEXT;
    oxp_report *report = NULL;
    const char *text = "";
    oxp_status status = compare_for_git(&report, call);
    if (report)
        status = oxp_report_render(&text, report, call->json ? OXP_FORMAT_JSON : plain);
    if (!status)
        fputs(text, stdout);
    oxp_report_free(report);
    if (!status || oxp_error_code(status) == OXP_E_ARGUMENT || console_interrupted())
        return status;
    print_remark(call, "not compared: ", oxp_error_message(status));
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status run(oxp_report **out, cli_call *call)
{
    if (cli_value(call, "git") && cli_value(call, "html"))
        return cli_refuse(call,
                          "--html does not go with --git, which may be called for many files");
    if (cli_value(call, "git"))
        return run_for_git(call);
    if (call->operand_count < 2)
        return cli_refuse(call, "an argument is missing; usage: onnxprobe diff A B");
    if (call->operand_count > 2)
        return cli_refuse(call, "unexpected argument \"%.200s\"; usage: onnxprobe diff A B",
                          call->operands[2]);
    oxp_status status = page_flag_want_pictures(call);
    return status ? status : diff_files(out, call->operands[0], call->operands[1], call->options);
}

const cli_command cmd_diff = {
    .name = "diff",
    .summary = "Show what changed between two models",
    .usage = "A B [--threshold T] [--weights-only | --ignore-weights] [--classic] [--git]",
    .description =
        "Pairs the nodes of A and B by structure and content, whatever they are called, and lists "
        "the nodes, weights, inputs, outputs and metadata that differ. Nothing is run.\n"
        "Exit status: 0 when the models are the same, 1 when anything differs, even a name, and 2 "
        "when they could not be compared in full.\n"
        "To see models in git diff:\n"
        "  echo '*.onnx diff=onnx' >> .gitattributes\n"
        "  git config diff.onnx.command 'onnxprobe diff --git --'\n",
    .operands = 1,
    .extra_operands = GIT_MOST_ARGUMENTS - 1,
    .groups = {{"Options", flags}},
    .examples = examples,
    .run = run,
};
