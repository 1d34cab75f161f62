#include "command.h"
#include <onnxprobe/model.h>
#include <onnxprobe/trace.h>

static const cli_flag flags[] = {
    {"output", "OUT", "stream the tensors to .npz, .safetensors, Polygraphy .json or a folder",
     'o'},
    {"select", "SEL",
     "only the results of these nodes, such as op=Conv or 'name=/layer1/*'; repeatable"},
    {"branch", "then|else", "set the input that decides an If, as in a merged decoder"},
    {"write-shapes", "OUT.onnx",
     "save a copy of the model that declares the measured shapes, symbolic where they vary"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_example examples[] = {
    {"See every layer's shape and statistics", "trace model.onnx"},
    {"Save every layer's value for your inputs", "trace model.onnx -i inputs.npz -o layers.npz"},
    {"The convolutions alone, from the simulator",
     "trace model.onnx --engine sim --select op=Conv"},
    {"Give a viewer the true shapes", "trace model.onnx --write-shapes shaped.onnx"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_trace);
}

const cli_command cmd_trace = {
    .name = "trace",
    .summary = "Show and save every layer's value, true shape and statistics",
    .usage = "MODEL [-o OUT] [--select SEL] [--write-shapes OUT.onnx]",
    .description =
        "Runs MODEL a few nodes at a time and reports each node's results, inside "
        "functions, taken branches and the first trip of loops too. It points out declared "
        "shapes that are wrong. MODEL itself is not changed.\n"
        "ONNX Runtime runs unoptimised here, unless --ort-level says otherwise.\n",
    .operands = 1,
    .groups = {{"Options", flags}, CLI_INPUT_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
