#include "help.h"
#include "table.h"

static oxp_status run(oxp_report **out, cli_call *call)
{
    (void)out;
    if (call->json)
        return cli_refuse(call, "help has no JSON form");
    if (cli_value(call, "man")) {
        help_man_page();
        return OXP_OK;
    }
    if (call->operand_count == 0) {
        help_overview();
        return OXP_OK;
    }
    const cli_command *command = command_find(call, call->operands[0]);
    if (command)
        help_command(command);
    return OXP_OK;
}

static const cli_flag flags[] = {
    {"man", NULL, "print the man page of all commands, as roff", .local = true},
    {0},
};

static const cli_example examples[] = {
    {"The options of run", "help run"},
    {"Read the whole manual", "help --man | man -l -"},
    {0},
};

const cli_command cmd_help = {
    .name = "help",
    .summary = "Show a command's options and examples",
    .usage = "[COMMAND]",
    .extra_operands = 1,
    .groups = {{"Options", flags}},
    .examples = examples,
    .run = run,
};
