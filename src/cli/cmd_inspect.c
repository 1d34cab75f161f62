#include "command.h"
#include <onnxprobe/inspect.h>

static const cli_flag flags[] = {
    {"select", "SEL",
     "show the nodes that match, with attributes, weights, producers and consumers; repeatable"},
    {0},
};

static const cli_example examples[] = {
    {"See the inputs, outputs, operators and problems", "inspect model.onnx"},
    {"Find the grouped convolutions", "inspect model.onnx --select 'op=Conv,attr.group!=1'"},
    {"Find what reads a tensor", "inspect model.onnx --select input=2867"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_inspect);
}

const cli_command cmd_inspect = {
    .name = "inspect",
    .summary = "Show what a model holds and what is wrong with it",
    .usage = "MODEL [--select SEL]",
    .description =
        "Lists the inputs, outputs, operators and parameters of MODEL, and every node that breaks "
        "the ONNX specification. Nothing is run.\n"
        "A selector is comma-separated terms that must all hold:\n"
        "  op=Conv  name=/layer1/*  name~AveragePool  index=392\n"
        "  input=TENSOR  output=TENSOR  attr.group=1  domain=com.microsoft\n"
        "= takes a glob and ~ a regular expression; != and !~ are their opposites.\n",
    .operands = 1,
    .groups = {{"Options", flags}},
    .examples = examples,
    .run = run,
};
