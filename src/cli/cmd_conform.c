#include "command.h"
#include <onnxprobe/conform.h>

static const cli_flag flags[] = {
    {"op", "TYPE", "try only this operator; repeatable"},
    {"reproducer", "DIR", "write each fault's smallest model, with its inputs and right outputs"},
    {"seed", "N", "the seed for the cases and their values"},
    {"cases", "N", "how many cases each operator gets (default: by how many options it has)"},
    {"opset", "N", "use no newer opset, and this one for plain cases"},
    {"arithmetic", "SPEC", "how the runtime computes, as in check (default: as the engine states)"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_example examples[] = {
    {"Which operators does OpenVINO get wrong?", "conform --engine openvino"},
    {"Try one harder, and keep the failures for a bug report",
     "conform --engine mnn --op Resize --cases 500 --reproducer bugs/"},
    {"Try a board whose converter stops at opset 13",
     "conform --engine 'command:./run.sh {model} {inputs} {outputs}' --opset 13"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return oxp_conform(out, call->options);
}

const cli_command cmd_conform = {
    .name = "conform",
    .summary = "Tell which operators a runtime gets wrong",
    .usage = "[--engine E] [--op TYPE]... [--reproducer DIR]",
    .description =
        "Runs small models with awkward attributes, shapes, types and values on a runtime, with "
        "the float64 simulator as referee. Each failure is shrunk to the choices that matter.\n"
        "Exit status: 1 for a wrong result or a crash, else 2 when an operator never ran, else "
        "0.\n",
    .groups = {{"Options", flags}, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
