#include "command.h"
#include <onnxprobe/fix.h>

static const cli_flag flags[] = {
    {"output", "OUT", "the file to write; it may be MODEL itself", 'o'},
    {"to", "float16|bfloat16", "the type to convert to"},
    {"max-error", "PERCENT", "the relative error allowed in each output (default: 1%)"},
    {"headroom", "X", "how many times larger than seen a tensor may grow (default: 4)"},
    {"data", "PATH", "take the inputs from a data set, as `eval` reads it"},
    {"samples", "N", "how many inputs to try (default: 1, or 16 of --data)"},
    {"external-data", "FILE", "keep the weights in FILE, beside OUT"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_example examples[] = {
    {"Write a float16 model that does not overflow",
     "convert model.onnx -o half.onnx --to float16 -i inputs.npz"},
    {"Take the ranges from photos, and allow less error",
     "convert model.onnx -o half.onnx --to float16 --data val/ --preset imagenet --max-error 0.2%"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_convert);
}

const cli_command cmd_convert = {
    .name = "convert",
    .summary = "Write a float16 or bfloat16 model that works",
    .usage = "MODEL -o OUT --to float16|bfloat16 [-i INPUTS | --data PATH] [--max-error 1%]",
    .description =
        "Simulates MODEL, and converts it but for the fewest nodes, so that nothing overflows or "
        "underflows and the error stays within --max-error. The result is tried in true float16 "
        "or bfloat16, and on the runtime. Inputs and outputs keep their types.\n"
        "Exit status: 0 when OUT was written, 1 when the result failed its check and was not.\n",
    .operands = 1,
    .groups = {{"Options", flags}, CLI_INPUT_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
