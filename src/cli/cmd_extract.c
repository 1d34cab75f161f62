#include "command.h"
#include <onnxprobe/edit.h>

static const cli_flag flags[] = {
    {"output", "OUT", "the file to write", 'o'},
    {"from", "TENSOR", "an input of the part; repeatable (default: the model's inputs)"},
    {"to", "TENSOR", "an output of the part; repeatable (default: the outputs after --from)"},
    {"branch", "then|else", "the branch of an If that is meant, where both have a tensor's name"},
    {"external-data", "FILE", "keep the weights in FILE, beside OUT"},
    {0},
};

static const cli_example examples[] = {
    {"Cut off the head", "extract model.onnx -o backbone.onnx --to features"},
    {"Cut out one block", "extract model.onnx -o block.onnx --from relu_3 --to relu_6"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_extract);
}

const cli_command cmd_extract = {
    .name = "extract",
    .summary = "Cut out the part of a model between some tensors",
    .usage = "MODEL -o OUT [--from TENSOR]... [--to TENSOR]...",
    .description =
        "Writes the nodes and weights that compute the --to tensors from the --from tensors. The "
        "cut gets its true types and shapes, for which the model is run if need be; a size that "
        "follows a symbolic "
        "dimension stays symbolic. A cut that misses an input is refused, with its name.\n",
    .operands = 1,
    .groups = {{"Options", flags}, CLI_INPUT_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
