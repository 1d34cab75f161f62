/* Runs one command, prints its report or its error, and picks the exit status. */
#include "console.h"
#include "help.h"
#include "page_flag.h"
#include "table.h"
#include <errno.h>
#include <jansson.h>
#include <onnxprobe/version.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_NOT_DONE = 2
};

/* Known before parsing, because usage errors come as JSON too. */
static bool has_flag(char **arguments, const char *flag)
{
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
        if (strcmp(*arguments, flag) == 0)
            return true;
    return false;
}

static bool is_dash(const char *value)
{
    size_t size = value ? strlen(value) : 0;
    return size > 0 && value[size - 1] == '-' && (size == 1 || value[size - 2] == '=');
}

/* How many files are standard output, or else standard input. */
static size_t count_dashes(const cli_call *call, bool written)
{
    size_t count = 0;
    for (size_t i = 0; !written && i < call->operand_count; i++)
        count += strcmp(call->operands[i], "-") == 0;
    for (size_t i = 0; i < call->given_count; i++) {
        const cli_flag *flag = call->given[i].flag;
        const char *form = flag->value ? flag->value : "";
        bool writes = strcmp(form, "OUT") == 0 || strcmp(flag->name, "html") == 0 ||
                      strcmp(flag->name, "write-shapes") == 0;
        bool reads = strstr(form, "PATH") || strstr(form, "FILE") ||
                     strcmp(flag->name, "against") == 0 || strcmp(flag->name, "recording") == 0;
        count += is_dash(call->given[i].value) && (written ? writes : reads && !writes);
    }
    return count;
}

/* Where a file goes to standard output, the report gives way to it. */
static FILE *report_stream(const cli_call *call)
{
    return count_dashes(call, true) > 0 ? stderr : stdout;
}

static void print_json(const cli_call *call, const char *key, const char *text)
{
    json_t *root = json_pack("{s:i,s:s*,s:s}", "schema", 1, "command",
                             call->command ? call->command->name : NULL, key, text);
    if (root)
        json_dumpf(root, report_stream(call), JSON_INDENT(2));
    else
        fputs("{\"schema\": 1, \"error\": \"out of memory\"}", report_stream(call));
    fputc('\n', report_stream(call));
    json_decref(root);
}

static oxp_status pass_on_flags(cli_call *call, console *screen)
{
    oxp_status status = oxp_options_new(&call->options);
    if (!status)
        console_watch(screen, call->options);
    for (size_t i = 0; i < call->given_count && !status; i++)
        if (!call->given[i].flag->local)
            status =
                oxp_options_add(call->options, call->given[i].flag->name, call->given[i].value);
    return status;
}

static void warn_of_overridden_values(const cli_call *call, console *screen)
{
    for (size_t i = 0; i < call->given_count; i++) {
        const char *ignored = overridden_value(call, i);
        if (!ignored)
            continue;
        char text[1024];
        snprintf(text, sizeof text, "--%s takes one value: \"%.400s\" is used, not \"%.400s\"",
                 call->given[i].flag->name, call->given[i].value, ignored);
        oxp_error *printable = oxp_error_new(OXP_E_ARGUMENT, text);
        console_warning(screen, oxp_error_message(printable));
        oxp_error_free(printable);
    }
}

static oxp_status dispatch(oxp_report **out, cli_call *call, console *screen, char **arguments)
{
    if (!arguments[0])
        return cli_refuse(call, "no command was given; try onnxprobe check model.onnx, or --help");
    if (strcmp(arguments[0], "--version") == 0) {
        if (call->json)
            print_json(call, "version", oxp_version());
        else
            printf("onnxprobe %s\n", oxp_version());
        return OXP_OK;
    }
    bool wants_help = strcmp(arguments[0], "--help") == 0 || strcmp(arguments[0], "-h") == 0;
    call->command = command_find(call, wants_help ? "help" : arguments[0]);
    if (!call->command)
        return OXP_OK;

    parse_arguments(call, arguments + 1);
    if (cli_value(call, "help")) {
        call->refusal[0] = '\0';
        help_command(call->command);
        return OXP_OK;
    }
    if (count_dashes(call, false) > 1 || count_dashes(call, true) > 1)
        return cli_refuse(call,
                          "only one file can be - for standard input, and one for standard output");
    oxp_status status = call->refusal[0] ? OXP_OK : page_flag_check(call);
    if (status || call->refusal[0])
        return status;
    warn_of_overridden_values(call, screen);
    status = pass_on_flags(call, screen);
    return status ? status : call->command->run(out, call);
}

static oxp_status print_report(oxp_report *report, bool json, FILE *to)
{
    oxp_format plain = console_wants_colour(to) ? OXP_FORMAT_COLOUR_TEXT : OXP_FORMAT_TEXT;
    const char *text;
    oxp_status status = oxp_report_render(&text, report, json ? OXP_FORMAT_JSON : plain);
    if (!status)
        fputs(text, to);
    return status;
}

/* A page that cannot be written does not cost the text. JSON is one object, so it holds the error.
 */
static oxp_status deliver_report(oxp_report *report, const cli_call *call)
{
    oxp_status unwritten = page_flag_write(call, report);
    oxp_status status =
        unwritten && call->json ? OXP_OK : print_report(report, call->json, report_stream(call));
    if (unwritten)
        oxp_error_free(status);
    return unwritten ? unwritten : status;
}

/* A reader that has seen enough, such as head, is no failure. */
static bool finish_output(console *screen)
{
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return true;
    char message[160];
    snprintf(message, sizeof message, "cannot write to standard output: %s", strerror(errno));
    console_error(screen, message);
    return false;
}

static int run(cli_call *call, console *screen, char **arguments)
{
    oxp_report *report = NULL;
    oxp_status status = dispatch(&report, call, screen, arguments);
    console_clear_bar(screen);
    /* Ctrl-C may have reached the runtime's process too, whose death is then no finding. */
    bool partial = report && oxp_report_outcome(report) == OXP_OUTCOME_INCOMPLETE;
    if (!status && console_interrupted() && !partial)
        status = oxp_error_new(OXP_E_CANCELLED, "");
    if (!status && call->refusal[0])
        status = oxp_error_new(OXP_E_ARGUMENT, call->refusal);
    if (!status && report)
        status = deliver_report(report, call);

    int exit_status = report ? (int)oxp_report_outcome(report) : EXIT_SUCCESS;
    if (status) {
        const char *message = console_interrupted() ? "interrupted" : oxp_error_message(status);
        console_error(screen, message);
        if (call->json)
            print_json(call, "error", message);
        exit_status = EXIT_NOT_DONE;
    } else if (console_interrupted()) {
        console_error(screen, "interrupted");
    }
    if (!finish_output(screen))
        exit_status = EXIT_NOT_DONE;
    oxp_error_free(status);
    oxp_report_free(report);
    return exit_status;
}

int main(int argc, char **argv)
{
    console screen;
    console_open(&screen);
    char **arguments = argc > 0 ? argv + 1 : argv;
    cli_call call = {
        .operands = calloc((size_t)argc + 1, sizeof *call.operands),
        .given = calloc((size_t)argc + 1, sizeof *call.given),
        .json = has_flag(arguments, "--json"),
    };
    int exit_status = EXIT_NOT_DONE;
    if (call.operands && call.given)
        exit_status = run(&call, &screen, arguments);
    else
        console_error(&screen, "out of memory");
    oxp_options_free(call.options);
    free(call.operands);
    free(call.given);
    console_pass_on_signal();
    return exit_status;
}
