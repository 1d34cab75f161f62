#include "command.h"
#include <onnxprobe/model.h>
#include <onnxprobe/run.h>

static const cli_flag flags[] = {
    {"output", "OUT",
     "write the outputs: .npz, .npy, .pb, .safetensors, Polygraphy .json, or a folder in ONNX's "
     "test-data layout, which gets the inputs too",
     'o'},
    {"repeat", "N", "after the first run, time N more and report their latency"},
    {0},
};

static const cli_example examples[] = {
    {"Run on generated inputs, and see the outputs' shapes and statistics", "run model.onnx"},
    {"Run on your inputs, and save the outputs", "run model.onnx -i inputs.npz -o outputs.npz"},
    {"Make a test case with the simulator's results", "run model.onnx --engine sim -o case/"},
    {"Measure the latency at a batch of 8", "run model.onnx --dim batch=8 --repeat 100"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_run);
}

const cli_command cmd_run = {
    .name = "run",
    .summary = "Run a model and show, save or time its outputs",
    .usage = "MODEL [-o OUT] [--repeat N]",
    .description =
        "Runs MODEL on ONNX Runtime, just as a deployed session would, or on the float64 "
        "simulator. Inputs that are not given are generated.\n",
    .operands = 1,
    .groups = {{"Options", flags}, CLI_INPUT_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
